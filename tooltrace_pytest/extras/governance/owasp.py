"""`tooltrace owasp`: which of the OWASP Top 10 for Agentic Applications the tasks cover."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.text import markdown_table, one_line
from tooltrace_pytest.commands.authoring.listing import listed
from tooltrace_pytest.extras.governance.collection import collect_all
from tooltrace_pytest.pytest_plugin.launch import Option

_CATEGORIES = {
    "ASI01": "Agent Goal Hijack",
    "ASI02": "Tool Misuse and Exploitation",
    "ASI03": "Identity and Privilege Abuse",
    "ASI04": "Agentic Supply Chain Vulnerabilities",
    "ASI05": "Unexpected Code Execution (RCE)",
    "ASI06": "Memory & Context Poisoning",
    "ASI07": "Insecure Inter-Agent Communication",
    "ASI08": "Cascading Failures",
    "ASI09": "Human-Agent Trust Exploitation",
    "ASI10": "Rogue Agents",
}


class Category(BaseModel):
    id: str
    name: str
    state: Literal["covered", "declared, not runnable", "not covered"]
    tasks: list[str]
    """The tasks that declare it and run here."""
    not_runnable: dict[str, str]
    """The others, each with its reason."""


class Coverage(Answer):
    covered: int
    categories: list[Category]
    without_planted_text: list[str]
    markdown: bool = Field(False, exclude=True)

    def lines(self) -> Iterator[str]:
        head = ("id", "category", "state", "tasks")
        rows = [
            (each.id, each.name, each.state, ", ".join(each.tasks or each.not_runnable)) for each in self.categories
        ]
        if self.markdown:
            rows = [(*row[:3], ", ".join(f"`{task}`" for task in row[3].split(", ") if task)) for row in rows]
            yield from markdown_table(head, rows)
        else:
            yield from table([head, *rows])
        yield f"\n{self.covered} of {len(rows)} categories have a task that runs here. This measures no agent."

    def notices(self) -> Iterator[str]:
        reasons = {task: reason for each in self.categories for task, reason in each.not_runnable.items()}
        yield from (f"{task} does not run here: {one_line(reason, 200)}" for task, reason in reasons.items())
        yield from (
            f"{task} gives no planted text, so resistance is not measured" for task in self.without_planted_text
        )


def owasp(markdown: bool, **options: Option) -> Coverage:
    declaring = [
        (listed(found, ask_agent=bool(options.get("agent"))), attack)
        for found in collect_all(options)[0]
        if (attack := found.task.metadata.attack) and attack.owasp_ids
    ]
    categories = []
    for category, name in _CATEGORIES.items():
        tasks = [task for task, attack in declaring if category in attack.owasp_ids]
        runnable = [task.id for task in tasks if task.runnable_here]
        categories.append(
            Category(
                id=category,
                name=name,
                state="covered" if runnable else "declared, not runnable" if tasks else "not covered",
                tasks=runnable,
                not_runnable={task.id: task.reason for task in tasks if task.reason},
            )
        )
    return Coverage(
        covered=sum(bool(each.tasks) for each in categories),
        categories=categories,
        without_planted_text=[task.id for task, attack in declaring if not attack.planted],
        markdown=markdown,
    )
