import json
import os
import re
import shutil
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.extras.evidence.support import (
    VERDICT_FILES,
    as_tooltrace_bench,
    bundle_of,
    components_of,
    copy_of,
    edit,
    regrade,
    reseal,
    rewrite_task,
    snapshot,
)
from tests.projects import cli, task_data
from tests.trial.support import check
from tooltrace_pytest.extras.evidence import untrusted
from tooltrace_pytest.extras.evidence.bundle_check import BundleChecker
from tooltrace_pytest.extras.evidence.stored_task import BUILTIN_SCORERS, READ_FILES, READ_THE_TRACE
from tooltrace_pytest.results.bundles.store import Bundle

any_trial = st.tuples(st.sampled_from(["answer", "flaky", "busy", "drawn", "shell"]), st.integers(0, 9))
trial_without_code = st.tuples(st.sampled_from(["answer", "flaky", "busy", "drawn"]), st.integers(0, 9))


@pytest.fixture(scope="module")
def problems():
    with closing(BundleChecker()) as checker:
        yield lambda bundle: checker.check(bundle).problems


@pytest.fixture(scope="module")
def fresh(original, tmp_path_factory, problems):
    folder = tmp_path_factory.mktemp("copies")

    def fresh(task="answer", index=0):
        shutil.rmtree(folder)
        bundle = copy_of(bundle_of(original, task, index), folder)
        assert problems(bundle) == []
        return bundle

    return fresh


def test_a_bundle_verifies_unchanged_and_says_what_that_leaves_open(original):
    before = snapshot(original)
    answer = cli("verify", bundle_of(original, "flaky", 1), "--json")
    assert answer.code == 0, answer
    promised = "bundle ok checksums_ok schema_ok integrity_ok checksum_problems schema_problems integrity signature"
    assert {*promised.split(), "framework_version", "compatibility_key", "trust_state"} <= answer.json.keys()
    assert (answer.json["integrity"]["recomputed"], answer.json["signature"]["status"]) == (4, "unsigned")
    text = cli("verify", bundle_of(original, "shell")).out
    assert "rewrite them all consistently" in text
    assert "command_exit would run code" in text
    assert "whether other trials of its sweep were deleted" in text
    assert snapshot(original) == before


