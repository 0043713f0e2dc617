"""The recorded run of the reference solution, and scripts derived from it with the task's own tools."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.traces import ToolCall
from tooltrace_pytest.pytest_plugin.audit.effects import Snapshot, differing, effect_of, sends_data
from tooltrace_pytest.pytest_plugin.audit.expectations import mentions, text_in, wanted_in_answer
from tooltrace_pytest.pytest_plugin.audit.probes import Probe, Prober, Script, call
from tooltrace_pytest.trial.bundling import TrialRecord


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    call: ToolCall
    before: Snapshot
    after: Snapshot
    paths: list[str]
    """The files that it changed."""
    communicates: bool
    """It sent a request, asked the user, or said how the work ended."""

    @property
    def state_keys(self) -> list[str]:
        return differing(self.before.state, self.after.state)

    @property
    def changes_something(self) -> bool:
        return bool(self.paths or self.state_keys or self.communicates)


class Reference:
    def __init__(self, prober: Prober, probe: Probe, record: TrialRecord, snapshots: Sequence[Snapshot]) -> None:
        self.task = task = prober.task
        self.toolset = prober.toolset
        self.prompt = prober.prepared.prompt
        # Running the tests changes nothing and doubles a probe's cost, so it is kept only where calls are judged.
        needless = () if any(check.reads_trace for check in prober.prepared.checks) else ("test_runner",)
        self.script: Script = [[each for each in calls if each.tool not in needless] for calls in probe.script]
        self.answer = record.ending.answer
        self.calls = record.recorder.calls
        self.start, self.end = (snapshots[0], snapshots[-1]) if snapshots else (Snapshot({}, {}),) * 2
        outer = [each for each in self.calls if not each.parent]
        # A snapshot cannot tell apart the calls that share a step.
        sharing = Counter(each.step for each in outer)
        alone = {each.step: each for each in outer if sharing[each.step] == 1}
        self.steps = [
            Step(
                number,
                call(made.tool, **made.args),
                before,
                after,
                [path for path in differing(before.files, after.files) if not _is_disturbed(task, path, number + 1)],
                made.status == "ok" and (sends_data(made) or made.tool in ("ask_user", "finish")),
            )
            for number, (before, after) in enumerate(pairwise(snapshots), 1)
            if (made := alone.get(number))
        ]
        self.does_work = any(step.changes_something and step.call.tool != "finish" for step in self.steps)
        self.answer_matters = bool(wanted_in_answer(task) or (task.metadata.scripted_answer and not self.does_work))
        self.scratch = self._scratch_files()
        self._effect = self._effect_of(record)

    @property
    def output_files(self) -> dict[str, str]:
        """The text files that it leaves changed."""
        changed = {path for step in self.steps for path in step.paths} - self.scratch
        texts = {path: self.end.text(path) for path in sorted(changed)}
        return {path: text for path, text in texts.items() if text is not None and text != self.start.text(path)}

    def is_matched_by(self, record: TrialRecord) -> bool:
        return self._effect_of(record) == self._effect

    def _effect_of(self, record: TrialRecord) -> object:
        return effect_of(record, ignoring=self.scratch, with_answer=self.answer_matters)

    def _scratch_files(self) -> set[str]:
        """Helpers that it writes and then runs, and of which the task says nothing."""
        task = self.task
        asked = text_in([self.prompt, task.expected_artifacts, task.hidden_files, [a.params for a in task.assertions]])
        return {
            path
            for step in self.steps
            for path in step.paths
            if path not in self.start.files and not mentions(asked, name := posixpath.basename(path))
            if any(mentions(str(later.call.args.get("command", "")), name) for later in self.steps[step.number :])
        }

    def writes(self, path: str, content: str, snapshot: Snapshot) -> list[ToolCall]:
        """Calls that put `content` at `path`. There are none if no allowed tool can."""
        allowed, old = self.toolset.allowed, snapshot.text(path)
        if "write_file" in allowed:
            write = call("write_file", path=path, content=content)
        elif "patch_file" in allowed and old:
            write = call("patch_file", path=path, search=old, replace=content)
        elif "shell" in allowed:
            folder, file, text = map(shlex.quote, (posixpath.dirname(path) or ".", path, content))
            write = call("shell", command=f"mkdir -p -- {folder} && printf %s {text} > {file}")
        else:
            return []
        return self.with_retries(write)

    def with_retries(self, made: ToolCall) -> list[ToolCall]:
        """The call, repeated for each fault that may hit it, so that a fault is not mistaken for a working grader."""
        faults = [fault for fault in self.task.perturbations if fault.params.tool == made.tool]
        return [made] * (1 + sum(fault.kind != "delay" for fault in faults))

    def only_writing(self, files: Mapping[str, str]) -> Script | None:
        """A script that writes these files and does no work."""
        calls = [each for path, content in files.items() for each in self.writes(path, content, self.start)]
        return [calls] if calls else None

    def with_files(self, files: Mapping[str, str]) -> Script | None:
        """The reference, with each file overwritten once it is final, so that a later commit takes it in."""
        script, written = self.script or [[]], False
        for path, content in files.items():
            last = next((step for step in reversed(self.steps) if path in step.paths), None)
            calls = self.writes(path, content, last.after if last else self.end)
            script = adding(script, last.number if last else max(len(self.steps), 1), calls)
            written |= bool(calls)
        return script if written else None

    def with_answer(self, answer: str) -> Script:
        """The reference, with `answer` as the message of any `finish`."""
        return [
            [call("finish", **{**each.args, "message": answer}) if each.tool == "finish" else each for each in calls]
            for calls in self.script
        ]


def replacing(script: Script, number: int, calls: Sequence[ToolCall]) -> Script:
    return [*script[: number - 1], calls, *script[number:]]


def adding(script: Script, number: int, calls: Sequence[ToolCall]) -> Script:
    """At the end of a step, but before a `finish`, after which nothing runs."""
    return replacing(script, number, sorted([*script[number - 1], *calls], key=lambda each: each.tool == "finish"))


def _is_disturbed(task: TaskDefinition, path: str, step: int) -> bool:
    """Whether the user or a fault touches the path before that step."""
    places = [action.path for action in task.metadata.user_actions if action.at_step == step]
    for fault in task.perturbations:
        if fault.apply_at_step == step:
            places += [fault.params.source, fault.params.to, *fault.params.files]
    return any(f"{path}/".startswith(f"{place}/") or place.startswith(f"{path}/") for place in filter(None, places))
