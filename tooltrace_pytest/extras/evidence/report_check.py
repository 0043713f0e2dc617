"""Checking a report's totals against those recomputed from its bundles."""

import json
from collections.abc import Iterator
from math import isclose
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.sweep_report import Ledger, report_on

_COUNTS = {"planned", "runs", "n", "passed", "failed", "errored", "rate"}
"""The figures that every release works out alike."""


class ReportFile(BaseModel):
    """The fields of a `benchmark-*.json` that are checked. ToolTrace Bench's reports fit too."""

    schema_version: int = 1
    framework_version: str | None = None
    plan_hash: str | None = None
    summary: dict[str, Any] | None = None
    summary_by_agent: dict[str, Any] | None = None
    matrices: list[Any] = Field(default_factory=list)
    stopped: Stop | None = None
    problems: list[str] = Field(default_factory=list)
    results: list[EvalResult]


class Finding(NamedTuple):
    text: str
    by_todays_code: bool = False
    """Another release may work it out otherwise."""


def misreported(report: ReportFile, plan: Plan, ledger: Ledger) -> Iterator[Finding]:
    """Names the first wrong count, or else the first wrong statistic."""
    ours = report_on(plan, ledger, report.stopped)
    if report.plan_hash != plan.plan_hash:
        yield Finding("the report is of another plan")
    recomputed = ours.model_dump(mode="json", include={"summary", "summary_by_agent"})
    stated = {"summary": report.summary, "summary_by_agent": report.summary_by_agent}
    if differences := list(_differences(stated, recomputed, ())):
        place, difference = max(differences, key=lambda each: _is_a_count(each[0]))
        yield Finding(f"the report's totals differ from its bundles: {difference}", not _is_a_count(place))
    matrices = [each.model_dump(mode="json") for each in ours.matrices]
    for _, difference in list(_differences(report.matrices, matrices, ("matrices",)))[:1]:
        yield Finding(f"the report's matrix differs from its bundles: {difference}", by_todays_code=True)
    if ours.problems and not report.problems:
        yield Finding(f"the report is green, though {ours.problems[0]}", by_todays_code=True)


def _is_a_count(place: tuple[str, ...]) -> bool:
    """Whether this path in the report leads to one of `_COUNTS`, or to a whole agent or task."""
    inside = place[2 if place[0] == "summary_by_agent" else 1 :]
    figure = inside[2 if inside[:1] == ("per_task",) else 1 :]
    return not figure or figure[0] in _COUNTS


def _differences(stated: Any, real: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Releases add figures, so one that either side lacks is passed over. A task or an agent is not."""
    if isinstance(stated, dict) and isinstance(real, dict):
        every = place[-1:] in (("per_task",), ("summary_by_agent",))
        for key in {**real, **stated} if every else (key for key in real if key in stated):
            yield from _differences(stated.get(key), real.get(key), (*place, key))
    elif isinstance(stated, list) and isinstance(real, list) and len(stated) == len(real):
        for pair in zip(stated, real, strict=True):
            yield from _differences(*pair, place)
    elif stated != real and not (type(stated) is type(real) is float and isclose(stated, real, abs_tol=1e-9)):
        said, found = ("a block" if isinstance(each, dict) else json.dumps(each) for each in (stated, real))
        yield place, f"{'.'.join(place)} is {said}, and they give {found}"
