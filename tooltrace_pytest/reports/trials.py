"""A trial as a reporter sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import yaml
from pydantic_core import from_json

from tooltrace_pytest.api.results import EvalResult, ScoredAssertion
from tooltrace_pytest.api.text import printable
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.bundles.store import Bundle, Scoring, bundle_name
from tooltrace_pytest.results.causes import Cause, cause_of
from tooltrace_pytest.results.explanation import describe_assertion, explain


@dataclass
class StoredTrial:
    """A `ReportedTrial`. One that came from a payload has only its result."""

    result: EvalResult
    sweep_id: str | None
    agent: str
    bundle: Bundle | None
    listed_assertions: list[ScoredAssertion] | None = None

    @property
    def name(self) -> str:
        result = self.result
        return self.bundle.path.name if self.bundle else bundle_name(result.task_id, result.agent, result.run_id)

    @property
    def events(self) -> Sequence[TraceEvent]:
        return self.bundle.events if self.bundle else []

    @cached_property
    def assertions(self) -> Sequence[ScoredAssertion]:
        scoring = self.bundle.scoring if self.bundle else Scoring(score=self.result.score, details={}, success=None)
        return self.listed_assertions or scoring.each_assertion()

    @property
    def cause(self) -> Cause | None:
        return None if self.result.success else cause_of(self.result, self.assertions, self.events)

    @property
    def explanation(self) -> str:
        if self.bundle:
            return explain([self.bundle])
        missed = (line for each in self.assertions if each.score != 1 for line in describe_assertion(each))
        return printable("\n".join([self.result.failure_detail or self.result.outcome, *missed]))

    @property
    def diff(self) -> str:
        return self.bundle.diff if self.bundle else ""

    @property
    def task(self) -> Mapping[str, Any]:
        return _task(self.bundle.read("task.yaml")) if self.bundle else {}

    @property
    def environment(self) -> Mapping[str, Any]:
        try:
            found = from_json(self.bundle.read("environment.json").decode("utf-8-sig")) if self.bundle else None
        except ValueError:
            return {}
        return found if isinstance(found, dict) else {}


@lru_cache(maxsize=4)  # A task's trials come one after another.
def _task(content: bytes) -> Mapping[str, Any]:
    try:
        found = yaml.load(content, yaml.CSafeLoader)
    except (yaml.YAMLError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
