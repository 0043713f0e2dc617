"""Whatever happens to the log or to a pass, each trace comes out once."""

import fcntl
import gzip
import itertools
import json
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.extras.production.sampling.test_sample import FROZEN, TRAFFIC
from tests.extras.production.support import lines, problems_of
from tests.projects import wait_until
from tooltrace_pytest.api.errors import TaskError, ToolTraceError, UsageError
from tooltrace_pytest.extras.production.sampling import blocks, online
from tooltrace_pytest.extras.production.sampling.cursor import Cursor
from tooltrace_pytest.extras.production.sampling.sample import sample


class Killed(BaseException):
    pass


class Log:
    def __init__(self, folder):
        self.folder, self.written = folder, 0
        self.source, self.out, self.cursor = (
            folder / "app.jsonl",
            folder / "kept.jsonl",
            folder / "state/online-cursor.json",
        )
        self._clock = itertools.count(10**18, 10**9)
        self.append("")

    def append(self, text, file=None):
        with (file or self.source).open("a", newline="") as opened:
            opened.write(text)
        self.touch(file or self.source)

    def touch(self, file):
        """The real clock may not tick between two steps of a test."""
        os.utime(file, ns=(next(self._clock),) * 2)

    def add(self, count=3, file=None):
        self.append(lines(*({"id": f"t{self.written + n}"} for n in range(count))), file)
        self.written += count

    def rotate(self, how):
        for number in range(40, 0, -1):
            for ending in ("", ".gz"):
                with suppress(FileNotFoundError):
                    os.rename(f"{self.source}.{number}{ending}", f"{self.source}.{number + 1}{ending}")
        old = Path(f"{self.source}.1" + ".gz" * (how == "gzip"))
        if how == "rename":
            self.source.rename(old)
        else:
            old.write_bytes((gzip.compress if how == "gzip" else bytes)(self.source.read_bytes()))
            self.touch(old)
            os.truncate(self.source, 0)
        self.append("")
        return old

    def run(self, **options):
        return online.online(self.source, self.cursor.parent, self.out, **{"policy": "all", **options})

    def kept(self, *files):
        return [json.loads(line)["id"] for file in files or [self.out] for line in file.read_text().splitlines()]

    def assert_each_once(self, *files):
        self.run()
        assert sorted(self.kept(*files)) == sorted(f"t{n}" for n in range(self.written))


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def test_passes_add_up_to_one_sample(log):
    for start in range(0, 2100, 700):
        log.append(lines(*TRAFFIC[start : start + 700], {"no": "id"}))
        answer = log.run(policy="stratified")
        assert (answer.population, answer.skipped, answer.new_window) == (700, 1, start == 0)
    (whole := log.folder / "whole").write_text(lines(*TRAFFIC))
    at_once = sample(whole, log.folder / "once")
    assert (log.out.read_bytes(), answer.window.strata) == ((log.folder / "once").read_bytes(), at_once.strata)


def test_a_half_written_line_waits_wherever_it_is_cut(log):
    text = "\ufeff" + lines({"id": "t0"}, "", {"id": "t1", "steps": [{}]}).replace("\n", "\r\n") + "oops\n"
    log.written, problems = 2, []
    for character in text:
        log.append(character)
        problems += problems_of(log.run())
    assert [line for line, _ in problems] == [4]
    log.assert_each_once()


@settings(max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(["add", "add", "run", "run", "rename", "copy", "gzip"]), max_size=30))
def test_any_order_of_writes_rotations_and_passes_gives_each_trace_once_in_order(actions):
    with tempfile.TemporaryDirectory() as folder:
        log = Log(Path(folder))
        log.run()
        for action in actions:
            answer = getattr(log, action)() if action in ("add", "run") else log.rotate(action)
            assert action != "run" or answer.notices() == []
        log.run()
        assert log.kept() == [f"t{n}" for n in range(log.written)]


def test_a_writer_may_go_on_with_the_renamed_file_under_any_name(log):
    log.add()
    log.run()
    old = log.source.rename(log.folder / "yesterday")
    log.add(file=old)
    assert log.run().notices() == [f"{log.source} does not exist"]
    log.add()
    log.run()
    log.add(file=old)
    log.assert_each_once()


def test_a_pass_between_the_copy_and_the_truncation_doubles_nothing(log):
    log.run()
    log.add()
    log.touch(shutil.copy(log.source, f"{log.source}.1"))
    log.add()
    log.run()
    os.truncate(log.source, 0)
    log.append("\0" * 500)  # From a writer that does not append.
    log.add(20)
    log.assert_each_once()


def test_a_truncation_during_a_pass_loses_nothing(log, monkeypatch):
    log.run()
    log.add(5000)
    kept_lines, once = online.LineSampler.kept_lines, iter([True])

    def rotating(*arguments):
        if next(once, False):
            log.rotate("copy")
            log.add(6000)
        return kept_lines(*arguments)

    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(online.LineSampler, "kept_lines", rotating)
    assert log.run().refused.count == 0
    log.assert_each_once()


