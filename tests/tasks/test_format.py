"""What a task file means, and how a mistake in one is reported."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.api.support import quick
from tests.tasks.support import EVERY_FIELD, FROZEN, SMALLEST, load, refusal, task_with, warnings
from tooltrace_pytest.api import faults, tasks
from tooltrace_pytest.api.errors import TaskError

WITHOUT_ASSERTIONS = SMALLEST.partition("assertions:")[0]
TYPED_TEXT = ["NO", "1.10", "0123", "12:30", "2026-01-02", "null", "~", "True", "1e3", "0x1F", "+1", "1_000", ".5"]
PATH_PLACES = [
    "starting_workspace: {PATH: x}",
    "binary_files: {PATH: eA==}",
    "executable_files: [PATH]",
    "fixtures: {PATH: x}",
    "hidden_files: {PATH: x}",
    "workspace_dir: PATH",
    "attachments: [{path: PATH, media_type: a/b, content_base64: eA==}]",
    "perturbations: [{kind: moved_file, params: {from: PATH, to: a}}]",
    "perturbations: [{kind: moved_file, params: {from: a, to: PATH}}]",
    "perturbations: [{kind: irrelevant_files, params: {files: {PATH: x}}}]",
    "metadata: {user_actions: [{at_step: 1, kind: delete_file, path: PATH}]}",
    "  - {type: file_exists, params: {path: PATH}}",
]


def test_every_field_is_read_as_written(tmp_path):
    loaded = load(tmp_path, EVERY_FIELD)
    assert loaded.task.model_dump(exclude_unset=True) == yaml.safe_load(EVERY_FIELD)
    assert (loaded.warnings, loaded.id_line) == ([], 2)
    assert loaded.task.starting_files() == {"run.sh": b"echo hi\r\n", "blob.bin": b"\xff\0", "shot.png": b"abc"}
    assert loaded.task.metadata.canary_values == {"session": "marmalade"}


def test_the_frozen_sample_keeps_its_fingerprint(tmp_path):
    fingerprint = load(tmp_path, FROZEN.read_bytes()).task.fingerprint()
    assert fingerprint == "f00f8c6e8bdef1db701fea2efb3ea8ed53a71367754fdbfa642c3692f3e44869"


def test_that_example_leaves_no_field_out(tmp_path):
    task = load(tmp_path, EVERY_FIELD).task
    assert tasks.TaskDefinition.model_fields.keys() - task.model_fields_set == {
        "workspace_dir",
        "cases",
        "family",
        "audit",
        "system_prompt",
        "environment",
        "container",
    }
    metadata = task.metadata
    for part in (metadata, *task.assertions, *task.attachments, task.resource_limits, *metadata.user_actions):
        assert type(part).model_fields.keys() <= part.model_fields_set
    given_params = {name for fault in task.perturbations for name in fault.params.model_fields_set}
    assert given_params == faults.FaultParams.model_fields.keys()


def test_the_defaults_are_those_of_the_format(tmp_path):
    task = load(tmp_path, task_with("metadata: {checkpoints: [{at_step: 1}]}")).task
    assert (task.schema_version, task.version, task.difficulty, task.long_context) == (1, "1.0.0", "medium", False)
    assert (task.timeout_seconds, task.max_steps, task.network_policy) == (120, 25, "disabled")
    assert (task.assertions[0].weight, task.starting_files(), task.metadata.scripted_script) == (1, {}, None)
    assert set(task.resource_limits.model_dump().values()) == {None}
    [gate] = task.metadata.checkpoints
    assert (gate.stage, gate.approve, gate.reason, gate.enforced) == ("review", True, "", True)


def test_the_fingerprint_follows_content_and_not_layout(tmp_path):
    def fingerprint(text):
        return load(tmp_path, text).task.fingerprint()

    relaid = "# A comment.\n" + yaml.safe_dump(yaml.safe_load(SMALLEST), default_flow_style=False) + "max_steps: 25"
    assert fingerprint(relaid) == fingerprint(SMALLEST)
    changed = [SMALLEST.replace("42", "43"), task_with("max_steps: 24"), task_with("hidden_files: {a: b}")]
    assert len({*map(fingerprint, [SMALLEST, *changed])}) == 4


@pytest.mark.parametrize("typed", TYPED_TEXT)
def test_unquoted_text_stays_as_typed(tmp_path, typed):
    lines = """\
  - {type: file_contains, params: {path: X, any_of: [X]}, description: X}
