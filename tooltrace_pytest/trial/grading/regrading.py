"""Grading a stored trial again, with no agent and no model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from pydantic_core import to_json

from tooltrace_pytest.api.errors import BundleError, PolicyViolation, TaskError, ToolTraceError, UsageError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.sandboxes import SandboxFactory
from tooltrace_pytest.api.scorers import ScorerOutcome
from tooltrace_pytest.api.task_parts import ANY_KEYS
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.traces import RecordedCall, recorded_calls
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.results.bundles.plans import Entry
from tooltrace_pytest.results.bundles.store import Bundle, Scoring, write_bundle
from tooltrace_pytest.trial.crashes import breakdown
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.grading.attacks import attack_outcome
from tooltrace_pytest.trial.grading.scoring import UNSCORED, score
from tooltrace_pytest.trial.grading.stored_trial import RebuiltWorkspace, stored_context
from tooltrace_pytest.trial.grading.verdict import closing_events, redacted_scoring, trace_lines, verdict_fields
from tooltrace_pytest.trial.job import SweepContext
from tooltrace_pytest.trial.plugins.provenance import after_regrading
from tooltrace_pytest.trial.prepared_task import PreparedTask
from tooltrace_pytest.trial.steps import Ending
from tooltrace_pytest.trial.tools.toolset import Toolset

_UNSEEN = {"assertions", "hidden_files", "judges", "min_pass_rate", "expected_artifacts", "workspace_dir", "metadata"}
_LABELS = {
    "version",
    "name",
    "category",
    "difficulty",
    "tags",
    "long_context",
    "requires_tools",
    "sandbox",
    "audit",
    "requires_capabilities",
}
_SEEN_METADATA = {"user_actions", "checkpoints", "http_allowlist", "env_allowlist"}


@dataclass(eq=False)
class Regrading:
    """Of those trials of one entry that met the same task. `source` is any of them."""

    sweep: SweepContext
    entry: Entry
    prepared: PreparedTask
    source: Bundle
    make_sandbox: SandboxFactory
    hides_run_code: bool

    def check(self) -> None:
        """Only what the agent never met may differ: another prompt or workspace would be another trial."""
        # The first may have been stored when fewer secrets were known.
        before, now = (self.sweep.redactor.data(_as_met(task)) for task in (self._first_task, self._stored_form))
        if changed := [name for name in now if now[name] != before[name]]:
            raise TaskError(
                f"{self.entry.task_id}: {', '.join(changed)} changed since {self.source.shown_path} ran. "
                "Only grading can be corrected; run the agent again, or leave the task out with --task"
            )

    async def regrade(self, bundle: Bundle, index: int) -> EvalResult:
        """A trial that its agent never finished is carried over as it was."""
        old, redactor = bundle.result, self.sweep.redactor
        calls = recorded_calls(bundle.events)
        toolset = Toolset(self.prepared.task, self.prepared.registry, old.agent, None, only_code=self.hides_run_code)
        graded, fault = UNSCORED, old.fault
        if old.success is not None or (fault and fault.party == "scorer"):
            try:
                graded, fault = await self._score(bundle, [each for each in calls if each.tool != toolset.added]), None
            except UsageError:
                raise
            except ToolTraceError as error:
                if (fault := breakdown(error)) is None:
                    raise
        scoring = redacted_scoring(graded, redactor)
        kept = [(e.timestamp, e.type, e.payload) for e in bundle.events if e.type not in ("validation", "task_end")]
        ending = Ending(old.finish_reason or "finished", old.finish_detail or "")
        injected = next((e.payload.get("injected_faults", 0) for e in bundle.events if e.type == "task_end"), 0)
        identity = {
            "run_id": self.entry.run_id(index),
            "sweep_id": self.sweep.sweep_id,
            "task_version": self.prepared.task.version,
            "task_fingerprint": self.entry.fingerprint,
            "drawn_fingerprint": self.prepared.fingerprint_unless(self.entry.fingerprint),
            "rescored_from": bundle.path.name,
            "recovered": scoring.success if injected else None,
            "attack": attack_outcome(self.prepared, toolset, kept, graded, ending, old.anomalies, redactor.text),
            "scores": old.scores | {redactor.text(name): value for name, value in graded.scores.items()},
            "bundle_path": None,
            **after_regrading(old, self.prepared.task, self.prepared.registry),
        }
        result = old.model_copy(update={**identity, **verdict_fields(scoring, fault, ending, calls, redactor)})
        files = {name: bundle.read(name) for name in bundle.manifest.checksums} | {
            "result.json": to_json(result, indent=2),
            "scoring.json": to_json(scoring, indent=2),
            "trace.jsonl": trace_lines([*kept, *closing_events(result, scoring, injected)]),
            "task.yaml": self.prepared.stored_form,
        }
        write_bundle(self.sweep.out, self.entry.bundle_name(index), files, timestamp())
        return result

    async def _score(self, bundle: Bundle, calls: list[RecordedCall]) -> Scoring:
        task = self.prepared.task
        folder = TrialFolder(task, self.sweep.scratch)
        try:
            folder.fill(self.prepared)
            try:
                files = RebuiltWorkspace(folder, bundle.changes, task.hidden_files)
            except (OSError, PolicyViolation, ValueError) as error:
                raise BundleError(f"{bundle.shown_path}: changes.json cannot be applied: {error}") from None
            folder.reveal_hidden_files()
            # Never as a script's: the bundle may be anyone's, and its files may be run.
            sandbox = folder.open_sandbox(self.make_sandbox, image=self.sweep.image, scripted=False)
            try:
                context = stored_context(bundle, task, files, sandbox, calls)
                flaws = (bundle.result.finish_reason, *bundle.result.anomalies)
                return await score(self.prepared.checks, context, flaws=flaws, earlier=self._unchanged(bundle))
            finally:
                await sandbox.stop()
        finally:
            folder.remove()

    def _unchanged(self, bundle: Bundle) -> dict[str, ScorerOutcome]:
        """The first outcome of each assertion that is as it was."""
        first, now = self._first_task, self._stored_form
        if (first.hidden_files, first.metadata.canary_values) != (now.hidden_files, now.metadata.canary_values):
            return {}
        apart = {check.assertion.type for check in self.prepared.opinions}
        olds, news = ([each for each in task.assertions if each.type not in apart] for task in (first, now))
        graded = list(zip(olds, bundle.scoring.each_assertion(), strict=False))
        return {
            check.key: ScorerOutcome(scored.score, scored.detail, scored.expected, scored.found)
            for check, new in zip(self.prepared.checks, news, strict=True)
            for old, scored in graded
            if (old.type, old.params) == (new.type, new.params) and scored.score is not None
        }

    @cached_property
    def _first_task(self) -> TaskDefinition:
        return _read_task(self.source.read("task.yaml"), self.source.shown_path)

    @cached_property
    def _stored_form(self) -> TaskDefinition:
        """Redacted as the first was, so that the two can be compared."""
        return _read_task(self.prepared.stored_form, self.entry.task_id)


def _read_task(content: bytes, where: str) -> TaskDefinition:
    try:
        return TaskDefinition.model_validate(yaml.safe_load(content), context=ANY_KEYS)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BundleError(f"{where}: task.yaml is not a task ({type(error).__name__})") from None


def _as_met(task: TaskDefinition) -> dict[str, Any]:
    return task.model_dump(exclude=_UNSEEN | _LABELS) | task.metadata.model_dump(include=_SEEN_METADATA)
