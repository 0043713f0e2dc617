"""The `Report` on stored trials."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.reports.json_report import payload_of
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.results.bundles.plans import Plan, plan_path, read_plan
from tooltrace_pytest.results.bundles.store import SUFFIX
from tooltrace_pytest.results.comparison import Baseline
from tooltrace_pytest.results.comparison_text import outcome
from tooltrace_pytest.results.loader import damage_to, find_bundles, stored_trials, verified_bundles
from tooltrace_pytest.results.matrix import Matrix
from tooltrace_pytest.results.stored_sides import load_sides
from tooltrace_pytest.results.sweep_report import report_path
from tooltrace_pytest.results.sweeps import Sweeps, TypedSummary, stored_report

_DAMAGE_NAMED = 10


class StoredReport:
    def __init__(
        self,
        bundles: Sequence[Path] = (),
        plans: Sequence[tuple[Path, Plan]] = (),
        *,
        baseline: str | None = None,
        damaged: Sequence[Damage] = (),
    ) -> None:
        """Each plan comes with its folder."""
        self.baseline = baseline
        self.bundles = sorted(bundles, key=_in_trial_order)
        self._baseline = None if baseline is None else Baseline(load_sides(baseline, Path()))
        self._plans, self._damaged_before = plans, damaged
        self._finished: tuple[Sweeps, list[Damage]] | None = None

    @classmethod
    def of(cls, sources: Sequence[Path], baseline: str | None = None) -> Self:
        """From `--bundles`. A folder's plans say what was planned; a bundle named by itself stands alone."""
        bundles, plans, damaged = find_bundles(sources), [], []
        for path in (path for source in sources for path in sorted(source.glob("plan-*.json"))):
            try:
                plans.append((path.parent, read_plan(path)))
            except BundleError as error:
                damaged.append(damage_to(path, error))
        return cls(bundles, plans, baseline=baseline, damaged=damaged)

    @classmethod
    def of_sweep(cls, out: Path, plan: Plan) -> Self:
        """One sweep, whatever else its folder holds."""
        return cls(_bundles_of(out, plan), [(out, plan)])

    def with_baselines(self) -> "StoredReport":
        """With each sweep that one of these ran under as its baseline, if that is still in the same folder."""
        held, added = {plan.sweep_id for _, plan in self._plans}, []
        for folder, plan in self._plans:
            gate = report.gate if (report := stored_report(report_path(folder, plan.sweep_id))) else None
            for sweep_id in {each.baseline_id or "" for each in gate.by_agent} - held if gate else ():
                held.add(sweep_id)
                with suppress(BundleError):
                    added.append((folder, read_plan(plan_path(folder, sweep_id))))
        if not added:
            return self
        bundles = [*self.bundles, *(path for pair in added for path in _bundles_of(*pair))]
        return StoredReport(bundles, [*added, *self._plans], baseline=self.baseline, damaged=self._damaged_before)

    def trials(self, *, with_confirmations: bool = False) -> Iterator[StoredTrial]:
        sweeps, damaged = Sweeps(self._plans), list(self._damaged_before)
        for bundle in verified_bundles(self.bundles, damaged):
            place = sweeps.add(bundle.result)
            if place := place or (sweeps.confirmed_by(bundle.result) if with_confirmations else None):
                yield StoredTrial(bundle.result, *place, bundle)
        self._finished = sweeps, damaged

    @property
    def sweeps(self) -> Sweeps:
        return self._finish()[0]

    @cached_property
    def summaries(self) -> list[TypedSummary]:
        sweeps, _ = self._finish()
        summaries = sweeps.summaries()
        if self._baseline:
            for summary in summaries:
                summary.comparison = sweeps.compare(self._baseline, summary)
                if not summary.problems:
                    summary.verdict = summary.own_verdict = outcome(summary.comparison)
        return summaries

    @property
    def matrices(self) -> list[Matrix]:
        return self._finish()[0].matrices()

    @property
    def damaged(self) -> list[Damage]:
        return self._finish()[1]

    @property
    def trial_count(self) -> int:
        return self._finish()[0].counted

    def payload(self) -> dict[str, Any]:
        return payload_of(self)

    def notices(self) -> Iterator[str]:
        """What was left out, for standard error."""
        sweeps, damaged = self._finish()
        yield from (f"damaged: {each.bundle}: {each.problem}" for each in damaged[:_DAMAGE_NAMED])
        if damaged:
            yield f"left out {counted(len(damaged), 'damaged bundle')}"
        if sweeps.confirmations:
            yield f"left out {counted(sweeps.confirmations, 'confirmation trial')}, which would bias the rates"
        if sweeps.repeated:
            yield f"{counted(sweeps.repeated, 'trial')} came twice and counted once"

    def _finish(self) -> tuple[Sweeps, list[Damage]]:
        for _ in () if self._finished else self.trials():
            pass
        assert self._finished
        return self._finished


class ReportAnswer(Answer):
    """The answer of a command that reads bundles: it names what was left out, and fails if that was all."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    source: StoredReport = Field(exclude=True)

    def notices(self) -> Iterable[str]:
        return self.source.notices()

    def exit_code(self) -> int:
        return 5 if self.source.damaged and not self.source.trial_count else 0


def _bundles_of(folder: Path, plan: Plan) -> list[Path]:
    return [
        bundle.path for *_, bundle in stored_trials(folder, plan.entries, with_skipped=True, with_confirmations=True)
    ]


def _in_trial_order(path: Path) -> tuple[str, int, str]:
    start, _, index = path.name.removesuffix(SUFFIX).rpartition("-")
    return start, len(index), index