def test_history_and_other_workers_logs_are_not_read(log):
    log.append(lines({"id": "old"}), log.folder / "app.jsonl.1")
    log.run()
    log.append(lines({"id": "other"}), log.folder / "app-2.jsonl")
    log.add(file=log.folder / "app-2026-01-02T03-04-05.000.jsonl")
    log.assert_each_once()


def test_a_log_that_vanished_is_reported_once_and_one_that_was_rewritten_is_refused(log):
    log.add()
    log.run()
    log.rotate("rename").unlink()
    log.add()
    assert "were not seen" in log.run().notices()[0]
    assert log.run().notices() == []
    log.source.write_text(log.source.read_text().replace("t5", "t55"))
    with pytest.raises(TaskError, match="rewritten before line 4"):
        log.run()


def test_the_cursor_does_not_grow_with_traffic_or_rotations(log):
    sizes = []
    for _ in range(30):
        log.add(100)
        log.run()
        log.rotate("rename")
        sizes.append(log.cursor.stat().st_size)
    assert max(sizes) < sizes[10] + 20 < 4000
    log.assert_each_once()


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("fatal_write", range(1, 7))
def test_a_crash_at_any_write_loses_and_doubles_nothing(log, monkeypatch, fatal_write, is_renamed):
    """Odd writes of the cursor come just before a batch is appended, and even ones just after."""
    log.add(30)
    write, writes = Cursor.write, itertools.count(1)

    def dying(cursor, path):
        number = next(writes)
        if number != fatal_write or number % 2:
            write(cursor, path)
        if number == fatal_write:
            if number == 3:  # In the middle of the append.
                log.append(cursor.pending.lines[:200], log.out)
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(blocks, "_BLOCK_BYTES", 100)
        patch.setattr(online, "_BATCH_BYTES", 100)
        patch.setattr(Cursor, "write", dying)
        with pytest.raises(Killed):
            log.run()
    taken = [log.out.rename(log.folder / "taken.jsonl")] if is_renamed else []
    log.add()
    log.assert_each_once(*taken, log.out)
    assert log.run().window.strata["clean"].kept == log.written


def test_real_kills_lose_and_double_nothing(project):
    log = Log(project.root)
    log.add(60_000)
    log.append("", log.out)
    for _ in range(2):
        size = log.out.stat().st_size
        flags = f"--source={log.source}", "--state=state", f"--out={log.out}", "--policy=all"
        process = project.start("tooltrace_pytest", "online", *flags)
        wait_until(lambda: log.out.stat().st_size > size)  # noqa: B023
        process.send_signal(signal.SIGKILL)
        project.finish(process)
        log.rotate("rename")
        log.add(20_000)
    log.assert_each_once()


def test_a_new_policy_or_version_starts_a_window_where_the_last_one_ended(log, monkeypatch):
    log.add()
    log.run()
    log.add(2)
    answer = log.run(seed=1)
    assert (answer.window.strata["clean"].population, answer.notices()) == (
        2,
        ["the policy changed, so window 2 starts here"],
    )
    monkeypatch.setattr(online, "FRAMEWORK_VERSION", "9.0.0")
    assert [log.run(seed=1).window.number for _ in range(2)] == [3, 3]
    log.assert_each_once()


@pytest.mark.parametrize("name", ["online-cursor.json", "tooltrace-bench-cursor.json"])
def test_a_frozen_cursor_goes_on_where_it_stopped(log, name):
    log.cursor.parent.mkdir()
    shutil.copy(FROZEN / name, log.cursor)
    log.append((FROZEN / "traffic.jsonl").read_text())
    log.add()
    log.assert_each_once()
    log.add()
    log.assert_each_once()
    assert json.loads(log.cursor.read_text())["seen"] == []


@pytest.mark.parametrize(
    ("content", "reason"), [("{", "damaged"), ("{}", "damaged"), ('{"cursor_version": 3}', "newer")]
)
def test_a_cursor_that_cannot_be_read_is_never_taken_for_none(log, content, reason):
    log.run()
    log.cursor.write_text(content)
    with pytest.raises(UsageError, match=reason):
        log.run()


def test_two_passes_cannot_overlap(log):
    log.run()
    with (log.cursor.parent / "online.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(ToolTraceError, match="another pass"):
            log.run()


def test_an_output_that_is_emptied_after_a_kill_gets_its_last_batch_again_and_loses_nothing(log, monkeypatch):
    log.add()
    write = Cursor.write

    def dying_after_the_append(cursor, path):
        if not cursor.pending:
            raise Killed
        write(cursor, path)

    with monkeypatch.context() as patch:
        patch.setattr(Cursor, "write", dying_after_the_append)
        with pytest.raises(Killed):
            log.run()
    assert log.kept() == ["t0", "t1", "t2"]
    log.out.write_text("")
    log.add()
    log.assert_each_once()


def test_an_output_that_cannot_be_written_is_a_wrong_argument_and_costs_no_trace(log):
    log.add()
    log.out.mkdir()
    with pytest.raises(ToolTraceError, match="it is a folder") as refused:
        log.run()
    assert refused.value.exit_code == 2
    log.out.rmdir()
    log.assert_each_once()
