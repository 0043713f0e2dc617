"""The fields around a whole trace in any format: its id, verdict, error, totals and sampling weight."""

from typing import Any

from pydantic import AliasChoices, Field

from tooltrace_pytest.api.results import Sampling, UsageMetadata
from tooltrace_pytest.extras.production.readers.chat import Usage
from tooltrace_pytest.extras.production.readers.values import ForeignRecord, Time
from tooltrace_pytest.extras.production.traces import SAMPLING_KEY, Trace
from tooltrace_pytest.models.parts import as_text


class Envelope(ForeignRecord):
    id: str | None = Field(None, validation_alias=AliasChoices("trace_id", "id"))
    success: bool | None = None
    failed: bool | None = None
    reward: float | None = Field(None, allow_inf_nan=False)
    error: Any = None
    status: Any = None
    usage: Usage | None = None
    started_at: Time = None
    finished_at: Time = None
    sampling: Sampling | None = Field(None, validation_alias=SAMPLING_KEY)

    def apply(self, trace: Trace) -> Trace:
        """An error is no verdict: it does not say whose fault it was, nor its absence that the job was done."""
        verdicts = (
            self.success,
            None if self.failed is None else not self.failed,
            None if self.reward is None else self.reward > 1 - 1e-6,
        )
        trace.success = next((each for each in verdicts if each is not None), trace.success)
        if self.error or self.status == "error":
            trace.crash = as_text(self.error) if self.error and self.error is not True else "the record says so"
        trace.id, trace.sampling = self.id or trace.id, self.sampling
        trace.start, trace.end = self.started_at or trace.start, self.finished_at or trace.end
        trace.totals = UsageMetadata(tokens=self.usage.tokens()) if self.usage else trace.totals
        return trace
