"""`tooltrace platforms`."""

from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from tooltrace_pytest.api.errors import UsageError, cannot_write
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.text import counted, did_you_mean
from tooltrace_pytest.extras.platforms.atif import trajectory_of
from tooltrace_pytest.extras.platforms.otlp import as_json, protobuf_encoder
from tooltrace_pytest.extras.platforms.runs import Runs
from tooltrace_pytest.extras.platforms.scores import scores_of
from tooltrace_pytest.extras.platforms.spans import spans_of
from tooltrace_pytest.extras.platforms.targets import (
    ATIF,
    JSON,
    PLATFORMS,
    PROTOBUF,
    RUNS,
    SCORES,
    Tracker,
    checked_base_url,
)
from tooltrace_pytest.reports.stored import ReportAnswer, StoredReport
from tooltrace_pytest.results.bundles.store import SUFFIX, make_folder, replace_file, shown_path

TARGETS = [*PLATFORMS, ATIF]
_PART_BYTES = 900_000  # Langfuse takes 1 MB of scores at once.


class Push(BaseModel):
    folders: list[Path]
    command: str | None
    key_variables: list[str]


class Converted(ReportAnswer):
    trials: int
    targets: dict[str, Push]
    left_out: dict[str, str]
    """The targets that lack a package, each with the reason. One that `--target` names is an error instead."""
    damaged: list[Damage]

    def lines(self) -> Iterator[str]:
        """Comments and commands, so that the whole is a shell script."""
        yield f"# Converted {counted(self.trials, 'trial')}. Nothing was sent."
        for name, push in self.targets.items():
            keys = f"; its key is read from {' and '.join(push.key_variables)}" * bool(push.key_variables)
            yield from ("", f"# {name}: {', '.join(repr(shown_path(each)) for each in push.folders)}{keys}")
            yield from [push.command] if push.command else ()

    def notices(self) -> Iterator[str]:
        yield from super().notices()
        for reason in {*self.left_out.values()}:
            yield f"left out {', '.join(name for name, why in self.left_out.items() if why == reason)}: {reason}"


class _PartWriter:
    """Request bodies as numbered files. What is added together stays together, unless it is too large for one."""

    def __init__(self, folder: Path, suffix: str, encode: Callable[[Sequence[Any]], bytes]) -> None:
        self._folder, self._suffix, self._encode = folder, suffix, encode
        self._waiting: list[Any] = []
        self._size = self._written = 0
        make_folder(folder)
        try:
            for earlier in folder.glob(f"part-*.{suffix}"):  # The command would send them too.
                earlier.unlink()
        except OSError as error:
            raise cannot_write(folder, error) from None

    def add(self, items: Sequence[Any]) -> None:
        size = len(self._encode(items))
        if size > _PART_BYTES and len(items) > 1:
            self.add(items[: len(items) // 2])
            self.add(items[len(items) // 2 :])
            return
        if self._size + size > _PART_BYTES:
            self.flush()
        self._waiting += items
        self._size += size

    def flush(self) -> None:
        if self._waiting:
            self._written += 1
            replace_file(self._folder / f"part-{self._written:05}.{self._suffix}", [self._encode(self._waiting)])
        self._waiting, self._size = [], 0


def platforms(bundles: Sequence[Path], out: Path, targets: Sequence[str], base_url: str | None) -> Converted:
    for name in targets:
        if name not in TARGETS:
            hint = did_you_mean(name, TARGETS) or f"; use one of {', '.join(TARGETS)}"
            raise UsageError(f"unknown target {name!r}{hint}")
    if base_url is not None and (len({*targets}) != 1 or ATIF in targets):
        raise UsageError("--base-url is one platform's address; name that one with --target")
    address, out = None if base_url is None else checked_base_url(base_url), out.absolute()
    report = StoredReport.of(bundles)
    left_out = {} if targets else _unavailable()
    pushes = {name: _push(name, out, address) for name in targets or TARGETS if name not in left_out}
    _convert(report, out, {folder.name for push in pushes.values() for folder in push.folders})
    for platform in map(PLATFORMS.get, pushes):
        if isinstance(platform, Tracker):
            replace_file(out / RUNS / platform.script, [files(__package__).joinpath(platform.script).read_bytes()])
    return Converted(
        source=report, trials=report.trial_count, targets=pushes, left_out=left_out, damaged=report.damaged
    )


def _unavailable() -> dict[str, str]:
    try:
        protobuf_encoder()
    except UsageError as error:
        return {name: str(error) for name, platform in PLATFORMS.items() if PROTOBUF in platform.folders}
    return {}


def _push(name: str, out: Path, base_url: str | None) -> Push:
    if (platform := PLATFORMS.get(name)) is None:
        return Push(folders=[out / ATIF], command=None, key_variables=[])
    folders = [out / folder for folder in platform.folders]
    return Push(folders=folders, command=platform.command(out, base_url), key_variables=platform.variables)


def _convert(report: StoredReport, out: Path, folders: set[str]) -> None:
    """Write the formats of all these folders in one pass over the trials."""
    of_spans = [_PartWriter(out / PROTOBUF, "pb", protobuf_encoder())] if PROTOBUF in folders else []
    of_spans += [_PartWriter(out / JSON, "json", as_json)] if JSON in folders else []
    scores = _PartWriter(out / SCORES, "json", to_json) if SCORES in folders else None
    runs = Runs() if RUNS in folders else None
    for folder in folders:
        make_folder(out / folder)
    for trial in report.trials():
        spans = spans_of(trial) if of_spans else []
        for parts in of_spans:
            parts.add(spans)
        if scores:
            scores.add([*scores_of(trial)])
        if runs:
            runs.add(trial)
        if ATIF in folders:
            name = trial.name.removesuffix(SUFFIX)
            replace_file(out / ATIF / f"{name}.json", [to_json(trajectory_of(trial), indent=2), b"\n"])
    for parts in filter(None, [*of_spans, scores]):
        parts.flush()
    if runs:
        replace_file(out / RUNS / "runs.json", [runs.document(report.summaries)])
