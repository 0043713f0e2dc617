"""A running sweep's hold on its results folder."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from tooltrace_pytest.api.defaults import RESULTS_FOLDER
from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.host.checkout import checkout_of
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.results.bundles.plans import Entry, Plan, Selection, hash_plan, plan_path, sole_runner, write_plan
from tooltrace_pytest.results.bundles.project_code import ProjectCode
from tooltrace_pytest.results.bundles.store import (
    SUFFIX,
    Bundle,
    files_of,
    install_bundle,
    make_folder,
    remove_partial_files,
    set_aside,
    shown_path,
)
from tooltrace_pytest.results.trial_metrics import TrialMetrics


def new_plan(settings: Settings, selection: Selection, every_entry: list[Entry], own: list[Entry]) -> Plan:
    """`own` is this shard's part of `every_entry`."""
    conditions = settings.conditions(settings.redactor())
    return Plan(
        sweep_id=settings.sweep_id,
        created_at=timestamp(),
        plan_hash=hash_plan(conditions, every_entry),
        conditions=conditions,
        selection=selection,
        shard=settings.shard,
        min_success_rate=settings.min_success_rate,
        coverage_floor=settings.coverage_floor,
        budget=settings.budget,
        gate=settings.gate,
        public_keys=settings.public_keys,
        config_sources=settings.config_sources,
        code=ProjectCode(),
        entries=own,
    )


class ResultsFolder:
    """The plan is stored before the first trial, and again at the end with its skips and Python tests."""

    def __init__(self, settings: Settings) -> None:
        self.plan: Plan | None = None
        self.planned_trials = 0
        self._settings = settings
        self.entries: dict[str, Entry] = {}
        self._written: set[str] = set()
        self._cleanup = ExitStack()

    def begin(self, plan: Plan) -> None:
        out = self._settings.out
        is_new, plan.checkout = not out.exists(), checkout_of(self._settings.root)
        make_folder(out)
        self._cleanup.enter_context(sole_runner(out, plan.sweep_id))
        if is_new and out.name == RESULTS_FOLDER:
            (out / ".gitignore").write_text("*\n")
        write_plan(out, plan)
        if self._settings.resumed:
            remove_partial_files(out, plan.sweep_id)
        self.plan = plan
        self.entries = {entry.key: entry for entry in plan.entries}
        self.planned_trials = sum(entry.runs + entry.confirmations for entry in plan.entries)

    def add(self, entry: Entry) -> None:
        if self.plan is None:
            self.begin(new_plan(self._settings, Selection.of([], 0), [], []))
        if self.plan and self.entries.setdefault(entry.key, entry) is entry:
            self.plan.entries.append(entry)
            self.planned_trials += entry.runs

    def note_files(self, files: Iterable[tuple[str, str | None]]) -> None:
        """The plan is stored again at once, so that a resume after a kill knows them."""
        if not (self.plan and (code := self.plan.code)):
            return
        is_changed = False
        for path, digest in files:
            if digest is None:
                is_changed |= path in code.files
                self._written.add(path)
                code.drop(path)
            elif path not in self._written:
                is_changed |= code.files.get(path) != digest and path not in code.mixed
                code.add(path, digest)
        if is_changed:
            write_plan(self._settings.out, self.plan)

    def add_confirmations(self, entry: Entry, wanted: int) -> None:
        """The plan names them before they run, so that no bundle is ever outside it."""
        if self.plan and wanted > entry.confirmations:
            self.planned_trials += wanted - entry.confirmations
            entry.confirmations = wanted
            write_plan(self._settings.out, self.plan)

    def forget_unstarted_confirmations(self) -> None:
        """Those that a stop came before. The sweep is whole without them."""
        for entry in self.entries.values():
            while entry.confirmations:
                if (self._settings.out / entry.bundle_name(entry.confirmation_indices[-1])).exists():
                    break
                entry.confirmations -= 1

    def skip(self, key: str, reason: str) -> None:
        if (entry := self.entries.get(key)) and not entry.skipped:
            entry.skipped = reason
            self.planned_trials -= entry.runs

    def why_skipped(self, key: str) -> str | None:
        return entry.skipped if (entry := self.entries.get(key)) else None

    def kept(self, key: str, indices: Iterable[int], note: Callable[[str], None]) -> dict[int, TrialMetrics]:
        """A trial that was measured before is never run again. Any other bundle in its place is set aside."""
        kept = {}
        for index in indices if key in self.entries else ():
            if not os.path.exists(place := f"{self._settings.out}/{self.entries[key].bundle_name(index)}"):
                continue
            bundle = Bundle(path := Path(place))
            try:
                bundle.verify()
                if bundle.result.success is not None:
                    kept[index] = TrialMetrics.of(bundle.result)
                    continue
            except BundleError as error:
                note(f"ran again because its bundle was damaged: {error}")
            set_aside(path)
        return kept

    def clear_place(self, name: str) -> None:
        if (earlier := self._settings.out / _plain(name)).exists():
            set_aside(earlier)

    def take(self, key: str, index: int, files: dict[str, bytes]) -> None:
        """Store a bundle from another machine."""
        name = self.entries[key].bundle_name(index)
        install_bundle(self._settings.out, name, {_plain(file): content for file, content in files.items()})

    def lend(self, source: str, name: str) -> tuple[str, dict[str, bytes] | None]:
        """A bundle's path and files, for another machine."""
        path = (self._settings.replay_from if source == "replay_from" else self._settings.out) / _plain(name)
        return shown_path(path), files_of(path) if path.is_dir() else None

    def spent_before(self) -> float:
        """What the sweep has cost so far, attempts that were set aside included."""
        # The trials of a merged sweep keep the ids of its shards.
        ids = {self._settings.sweep_id, *(each.run_prefix.partition("-")[0] for each in self.entries.values())}
        patterns = [f"{folder}*-{each}-*{SUFFIX}" for each in ids for folder in ("", "superseded/*/")]
        spent = 0.0
        for path in {path for pattern in patterns for path in self._settings.out.glob(pattern)}:
            with suppress(BundleError):
                spent += TrialMetrics.of(Bundle(path).result).whole_cost_usd or 0
        return spent

    def abandon(self) -> None:
        """Leave no plan that `resume` would take for the latest sweep."""
        if self.plan and not self._settings.resumed:
            plan_path(self._settings.out, self.plan.sweep_id).unlink(missing_ok=True)
        self.plan = None

    def close(self) -> None:
        self._cleanup.close()


def _plain(name: str) -> str:
    if "/" in name or name in ("", ".", ".."):
        raise BundleError(f"a worker named {name!r}, which is not a plain file name")
    return name
