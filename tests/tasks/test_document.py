"""Task files as they are really saved, and files past a limit."""

import json
import os

import pytest
import yaml

from tests.api.support import within_cpu_seconds
from tests.tasks.support import BUILT_INS, EVERY_FIELD, SMALLEST, load, refusal, task_with
from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.tasks.document import MAX_DEPTH, MAX_VALUES
from tooltrace_pytest.tasks.limits import MAX_BYTES
from tooltrace_pytest.tasks.loader import load_task

SAVED = {
    "BOM": EVERY_FIELD.encode("utf-8-sig"),
    "CRLF": EVERY_FIELD.replace("\n", "\r\n"),
    "UTF-16 LE": ("\ufeff" + EVERY_FIELD.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16 BE": ("\ufeff" + EVERY_FIELD).encode("utf-16-be"),
    "markers and blank lines": f"\n\n---\n{EVERY_FIELD}\n\n---\n",
    "no last newline": EVERY_FIELD.rstrip(),
    "JSON": json.dumps(yaml.safe_load(EVERY_FIELD), indent="\t"),
}


def doubling(first, times):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times))


@pytest.mark.parametrize("way", SAVED)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, way):
    loaded = load(tmp_path, SAVED[way])
    assert (loaded.task, loaded.warnings) == (load(tmp_path, EVERY_FIELD).task, [])


def test_anchors_and_merges_work(tmp_path):
    lines = "  - &first {type: file_exists, params: {path: a}, weight: 2}\n  - {<<: *first, weight: 3}\n"
    _, first, second = load(tmp_path, SMALLEST + lines).task.assertions
    assert (second.params, first.weight, second.weight) == ({"path": "a"}, 2, 3)


def test_an_alias_is_text_in_one_place_and_a_number_in_another(tmp_path):
    task = load(tmp_path, task_with("version: &n 1.10\ntimeout_seconds: *n")).task
    assert (task.version, task.timeout_seconds) == ("1.10", 1.1)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("", 1, "the file is empty"),
        ("# Only a comment.\n", 1, "the file is empty"),
        (f"{SMALLEST}---\n{SMALLEST}", 9, "keep one task per file"),
        (task_with("fixtures:\n\ta: b"), 9, "indent with spaces, not tabs"),
        (task_with("name: Fix: it"), 8, "quote a value that holds ': '"),
        (f"```yaml\n{SMALLEST}```\n", 1, "remove the Markdown code fence"),
        (SMALLEST.replace("id: ", "id:\xa0"), 2, "replace the no-break space"),
        (SMALLEST.replace("category: ", "category:\xa0"), 3, "replace the no-break space"),
        (task_with("name: café").encode("cp1252") + b"\n", 8, "save the file as UTF-8"),
        (SMALLEST.encode("utf-16-le"), 1, "save the file as UTF-8"),
        (task_with("name: {{name}}"), 8, "quote a value that starts with {"),
        (task_with("name: !!python/name:os.getcwd"), 8, "tag tag:yaml.org,2002:python/name:os.getcwd is not supported"),
        (task_with("tags: &self [*self]"), 8, "the alias *self has no finished anchor"),
        (task_with("<<: 3"), 8, "<< merges a mapping"),
    ],
    ids=lambda value: "",
)
def test_unreadable_yaml_is_refused_with_its_cause(tmp_path, content, line, words):
    message = refusal(tmp_path, content)
    assert message.startswith(f"task.yaml:{line}: ")
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a: " + "[" * 1_000_000, "nesting is over the limit of 50 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nesting is over the limit"),
        ("a: [" + "1," * MAX_VALUES + "]", "over the limit of 100,000 values"),
        (doubling("x", 40), "with any aliases expanded"),
        (doubling("x" * 2**20, 5), "with any aliases expanded"),
    ],
    ids=["nesting", "nesting by alias", "values", "values by alias", "text by alias"],
)
def test_a_file_past_a_limit_is_refused_quickly(tmp_path, content, words):
    with within_cpu_seconds(5):
        assert words in refusal(tmp_path, content)


def test_the_deepest_nesting_allowed_loads(tmp_path):
    def nested(levels):
        return task_with("metadata: {deep: " + "[" * (levels - 2) + "]" * (levels - 2) + "}")

    assert load(tmp_path, nested(MAX_DEPTH)).task.metadata.deep
    assert "nesting is over the limit" in refusal(tmp_path, nested(MAX_DEPTH + 1))


def test_what_is_no_ordinary_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 1000 * MAX_BYTES)
    for name, words in {"pipe": "not a regular file", "missing": "No such file", "huge": "limit of 16 MiB"}.items():
        with pytest.raises(TaskError, match=f"{name}:1: .*{words}"):
            load_task(tmp_path / name, BUILT_INS)
