"""One sweep put together from bundles that were written in several places."""

from collections.abc import Callable, Iterable
from pathlib import Path

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.commands.sweeps.answers import SweepAnswer
from tooltrace_pytest.results.bundles.plans import Plan, write_plan
from tooltrace_pytest.results.bundles.store import Bundle, install_bundle, make_folder, shown_path
from tooltrace_pytest.results.calibrations import judge_notes
from tooltrace_pytest.results.gate import Gate
from tooltrace_pytest.results.loader import StoredTrials, verified_ledger
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.sweep_report import bundle_paths, report_on, report_path, write_report


def assemble(
    plan: Plan,
    trials: Callable[[], StoredTrials],
    out: Path | None,
    *,
    summary: bool,
    notes: Iterable[str] = (),
    stop: Stop | None = None,
) -> SweepAnswer:
    """Judge the whole, and copy it to `out`. Nothing is written unless every bundle is whole and as planned."""
    ledger = verified_ledger(trials())
    spent = sum(each.whole_cost_usd or 0 for by_index in ledger.values() for each in by_index.values())
    report = report_on(plan, ledger, stop, spent)
    report.notes += [*notes, *judge_notes(ledger, Path())]
    if plan.gate:
        report = Gate.load(plan.gate, Path()).judge(report, plan, ledger)
        report.publish()
    if out is None:
        where_they_lie = (str(bundle.path) for entry, index, bundle in trials() if index < entry.runs)
        return SweepAnswer(**dict(report), bundles=None if summary else where_they_lie, stored_at=None)
    out = out.absolute()
    make_folder(out)
    for _, _, bundle in trials():
        _copy(bundle, out)
    write_plan(out, plan)
    write_report(out, report, plan, ledger)
    copies = None if summary else bundle_paths(out, plan, ledger)
    return SweepAnswer(**dict(report), bundles=copies, stored_at=report_path(out, plan.sweep_id))


def _copy(bundle: Bundle, out: Path) -> None:
    if not (target := out / bundle.path.name).exists():
        files = {name: bundle.read(name) for name in bundle.manifest.checksums}
        install_bundle(out, target.name, {**files, "manifest.json": bundle.read_unchecked("manifest.json")})
    elif Bundle(target).manifest != bundle.manifest:
        raise BundleError(f"{shown_path(target)} exists with a different result; give an empty folder as --out")
