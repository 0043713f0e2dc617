"""A stored trial as its scorers see it. Whatever the bundle did not keep raises `CannotCheck` when touched."""

import base64
import json
import os
import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.traces import RecordedCall, recorded_answer, reply_steps
from tooltrace_pytest.api.workspace import Workspace
from tooltrace_pytest.host.scratch import remove_tree
from tooltrace_pytest.results.bundles.changes import Change, Changes
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.trial.bridge.unseen_status import guarded
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.live_trial import UNTRACED

_NO_FILES = "the bundle does not hold the whole workspace"


class RebuiltWorkspace(Workspace):
    """The starting files, with the agent's changes."""

    def __init__(self, folder: TrialFolder, changes: Changes | None, hidden_files: dict[str, str]) -> None:
        super().__init__(folder.files.root)
        self._lost: dict[str, str] = {}
        self._is_known = True
        if changes is None or not changes.complete or any(REDACTED in path for path in changes.files):
            self._is_known = False
            return
        self._rebuild(folder, changes)
        self._lost = {
            path: f"{path} was {'redacted' if change.redacted else 'not kept'}"
            for path, change in changes.files.items()
            if (change.redacted or change.kind == "omitted") and path not in hidden_files
        }

    @property
    def gap(self) -> str | None:
        """Why this is not wholly what the agent left."""
        return next(iter(self._lost.values()), None) if self._is_known else _NO_FILES

    def _rebuild(self, folder: TrialFolder, changes: Changes) -> None:
        parents = {str(parent) for path in folder.before for parent in PurePosixPath(path).parents[:-1]}
        final = {path: Change(kind="folder") for path in parents} | changes.files
        remove_tree(self.root)
        self.root.mkdir()
        for path in folder.before.keys() - final.keys():
            self.write(path, folder.before[path], mode=0o777 if path in folder.executable else 0o666)
        for path, change in sorted(final.items()):
            if change.kind in ("folder", "link"):
                with self._parent(path, follow=False, create=True) as (parent, name):
                    if change.kind == "link":
                        os.symlink(change.content, name, dir_fd=parent)
                    elif self.stat(path) is None:
                        os.mkdir(name, dir_fd=parent)
            elif change.kind != "deleted":
                content = base64.b64decode(change.content) if change.kind == "base64" else change.content
                self.write(path, content, mode=0o777 if change.executable else 0o666)
        for path, mode in sorted(changes.modes.items(), reverse=True):  # A folder may shut out what is in it.
            with self._parent(path) as (parent, name):
                os.chmod(name, mode & 0o1777, dir_fd=parent)

    def _open_file(self, path: str, flags: int, mode: int = 0o666) -> tuple[int, int]:
        if lost := self._lost.get(self._resolve(posixpath.normpath(path), True)) if self.gap else None:
            raise CannotCheck(lost)
        return super()._open_file(path, flags, mode)

    def read_link(self, path: str) -> str:
        if lost := self._lost.get(posixpath.normpath(path)):
            raise CannotCheck(lost)
        return super().read_link(path)

    def _resolve(self, path: str, follow: bool) -> str:
        if not self._is_known:
            raise CannotCheck(_NO_FILES)
        return super()._resolve(path, follow)


def stored_context(
    bundle: Bundle, task: TaskDefinition, files: RebuiltWorkspace, sandbox: Sandbox, calls: list[RecordedCall]
) -> ScoreContext:
    answer = None if bundle.result.final_output is None else recorded_answer(bundle.events)
    state: dict[str, Any] = next((each.payload["state"] for each in bundle.events if each.type == "final_state"), {})
    lost = dict(_gaps(bundle, files, answer=answer, state=state, calls=[(c.args, c.output, c.data) for c in calls]))
    if task.container:
        lost["sandbox"] = "the bundle does not hold the container's files"

    class StoredContext(ScoreContext):
        def __getattribute__(self, name: str) -> Any:
            if name in lost:
                raise CannotCheck(lost[name])
            return super().__getattribute__(name)

    replies = reply_steps((each.type, each.payload) for each in bundle.events)
    calls = guarded(calls, CannotCheck)
    return StoredContext(task, files, sandbox, calls, answer, state, bundle.result.finish_state, reply_steps=replies)


def _gaps(bundle: Bundle, files: RebuiltWorkspace, **parts: object) -> Iterator[tuple[str, str]]:
    for name, part in parts.items():
        if REDACTED in json.dumps(part):
            yield name, f"part of the {name} was redacted"
    if UNTRACED in bundle.result.anomalies:
        yield "calls", "this agent's calls were not seen"
    if bundle.changes is None:
        yield from ((name, f"the bundle holds only a summary of the {name}") for name in parts)
    if files.gap:  # Commands and raw paths reach files unseen.
        yield from ((name, files.gap) for name in ("sandbox", "workspace"))
