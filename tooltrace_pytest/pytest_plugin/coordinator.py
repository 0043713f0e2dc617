"""The one place that admits trials, holds the budget, keeps their metrics and stops a sweep.

It lives on the xdist controller, or in the only process. Workers reach it through a `CoordinatorClient`, so they
need no shared disk. Messages arrive on any thread.
"""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.host.garbage import share_field_names
from tooltrace_pytest.pytest_plugin import messages
from tooltrace_pytest.pytest_plugin.budget import NO_PRICE, Budget, is_unbudgeted
from tooltrace_pytest.pytest_plugin.messages import Message
from tooltrace_pytest.pytest_plugin.results_folder import ResultsFolder
from tooltrace_pytest.pytest_plugin.settings import Settings
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.packed_trials import FEWEST_WORTH_PACKING, PackedTrials
from tooltrace_pytest.results.stops import Stop
from tooltrace_pytest.results.trial_metrics import TrialMetrics

if TYPE_CHECKING:
    from tooltrace_pytest.pytest_plugin.baseline_recordings import BaselineRecordings
    from tooltrace_pytest.results.gate import Gate

INTERRUPTED = Stop(reason="interrupted", message="interrupted", exit_code=130)
MAXFAIL = Stop(reason="maxfail", message="stopped early by -x or --maxfail")

# So many errors in a row, over so many tasks, are an outage that waiting out trial by trial will not cure.
_OUTAGE_TRIALS = 25
_OUTAGE_TASKS = 3


@dataclass(slots=True)
class _Worker:
    send: Callable[[Message], None]
    settings: Settings
    waiting: deque[messages.MayStart] = field(default_factory=deque)
    in_flight: dict[int, "_Trial"] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)
    """The entries of which it has finished a trial."""
    would_skip: dict[str, str] = field(default_factory=dict)
    """Reasons by entry key. They hold only for the items that it is dealt: another machine may run the rest."""


@dataclass(eq=False, slots=True)
class _Trial:
    worker: _Worker
    asked: messages.MayStart
    finished_before: int
    """How many trials had finished when it started."""
    is_discarded: bool = False
    metrics: TrialMetrics | None = None


