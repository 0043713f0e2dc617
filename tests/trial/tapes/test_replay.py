"""Recording a sweep, and running it again with the model's server stopped."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.projects import SOLVING_MODEL, model
from tests.scripted_server import ScriptedServer, by_turn, call, calls, delayed, error, streamed, text
from tests.trial.support import check, story
from tests.trial.test_helper_models import JUDGES, helper
from tooltrace_pytest import ProviderError
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.results.bundles.tapes import TAPE_FILE
from tooltrace_pytest.trial.tapes.stored_text import StoredText
from tooltrace_pytest.trial.tapes.tape import Tape

SAMPLES = Path(__file__).parents[2] / "samples"
KEY = "sk-" + "a1" * 12


def replay(project, *arguments):
    """The run, and its results by task and trial."""
    finished = project.sweep("--tooltrace-replay", *arguments)
    latest = project.report()["run_id"]
    return finished, [each for each in project.results() if each.sweep_id == latest and each.replay_of]


def essence(result):
    return result.model_dump(include={"task_id", "trial", "seed", "outcome", "score", "finish_reason", "steps"})


def test_a_replay_gives_the_recorded_scores_with_no_server_and_no_key(project):
    project.task("demo/varies", judges=JUDGES)
    project.task("demo/talks", user={"instructions": "Be brief."})
    project.task("demo/slow", timeout_seconds=1, judges=JUDGES)
    project.task("demo/full")
    project.task("demo/path", assertions=[check("file_exists", path="here")])
    answers = iter(["42", "41", "42"])
    setbacks = iter([error(500)])

    def script(request):
        messages = request["messages"]
        match messages[0]["content"].partition("(demo/")[2].partition(")")[0], len(messages):
            case "slow", _:
                return delayed(30, text("Late."))
            case "full", _:
                return error(400, "maximum context length exceeded", code="context_length_exceeded")
            case "varies", 1:
                return streamed(calls(call("write_file", path="answer.txt", content=next(answers))))
            case "path", 1:
                return streamed(calls(call("shell", command="pwd")))
            case "path", 3:
                return streamed(calls(call("shell", command=f"touch {messages[-1]['content'].strip()}/here")))
        return next(setbacks, streamed(SOLVING_MODEL(request)))

    project.env["MODEL_KEY"] = KEY
    with ScriptedServer(script) as agent, ScriptedServer([text("GRADE: P ###END###")]) as other:
        flags = [*model(agent, stream=True, api_key_env="MODEL_KEY"), helper("judge", other), helper("user", other)]
        project.sweep(*flags, "--tooltrace-record", "--tooltrace-runs=3", "--tooltrace-concurrency=15")
    recorded, first = project.results(), project.bundles()
    assert {each.finish_reason for each in recorded} == {"finished", "timeout", "context_overflow"}
    assert sum(each.success for each in recorded) == 8
    del project.env["MODEL_KEY"]

    finished, replayed = replay(project, "-n2")
    assert [*map(essence, replayed)] == [*map(essence, recorded)], finished
    assert [each.judgements for each in replayed] == [each.judgements for each in recorded]
    assert [each.replay_of for each in replayed] == [each.path.name for each in first]
    assert "A replay: no model was asked, and this is no new evidence." in finished.out
    assert project.overall()["replayed"]


@pytest.fixture
def recorded(project):
    project.task(starting_workspace={"notes.txt": "one"})
    script = by_turn(calls(call("read_file", path="notes.txt")), SOLVING_MODEL({"messages": []}), text("Done."))
    with ScriptedServer(script) as server:
        assert project.sweep(*model(server), "--tooltrace-record").code == 0
    return project


def test_tools_and_scorers_run_for_real_and_a_changed_request_is_a_miss(recorded):
    recorded.task(starting_workspace={"notes.txt": "one"}, assertions=[check("file_exists", path="other.txt")])
    assert [each.outcome for each in replay(recorded)[1]] == ["failed"]

    recorded.task(starting_workspace={"notes.txt": "two"})
    finished, [missed] = replay(recorded)
    assert (finished.code, missed.outcome) == (1, "errored")
    for part in ("replay miss at the agent's request 2", "messages[2].content", '"one" -> "two"'):
        assert part in missed.failure_detail
    assert "replay miss" in finished.out


def test_a_replay_is_no_new_evidence(recorded):
    original = recorded.report()["run_id"]
    shutil.move(recorded.results_folder, recorded.root / "kept")
    assert recorded.cli("benchmark", "--replay", "kept").code == 0
    [bundle] = recorded.bundles()
    assert [tool for tool, _, _ in story(bundle.events)] == ["read_file", "write_file"]
    sweeps = recorded.root / f"kept/benchmark-{original}.json", *recorded.results_folder.glob("benchmark-*.json")
    compared = recorded.cli("compare", "--baseline", sweeps[0], "--current", sweeps[1])
    assert (compared.code != 0, "no new evidence" in compared.text) == (True, True), compared
    gated = recorded.sweep("--tooltrace-replay=kept", "--tooltrace-baseline=kept")
    assert (gated.code != 0, "no new evidence" in gated.text) == (True, True), gated


def test_recording_is_opt_in(project):
    project.task()
    with ScriptedServer(SOLVING_MODEL) as server:
        project.sweep(*model(server))
    assert TAPE_FILE not in project.bundles()[0].manifest.checksums
    refused = project.sweep("--tooltrace-replay")
    assert (refused.code, "recorded sweep" in refused.err) == (4, True), refused


def test_an_agent_whose_model_we_cannot_stand_in_for_is_not_run_again(project):
    project.task(judges=JUDGES)
    project.write("app.py", "def agent(trial):\n    with open('ran', 'a') as file:\n        file.write('x')")
    with ScriptedServer([text("GRADE: C")]) as judge:
        project.sweep("--tooltrace-agent=app:agent", "--tooltrace-record", helper("judge", judge))
    assert project.results()[0].anomalies == ["unrecorded"]
    _, [refused] = replay(project)
    assert (refused.outcome, "holds no recording" in refused.failure_detail) == ("errored", True)
    assert (project.root / "ran").read_text() == "x"


def played_back(content):
    source = SimpleNamespace(manifest=SimpleNamespace(checksums=[TAPE_FILE]), read=lambda _: content, shown_path="b")
    source.path = SAMPLES
    tape = Tape(StoredText({"workspace": Path("/now")}, Redactor()), replays=source)
    return SimpleNamespace(recall=lambda *request: tape.recall(*request).reply)


def taped(*exchanges):
    tape = Tape(StoredText({"workspace": Path("/then")}, Redactor()))
    for request, reply, *role in exchanges:
        tape.recall(request, *role, server="localhost/v1")
        tape.keep(request, reply, *role)
    return tape.files()[TAPE_FILE]


@given(st.lists(st.text("abé"), min_size=1))
def test_any_requests_come_back_whole(requests):
    tape = played_back(taped(*((each.encode(), str(number)) for number, each in enumerate(requests))))
    assert [tape.recall(each.encode()) for each in requests] == [str(number) for number in range(len(requests))]
    with pytest.raises(ProviderError, match="no reply to it"):
        tape.recall(requests[0].encode())


SAMPLE = [
    (b'{"messages":["Go."]}', "I am in /then."),
    (b'{"messages":["Go.","%s"]}' % KEY.encode(), "I will keep it."),
    (b'{"messages":["Tell me."]}', f"It is {KEY}."),
    (b'{"messages":["Grade it."]}', "GRADE: C", "judge"),
]


def test_a_tape_is_written_as_its_frozen_sample_is():
    untimed = [
        re.sub(rb',\s*"seconds": [\d.]+', b"", each)
        for each in (taped(*SAMPLE), (SAMPLES / "tape-v2.json").read_bytes())
    ]
    assert json.loads(untimed[0]) == json.loads(untimed[1])


def test_a_secret_that_a_reply_repeats_from_its_request_is_put_back():
    content = taped((b'{"messages":["Use %s now."]}' % KEY.encode(), f"Using {KEY}."))
    other = KEY.replace("a1", "b2")
    assert KEY.encode() not in content
    assert played_back(content).recall(b'{"messages":["Use %s now."]}' % other.encode()) == f"Using {other}."


@pytest.mark.parametrize("version", [1, 2])
def test_the_frozen_tape_plays_and_holds_no_secret(version):
    content = (SAMPLES / f"tape-v{version}.json").read_bytes()
    assert KEY.encode() not in content
    tape = played_back(content)
    assert [tape.recall(SAMPLE[number][0]) for number in (1, 0)] == ["I will keep it.", "I am in /now."]
    assert tape.recall(SAMPLE[3][0], "judge") == "GRADE: C"
    with pytest.raises(ProviderError, match="held a secret"):
        tape.recall(SAMPLE[2][0])
    with pytest.raises(ProviderError, match="needs a newer"):
        played_back(b'{"tape_version": 3}')
    with pytest.raises(ProviderError, match=r"tape\.json: exchanges: Field required$"):
        played_back(b'{"tape_version": 1}')


def test_an_agent_with_its_own_client_can_use_the_tape(project):
    project.task()
    project.write("model.txt", "42")
    project.write(
        "app.py",
        """
        from pathlib import Path

        def agent(trial):
            if (reply := trial.recall(request := trial.prompt.encode())) is None:
                trial.keep(request, reply := Path("model.txt").read_text())
            trial.call("write_file", path="answer.txt", content=reply)
        """,
    )
    assert project.sweep("--tooltrace-agent=app:agent", "--tooltrace-record").code == 0
    (project.root / "model.txt").unlink()
    assert [(each.outcome, each.anomalies) for each in replay(project)[1]] == [("passed", [])]
