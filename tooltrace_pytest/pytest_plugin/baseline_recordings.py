"""The baseline's recordings, as the coordinator hands them to trials."""

from collections.abc import Iterator
from pathlib import Path

from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.comparison import Baseline
from tooltrace_pytest.results.recordings import Recording
from tooltrace_pytest.results.sequential import planned_sides
from tooltrace_pytest.results.stored_sides import load_sides


class BaselineRecordings:
    def __init__(self, source: str, root: Path) -> None:
        self._baseline = Baseline(load_sides(source, root, with_recordings=True))
        self._by_entry: dict[str, dict[int, Recording]] = {}

    def assign(self, plan: Plan) -> Iterator[str]:
        """Match the plan's agents with the baseline's, as the gate will. Yields a note for each that must run live."""
        planned = planned_sides(plan)
        sides = dict(zip((each.agent for each in planned), self._baseline.match(planned), strict=True))
        for entry in plan.entries:
            if (side := sides.get(entry.measured_agent)) and (task := side.tasks.get(entry.task_id)):
                signed = [each.model_copy(update={"baseline": side.signature}) for each in task.recordings]
                self._by_entry[entry.key] = {each.position: each for each in signed}
        for side in filter(None, sides.values()):
            if side.tasks and not any(task.recordings for task in side.tasks.values()):
                why = side.replies_problem or "the baseline holds no replies"
                yield f"{why}, so trials run live; make the baseline from a sweep with --tooltrace-record"

    def find(self, key: str, position: int) -> Recording | None:
        return self._by_entry.get(key, {}).get(position)
