"""Running a failed trial again from its own prefixes, and telling what that showed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tooltrace_pytest.api.errors import BundleError, UsageError
from tooltrace_pytest.api.text import counted, one_line
from tooltrace_pytest.commands.sweeps.blame.search import StepSearch
from tooltrace_pytest.commands.sweeps.experiments import ExperimentAnswer, answer_experiment
from tooltrace_pytest.pytest_plugin.experiments import ExperimentRunner, Original
from tooltrace_pytest.pytest_plugin.launch import Option
from tooltrace_pytest.results.blames import Alternative, Blame, blame_path, write_blame
from tooltrace_pytest.results.bundles.plans import Plan, read_plans
from tooltrace_pytest.results.bundles.store import Bundle, shown_path
from tooltrace_pytest.results.bundles.tapes import AGENT, TapeFile
from tooltrace_pytest.results.explanation import describe_arguments
from tooltrace_pytest.results.recordings import Recording, recording_of
from tooltrace_pytest.results.reuse_summary import describe_divergence
from tooltrace_pytest.results.stored_sides import is_bundle

_ALTERNATIVES = 5
_EMPTY_ROUNDS = 3


class BlameAnswer(ExperimentAnswer):
    blame: Blame
    file: str | None = None
    """Where the finding is stored, for the viewer."""

    def result_lines(self) -> Iterator[str]:
        return self.blame.findings()


def blame(path: Path, options: Mapping[str, Option], max_trials: int) -> BlameAnswer:
    if not is_bundle(path := path.resolve()):
        raise UsageError(f"{shown_path(path)} is no bundle; give the folder that a failure names after `bundle:`")
    (bundle := Bundle(path)).verify()
    result, recording = bundle.result, recording_of(bundle, 0)
    if result.outcome != "failed":
        raise UsageError(f"this trial {result.outcome}, and only one that failed has a step to blame")
    if not any(each.role == AGENT for each in recording.tape.exchanges):
        raise UsageError("this trial holds no reply of a model's; run the sweep with --tooltrace-record")
    if recording.tape.lacks_a_reply:
        raise UsageError("a reply of this trial held a secret and was not stored, so it cannot be run again")
    plan = next((each for each in read_plans(path.parent) if result.sweep_id in (each.sweep_id, *_shards(each))), None)
    original = Original(path.parent, plan, result.task_id, result.agent)

    def work(runner: ExperimentRunner) -> BlameAnswer:
        return _Investigation(bundle, recording, runner, max_trials).answer()

    answer = answer_experiment({**options, "task": result.task_id}, work, original)
    answer.agent = result.agent
    try:
        write_blame(path, answer.blame)
        answer.file = shown_path(blame_path(path))
    except BundleError as error:
        answer.notes.append(str(error))
    return answer


def _shards(plan: Plan) -> set[str]:
    """The trials of a merged sweep keep the ids of its shards."""
    return {entry.run_prefix.partition("-")[0] for entry in plan.entries}


class _Investigation:
    def __init__(self, bundle: Bundle, recording: Recording, runner: ExperimentRunner, max_trials: int) -> None:
        self._bundle, self._recording, self._runner, self._max_trials = bundle, recording, runner, max_trials
        self._exchanges = recording.tape.whole_exchanges()
        self._starts = [position for position, each in enumerate(self._exchanges) if each.role == AGENT]
        self._passing: dict[int, list[Bundle]] = {}
        self._strayed = 0

    def answer(self) -> BlameAnswer:
        steps = len(self._starts)
        search = StepSearch(steps)
        search.add([(steps, self._check_whole())])
        verdict, step = search.run(self._go_on)
        blame = Blame(bundle=self._bundle.path.name, verdict=verdict, step=step, steps=steps, rates=search.rates)
        if step:
            others = Counter(_action_at(each, step) for each in self._passing.get(step - 1, ()))
            blame.did = _action_at(self._bundle, step)
            blame.instead = [Alternative(did=did, trials=n) for did, n in others.most_common(_ALTERNATIVES)]
        answer = BlameAnswer(blame=blame)
        if verdict == "undecided":
            answer.problems.append("it is undecided; raise --max-trials or --budget, or mend what made trials error")
        if self._strayed:
            answer.notes.append(f"left out {counted(self._strayed, 'continuation')} that did not follow the kept steps")
        return answer

    def _check_whole(self) -> bool:
        """Whether it passes on all its replies. No prefix means anything unless today's code still asks for them."""
        [again] = self._runner.follow([self._prefix(len(self._starts))])
        if again is None:
            raise UsageError("the trial was not measured when it ran again on its own replies; see its new bundle")
        if again.result.scripted:
            raise UsageError("no agent is chosen; give --agent and --agent-config as the trial had them")
        reuse = again.result.reuse
        if reuse and reuse.divergence and reuse.unused:
            kinds = reuse.divergence.varies
            cure = f"give --varies '{kinds}'" if kinds else "run the code that it ran, or declare that with --varies"
            raise UsageError(
                f"the trial no longer follows its recording at {describe_divergence(reuse.divergence)}; {cure}"
            )
        return bool(again.result.success)

    def _go_on(self, kept: Sequence[int]) -> list[tuple[int, bool]]:
        outcomes: list[tuple[int, bool]] = []
        for _ in range(_EMPTY_ROUNDS):
            affordable = self._runner.affordable()
            due = kept[: max(0, self._max_trials - self._runner.started)][:affordable]
            for steps, bundle in zip(due, self._runner.follow([*map(self._prefix, due)]), strict=True):
                reuse = bundle.result.reuse if bundle else None
                if reuse and reuse.unused and reuse.went_live:
                    self._strayed += 1
                elif bundle:
                    outcomes.append((steps, passed := bool(bundle.result.success)))
                    self._passing.setdefault(steps, []).extend([bundle] * passed)
            if outcomes or not due:
                break
        return outcomes

    def _prefix(self, steps: int) -> Recording:
        """A judge that is asked after the last step is asked again, since its verdict is no step of the agent's."""
        end = self._starts[steps] if steps < len(self._starts) else len(self._exchanges)
        last = self._starts[steps - 1] if steps else -1
        kept = [each for at, each in enumerate(self._exchanges[:end]) if at <= last or each.role != "judge"]
        tape = TapeFile.of(kept, self._recording.tape.index, self._recording.tape.calls)
        return self._recording.model_copy(update={"tape": tape})


def _action_at(bundle: Bundle, step: int) -> str:
    """The calls that followed that reply, or else what it said."""
    turns, said, calls = 0, "", []
    for event in bundle.events:
        turns += event.type == "model_turn"
        if turns == step and event.type == "model_turn":
            said = str(event.payload.get("text") or "")
        elif turns == step and event.type == "tool_request" and not event.payload.get("parent"):
            calls.append(f"{event.payload.get('tool')}({describe_arguments(event.payload.get('args') or {})})")
    return ", ".join(calls) or (f'said "{one_line(said, 200)}"' if turns >= step else "had finished")
