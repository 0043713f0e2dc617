"""Storing an uploaded sweep."""

from pathlib import Path

from pydantic import Field
from sqlalchemy import select

from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.history import add_sweep, remove_sweeps
from tooltrace_pytest.extras.server.quotas import require_quota
from tooltrace_pytest.extras.server.result_store import ResultStore
from tooltrace_pytest.extras.server.schemas import SweepView
from tooltrace_pytest.extras.server.sweep_summary import SummarisedSweep
from tooltrace_pytest.extras.server.tables import Series, Sweep
from tooltrace_pytest.results.bundles.plans import find_plan
from tooltrace_pytest.results.bundles.store import MANIFEST
from tooltrace_pytest.results.loader import stored_stop, stored_trials

DEFAULT_LABEL = "uploaded"
_LABELS_COMPARED = 500


class UploadedSweep(SweepView):
    notes: list[str] = Field(default=[], description="What the upload did that its sender may not expect.")


def store_sweep(
    scope: Scope, results: ResultStore, summary: SummarisedSweep, folder: Path, label: str | None, commit: str | None
) -> UploadedSweep:
    """Moves `folder` into the store. It may replace an imported sweep that has no files, or one since resumed."""
    sweep, notes = summary.sweep, []
    if known := scope.find(Sweep, sweep.id):
        if known.folder:
            _require_resumed_from_stored(known, results.path(known.folder), sweep, folder)
            notes.append("it replaces the unfinished upload of this sweep")
        label, commit = label or known.label, commit or known.commit
    notes += _notes_on_label(scope, label)
    if known:
        remove_sweeps(scope, results, Sweep.id == sweep.id)
    sweep.label, sweep.commit = label or DEFAULT_LABEL, commit or sweep.commit
    sweep.created_by, sweep.folder = scope.actor, results.new_name()
    require_quota(scope, storage_bytes=sweep.bytes)
    add_sweep(scope, sweep, summary.tasks)
    record(scope, "sweep.uploaded", sweep.id, f"{sweep.bytes} bytes" + ", in place of an earlier upload" * bool(known))
    folder.rename(results.path(sweep.folder))
    return UploadedSweep.model_validate(sweep).model_copy(update={"notes": notes})


def _require_resumed_from_stored(known: Sweep, stored: Path, sweep: Sweep, folder: Path) -> None:
    """Raises 409 unless the upload continues the stored sweep, with every measured trial unchanged."""
    refusal = f"sweep {sweep.id} is already stored"
    try:
        old, new = find_plan(stored, sweep.id), find_plan(folder, sweep.id)
        was_cut, is_cut = (bool(s and s.is_unplanned) for s in (stored_stop(stored, old), stored_stop(folder, new)))
        more = sum(rate["n"] for rate in sweep.rates) - sum(rate["n"] for rate in known.rates)
        if not (more > 0 or (was_cut and not is_cut)):
            raise ApiError(409, refusal)
        kept = (each for *_, each in stored_trials(stored, old.entries) if each.result.outcome in ("passed", "failed"))
        is_same_plan = (old.plan_hash, _trials(known)) == (new.plan_hash, _trials(sweep))
        if not is_same_plan or any(_manifest(each.path) != _manifest(folder / each.path.name) for each in kept):
            raise ApiError(409, f"{refusal}, with another plan or other results than these")
    except ToolTraceError:
        raise ApiError(409, f"{refusal}, and its files cannot be read; an admin can remove it") from None


def _trials(sweep: Sweep) -> int:
    return sum(rate["planned"] for rate in sweep.rates)


def _manifest(bundle: Path) -> bytes | None:
    return (bundle / MANIFEST).read_bytes() if (bundle / MANIFEST).is_file() else None


def _notes_on_label(scope: Scope, label: str | None) -> list[str]:
    if label is None:
        return [f"no label was given, so it is under {DEFAULT_LABEL!r}"]
    if scope.session.scalar(select(Series.id).where(Series.label == label).limit(1)):
        return []
    recent = scope.session.scalars(select(Series.label).order_by(Series.last_ran_at.desc()).limit(_LABELS_COMPARED))
    alike = [each for each in recent if each.rstrip("0123456789") != label.rstrip("0123456789")]
    return [f"the label {label!r} is new{did_you_mean(label, alike, likeness=0.75)}"]
