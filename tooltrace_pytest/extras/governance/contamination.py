"""`tooltrace govern contamination`: signs that a model could have seen a task. They are evidence, never proof."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import get_args

from pydantic import BaseModel

from tooltrace_pytest.api.answers import Answer, table
from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.tasks import Risk, TaskDefinition
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.extras.governance.collection import collect_all
from tooltrace_pytest.extras.governance.duplicates import content_fingerprint
from tooltrace_pytest.pytest_plugin.installed_tasks import task_files
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.tasks.loader import load_tasks
from tooltrace_pytest.trial.plugins.registry import Registry

_LEVELS: tuple[Risk, ...] = get_args(Risk)
_IN_TEXT: dict[str, tuple[Risk, str]] = {
    "names a public benchmark": (
        "medium",
        r"swe-?bench|humaneval|mbpp|gsm8k|mmlu|bfcl|tau2?-bench|agent(?:bench|dojo)|terminal-bench|webarena|leetcode",
    ),
    "links to a public site": (
        "medium",
        r"(?:github(?:usercontent)?|gitlab|stackoverflow|kaggle)\.com|huggingface\.co|(?:wikipedia|arxiv)\.org",
    ),
    "holds a licence notice": ("low", r"spdx-license-identifier|copyright (?:\(c\) |© )?\d{4}|licensed under the"),
    "names a well-known exercise": (
        "low",
        r"fizz[ _]?buzz|fibonacci|two[ _]sum|palindrome|roman[ _]numerals?|towers?[ _]of[ _]hanoi",
    ),
}


class Signal(BaseModel):
    level: Risk
    signal: str
    evidence: str


class Exposure(BaseModel):
    id: str
    evidence: Risk
    """`none` means that no signal matched."""
    declared: Risk | None
    understated: bool
    signals: list[Signal]


class Contamination(Answer):
    tasks: list[Exposure]

    def lines(self) -> Iterator[str]:
        rows = [
            (
                task.id,
                task.evidence,
                (task.declared or "-") + " (too low)" * task.understated,
                "; ".join(f"{each.signal}: {each.evidence}" for each in task.signals),
            )
            for task in self.tasks
        ]
        yield from table([("task", "evidence", "declared", "signals"), *rows])
        yield f"{counted(sum(task.understated for task in self.tasks), 'declaration')} below the evidence"
        yield "Signals are not proof: 'none' means only that none matched."

    def exit_code(self) -> int:
        return TaskError.exit_code if any(task.understated for task in self.tasks) else 0


def contamination(**options: Option) -> Contamination:
    tasks, session = collect_all(options)
    installed = dict(_installed_fingerprints(session.registry)) if session.registry else {}
    return Contamination(tasks=[_exposure(found.task, installed) for found in tasks])


def _installed_fingerprints(registry: Registry) -> Iterator[tuple[str, str]]:
    for folder in registry.packs.values():
        for file in task_files(folder):
            with suppress(TaskError):  # It is not among those asked about, or it would have been reported.
                yield from ((content_fingerprint(each.task), each.task.id) for each in load_tasks(file, registry))


def _exposure(task: TaskDefinition, installed: Mapping[str, str]) -> Exposure:
    signals = list(_signals(task, installed))
    evidence = _LEVELS[max((_LEVELS.index(each.level) for each in signals), default=0)]
    declared = task.metadata.contamination_risk
    understated = declared is not None and _LEVELS.index(declared) < _LEVELS.index(evidence)
    return Exposure(id=task.id, evidence=evidence, declared=declared, understated=understated, signals=signals)


def _signals(task: TaskDefinition, installed: Mapping[str, str]) -> Iterator[Signal]:
    if imported := (task.metadata.model_extra or {}).get("imported"):
        source = imported.get("benchmark", "unnamed") if isinstance(imported, dict) else imported
        yield Signal(level="high", signal="imported from a benchmark", evidence=one_line(str(source), 60))
    if original := installed.get(content_fingerprint(task)):
        # A family's method can have been seen, but hardly a trial's answer.
        yield Signal(level="low" if task.family else "medium", signal="in an installed pack", evidence=original)
    text = re.sub(r"\\[nrt]", " ", json.dumps(task.model_dump(exclude_defaults=True), ensure_ascii=False, default=str))
    for signal, (level, pattern) in _IN_TEXT.items():
        if found := re.search(rf"(?i)(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", text):
            yield Signal(level=level, signal=signal, evidence=found[0])
