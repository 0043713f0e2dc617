"""Checking one bundle's checksums, schema and integrity. The result is small enough to keep for a whole sweep."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.text import first_few
from tooltrace_pytest.api.traces import RecordedCall, recorded_calls
from tooltrace_pytest.extras.evidence.consistency import contradictions, crashed
from tooltrace_pytest.extras.evidence.formats import Environment, WholeManifest
from tooltrace_pytest.extras.evidence.legacy_rules import WHAT_CHANGED
from tooltrace_pytest.extras.evidence.published import PublishedTasks
from tooltrace_pytest.extras.evidence.recompute import Recomputer
from tooltrace_pytest.extras.evidence.releases import as_difference, is_earlier, upgrade_advice
from tooltrace_pytest.extras.evidence.stored_task import StoredTask
from tooltrace_pytest.extras.evidence.untrusted import CpuLimitExceeded, UntrustedBundle, limited_cpu, safe_line, sha256
from tooltrace_pytest.results.bundles.store import MANIFEST, parse
from tooltrace_pytest.results.bundles.tapes import TAPE_FILE, parse_tape
from tooltrace_pytest.results.trial_metrics import TrialMetrics

_MOST_PROBLEMS = 20
_LARGEST_FIGURE = 1e18


class TrialFacts(NamedTuple):
    """The identity and metrics in a bundle's `result.json`."""

    run_id: str
    sweep_id: str | None
    task_id: str
    task_version: str
    fingerprint: str | None
    agent: str
    config: str
    """The agent's, as JSON with sorted keys."""
    seed: int | None
    rescored_from: str | None
    ingested: bool
    metrics: TrialMetrics

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.task_id, self.agent, self.run_id

    @classmethod
    def of(cls, result: EvalResult) -> Self:
        return cls(
            result.run_id,
            result.sweep_id,
            result.task_id,
            result.task_version,
            result.task_fingerprint,
            result.agent,
            json.dumps(result.agent_config, sort_keys=True),
            result.seed,
            result.rescored_from,
            result.ingested is not None,
            TrialMetrics.of(result),
        )


@dataclass(slots=True)
class BundleCheck:
    path: Path
    digest: str | None = None
    """The SHA-256 of the manifest, which holds the checksum of every other file."""
    manifest: WholeManifest | None = None
    environment: Environment | None = None
    trial: TrialFacts | None = None
    checksum_problems: list[str] = field(default_factory=list)
    schema_problems: list[str] = field(default_factory=list)
    integrity_problems: list[str] = field(default_factory=list)
    assertions: int = 0
    recomputed: int = 0
    """How many assertions gave their stored score again."""
    matches_published: bool | None = None
    not_checked: list[str] = field(default_factory=list)
    release_differences: list[str] = field(default_factory=list)
    """Mismatches in an earlier release's bundle, which a change to a scorer or a task may explain."""
    disputed: list[str] = field(default_factory=list)
    """Scores that the stored files do not give, for a reason that may be innocent."""

    @property
    def unconfirmed(self) -> list[str]:
        return [*self.release_differences, *self.disputed]

    @property
    def problems(self) -> list[str]:
        return [*self.checksum_problems, *self.schema_problems, *self.integrity_problems]


OnVerified = Callable[[BundleCheck, UntrustedBundle, StoredTask], None]


