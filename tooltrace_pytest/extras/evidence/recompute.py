"""Scoring a stored trial again with those built-in scorers that only read."""

import asyncio
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, cast

from tooltrace_pytest.api.errors import BundleError, PolicyViolation, SandboxError, exhaustion
from tooltrace_pytest.api.sandboxes import Sandbox
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext
from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.api.workspace import is_by_product
from tooltrace_pytest.extras.evidence.formats import Environment
from tooltrace_pytest.extras.evidence.releases import FIRST_RELEASE
from tooltrace_pytest.extras.evidence.stored_task import READ_FILES, StoredTask, runs_code
from tooltrace_pytest.extras.evidence.untrusted import UntrustedBundle
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.pytest_plugin.audit.expectations import path_of
from tooltrace_pytest.results.bundles.changes import MAX_DEPTH, MAX_ENTRIES, Change, Changes
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.results.bundles.store import Bundle
from tooltrace_pytest.trial.folder import TrialFolder
from tooltrace_pytest.trial.grading.scoring import unprovable
from tooltrace_pytest.trial.grading.stored_trial import RebuiltWorkspace, stored_context
from tooltrace_pytest.trial.prepared_task import Check, PreparedTask
from tooltrace_pytest.trial.tools.inline import run_inline
from tooltrace_pytest.trial.tools.toolset import RUN_CODE

_REDACTED_FILE = Change(kind="text", redacted=True)


class Recomputed(NamedTuple):
    key: str
    score: float | None
    reason: str = ""
    """Why there is no score."""
    crashed: bool = False
    is_disputed: bool = False
    """The stored files give another score, for a reason that may be innocent."""
    todays_score: float | None = None
    """The score by today's rule, if `score` is by that of release 0.1.0."""


class Recomputer:
    """Rebuilds each workspace in a scratch folder. Trials of one task are quickest one after another."""

    def __init__(self) -> None:
        self._stored: StoredTask | None = None
        self._folder: TrialFolder | None = None
        self._redacted_files: dict[str, Change] = {}

    def close(self) -> None:
        for held in ("_scratch", "_loop"):
            if held in vars(self):
                getattr(self, held).close()

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def scores(
        self, bundle: UntrustedBundle, stored: StoredTask, calls: list[RecordedCall], environment: Environment
    ) -> Iterator[Recomputed]:
        result, context, code_ran = bundle.result, None, False
        legacy_checks = stored.legacy_checks if bundle.release == FIRST_RELEASE else {}
        for key, todays in stored.checks.items():
            check = legacy_checks.get(key, todays)
            if isinstance(check, str):
                code_ran = code_ran or runs_code(stored.assertions[key])
                yield Recomputed(key, None, check)
            elif miss := unprovable(check, (result.finish_reason, *result.anomalies)):
                yield Recomputed(key, miss.score)
            else:
                context = context or self._context(bundle, stored, calls)
                found = self._score(check, context)
                differs = found.score not in (None, result.score.components.get(key))
                if differs and check.assertion.type in READ_FILES and bundle.changes:
                    if reason := _why_not_stored(check, code_ran=code_ran):
                        found = Recomputed(key, None, reason)
                    elif doubt := _why_unconfirmed(check, bundle.changes, environment):
                        found = Recomputed(key, None, doubt, is_disputed=True)
                if check is not todays and isinstance(todays, Check) and found.score is not None:
                    found = found._replace(todays_score=self._score(todays, context).score)
                yield found

    def _score(self, check: Check, context: ScoreContext) -> Recomputed:
        try:
            # In this thread, where the limit on CPU time reaches it.
            outcome = run_inline(check.scorer.call(check.params, context), self._loop.run_until_complete)
        except CannotCheck as error:
            return Recomputed(check.key, None, str(error))
        except Exception as error:
            if shortage := exhaustion(error):
                raise SandboxError(shortage) from error
            return Recomputed(check.key, None, f"{type(error).__name__}: {error}", crashed=True)
        return Recomputed(check.key, outcome.score)

    def _context(self, bundle: Bundle, stored: StoredTask, calls: list[RecordedCall]) -> ScoreContext:
        task, changes = stored.task, bundle.changes
        if READ_FILES.isdisjoint(assertion.type for assertion in task.assertions):
            changes = None
        elif changes and (len(changes.files) > 2 * MAX_ENTRIES or any(p.count("/") > MAX_DEPTH for p in changes.files)):
            raise BundleError("changes.json holds more paths or levels than a trial keeps")
        try:
            folder = self._folder_of(stored)
            if changes and self._redacted_files:
                hidden = dict.fromkeys(self._redacted_files.keys() & task.hidden_files.keys(), _REDACTED_FILE)
                redacted = {path: _REDACTED_FILE for path in self._redacted_files if path not in changes.files} | hidden
                changes = changes.model_copy(update={"files": changes.files | redacted})
            whole = {path: text for path, text in task.hidden_files.items() if path not in self._redacted_files}
            files = RebuiltWorkspace(folder, changes, whole)
            if changes:
                folder.reveal_hidden_files()
        except (OSError, PolicyViolation, ValueError) as error:
            if shortage := exhaustion(error):
                raise SandboxError(shortage) from error
            self._stored = None
            raise BundleError(f"changes.json cannot be applied: {getattr(error, 'strerror', error)}") from None
        if RUN_CODE not in task.allowed_tools:  # A sweep that adds this tool hides its calls from the assertions.
            calls = [call for call in calls if call.tool != RUN_CODE or call.status == "denied"]
        return stored_context(bundle, task, files, cast(Sandbox, None), calls)

    def _folder_of(self, stored: StoredTask) -> TrialFolder:
        if self._folder is None or self._stored is not stored:
            if self._folder:
                with suppress(OSError):
                    self._folder.remove()
            self._folder = TrialFolder(stored.task, self._scratch)
            self._folder.fill(cast(PreparedTask, stored))  # It takes only the files.
            supplied = self._folder.before | {path: text.encode() for path, text in stored.task.hidden_files.items()}
            redacted = (
                path for path, content in supplied.items() if stored.is_redacted and REDACTED.encode() in content
            )
            self._redacted_files = dict.fromkeys(redacted, _REDACTED_FILE)
            self._stored = stored
        return self._folder


def _why_not_stored(check: Check, *, code_ran: bool) -> str | None:
    """Why, by the task alone, no bundle could hold the files as this check met them."""
    if code_ran:
        return "the stored files give another score, but an earlier assertion's code may have changed them"
    return "a bundle does not keep caches" if is_by_product(path_of(check.assertion)) else None


def _why_unconfirmed(check: Check, changes: Changes, environment: Environment) -> str | None:
    """Why an honest trial could score otherwise here. A forger could claim each of these too."""
    if any(each.kind == "link" and each.content.startswith(("/", "..")) for each in changes.files.values()):
        return "a link in the workspace may lead elsewhere here"
    if any(not mode & 0o400 for mode in changes.modes.values()):
        return "whether a file can be read depends on the user"
    same_python = str(environment.python_version).split(".")[:2] == platform.python_version().split(".")[:2]
    return "another Python parsed the file" if check.assertion.type.startswith("ast_") and not same_python else None
