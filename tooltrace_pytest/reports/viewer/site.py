"""The viewer over a folder of bundles, free of any web framework.

To mount it, send every GET under a prefix that ends in `/` to `Site.get`, off the event loop. The page asks only for
relative URLs, with same-origin credentials.
"""

import hashlib
import os
import re
import threading
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.reports import Damage
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.reports.trials import StoredTrial
from tooltrace_pytest.reports.viewer.index import Extract, Index
from tooltrace_pytest.reports.viewer.page import as_json, page_chunks
from tooltrace_pytest.reports.viewer.transcripts import transcript_of
from tooltrace_pytest.results.bundles.plans import Plan, read_plan
from tooltrace_pytest.results.bundles.store import SUFFIX
from tooltrace_pytest.results.loader import damage_to, verified_bundles
from tooltrace_pytest.results.sweep_report import report_path
from tooltrace_pytest.results.sweeps import Sweeps

HTML = "text/html; charset=utf-8"
_JSON = "application/json"
_LINK = "it is a link, and links are not followed"
_WATCHED = re.compile(rf"[^.].*\{SUFFIX}|(plan|benchmark)-.*\.json|\..*\.lock")

_Stamp = tuple[int, int, int]


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def reply(status: int, body: bytes, content_type: str = "text/plain; charset=utf-8", **headers: str) -> Reply:
    always = {
        "Content-Type": content_type,
        "Cache-Control": "private, no-cache",
        "Content-Security-Policy": "frame-ancestors 'none'",  # The page carries the rest of its policy.
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return Reply(status, always | headers, body)


NOT_FOUND = reply(404, b"There is nothing here.")


class Content(Protocol):
    def page(self) -> bytes: ...

    def index(self) -> bytes: ...

    def trial(self, name: str) -> bytes | None: ...


def answer(content: Content, path: str, etag: str | None) -> Reply:
    if not path:
        return reply(200, content.page(), HTML)
    if path == "index.json":
        body = content.index()
        tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
        return reply(304, b"", _JSON, ETag=tag) if tag == etag else reply(200, body, _JSON, ETag=tag)
    folder, _, file = path.partition("/")
    if folder == "trials" and file.endswith(".json") and (found := content.trial(file.removesuffix(".json"))):
        return reply(200, found, _JSON)
    return NOT_FOUND


class Site:
    """Reads each bundle once, when it appears, and again only to show its transcript. Safe to share among threads."""

    def __init__(self, *folders: Path, home: str | None = None) -> None:
        """Several folders are shown together, so that their sweeps can be compared. `home` is a link back."""
        self._folders, self._home = list(dict.fromkeys(each.absolute() for each in folders)), home
        self._lock = threading.Lock()
        self._stamps: dict[str, _Stamp] = {}
        self._trials: dict[Path, tuple[Extract, bytes]] = {}
        """With its result, compressed. A new plan or a replaced bundle has the sweeps summed again from these."""
        self._damaged: dict[Path, Damage] = {}
        self._data: bytes | None = None
        self._start_over()

    def get(self, path: str, etag: str | None = None) -> Reply:
        """`path` is what follows the prefix, percent-decoded. `etag` is the request's If-None-Match."""
        return answer(self, path, etag)

    def page(self) -> bytes:
        return b"".join(page_chunks(home=self._home))

    def index(self) -> bytes:
        """JSON, up to date with the folders."""
        with self._lock:
            self._catch_up()
            self._data = self._data or as_json(self._summed_up())
            return self._data

    def trial(self, name: str) -> bytes | None:
        """JSON, or None unless one of the folders itself holds a bundle of that name."""
        with self._lock:
            if self._index.path_of(name) is None:
                self._catch_up()
            path = self._index.path_of(name)
            passes = [each for each in self._index.passes_for(name) if not each.path.is_symlink()] if path else []
        if path is None or os.path.islink(path) or not os.path.isdir(path):
            return None
        return as_json(transcript_of(path, passes))

    def _catch_up(self) -> None:
        stamps, before = self._list(), self._stamps
        if stamps == before:
            return
        gone = [Path(path) for path in before if stamps.get(path) != before[path]]
        new = [Path(path) for path in sorted(stamps) if stamps[path] != before.get(path)]
        self._stamps, self._data = stamps, None
        for path in gone:
            self._trials.pop(path, None)
            self._damaged.pop(path, None)
        if gone or not all(path.suffix == SUFFIX for path in new):
            self._start_over()
        for path in new:
            if path.suffix == SUFFIX:
                self._read(path)

    def _list(self) -> dict[str, _Stamp]:
        stamps = {}
        for folder in self._folders:
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in entries:
                    if _WATCHED.fullmatch(entry.name):
                        with suppress(FileNotFoundError):
                            facts = entry.stat(follow_symlinks=False)
                            stamps[entry.path] = facts.st_ino, facts.st_mtime_ns, facts.st_size
        return stamps

    def _start_over(self) -> None:
        paths = [Path(path) for path in self._stamps if os.path.basename(path).startswith("plan-")]
        self._plans = [(path.parent, plan) for path in paths if (plan := self._plan(path))]
        self._sweeps, self._index = Sweeps(self._plans), Index()
        for extract, kept in self._trials.values():
            self._count(extract, EvalResult.model_validate_json(zlib.decompress(kept)))

    def _plan(self, path: Path) -> Plan | None:
        try:
            if path.is_symlink():
                raise BundleError(_LINK)
            plan = read_plan(path)
            if (ending := report_path(path.parent, plan.sweep_id)).is_symlink():
                raise BundleError(f"{ending.name}: {_LINK}")
        except BundleError as error:
            self._damaged[path] = Damage(bundle=path.name, problem=damage_to(path, error).problem)
            return None
        self._damaged.pop(path, None)
        return plan

    def _read(self, path: Path) -> None:
        damaged = [Damage(bundle=path.name, problem=_LINK)] if path.is_symlink() else []
        for bundle in verified_bundles([] if damaged else [path], damaged):
            result = bundle.result
            extract = Extract.of(StoredTrial(result, None, result.agent, bundle))
            self._trials[path] = extract, zlib.compress(result.model_dump_json(exclude_defaults=True).encode(), 1)
            self._count(extract, result)
        if damaged:
            self._damaged[path] = Damage(bundle=path.name, problem=damaged[0].problem)

    def _count(self, extract: Extract, result: EvalResult) -> None:
        if place := self._sweeps.add(result) or self._sweeps.confirmed_by(result):
            self._index.add(extract, result, *place)

    def _summed_up(self) -> dict[str, Any]:
        summaries = self._sweeps.summaries()
        with_gaps = {each.sweep_id for each in summaries if each.overall.cancelled}
        unfinished = {plan.sweep_id for folder, plan in self._plans if self._may_be_running(folder, plan, with_gaps)}
        return self._index.data(summaries, self._sweeps, list(self._damaged.values()), unfinished=unfinished)

    def _may_be_running(self, folder: Path, plan: Plan, with_gaps: Collection[str | None]) -> bool:
        """A sweep that is being resumed has its earlier report, and holds its lock. So does one that is confirming."""
        has_report = str(report_path(folder, plan.sweep_id)) in self._stamps
        is_locked = str(folder / f".{plan.sweep_id}.lock") in self._stamps
        return (is_locked or not has_report) if plan.sweep_id in with_gaps else (is_locked and not has_report)
