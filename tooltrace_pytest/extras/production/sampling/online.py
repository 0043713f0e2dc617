"""`tooltrace online`.

Kept lines are first saved in the cursor, in the same write that moves it past them, and only then appended
to the output. A pass that finds some there finishes appending them. So a kill loses none and doubles none,
unless the output is also taken away: what it held is then unknown, and a repeat is better than a loss.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from tooltrace_pytest.api.answers import Answer
from tooltrace_pytest.api.errors import ToolTraceError, UsageError, cannot_write, exhaustion
from tooltrace_pytest.api.text import counted
from tooltrace_pytest.api.versions import FRAMEWORK_VERSION
from tooltrace_pytest.extras.production.problems import Problems
from tooltrace_pytest.extras.production.sampling.cursor import CURSOR_FILE, Cursor, PendingOutput, Window
from tooltrace_pytest.extras.production.sampling.line_sampler import LineSampler
from tooltrace_pytest.extras.production.sampling.logs import LogFollower
from tooltrace_pytest.extras.production.sampling.policy import Policy, PolicyName, Stratum, totals
from tooltrace_pytest.host.facts import timestamp
from tooltrace_pytest.results.bundles.locks import sole_holder
from tooltrace_pytest.results.bundles.store import make_folder

_BATCH_BYTES = 2**20


class OnlineAnswer(Answer):
    policy: PolicyName
    policy_fingerprint: str
    seed: int
    population: int
    """Of this pass alone, as `kept`, `strata` and `skipped` are."""
    kept: int
    strata: dict[str, Stratum]
    skipped: int
    waiting_bytes: int
    """Of an unfinished last line."""
    new_window: bool
    window: Window
    out: str
    cursor: str
    refused: Problems
    warnings: list[str] = Field(exclude=True)

    def lines(self) -> Iterator[str]:
        yield f"kept {self.kept:,} of {counted(self.population, 'new trace')}: {self.policy}, seed {self.seed}"
        yield from self.window.policy.table(self.strata)
        population, kept = totals(self.window.strata)
        yield f"window {self.window.number}, since {self.window.started_at[:19]}: kept {kept:,} of {population:,}"
        yield f"traces in {self.out}"

    def notices(self) -> list[str]:
        skipped = f"skipped {counted(self.skipped, 'line')} with no trace_id or id"
        waiting = "the last line is unfinished, and waits for the next pass"
        return [
            *self.refused.lines(),
            *self.warnings,
            *[skipped] * bool(self.skipped),
            *[waiting] * bool(self.waiting_bytes),
        ]

    def exit_code(self) -> int:
        return self.refused.exit_code()


def online(
    source: Path,
    state: Path,
    out: Path | None = None,
    policy: PolicyName = "stratified",
    rate: float | None = None,
    seed: int = 0,
) -> OnlineAnswer:
    chosen, path = Policy.of(policy, rate, seed), state / CURSOR_FILE
    if out and out.resolve() == source.resolve():
        raise UsageError(f"--out would add to {source}")
    if not source.exists() and not path.exists():  # Later, it may be missing for a moment as it is rotated.
        raise UsageError(f"{source} does not exist")
    make_folder(state)
    with _state_lock(state):
        cursor = Cursor.read(path) or Cursor()
        _append_pending(cursor, path)
        change = _why_new_window(cursor, chosen)
        is_new = change is not None or cursor.window is None
        window = cursor.window = cursor.window if cursor.window and not is_new else _next_window(cursor, chosen)
        cursor.policy_fingerprint = chosen.fingerprint
        out = out or state / f"window-{window.number}.jsonl"
        follower = LogFollower(source, cursor, out)
        sampler = LineSampler(chosen, keeps_unnamed=False, seen=set(cursor.seen))
        earlier, batch = window.strata, bytearray()

        def save() -> None:
            window.strata = _summed_strata(earlier, sampler.strata())
            cursor.pending = _pending_output(out, batch)
            cursor.write(path)
            _append_pending(cursor, path)
            batch.clear()

        for new in follower.new_lines():
            batch += sampler.kept_lines(new.file, enumerate(new.lines, new.first_number))
            if len(batch) >= _BATCH_BYTES:
                save()
        cursor.seen = []
        save()
    population, kept = totals(sampler.strata())
    warnings = [f"{change}, so window {window.number} starts here"] if change else []
    warnings += [f"{source} does not exist"] * (not source.exists())
    return OnlineAnswer(
        policy=policy,
        policy_fingerprint=chosen.fingerprint,
        seed=seed,
        population=population,
        kept=kept,
        strata=sampler.strata(),
        skipped=sampler.skipped,
        waiting_bytes=follower.waiting_bytes,
        new_window=is_new,
        window=window,
        out=str(out),
        cursor=str(path),
        refused=sampler.problems,
        warnings=[*chosen.warnings(rate), *warnings, *follower.warnings],
    )


@contextmanager
def _state_lock(state: Path) -> Iterator[None]:
    """A scheduler may start a pass while the last still runs. The lock ends with its process."""
    try:
        with sole_holder(state / "online.lock", ToolTraceError(f"another pass is using {state}; this one did nothing")):
            for left_by_a_kill in state.glob(f".{CURSOR_FILE}.*.partial"):
                left_by_a_kill.unlink()
            yield
    except OSError as error:
        raise ToolTraceError(f"{error.filename or 'the pass stopped'}: {exhaustion(error) or error.strerror}") from None


def _why_new_window(cursor: Cursor, policy: Policy) -> str | None:
    if cursor.window is None:
        return "the cursor is ToolTrace Bench's" if cursor.policy_fingerprint or cursor.seen else None
    if cursor.policy_fingerprint != policy.fingerprint:
        return "the policy changed"
    was = cursor.window.framework_version
    return f"tooltrace-pytest changed from {was} to {FRAMEWORK_VERSION}" if was != FRAMEWORK_VERSION else None


def _next_window(cursor: Cursor, policy: Policy) -> Window:
    number = cursor.window.number + 1 if cursor.window else 1
    return Window(number=number, started_at=timestamp(), policy=policy, framework_version=FRAMEWORK_VERSION)


@contextmanager
def _appending(out: Path) -> Iterator[BinaryIO]:
    make_folder(out.parent)
    try:
        with out.open("a+b") as file:
            yield file
    except OSError as error:
        raise cannot_write(out, error) from None


def _pending_output(out: Path, lines: bytearray) -> PendingOutput | None:
    with _appending(out) as file:
        status = os.fstat(file.fileno())
        is_mid_line = status.st_size and os.pread(file.fileno(), 1, status.st_size - 1) != b"\n"
    text = "\n" * bool(is_mid_line) + lines.decode()
    return (
        PendingOutput(out=str(out.resolve()), inode=status.st_ino, offset=status.st_size, lines=text) if lines else None
    )


def _append_pending(cursor: Cursor, path: Path) -> None:
    if not (pending := cursor.pending):
        return
    lines, out = pending.lines.encode(), Path(pending.out)
    make_folder(out.parent)
    # Whoever reads the output may have renamed it since the kill.
    with os.scandir(out.parent) as entries:
        out = next((Path(each.path) for each in entries if _holds_start_of(each, pending, lines)), out)
    with _appending(out) as file:
        there = os.pread(file.fileno(), len(lines), pending.offset)
        file.write(lines.removeprefix(there))
        file.flush()
        os.fsync(file.fileno())
    cursor.pending = None
    cursor.write(path)


def _holds_start_of(entry: os.DirEntry[str], pending: PendingOutput, lines: bytes) -> bool:
    if entry.inode() != pending.inode or not entry.is_file():
        return False
    with open(entry.path, "rb") as file:
        there = os.pread(file.fileno(), len(lines), pending.offset)
    return bool(there) and lines.startswith(there)


def _summed_strata(earlier: Mapping[str, Stratum], new: Mapping[str, Stratum]) -> dict[str, Stratum]:
    pairs = {name: (earlier.get(name, Stratum()), each) for name, each in new.items()}
    return {
        name: Stratum(population=a.population + b.population, kept=a.kept + b.kept) for name, (a, b) in pairs.items()
    }