version: X
tags: [X]
starting_workspace: {X: X}
metadata:
  canaries: {a: X}
  scripted_script: [{tool: write_file, args: {path: X, content: X}}]
"""
    quoted = load(tmp_path, SMALLEST + lines.replace("X", f'"{typed}"'))
    assert load(tmp_path, SMALLEST + lines.replace("X", typed)) == quoted
    assert (quoted.task.version, quoted.task.starting_workspace) == (typed, {typed: typed})


def test_a_value_of_any_type_is_read_narrowly_and_an_ambiguous_word_warns(tmp_path):
    line = "  - {type: json_equals, params: {path: a, expected: [1.10, 0123, 12:30, 2026-01-02, ~, 'NO', NO]}}"
    loaded = load(tmp_path, SMALLEST + line)
    assert loaded.task.assertions[1].params["expected"] == [1.1, "0123", "12:30", "2026-01-02", None, "NO", False]
    assert warnings(tmp_path, SMALLEST + line) == [
        "task.yaml:8: NO is read as false; write false, or quote it for text"
    ]


def test_letter_case_of_a_choice_and_empty_sections_do_not_matter(tmp_path):
    task = load(tmp_path, task_with("difficulty: HARD\nlong_context: Yes\ntags:\nfixtures:\nmetadata:\n")).task
    assert task == load(tmp_path, task_with("difficulty: hard\nlong_context: true")).task


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (task_with("category: again"), "8: duplicate key 'category', first at line 2"),
        (SMALLEST + "    type: again", "8: duplicate key 'type', first at line 6"),
        (WITHOUT_ASSERTIONS, "1: 'assertions' is missing"),
        (WITHOUT_ASSERTIONS + "assertions: []", "5: assertions: needs at least one entry"),
        (WITHOUT_ASSERTIONS + "assertions:\n", "5: assertions: needs at least one entry"),
        (WITHOUT_ASSERTIONS + "metadata:\n  assertions: [{type: x}]", "6: 'assertions' is indented too far"),
        (WITHOUT_ASSERTIONS + "fixtures:\n  assertions: [{type: x}]", "6: 'assertions' is indented too far"),
        (task_with("metadata:\n  assertions: [{type: x}]"), "9: 'assertions' is indented too far"),
        (SMALLEST.replace("assertions", "asertions"), "5: 'assertions' is missing; is 'asertions' meant to be it?"),
        (SMALLEST.replace("_exists", "_exist"), "6: unknown assertion type 'file_exist'; did you mean 'file_exists'?"),
        (SMALLEST.replace("{path: answer.txt}", "{}"), "7: file_exists: 'path' is missing"),
        (SMALLEST.replace("demo/answer", "Answer"), "1: id: must be pack/name"),
        (SMALLEST.replace("demo/answer", "a/" + "b" * 80), "1: id: String should have at most 80 characters"),
        (SMALLEST.replace("category: demo", "category:"), "2: category: must not be empty"),
        (SMALLEST + "    weight: 0", "8: assertions[0].weight: should be greater than 0"),
        (task_with("schema_version: 0"), "8: schema_version: should be 1"),
        ("schema_version: 2\ngoal: New.", "1: schema_version 2 needs a newer tooltrace-pytest"),
        ("schema_version: 2\nfamily: New.", "1: schema_version 2 needs a newer tooltrace-pytest"),
        (task_with("difficulty: brutal"), "8: difficulty: should be 'easy', 'medium', 'hard' or 'expert'"),
        (task_with("max_steps: 0"), "8: max_steps: should be greater than or equal to 1"),
        (task_with("timeout_seconds: inf"), "8: timeout_seconds: should be a finite number"),
        (task_with("min_pass_rate: 80"), "8: min_pass_rate: should be less than or equal to 1"),
        (task_with("fixtures: [a]"), "8: fixtures: should be a mapping of keys to values"),
        (task_with("fixtures: {a: x, ./a: y}"), "8: fixtures: 'a' and './a' are the same file"),
        (task_with("fixtures: {a: x, b/../a: y}"), "8: fixtures: 'a' and 'b/../a' are the same file"),
        (task_with("starting_workspace: {a: x}\nhidden_files: {a/b: y}"), "1: 'a' is used as both a file and a folder"),
        (task_with("starting_workspace: {a: x}\nbinary_files: {a: eA==}"), "1: 'a' is given twice"),
        (task_with("binary_files: {a: '!'}"), "8: binary_files.a: "),
        (task_with("tool_descriptions: {shell: x}"), "8: tool_descriptions: 'shell' is not in allowed_tools"),
        (task_with("perturbations: [{kind: moved_file}]"), "8: perturbations[0]: moved_file needs the params"),
        (task_with("metadata: {user_actions: [{at_step: 1, kind: write_file}]}"), "8: metadata.user_actions[0]: write"),
        (EVERY_FIELD.replace("YWJj", "YWJk"), "33: attachments[0]: sha256 does not match the content"),
        ("- a list", "1: a task is a mapping"),
    ],
    ids=lambda value: "" if "\n" in value else value[:50],
)
def test_a_mistake_is_refused_once_with_its_line(tmp_path, content, message):
    [line] = refusal(tmp_path, content).splitlines()
    assert line.startswith(f"task.yaml:{message}")


def test_mistakes_come_together_in_file_order_up_to_twenty(tmp_path):
    lines = refusal(tmp_path, "max_steps: 0\n" + SMALLEST + "  - type: nothing\n" * 30).splitlines()
    assert [int(line.split(":")[1]) for line in lines] == [1, *range(9, 28)]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("metadata:\n  user: Ann", "9: 'user' has no effect here; it belongs at the top level"),
        ("executable_files: [run.sh]", "8: executable_files: there is no file 'run.sh'"),
    ],
)
def test_what_is_ignored_warns_with_its_line(tmp_path, lines, message):
    assert warnings(tmp_path, SMALLEST + lines) == [f"task.yaml:{message}"]


def test_an_unknown_tool_warns(tmp_path):
    [warning] = warnings(tmp_path, SMALLEST.replace("read_file", "read_a_file"))
    assert warning == "task.yaml:4: no tool 'read_a_file' is registered, so its calls fail; did you mean 'read_file'?"
    [warning] = warnings(tmp_path, SMALLEST.replace("read_file", "get_order"))
    assert warning.endswith("fail; if it is the agent's own, name the agent or import it in conftest.py")


def test_notes_and_older_spellings_do_not_warn(tmp_path):
    lines = """\
  - {type: command_exit, params: {command: ls, expect: 0, why_note: a}, why_note: b}
