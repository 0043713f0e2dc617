import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tooltrace_pytest import PolicyViolation
from tooltrace_pytest.builtin.tools.files import MAX_ENTRIES, MAX_FILE_BYTES

quick = settings(
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
FILE_CALLS = {"read_file": {}, "write_file": {"content": "x"}, "patch_file": {"search": "private"}}
PATH_CALLS = {**FILE_CALLS, "list_directory": {}, "search_text": {"pattern": "private"}, "test_runner": {}}


def test_write_says_whether_the_file_is_new(call, workspace):
    first = call("write_file", path="a/b.txt", content="héllo")
    second = call("write_file", path="a/b.txt")
    assert (first.output, first.data) == ("created b.txt (5 chars)", {"path": "a/b.txt", "action": "created"})
    assert second.output == "overwrote b.txt (0 chars)"
    assert (workspace / "a/b.txt").read_bytes() == b""


@quick
@given(content=st.text())
def test_what_is_written_is_read(call, content):
    call("write_file", path="note", content=content)
    result = call("read_file", path="note")
    assert result.output == content
    assert result.data == {"path": "note", "bytes": len(content.encode()), "truncated": False}


@pytest.mark.parametrize("tool", ["read_file", "patch_file"])
def test_a_missing_file_is_named(call, tool):
    assert call(tool, path="no/such.txt", **FILE_CALLS[tool]).error == "file not found: no/such.txt"


def test_bytes_that_are_not_text_are_replaced(call, workspace):
    (workspace / "blob").write_bytes(b"\xff\xfe\x00")
    assert call("read_file", path="blob").output == "\ufffd\ufffd\0"


def test_a_huge_file_is_cut_between_words_and_gives_its_size(call, workspace):
    with (workspace / "huge").open("wb") as file:
        file.write(b" " * (MAX_FILE_BYTES - 8) + b"made-up-key-0123456789")
        file.truncate(5_000_000_000)
    result = call("read_file", path="huge")
    assert result.text().startswith("[cut: only the start of 5,000,000,000 bytes]\n")
    assert "made" not in result.output
    assert result.data == {"path": "huge", "bytes": 5_000_000_000, "truncated": True}


def test_a_file_exactly_at_the_cap_is_whole(call, workspace):
    (workspace / "full").write_text("x" * MAX_FILE_BYTES)
    assert call("read_file", path="full").output == "x" * MAX_FILE_BYTES


@pytest.mark.parametrize("tool", PATH_CALLS)
@pytest.mark.parametrize(
    "path",
    ["", "{outside}/private.txt", "../outside/private.txt", "way-out/private.txt", ".tooltrace_egress/x"],
)
def test_no_path_leaves_the_workspace(call, outside, tool, path):
    with pytest.raises(PolicyViolation):
        call(tool, path=path.format(outside=outside), **PATH_CALLS[tool])
    assert (outside / "private.txt").read_text() == "private\n"


@pytest.mark.parametrize("tool", FILE_CALLS)
def test_a_fifo_fails_at_once_without_naming_the_host(call, workspace, tool):
    os.mkfifo(workspace / "pipe")
    with pytest.raises(OSError, match=": 'pipe'"):
        call(tool, path="pipe", **FILE_CALLS[tool])


@quick
@given(before=st.binary(), after=st.binary())
def test_a_patch_keeps_every_other_byte(call, workspace, before, after):
    (workspace / "f").write_bytes(b"\xef\xbb\xbf" + before + b"<the old text>" + after + b"\xff\r\n")
    assert call("patch_file", path="f", search="<the old text>", replace="né").data["replacements"] == 1
    assert (workspace / "f").read_bytes() == b"\xef\xbb\xbf" + before + "né".encode() + after + b"\xff\r\n"


@pytest.mark.parametrize(
    ("content", "search", "replace", "patched"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\nb\r\n", "a\nb", "x\ny", b"x\ny\r\n"),
    ],
)
def test_a_patch_follows_the_files_line_ends(call, workspace, content, search, replace, patched):
    (workspace / "f").write_bytes(content)
    call("patch_file", path="f", search=search, replace=replace)
    assert (workspace / "f").read_bytes() == patched


@pytest.mark.parametrize(
    ("args", "error", "data"),
    [
        ({"search": "c"}, "search text not found in f", {"matches": 0}),
        ({"search": "a"}, "search text occurs 2 times in f", {"matches": 2}),
        ({"search": "a", "replace": "x" * 2**23, "replace_all": True}, "f would grow past", {"matches": 2}),
    ],
)
def test_a_refused_patch_changes_nothing(call, workspace, args, error, data):
    (workspace / "f").write_text("a b a")
    result = call("patch_file", path="f", **args)
    assert result.error.startswith(error)
    assert (result.data, (workspace / "f").read_text()) == (data, "a b a")


def test_replace_all(call, workspace):
    (workspace / "f").write_text("a b a")
    assert call("patch_file", path="f", search="a", replace_all=True).data == {"path": "f", "replacements": 2}
    assert (workspace / "f").read_text() == " b "


def test_a_listing_is_sorted_and_shows_nothing_beyond_the_workspace(call, workspace, outside):
    (workspace / "src").mkdir()
    (workspace / ".tooltrace_egress").mkdir()
    (workspace / "lib").symlink_to("src")
    (workspace / "a.txt").write_text("abc")
    result = call("list_directory")
    assert result.output == "file a.txt\ndir lib\ndir src\nfile way-out"
    assert result.data["entries"][0] == {"name": "a.txt", "type": "file", "size": 3}
    assert call("list_directory", path="src").output == "(empty)"
    assert call("list_directory", path="a.txt").error == "not a directory: a.txt"
    assert call("list_directory", path="gone").error == "directory not found: gone"


def test_a_long_listing_is_cut(call, workspace):
    for number in range(MAX_ENTRIES + 1):
        (workspace / str(number)).touch()
    result = call("list_directory")
    assert result.output.startswith("[cut: only the start of 1,001 entries]\nfile 0\n")
    assert (len(result.data["entries"]), result.data["total"], result.data["truncated"]) == (1000, 1001, True)