class BundleChecker:
    """`on_verified` sees each bundle that has no problem, while it is in memory."""

    def __init__(
        self,
        task_paths: Sequence[Path] = (),
        *,
        schema: bool = True,
        integrity: bool = True,
        on_verified: OnVerified | None = None,
    ) -> None:
        self.checks_schema = schema
        self.checks_integrity = integrity
        self._on_verified = on_verified
        self._published = PublishedTasks(task_paths)
        self._recomputer = Recomputer()
        self._stored_task = lru_cache(maxsize=16)(StoredTask)

    def close(self) -> None:
        self._recomputer.close()

    def check(self, path: Path) -> BundleCheck:
        bundle = UntrustedBundle(path)
        found = BundleCheck(path, checksum_problems=_first_problems(sorted(bundle.checksum_problems)))
        if MANIFEST in bundle.contents:
            found.digest = sha256(bundle.contents[MANIFEST])
        try:
            with limited_cpu():
                self._check_contents(bundle, found)
        except CpuLimitExceeded as error:
            found.integrity_problems.append(f"it cannot be checked: {error}")
        if found.manifest and (problems := found.schema_problems or found.integrity_problems):
            problems[:0] = upgrade_advice(bundle.release)
        return found

    def _check_contents(self, bundle: UntrustedBundle, found: BundleCheck) -> None:
        try:
            stored = self._parse(bundle, found)
        except BundleError as error:
            if self.checks_schema:
                found.schema_problems.append(safe_line(error))
            if self.checks_integrity:
                found.integrity_problems.append(safe_line(f"it cannot be checked: {error}"))
            return
        if self.checks_integrity:
            problems: list[str] = []
            try:
                self._check_integrity(bundle, stored, found, problems)
            except BundleError as error:
                problems.append(str(error))
            except (AttributeError, LookupError, TypeError) as error:
                problems.append(f"an event in trace.jsonl has the wrong shape ({type(error).__name__})")
            found.integrity_problems = _first_problems(problems)
        if self._on_verified and not found.problems:
            self._on_verified(found, bundle, stored)

    def _parse(self, bundle: UntrustedBundle, found: BundleCheck) -> StoredTask:
        found.manifest = bundle.whole_manifest
        trial = TrialFacts.of(bundle.result)
        if not all(abs(each) < _LARGEST_FIGURE for each in trial.metrics if isinstance(each, int | float)):
            raise BundleError("result.json holds a figure that no trial could have")
        found.trial = trial
        found.environment = parse(Environment, "environment.json", bundle.read("environment.json"))
        if TAPE_FILE in bundle.contents:
            parse_tape(TAPE_FILE, bundle.contents[TAPE_FILE])
        bundle.events, bundle.changes, bundle.scoring  # noqa: B018
        return self._stored_task(bundle.read("task.yaml"), bundle.result.drawn_fingerprint or found.trial.fingerprint)

    def _check_integrity(
        self, bundle: UntrustedBundle, stored: StoredTask, found: BundleCheck, problems: list[str]
    ) -> None:
        result, calls = bundle.result, recorded_calls(bundle.events)
        problems += contradictions(bundle, stored, calls)
        if result.ingested:
            found.not_checked.append("the verdict of an ingested trace, which ran elsewhere")
            return
        if crashed(result) and result.success:
            found.not_checked.append("a pass though the agent crashed, which this release fails: `rescore` does so")
        by_todays_code = [*stored.giveaways, *self._check_task(result, stored, found, problems)]
        by_todays_code += self._check_scores(bundle, stored, calls, found)
        if by_todays_code and is_earlier(bundle.release):
            found.release_differences = [
                as_difference(each, bundle.release) for each in _first_problems(by_todays_code)
            ]
        else:
            problems += by_todays_code

    def _check_task(
        self, result: EvalResult, stored: StoredTask, found: BundleCheck, problems: list[str]
    ) -> Iterator[str]:
        """Compare with the published task. Yields a difference that a release may explain; others go in `problems`."""
        compared = self._published.compare(stored, result.seed)
        if compared is None:
            found.not_checked.append("that the task is the published one: give its file with --path")
            if stored.is_redacted:
                found.not_checked.append("the task's fingerprint, since part of the task was redacted")
            return
        if compared.redacted:
            found.not_checked.append(f"the redacted part of the task's {', '.join(compared.redacted)}")
        if not (changed := ", ".join(compared.changed)):
            found.matches_published = None if compared.redacted else True
            return
        found.matches_published = False
        difference = f"task.yaml differs from the published {result.task_id} {result.task_version} in: {changed}"
        if result.variant_of:
            found.not_checked.append(f"the published task: this is an experiment's variant, with other {changed}")
        elif compared.depends_on_release:
            yield difference
        else:
            problems.append(difference)

    def _check_scores(
        self, bundle: UntrustedBundle, stored: StoredTask, calls: list[RecordedCall], found: BundleCheck
    ) -> Iterator[str]:
        if bundle.result.success is None or found.environment is None:
            return
        found.assertions = len(stored.assertions)
        for key, score, reason, raised, is_disputed, today in self._recomputer.scores(
            bundle, stored, calls, found.environment
        ):
            if raised:
                yield f"{key!r} cannot have been scored: {reason}"
            elif is_disputed:
                why = f"the stored files give {key!r} another score, but {reason}"
                found.disputed.append(safe_line(f"{why}; `reproduce` can settle this"))
            elif score is None:
                found.not_checked.append(safe_line(f"the score of {key!r}: {reason}"))
            elif (claimed := bundle.result.score.components.get(key, score)) != score:
                yield f"{key!r} is stored as {claimed:g}, and the trace and files give {score:g}"
            else:
                found.recomputed += 1
                if today not in (None, score):
                    was = f"{key!r} by today's rule: release 0.1.0 did give {score:g}, and `rescore` gives {today:g}"
                    found.not_checked.append(safe_line(f"{was}, since {WHAT_CHANGED}"))


def _first_problems(problems: list[str]) -> list[str]:
    return [*map(safe_line, first_few(problems, _MOST_PROBLEMS))]
