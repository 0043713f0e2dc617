"""What `tooltrace platforms` adds to a trace, so that a trial comes back as it left."""

from pydantic import Field

from tooltrace_pytest.api.tasks import MAX_ID_LENGTH, TASK_ID
from tooltrace_pytest.extras.production.readers.values import Count, ForeignRecord
from tooltrace_pytest.extras.production.traces import Trace


class Exported(ForeignRecord):
    task_id: str | None = Field(None, pattern=TASK_ID, max_length=MAX_ID_LENGTH)
    success: bool | None = None
    scripted: bool = False
    variant_of: str | None = None
    alteration: str | None = None
    replay_of: str | None = None
    steps: Count = None

    def apply(self, trace: Trace) -> Trace:
        trace.task_id, trace.steps = self.task_id, self.steps
        trace.result_flags = self.model_dump(
            include={"scripted", "variant_of", "alteration", "replay_of"}, exclude_defaults=True
        )
        trace.success = trace.success if self.success is None else self.success
        return trace
