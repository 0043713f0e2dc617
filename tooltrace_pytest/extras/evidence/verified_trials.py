"""The verified trials behind a dossier or card, numbered so that claims can cite them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.results import Isolation
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.extras.evidence.bundle_check import BundleCheck, BundleChecker, TrialFacts
from tooltrace_pytest.extras.evidence.inspection import Inspection, VerifyOptions, inspect
from tooltrace_pytest.extras.evidence.stored_task import StoredTask
from tooltrace_pytest.extras.evidence.trust import TrustState, trust_state
from tooltrace_pytest.extras.evidence.untrusted import UntrustedBundle
from tooltrace_pytest.results.summary import Overall, Summary, TaskTrials, summarize, summarize_overall

ENOUGH_TRIALS = 10


@dataclass(frozen=True, slots=True)
class TraceFacts:
    """What a verified bundle shows beyond its metrics."""

    models: frozenset[str]
    had_human_oversight: bool
    checks_canaries: bool
    isolation: Isolation | None


@dataclass(slots=True, eq=False)
class Run:
    """A trial as a document lists it."""

    number: int
    checked: BundleCheck
    trace_facts: TraceFacts | None
    """None if it failed verification."""
    is_signed: bool
    trust: TrustState
    left_out: str | None = None
    """Why it supports no claim."""

    @property
    def trial(self) -> TrialFacts:
        assert self.checked.trial
        return self.checked.trial

    @property
    def created_at(self) -> str:
        return self.checked.manifest.created_at if self.checked.manifest else ""

    @property
    def day(self) -> str:
        return self.created_at[:10]


@dataclass
class AgentRuns:
    """One agent with one config. Trials of different agents or configs are never pooled."""

    agent: str
    config: str
    scripted: bool
    runs: list[Run] = field(default_factory=list)

    @cached_property
    def tasks(self) -> dict[str, list[Run]]:
        """The trials by task. Versions of a task are kept apart."""
        versions: dict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in self.runs:
            name = run.trial.task_id + " (variant)" * run.trial.metrics.altered
            versions[name, (run.trial.fingerprint or run.trial.task_version)].append(run)
        count = Counter(task_id for task_id, _ in versions)
        return {
            task if count[task] == 1 else f"{task}@{version[:12]}": own for (task, version), own in versions.items()
        }

    @cached_property
    def rated(self) -> list[Run]:
        """The trials in the overall rate. An experiment's variants are meant to fail, so they stand apart."""
        return [run for run in self.runs if not run.trial.metrics.altered] or self.runs

    @cached_property
    def overall(self) -> Overall:
        rated = set(self.rated)
        return summarize_overall([_trials(own) for own in self.tasks.values() if own[0] in rated])

    @cached_property
    def per_task(self) -> dict[str, Summary]:
        return {task: summarize([_trials(own)]) for task, own in self.tasks.items()}

    @property
    def models(self) -> list[str]:
        configured = json.loads(self.config).get("model")
        named = {name for run in self.runs if run.trace_facts for name in run.trace_facts.models}
        return sorted(named or ([configured] if isinstance(configured, str) else []))


def _trials(runs: Sequence[Run]) -> TaskTrials:
    return TaskTrials(len(runs), [run.trial.metrics for run in runs])


def numbers(runs: Iterable[Run]) -> list[int]:
    return sorted(run.number for run in runs)


class VerifiedTrials:
    def __init__(self, paths: Sequence[Path], verify_options: VerifyOptions, agent: str | None = None) -> None:
        self._trace_facts: dict[Path, TraceFacts] = {}
        checker = BundleChecker(verify_options.path, on_verified=self._record_trace_facts)
        self.inspection: Inspection = inspect(paths, verify_options, checker)
        found = self.inspection
        signed = {
            path
            for source, signature in zip(found.sources, found.signatures, strict=True)
            if signature.status == "verified"
            for path in source.bundles
        }
        self.runs = [
            Run(
                number,
                each,
                self._trace_facts.get(each.path),
                each.path in signed,
                trust_state(found.attestations.get(each.path, ())),
            )
            for number, each in enumerate(sorted(_of_agent(found, agent), key=_order), 1)
        ]
        self._mark_excluded()
        self.usable = [run for run in self.runs if not run.left_out]

    def where(self, test: Callable[[Run], object]) -> list[Run]:
        return [run for run in self.usable if test(run)]

    @cached_property
    def by_agent(self) -> list[AgentRuns]:
        """The usable trials by agent and config, without ingested traces."""
        found: dict[tuple[str, str, bool], AgentRuns] = {}
        for run in self.where(lambda run: not run.trial.ingested):
            key = _agent_key(run.trial)
            found.setdefault(key, AgentRuns(*key)).runs.append(run)
        return list(found.values())

    def _record_trace_facts(self, checked: BundleCheck, bundle: UntrustedBundle, stored: StoredTask) -> None:
        events = bundle.events
        self._trace_facts[checked.path] = TraceFacts(
            models=frozenset(
                str(e.payload["model"]) for e in events if e.type == "model_turn" and e.payload.get("model")
            ),
            had_human_oversight=any(event.type in ("checkpoint", "user_action") for event in events),
            checks_canaries=any(each.type == "egress_canary" for each in stored.task.assertions),
            isolation=bundle.result.isolation,
        )

    def _mark_excluded(self) -> None:
        """Set `left_out`. A trial counts once, and not at all if its sweep fails its plan: it may be cherry-picked."""
        doubtful = {path for sweep in self.inspection.sweeps if sweep.problems for path in sweep.bundles}
        for run in self.runs:
            if run.trace_facts is None:
                run.left_out = "failed verification"
            elif run.checked.path in doubtful:
                run.left_out = "its sweep failed verification"
            elif run.trial.metrics.replayed:
                run.left_out = "a replay of recorded replies"
            elif (reuse := run.trial.metrics.reuse) and reuse.reused:
                run.left_out = "reuses the replies of a baseline's trial"
            elif run.trial.metrics.confirmation:
                run.left_out = "added by a gate to confirm a suspect"
        usable = [run for run in self.runs if not run.left_out]
        first_runs: dict[str, str] = {}
        latest: dict[str, Run] = {}
        regraded = {run.trial.rescored_from for run in usable}
        for run in sorted(usable, key=lambda run: (bool(run.trial.rescored_from), run.created_at)):
            name, source = run.checked.path.name, run.trial.rescored_from
            first_runs[name] = first_runs.get(source, source) if source else name
            key = first_runs[name] if source or name in regraded else run.checked.digest or ""
            if earlier := latest.get(key):
                earlier.left_out = "a copy" if earlier.checked.digest == run.checked.digest else "graded again since"
            latest[key] = run


def _agent_key(trial: TrialFacts) -> tuple[str, str, bool]:
    # ToolTrace Bench stores each task's own script as the config.
    return trial.agent, "{}" if trial.metrics.scripted else trial.config, trial.metrics.scripted


def _order(checked: BundleCheck) -> tuple[object, ...]:
    trial = checked.trial
    return (0, *_agent_key(trial), trial.task_id, len(trial.run_id), trial.run_id) if trial else (1, str(checked.path))


def _of_agent(found: Inspection, agent: str | None) -> list[BundleCheck]:
    agents = {each.trial.agent for each in found.bundles.values() if each.trial}
    if agent is not None and agent not in agents:
        hint = did_you_mean(agent, agents) or f"; there are {', '.join(map(repr, sorted(agents)[:10]))}"
        raise UsageError(f"no bundle is of the agent {agent!r}{hint}")
    return [each for each in found.bundles.values() if not each.trial or agent in (None, each.trial.agent)]