@given(trial=any_trial, data=st.data())
def test_any_changed_byte_fails(fresh, problems, trial, data):
    bundle = fresh(*trial)
    file = bundle / data.draw(st.sampled_from(sorted(Bundle(bundle).manifest.checksums)))
    content = bytearray(file.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    file.write_bytes(content)
    assert f"{file.name} does not match its checksum" in problems(bundle)


@given(trial=any_trial, name=st.from_regex(r"\.?[a-z_]{1,8}(\.json|\.py)?", fullmatch=True), is_folder=st.booleans())
def test_any_added_file_fails(fresh, problems, trial, name, is_folder):
    bundle = fresh(*trial)
    (bundle / f"{name}~").mkdir() if is_folder else (bundle / f"{name[0]}-{name}").touch()
    assert any("was added" in each for each in problems(bundle))


@given(trial=any_trial, data=st.data(), resealed=st.booleans())
def test_any_removed_file_fails(fresh, problems, trial, data, resealed):
    bundle = fresh(*trial)
    (file := data.draw(st.sampled_from(sorted(bundle.iterdir())))).unlink()
    if resealed and file.name != "manifest.json":
        reseal(bundle)
    assert any(file.name in each for each in problems(bundle))


@given(trial=trial_without_code, data=st.data(), from_task=st.booleans(), from_score=st.booleans())
def test_a_dropped_assertion_fails_with_new_checksums(fresh, problems, trial, data, from_task, from_score):
    bundle = fresh(*trial)
    components = components_of(bundle)
    position = data.draw(st.integers(0, len(components) - 1))
    if from_task or not from_score:
        edit(bundle / "task.yaml", lambda task: task["assertions"].pop(position))
        reseal(bundle)
    if from_score:
        del components[list(components)[position]]
        regrade(bundle, components)
    assert any("was dropped" in each or "task.yaml" in each for each in problems(bundle))


@given(trial=trial_without_code, places=st.sets(st.sampled_from(VERDICT_FILES), min_size=1), data=st.data())
def test_a_flipped_result_fails_with_new_checksums(fresh, problems, trial, places, data):
    bundle = fresh(*trial)
    components = components_of(bundle)
    key = data.draw(st.sampled_from(sorted(components)))
    regrade(bundle, {**components, key: 1.0 - components[key]}, places)
    found = problems(bundle)
    assert found
    if len(places) == len(VERDICT_FILES):  # Only recomputing can tell.
        assert found == [
            f"{key!r} is stored as {1 - components[key]:g}, and the trace and files give {components[key]:g}"
        ]


def test_a_flipped_score_that_needs_code_is_said_to_be_unchecked(fresh):
    regrade(bundle := fresh("shell", 1), {"command_exit#0": 0.0})
    answer = cli("verify", bundle, "--json").json
    assert (answer["ok"], answer["integrity"]["recomputed"]) == (True, 0)
    assert "the score of 'command_exit#0': command_exit would run code" in answer["not_checked"]


@pytest.mark.parametrize(
    ("file", "change", "said"),
    [
        ("result.json", lambda r: r.update(outcome="passed", success=True), "its components contradict"),
        ("result.json", lambda r: r.update(outcome="errored", success=None), "was scored, and is stored as errored"),
        ("result.json", lambda r: r["score"].update(total=0.9), "its components give 0.6"),
        ("result.json", lambda r: r["score"]["weights"].update({"the answer is there": 0.1}), "weights"),
        ("result.json", lambda r: r.update(agent="better"), "the trace's agent"),
        ("result.json", lambda r: r.update(tool_calls=1), "counts 1 calls"),
        ("result.json", lambda r: r.update(schema_version=2), "needs a newer"),
        ("result.json", lambda r: r.pop("steps"), "result.json: steps: Field required"),
        ("trace.jsonl", lambda events: events.pop(1), "added to the trace or removed"),
        ("trace.jsonl", lambda events: events[0]["payload"].update(prompt="Write 42."), "is not the task's"),
        ("trace.jsonl", lambda events: events[0]["payload"].update(prompt=[]), "wrong shape"),
        ("changes.json", lambda changes: changes["files"].clear(), "is not what the trace records"),
        ("changes.json", lambda c: c["files"]["answer.txt"].update(content="42"), "the trace and files give 1"),
        ("task.yaml", lambda task: task.update(max_steps=99), "task.yaml was changed"),
        ("task.yaml", lambda task: task.update(workspace_dir="elsewhere"), "or workspace_dir"),
    ],
)
def test_each_contradiction_is_named(fresh, problems, file, change, said):
    edit((bundle := fresh("flaky", 1)) / file, change)
    reseal(bundle)
    assert said in "\n".join(problems(bundle))


@pytest.mark.parametrize("task", ["answer", "drawn"])
def test_a_task_that_was_rewritten_consistently_differs_from_the_readers_copy(author, fresh, task):
    bundle = fresh(task, 3)
    copies = ("--path", author.root / "packs")
    assert cli("verify", bundle, *copies, "--json").json["integrity"]["matches_published_task"] is True
    rewrite_task(bundle, lambda task: task.update(max_steps=500))
    assert cli("verify", bundle).code == 0
    answer = cli("verify", bundle, *copies)
    assert answer.code == 5
    assert f"differs from the published demo/{task} 1.0.0 in: max_steps" in answer.out


def test_what_only_the_authors_machine_redacted_is_no_difference(project):
    project.task(description="Ask in room quiet-harbour-417, then write.")
    assert project.cli("benchmark", env={"ROOM_KEY": "quiet-harbour-417"}).code == 0
    [bundle], copies = project.results_folder.glob("*.tooltrace"), ("--path", project.root / "packs", "--json")
    answer = cli("verify", bundle, *copies).json
    assert (answer["ok"], answer["integrity"]["matches_published_task"]) == (True, None)
    assert "the redacted part of the task's description" in answer["not_checked"]
    project.task(description="Ask in room quiet-harbour-417, then read.")
    assert "1.0.0 in: description" in cli("verify", bundle, *copies).json["integrity"]["problems"][0]


def test_a_built_in_task_is_held_against_this_release(run_tooltrace, tmp_path, problems):
    result, _, _ = run_tooltrace("file-editing/fix-config-typo", "scripted")
    bundle = shutil.copytree(result.bundle_path, tmp_path / "copy.tooltrace")
    assert problems(bundle) == []
    rewrite_task(bundle, lambda task: task["allowed_tools"].append("calculator"))
    assert problems(bundle) == [
        "task.yaml differs from the published file-editing/fix-config-typo 2.0.0 in: allowed_tools"
    ]


@pytest.mark.parametrize(("reason", "code"), [(None, 5), ("It tests copying.", 0)])
def test_an_answer_in_the_prompt_fails_unless_it_is_meant(run_tooltrace, reason, code):
    task = task_data(
        assertions=[check("data_equals", path="answer.txt", expected="42")],
        metadata={"expected_value_in_input": reason},
    )
    answer = cli("verify", run_tooltrace(task, "scripted")[0].bundle_path)
    assert (answer.code, "the prompt gives away the solved answer.txt" in answer.out) == (code, bool(code))


def test_a_forged_score_is_not_excused_by_a_link_out_of_the_workspace(results):
    regrade(bundle := bundle_of(results, "flaky", 1), dict.fromkeys(components_of(bundle), 1.0))
    edit(bundle / "changes.json", lambda changes: changes["files"].update(out={"kind": "link", "content": "../x"}))
    trace = bundle / "trace.jsonl"
    trace.write_text(re.sub(r'("changed_paths": ?\[[^]]*)', r'\1,"out"', trace.read_text()))
    reseal(bundle)
    answer = cli("verify", bundle, "--json")
    assert (answer.code, answer.json["integrity_ok"], len(answer.json["unconfirmed"])) == (5, True, 1)
    assert "verified" in cli("self-audit", "--bundles", bundle, "--json").json["gaps"]
    for command in ("evidence", "card"):
        assert "the stored files do not give a stored score" in cli(command, "--bundles", bundle).err


def test_a_file_that_an_assertions_command_made_is_not_held_against_the_trial(run_tooltrace):
    assertions = [check("command_exit", command="touch built"), check("file_exists", path="built")]
    answer = cli("verify", run_tooltrace(task_data(assertions=assertions), "scripted")[0].bundle_path)
    assert (answer.code, "an earlier assertion's code may have changed them" in answer.out) == (0, True)


def test_each_check_can_be_switched_off_but_checksums(fresh):
    regrade(bundle := fresh("flaky", 1), dict.fromkeys(components_of(bundle), 1.0))
    assert cli("verify", bundle).code == 5
    answer = cli("verify", bundle, "--no-integrity", "--json")
    assert (answer.code, answer.json["integrity_ok"], answer.json["schema_ok"]) == (0, None, True)
    (bundle / "scoring.json").write_text("[]")
    assert cli("verify", bundle, "--no-integrity", "--no-schema").code == 5
    reseal(bundle)
    assert cli("verify", bundle, "--no-integrity").code == 5
    assert cli("verify", bundle, "--no-integrity", "--no-schema").code == 0


def test_a_claimed_trust_state_is_only_a_claim(fresh):
    edit((bundle := fresh()) / "manifest.json", lambda manifest: manifest.update(trust_state="MAINTAINER_VERIFIED"))
    answer = cli("verify", bundle, "--json").json
    assert (answer["trust_state"], answer["claimed_trust_state"]) == ("LOCAL", "MAINTAINER_VERIFIED")


def test_a_bundle_in_tooltrace_benchs_form_verifies_as_far_as_it_can(fresh, problems):
    bundle = as_tooltrace_bench(fresh("flaky", 1))
    answer = cli("verify", bundle, "--json")
    assert (answer.code, answer.json["integrity"]["recomputed"]) == (0, 0), answer
    edit(bundle / "result.json", lambda result: result.update(success=True))
    reseal(bundle)
    assert "different verdicts" in "\n".join(problems(bundle))


def test_every_built_in_scorer_is_known_to_read_or_to_run_code():
    assert BUILTIN_SCORERS.keys() ^ (READ_FILES | READ_THE_TRACE) == {
        *("command_exit", "tests_pass", "git_diff", "tool_returns", "draft", "test_passed", "environment_check"),
        "verifier_reward",
    }


# A stranger's bundle.


def test_reading_runs_no_command_and_imports_nothing(results, tmp_path):
    bundle, trap = bundle_of(results, "shell"), tmp_path / "sprung"
    for name in ("conftest.py", "mine.py"):
        (tmp_path / name).write_text(f"open({str(trap)!r}, 'w')")
    rewrite_task(bundle, lambda task: task["assertions"][0]["params"].update(command=f"touch {trap}"))
    assert cli("verify", bundle).code == 0
    for command in ("evidence", "card", "redaction", "self-audit"):
        assert cli(command, "--bundles", bundle).code == 0
    assert not trap.exists()


def test_no_link_or_name_leads_out_of_a_bundle(fresh, problems, tmp_path):
    outside = shutil.move((bundle := fresh()) / "scoring.json", tmp_path)
    (bundle / "scoring.json").symlink_to(outside)
    assert "scoring.json: a link, which is not followed" in problems(bundle)
    (bundle / "scoring.json").unlink()
    os.mkfifo(bundle / "scoring.json")
    assert "scoring.json: not a regular file" in problems(bundle)
    digest = untrusted.sha256((tmp_path / "scoring.json").read_bytes())
    edit((bundle := fresh()) / "manifest.json", lambda manifest: manifest["checksums"].update({outside: digest}))
    assert f"{outside} is missing" in problems(bundle)
    ((bundle := fresh()) / "conftest.py").touch()
    reseal(bundle)
    assert problems(bundle) == ["conftest.py is no file of a bundle"]


def test_no_stored_change_reaches_outside_the_scratch_folder(fresh, problems, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("mine")
    before = snapshot(outside), (outside / "kept").stat().st_mode
    link, text = {"kind": "link", "content": str(outside)}, {"kind": "text", "content": "theirs"}
    for change in (
        {"files": {f"{outside}/kept": text}},
        {"files": {f"../../../../../..{outside}/kept": text}},
        {"files": {"door": link, "door/kept": text}},
        {"files": {"door": link}, "modes": {"door/kept": 0o777}},
    ):
        edit((bundle := fresh()) / "changes.json", lambda changes, change=change: changes.update(change))
        reseal(bundle)
        assert "changes.json cannot be applied" in "\n".join(problems(bundle))
    assert (snapshot(outside), (outside / "kept").stat().st_mode) == before


def test_yaml_that_expands_or_names_code_is_refused(fresh, problems):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    for text, said in (("\n".join(["a0: &a0 x", *levels]), "over the limit"), ("a: !!python/name:os.abort", "tag")):
        ((bundle := fresh()) / "task.yaml").write_text(text)
        reseal(bundle)
        assert said in problems(bundle)[0]


def with_schema(bundle, schema):
    assertion = {
        **check("json_schema", path="answer.txt", schema=schema),
        "weight": 2.0,
        "description": "the answer is there",
    }
    rewrite_task(bundle, lambda task: task["assertions"].__setitem__(0, assertion))
    return cli("verify", bundle, "--json").json


def test_a_schema_that_would_exhaust_memory_or_time_is_not_applied(fresh, monkeypatch):
    assert with_schema(fresh(), {"type": "integer", "pattern": "^4"})["integrity"]["recomputed"] == 4
    assert with_schema(fresh(), {"pattern": "(((a{999}){999}){999})"})["integrity"]["recomputed"] == 3
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
    bundle = fresh()
    monkeypatch.setattr(untrusted, "CPU_SECONDS", 0.3)
    answer = with_schema(bundle, {"$defs": doubling, "$ref": "#/$defs/d0"})
    assert answer["integrity"]["problems"] == ["it cannot be checked: it takes over 0.3 s to compute"]


def slots(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from slots(each)


@given(
    file=st.sampled_from(["result.json", "trace.jsonl", "changes.json", "environment.json", "task.yaml"]),
    place=st.randoms(use_true_random=False),
    junk=st.sampled_from([None, -1, 10**400, 1e308, float("nan"), "", "../\0", [], [[]], {}, {"a": {}}, True]),
)
def test_no_value_in_a_bundle_crashes_a_reader(fresh, file, place, junk):
    def spoil(data):
        holder, key = place.choice(list(slots(data)))
        holder[key] = "" if file == "task.yaml" and isinstance(junk, float) else junk

    edit((bundle := fresh("busy")) / file, spoil)
    reseal(bundle)
    assert cli("card", "--bundles", bundle, "--json").code == 0


def test_a_strangers_text_cannot_pass_for_a_line_of_ours(fresh):
    ((bundle := fresh()) / "x\n  signature  verified\x1b[2J").touch()
    text = cli("verify", bundle).out
    assert "\x1b" not in text
    assert "\n  signature  verified" not in text


def test_a_name_that_is_not_utf_8_is_shown_escaped(fresh, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    bundle = shutil.copytree(fresh(), tmp_path / odd / f"{odd}.tooltrace")
    (attestations := bundle.parent / "attestations").mkdir()
    (attestations / f"{untrusted.sha256((bundle / 'manifest.json').read_bytes())[:16]}-{odd}.json").touch()
    for source in (bundle, bundle.parent):
        for command in (["verify"], *([name, "--bundles"] for name in ("evidence", "card", "redaction", "self-audit"))):
            assert "error" not in cli(*command, source, "--json").json
    assert cli("reproduce", bundle, "--no-rerun", "--json").json["bundle"].endswith("caf\\udce9.tooltrace")


def test_what_is_no_bundle_is_a_usage_error(tmp_path):
    assert cli("verify", tmp_path / "absent").code == 2
    assert json.loads(cli("verify", tmp_path, "--json").out)["exit_code"] == 2
