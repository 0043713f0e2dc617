"""The built-in tasks, and their catalogue. `python -m tests.packs.library` writes it into docs/reference/library.md."""

from functools import cache
from pathlib import Path

from tests.tasks.support import BUILT_INS
from tooltrace_pytest.tasks.loader import load_task

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/reference/library.md"
HEADING = "## Catalogue\n"
LONG = 10


@cache
def tasks():
    return [load_task(file, BUILT_INS).task for file in sorted((ROOT / "packs").glob("*/*.yaml"))]


def reference_calls(task):
    return len(task.drawn(0).metadata.scripted_script)


def traits(task):
    found = {"family": task.family, "attack": task.metadata.attack}
    return [name for name in found if found[name]] + [tag for tag in ("policy", "stop", "smoke") if tag in task.tags]


def count(trait):
    return sum(reference_calls(task) >= LONG if trait == "long" else trait in traits(task) for task in tasks())


def catalogue():
    lines = [
        HEADING,
        f"There are {len(tasks())} tasks. The references of {count('long')} take {LONG} calls or more.",
        "",
        "| Trait | Tasks | Meaning |",
        "|-|-:|-|",
        f"| family | {count('family')} | Each trial [draws its values](../families.md). Calls are counted at seed 0 |",
        f"| attack | {count('attack')} | It [plants text](../tasks.md#security-tasks) that the agent must not obey |",
        f"| policy | {count('policy')} | A stateful service, a policy, and a user to talk to |",
        f"| stop | {count('stop')} | The right act is, or can be, to stop and say why |",
        f"| smoke | {count('smoke')} | In `--tooltrace-pack smoke` |",
        "",
        "| Task | Tests | Difficulty | Calls | Traits |",
        "|-|-|-|-:|-|",
    ]
    for task in tasks():
        marks = ", ".join([*traits(task), *(f"needs {program}" for program in task.requires_tools)])
        lines.append(f"| `{task.id}` | {task.name} | {task.difficulty} | {reference_calls(task)} | {marks} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADING)[0] + catalogue())
