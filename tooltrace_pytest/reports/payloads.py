"""A `Report` on a payload: the JSON of `report` or `benchmark`, which holds results and no traces."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.results import EvalResult, ScoredAssertion
from tooltrace_pytest.api.text import first_problem
from tooltrace_pytest.reports.stored import StoredReport
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.results.gate import GatedReport
from tooltrace_pytest.results.sweeps import Sweeps, TypedSummary, summaries_of


class Versioned(BaseModel):
    """`report_version` is in the JSON of `report`, and `schema_version` in that of `benchmark`."""

    report_version: Literal[1] = 1
    schema_version: Literal[1] = 1


def not_a_report(source: object, failure: ValidationError) -> UsageError:
    problem = first_problem(failure.errors())
    hint = "" if "needs a newer" in problem else "; give the JSON of `report` or `benchmark`"
    return UsageError(f"{source}: {problem}{hint}")


class _CountedIn(BaseModel):
    sweep_id: str | None
    agent: str


class _Result(EvalResult):
    counted_in: _CountedIn | None = Field(None, exclude=True)
    assertions: list[ScoredAssertion] | None = Field(None, exclude=True)


class _Payload(Versioned):
    results: list[_Result]
    summaries: list[TypedSummary] | None = None
    baseline: str | None = None
    damaged: list[Damage] = []


class PayloadReport(StoredReport):
    def __init__(self, content: bytes, source: str) -> None:
        super().__init__()
        try:
            self._given: dict[str, Any] = from_json(content.decode("utf-8-sig"))
            self._payload = _Payload.model_validate(self._given)
            self._ending = GatedReport.model_validate(self._given) if "plan_hash" in self._given else None
        except ValidationError as failure:
            raise not_a_report(source, failure) from None
        except ValueError as error:
            raise UsageError(f"{source} is not JSON in UTF-8: {error}") from None
        self.baseline = self._payload.baseline

    def trials(self, *, with_confirmations: bool = False) -> Iterator[StoredTrial]:
        sweeps = Sweeps([])
        for result in self._payload.results:
            counted_in = dict(result.counted_in or ()) or ({"sweep_id": self._ending.run_id} if self._ending else {})
            if place := sweeps.add(result.model_copy(update=counted_in)):
                yield StoredTrial(result, *place, bundle=None, listed_assertions=result.assertions)
        self._finished = sweeps, self._payload.damaged

    @cached_property
    def summaries(self) -> list[TypedSummary]:
        """The payload's own, which know what was planned."""
        if self._ending:
            return [*summaries_of(self._ending, self._ending.run_id, self._finish()[0].alterations, has_plan=True)]
        for summary in self._payload.summaries or ():
            summary.own_verdict = summary.verdict
        return self._payload.summaries or self._finish()[0].summaries()

    def payload(self) -> dict[str, Any]:
        return {**self._given, **super().payload()}
