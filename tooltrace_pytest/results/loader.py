"""Loading stored results: finding bundles, checking them, and reading a sweep with or without its plan."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.results.bundles.configs import safe_config
from tooltrace_pytest.results.bundles.normalize import config_of, task_revision
from tooltrace_pytest.results.bundles.plans import COVERAGE_FLOOR, Conditions, Entry, Plan, Selection
from tooltrace_pytest.results.bundles.store import MANIFEST, SUFFIX, Bundle, parse, shown_path
from tooltrace_pytest.results.sides import Side, agent_plans, side_of
from tooltrace_pytest.results.stops import Stop, StopReason
from tooltrace_pytest.results.sweep_report import RESULTS_LINE, BuildVerdict, Ledger, report_path
from tooltrace_pytest.results.trial_metrics import TrialMetrics

StoredTrials = Iterator[tuple[Entry, int, Bundle]]


def bundles_in(folder: Path) -> list[Path]:
    """Those directly inside it, in name order."""
    return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(SUFFIX) and name[0] != "."]


def find_bundles(sources: Iterable[Path]) -> list[Path]:
    """Each source is a bundle or a folder of them. One that is named twice counts once."""
    found: dict[str, Path] = {}
    for source in sources:
        is_bundle = source.suffix == SUFFIX or (source / MANIFEST).is_file()
        try:
            paths = [source] if is_bundle and source.exists() else bundles_in(source)
        except OSError as error:
            raise UsageError(f"cannot read {source}: {error.strerror}; name a bundle or a results folder") from None
        if not paths:
            raise UsageError(f"{source} holds no bundles; name the folder that a sweep wrote, or run one first")
        real = os.path.realpath(source)
        for path in paths:
            found.setdefault(real if is_bundle else f"{real}/{path.name}", path)
    return list(found.values())


def verified_bundles(paths: Iterable[Path], damaged: list[Damage], *, whole: bool = True) -> Iterator[Bundle]:
    """One at a time, each with its checksums checked. The others are added to `damaged`.

    With `whole`, the trace and the scoring must parse as well as the result.
    """
    for path in paths:
        bundle = Bundle(path)
        try:
            bundle.verify()
            if whole:
                bundle.events, bundle.scoring  # noqa: B018
            bundle.result  # noqa: B018
        except BundleError as error:
            damaged.append(damage_to(path, error))
        else:
            yield bundle


def damage_to(path: Path, error: BundleError) -> Damage:
    return Damage(bundle=shown_path(path), problem=str(error).removeprefix(f"{path}: "))


def stored_trials(
    folder: Path, entries: Iterable[Entry], *, with_skipped: bool = False, with_confirmations: bool = False
) -> StoredTrials:
    """The planned trials that have a bundle in `folder`."""
    for entry in entries:
        runs = entry.runs + entry.confirmations * with_confirmations
        for index in range(runs if with_skipped or not entry.skipped else 0):
            if (path := folder / entry.bundle_name(index)).exists():
                yield entry, index, Bundle(path)


def planned_result(entry: Entry, index: int, bundle: Bundle) -> EvalResult:
    if (bundle.result.run_id, bundle.result.task_fingerprint) != (entry.run_id(index), entry.fingerprint):
        raise BundleError(f"{bundle.shown_path} is not the trial that the plan names")
    return bundle.result


def verified_ledger(trials: StoredTrials) -> Ledger:
    """Raises `BundleError` unless each bundle is undamaged and is the trial that was planned."""
    ledger: dict[str, dict[int, TrialMetrics]] = {}
    for entry, index, bundle in trials:
        bundle.verify()
        ledger.setdefault(entry.key, {})[index] = TrialMetrics.of(planned_result(entry, index, bundle))
    return ledger


class ReportHead(BaseModel):
    schema_version: Literal[1] = 1
    stopped: Stop | None = None
    problems: list[str] = []
    verdict: BuildVerdict | None = None

    @property
    def why_red(self) -> list[str]:
        return self.verdict.reasons if self.verdict and self.verdict.status == "red" else self.problems


def stored_ending(folder: Path, plan: Plan) -> ReportHead:
    path = report_path(folder, plan.sweep_id)
    return parse(ReportHead, str(path), report_head(path)) if path.exists() else ReportHead()


def stored_stop(folder: Path, plan: Plan) -> Stop | None:
    return stored_ending(folder, plan).stopped


def report_head(path: Path) -> bytes:
    """A report's JSON without the results at its end, which can be larger than memory."""
    lines: list[bytes] = []
    has_ending = False
    try:
        with path.open("rb") as file:
            for line in file:
                if has_ending and line.rstrip() == RESULTS_LINE:  # A formatter may have sorted the keys.
                    return b"".join(lines).rstrip().removesuffix(b",") + b"}"
                has_ending |= line.startswith(b'  "stopped"')
                lines.append(line)
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}") from None
    return b"".join(lines)


class Sweep:
    """A plan and the metrics of its trials. `folder` holds the plan, and is None where none was stored."""

    def __init__(self, sweep_id: str | None, plan: Plan, folder: Path | None) -> None:
        self.id, self.plan, self.folder = sweep_id, plan, folder
        self.ledger: dict[str, dict[int, TrialMetrics]] = defaultdict(dict)
        self._entries: dict[tuple[str, str, str, str | None], Entry] = {}

    @classmethod
    def without_plan(cls, sweep_id: str | None, first: EvalResult) -> Self:
        """Empty, with a placeholder plan that `append` extends."""
        unknown = dict.fromkeys(("sandbox", "image", "max_tokens", "max_cost"))
        config = safe_config(config_of(first))
        plan = Plan(
            sweep_id="unplanned",
            created_at="",
            plan_hash="",
            conditions=Conditions(agents=[first.agent], agent_config=config, runs=1, seed=0, **unknown),
            selection=Selection.of([], 0),
            shard=None,
            min_success_rate=None,
            coverage_floor=COVERAGE_FLOOR,
            budget=None,
            entries=[],
        )
        return cls(sweep_id, plan, None)

    def append(self, result: EvalResult, variant: str | None) -> Entry:
        """Add a trial to the placeholder plan and to the ledger. `variant` is as in `Entry`."""
        key = result.task_id, result.agent, task_revision(result), variant
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = Entry(
                task_id=result.task_id,
                agent=result.agent,
                fingerprint=task_revision(result),
                version=result.task_version,
                runs=0,
                run_prefix=str(len(self._entries)),
                variant=variant,
            )
            self.plan.entries.append(entry)
        self.plan.created_at = min(filter(None, (self.plan.created_at, result.started_at)), default="")
        self.ledger[entry.key][entry.runs] = TrialMetrics.of(result)
        entry.runs += 1
        return entry

    def sides(self, stopped: StopReason | None, agent: str | None = None) -> list[Side]:
        """For a comparison: one for each agent, or only that of `agent`."""
        plans = agent_plans(self.plan)
        sides = [side_of(plan, self.ledger, stopped) for plan in ([plans[agent]] if agent in plans else plans.values())]
        for side in sides if self.folder is None else ():
            side.sweep_id, side.conditions, side.sweeps = self.id, {}, {}
            for name, task in side.tasks.items():
                if task.fingerprint in (task.version, ""):  # The results had none.
                    side.tasks[name] = task._replace(fingerprint=None)
        return sides


def config_digest(result: EvalResult) -> str:
    return hashlib.sha256(json.dumps(config_of(result), sort_keys=True).encode()).hexdigest()[:8]
