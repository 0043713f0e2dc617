"""`tooltrace promote-trace`."""

from collections.abc import Sequence
from pathlib import Path

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.extras.production.promotion.dataset_case import AddedCase, add_case
from tooltrace_pytest.extras.production.promotion.draft_task import Promotion, draft_task


def promote_trace(
    trace: Path,
    task_id: str,
    out: Path | None,
    dataset: Path | None,
    prompt_column: str | None,
    cells: Sequence[str],
    trace_id: str | None,
    force: bool,
) -> Promotion | AddedCase:
    if dataset and (out or force):
        raise UsageError("--out and --force are for a draft, not for --dataset")
    if dataset:
        return add_case(trace, dataset, [f"id={task_id}", *cells], prompt_column, trace_id)
    if cells or prompt_column:
        raise UsageError("--set and --prompt-column need --dataset")
    return draft_task(trace, task_id, out, trace_id, force)