class Coordinator:
    def __init__(self, settings: Settings, maxfail: int, warn: Callable[[str], None]) -> None:
        self.settings = settings
        self.folder = ResultsFolder(settings)
        self.ledger: dict[str, Mapping[int, TrialMetrics]] = defaultdict(dict)
        self.outcomes: Counter[str] = Counter()
        self.task_items: dict[int, str] = {}
        """The entry key of each task item, by its position in the collection."""
        self.notes: dict[str, None] = {}
        self.stopped: Stop | None = None
        self.budget = Budget(settings.budget) if settings.budget else None
        self.gate = _gate(settings)
        self._recordings = _recordings(settings)
        self.in_flight = 0
        self._concurrency = settings.concurrency
        self._finished = 0
        self.holds_back = True
        """Whether a finished trial waits for those that overlapped it, before it counts."""
        self._provisional: deque[tuple[int, _Trial]] = deque()
        """Finished trials, by their place in that order, which a disturbance could still discard."""
        self._workers: dict[str, _Worker] = {}
        self._failures_left = maxfail or None
        self._errors_in_a_row: Counter[str] = Counter()
        self._half_done: set[str] = set()
        self._unstored: set[tuple[str, int]] = set()
        self.warn = warn
        self._lock = threading.RLock()

    def receive(
        self, name: str, send: Callable[[Message], None], message: Message, own: Settings | None = None
    ) -> None:
        """`own` is for a worker whose settings are not the whole sweep's."""
        with self._lock:
            worker = self._workers.get(name) or self._workers.setdefault(name, _Worker(send, own or self.settings))
            try:
                self._handle(worker, message)
                plan = self.folder.plan
                if self.gate and plan and not self.stopped and (decided := self.gate.look(plan, self.ledger)):
                    self.stop(decided)
            except ToolTraceError as error:
                self.stop(fatal(error))
                if isinstance(message, messages.Question):
                    self._tell(worker, messages.Unanswered(message.ticket))
            self._admit()

    def _handle(self, worker: _Worker, message: Message) -> None:
        match message:
            case messages.MayStart():
                worker.waiting.append(message)
            case messages.Finished(ticket, metrics):
                self._finish(worker, ticket, metrics)
            case messages.Spent(usd):
                self._spend(usd)
            case messages.MayContinue(ticket):
                self._tell(worker, messages.Go(ticket))
            case messages.Disturbed(note, one_at_a_time, cancels):
                self.note(note)
                self._concurrency = 1 if one_at_a_time else self._concurrency
                self._discard_overlapping(cancels=cancels)
            case messages.Hello():
                self._tell(worker, messages.Welcome(worker.settings))
                if self.stopped:
                    self._tell(worker, messages.Stopped(self.stopped))
            case messages.Planned(plan, task_items):
                self._begin(plan, task_items)
            case messages.AskKept(ticket, wanted):
                self._tell(worker, messages.Kept(ticket, [self.kept(*each) for each in wanted]))
            case messages.AskRuling(ticket, key):
                self._tell(worker, self._rule_on(ticket, key))
            case messages.AskRecording(ticket, key, position):
                found = self._recordings and self._recordings.find(key, position)
                self._tell(worker, messages.RecordingCopy(ticket, found.model_dump_json() if found else None))
            case messages.AskBundle(ticket, source, name):
                self._tell(worker, messages.BundleCopy(ticket, *self.folder.lend(source, name)))
            case messages.StoreBundle(key, index, files):
                self._unstored.add((key, index))  # A full disk must not leave a trial counted without its bundle.
                self.folder.take(key, index, files)
                self._unstored.remove((key, index))
            case messages.SetAside(name):
                self.folder.clear_place(name)
            case messages.EntryAdded(entry):
                self.folder.add(entry)
            case messages.Skipped(key, reason, only_if_dealt=True):
                worker.would_skip[key] = reason
            case messages.Skipped(key, reason):
                self._skip(key, reason)
            case messages.ItemFailed() if self._failures_left:
                self._failures_left -= 1
                if not self._failures_left:
                    self.stop(MAXFAIL)
            case messages.UsedFiles(files):
                self.folder.note_files(files)
            case messages.Note(text):
                self.note(text)
            case messages.Stopped(stop):
                self.stop(stop)

    def _begin(self, plan: Plan, task_items: dict[int, str]) -> None:
        if self.folder.plan:
            if plan.plan_hash != self.folder.plan.plan_hash:
                raise TaskError("the workers' tasks differ; give each worker the same checkout")
        elif not self.stopped:
            self.task_items = task_items
            if self.gate:
                self.gate.check(plan)
            for note in self._recordings.assign(plan) if self._recordings else ():
                self.note(note)
                self.warn(note)
            own = plan.model_copy(update={"entries": []}).model_copy(deep=True)
            for entry in plan.entries:  # They hold nothing that can change.
                own.entries.append(copy := entry.model_copy())
                share_field_names(entry, copy)
            self.folder.begin(own)
            if self.budget and plan.own_budget:
                self.budget.limit = plan.own_budget
            if self.budget and self.settings.resumed:
                self._spend(self.folder.spent_before())

    def _finish(self, worker: _Worker, ticket: int, metrics: TrialMetrics | None) -> None:
        if (trial := worker.in_flight.pop(ticket, None)) is None:
            worker.waiting = deque(each for each in worker.waiting if each.ticket != ticket)
            return
        self.in_flight -= 1
        trial.metrics = None if (trial.asked.key, trial.asked.index) in self._unstored else metrics
        if self.budget and metrics and (metrics.measured or metrics.cost_usd):
            self.budget.learn(metrics.whole_cost_usd)
        if self.budget and metrics and is_unbudgeted(metrics):
            self.stop(fatal(UsageError(NO_PRICE)))
        if trial.asked.in_own_process and not trial.is_discarded:
            self._finished += 1
            self._provisional.append((self._finished, trial))
        else:
            self._decide(trial)
        self._confirm_settled()

    def _confirm_settled(self) -> None:
        """A trial counts once all that overlapped it have finished, or as many again as can be in flight."""
        while self._provisional:
            number, trial = self._provisional[0]
            overlapped = any(each.finished_before < number for each in self._in_own_processes())
            if self.holds_back and overlapped and len(self._provisional) < self._concurrency:
                return
            self._provisional.popleft()
            self._decide(trial)

    def _discard_overlapping(self, *, cancels: bool) -> None:
        """All of them, finished or not: running only the troubled ones again would bias the rate."""
        for trial in self._in_own_processes():
            trial.is_discarded = True
            if cancels:
                self._tell(trial.worker, messages.Cancel(trial.asked.ticket))
        while self._provisional:
            _, trial = self._provisional.popleft()
            trial.is_discarded = True
            self._decide(trial)

    def _in_own_processes(self) -> Iterator[_Trial]:
        return (
            trial for each in self._workers.values() for trial in each.in_flight.values() if trial.asked.in_own_process
        )

    def _decide(self, trial: _Trial) -> None:
        asked = trial.asked
        try:
            if trial.is_discarded:
                self.folder.clear_place(self.folder.entries[asked.key].bundle_name(asked.index))
            elif trial.metrics:
                trial.worker.reported.add(asked.key)
                self._enter(asked.key, asked.index, trial.metrics)
        except ToolTraceError as error:
            self.stop(fatal(error))
        if asked.in_own_process:
            self._tell(trial.worker, messages.Counted(asked.ticket, not trial.is_discarded))

    def finished_outcomes(self) -> Counter[str]:
        """Provisional trials included."""
        with self._lock:
            return self.outcomes + Counter(trial.metrics.outcome for _, trial in self._provisional if trial.metrics)

    def note(self, text: str) -> None:
        """For the summary, which says it once."""
        self.notes[text] = None

    def _skip(self, key: str, reason: str) -> None:
        """A skip takes a task out of the totals, which must not hide what a crashed worker had measured."""
        if key in self._half_done:
            self.note(f"a task that a lost worker had begun cannot run on its replacement: {reason}")
        else:
            self.folder.skip(key, reason)

    def kept(self, key: str, indices: Sequence[int]) -> dict[int, TrialMetrics]:
        """Those of these trials that need not run. From here on they count."""
        with self._lock:
            kept = self.folder.kept(key, indices, self.note)
            for index in indices:
                if index in kept:
                    self._enter(key, index, kept[index])
                    if self.budget:
                        self.budget.learn(kept[index].whole_cost_usd)
                elif index in self.ledger.get(key, ()):  # A lost worker's, which errored.
                    self.outcomes[self._unpacked(key).pop(index).outcome] -= 1
            return kept

    def _rule_on(self, ticket: int, key: str) -> messages.Ruled:
        """Confirmation trials that an earlier attempt measured are kept, like any others."""
        plan, entry = self.folder.plan, self.folder.entries.get(key)
        if not (self.gate and plan and entry):
            return messages.Ruled(ticket)
        while True:
            verdict, wanted, follows = self.gate.rule_on(plan, entry, self.ledger)
            due = range(entry.runs, entry.runs + (0 if self.stopped else wanted))
            missing = [index for index in due if index not in self.ledger.get(key, ())]
            if missing:
                self.folder.add_confirmations(entry, wanted)
                kept = self.kept(key, missing)
                if not (missing := [index for index in missing if index not in kept]):
                    continue
            if not verdict:
                return messages.Ruled(ticket)
            indexed = tuple((index, *each) for index, each in enumerate(follows, entry.runs + wanted - len(follows)))
            return messages.Ruled(ticket, verdict.verdict, verdict.detail, (*missing,), indexed)

    def _unpacked(self, key: str) -> dict[int, TrialMetrics]:
        if not isinstance(trials := self.ledger[key], dict):
            trials = self.ledger[key] = dict(trials)
        return trials

    def _enter(self, key: str, index: int, metrics: TrialMetrics) -> None:
        trials = self._unpacked(key)
        if earlier := trials.get(index):
            self.outcomes[earlier.outcome] -= 1
        trials[index] = metrics
        entry = self.folder.entries.get(key)
        # A gate goes on reading them row by row.
        if entry and not self.gate and FEWEST_WORTH_PACKING <= len(trials) == entry.runs == max(trials) + 1:
            self.ledger[key] = PackedTrials([trials[each] for each in range(entry.runs)])
        self.outcomes[metrics.outcome] += 1
        if metrics.measured:
            self._errors_in_a_row.clear()
        elif metrics.party == "provider" and not metrics.replayed and key in self.task_items.values():
            self._errors_in_a_row[key] += 1
            if len(self._errors_in_a_row) >= _OUTAGE_TASKS and self._errors_in_a_row.total() >= _OUTAGE_TRIALS:
                count = self._errors_in_a_row.total()
                raise ToolTraceError(f"the provider failed {count} trials in a row; resume the sweep once it is back")

    def _spend(self, usd: float) -> None:
        if budget := self.budget:
            warned = budget.nearly_spent
            budget.spent += usd
            if budget.nearly_spent and not warned:
                self.warn(f"80% of the budget is spent: {dollars(budget.spent)} of {dollars(budget.limit)}")
            if budget.exhausted:
                self._stop_for_budget(budget)

    def _admit(self) -> None:
        while not self.stopped and self.in_flight < self._concurrency:
            asking = [worker for worker in self._workers.values() if worker.waiting]
            if not asking:
                return
            if self.budget and not self.budget.admits(self.in_flight):
                if not self.in_flight:
                    self._stop_for_budget(self.budget)
                return
            # In rounds, the earliest goes first. Otherwise the least busy worker does.
            in_rounds = self.settings.in_rounds
            worker = min(asking, key=lambda each: (each.waiting[0].index if in_rounds else 0, len(each.in_flight)))
            asked = worker.waiting[0]
            if self.gate and self.settings.sequential and self._round_in_flight_before(asked):
                return
            worker.waiting.popleft()
            worker.in_flight[asked.ticket] = _Trial(worker, asked, self._finished)
            self.in_flight += 1
            self._tell(worker, messages.Go(asked.ticket))

    def _round_in_flight_before(self, asked: messages.MayStart) -> bool:
        """Its end may bring the answer, and then the next round need not be paid for."""
        index = min(asked.index, entry.runs) if (entry := self.folder.entries.get(asked.key)) else asked.index
        return any(each.asked.index < index for worker in self._workers.values() for each in worker.in_flight.values())

    def _stop_for_budget(self, budget: Budget) -> None:
        self.stop(Stop(reason="budget", message=f"stopped by the budget of {dollars(budget.limit)}"))

    def stop(self, stop: Stop) -> None:
        with self._lock:
            # An interrupt still has to hurry a sweep that is already winding down.
            if self.stopped is None or (stop.reason == "interrupted" and self.stopped.reason != "interrupted"):
                self.stopped = stop
                for worker in self._workers.values():
                    self._tell(worker, messages.Stopped(stop))

    def assign(self, name: str, positions: list[int]) -> None:
        """Tell a worker which of the items coming its way it may start ahead of their turn."""
        with self._lock:
            worker = self._workers[name]
            for key in worker.would_skip.keys() & {self.task_items[each] for each in positions}:
                self._skip(key, worker.would_skip[key])
            self._tell(worker, messages.Dealt(positions))

    def lose(self, name: str, *, crashed: bool = False) -> list[str]:
        """Free a worker's places. Returns the entry key of each trial that it had in flight."""
        with self._lock:
            worker = self._workers.pop(name, None)
            keys = [trial.asked.key for trial in worker.in_flight.values()] if worker else []
            self.in_flight -= len(keys)
            self._confirm_settled()
            if worker and crashed:
                self._half_done |= worker.reported
            self._admit()
            return keys

    def _tell(self, worker: _Worker, message: Message) -> None:
        with suppress(OSError):  # A dead worker. xdist is about to report it.
            worker.send(message)


def fatal(error: ToolTraceError, message: str | None = None) -> Stop:
    return Stop(reason="fatal", message=message or str(error), exit_code=error.exit_code)


def _gate(settings: Settings) -> "Gate | None":
    """The baseline is read before this sweep stores anything."""
    if not (rule := settings.gate):
        return None
    from tooltrace_pytest.results.gate import Gate

    return Gate.load(rule, settings.baseline_root)


def _recordings(settings: Settings) -> "BaselineRecordings | None":
    if not (settings.reuse and settings.reuse_from):
        return None
    from tooltrace_pytest.pytest_plugin.baseline_recordings import BaselineRecordings

    return BaselineRecordings(settings.reuse_from, settings.baseline_root)