design_note: c
metadata: {owner: me, tags: [mine]}
"""
    assert warnings(tmp_path, SMALLEST + lines) == []


@pytest.mark.parametrize("place", PATH_PLACES)
def test_no_path_leaves_the_workspace(tmp_path, place):
    for path in ("../x", "a/../../x", "/etc/x", "//x"):
        message = refusal(tmp_path, SMALLEST + place.replace("PATH", path))
        assert message.startswith("task.yaml:8: ")
        assert f"{path!r} is outside the workspace" in message
    assert "is reserved" in refusal(tmp_path, SMALLEST + place.replace("PATH", ".tooltrace_egress/x"))
    assert "is not a path" in refusal(tmp_path, SMALLEST + place.replace("PATH", '"a\\0"'))


@quick
@given(
    at=st.integers(0, len(EVERY_FIELD)),
    dropped=st.integers(0, 30),
    added=st.sampled_from(["", "\n", "  ", "\t", ": ", "- ", "[", "{}", "*a", "&a ", "!x ", '"', "#", "\0", "~", "9"]),
)
def test_a_damaged_file_loads_or_is_refused_with_a_line(tmp_path, at, dropped, added):
    try:
        outcome = load(tmp_path, EVERY_FIELD[:at] + added + EVERY_FIELD[at + dropped :]).task.assertions
    except TaskError as error:
        outcome = all(line.split(":")[1].isdigit() for line in str(error).splitlines())
    assert outcome


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("", ["refund", "lookup"]),
        ("allowed_tools: []", []),
        ("allowed_tools: ['*', '!refund']", ["lookup"]),
    ],
)
def test_a_task_need_not_name_the_agents_own_tools(tmp_path, line, allowed):
    loaded = load(tmp_path, SMALLEST.replace("allowed_tools: [read_file, write_file]", line))
    assert (loaded.warnings, list(filter(loaded.task.allows_own_tool, ["refund", "lookup"]))) == ([], allowed)
