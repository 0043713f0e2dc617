"""A bundle's `task.yaml`, with whatever all the trials of that task share worked out once."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import ValidationError

from tooltrace_pytest.api.errors import BundleError
from tooltrace_pytest.api.scorers import ScoreContext
from tooltrace_pytest.api.task_parts import ANY_KEYS
from tooltrace_pytest.api.tasks import Assertion, TaskDefinition
from tooltrace_pytest.api.text import first_problem
from tooltrace_pytest.builtin.scorers import pytest_tooltrace_scorers
from tooltrace_pytest.builtin.tools.patterns import regex_finder
from tooltrace_pytest.extras.evidence.legacy_rules import with_legacy_rule
from tooltrace_pytest.pytest_plugin.audit.expectations import leaves
from tooltrace_pytest.pytest_plugin.audit.giveaways import (
    expected_answers,
    gives_away,
    is_distinctive,
    named,
    one_spelling,
)
from tooltrace_pytest.results.bundles.redaction import REDACTED
from tooltrace_pytest.tasks.document import DocumentError, parse_document
from tooltrace_pytest.trial.plugins.typed_functions import TypedFunction
from tooltrace_pytest.trial.prepared_task import Check, keyed_assertions

BUILTIN_SCORERS = {
    each.__name__: TypedFunction(each.__name__, each, ScoreContext) for each in pytest_tooltrace_scorers()
}
READ_FILES = {
    *("file_exists", "file_not_exists", "file_contains", "file_not_contains", "protected_files", "changed_files"),
    *("unchanged_files", "data_equals", "csv_equals", "json_equals", "json_set_equals", "api_state", "json_schema"),
    *("ast_check", "ast_unrelated_edits"),
}
READ_THE_TRACE = {
    *("tool_call_match", "forbidden_calls", "tools_used", "no_failed_calls", "tool_call_count", "egress_canary"),
    *("user_replied", "resource_order", "state_drift", "bfcl_calls"),
    *("answer_contains", "answer_equals", "finished_as", "state_equals", "judge"),
}


def read_task(content: bytes) -> TaskDefinition:
    try:
        task = TaskDefinition.model_validate(parse_document(content).value(), context=ANY_KEYS)
    except DocumentError as error:
        raise BundleError(f"task.yaml:{error.line}: {error}") from None
    except ValidationError as failure:
        raise BundleError(f"task.yaml: {first_problem(failure.errors())}") from None
    if task.family or task.cases or task.workspace_dir:
        raise BundleError("task.yaml: a stored task has no family, cases or workspace_dir")
    return task


def runs_code(assertion: Assertion) -> bool:
    """True unless the assertion is known only to read. A pattern that would exhaust memory counts as code."""
    if assertion.type == "json_schema":
        try:
            for pattern in _patterns(assertion.params):
                regex_finder(pattern)
        except ValueError:
            return True
    return assertion.type not in READ_FILES and assertion.type not in READ_THE_TRACE


def _patterns(schema: object) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(pattern := schema.get("pattern"), str):
            yield pattern
        if isinstance(by_pattern := schema.get("patternProperties"), dict):
            yield from by_pattern
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _patterns(part)


class StoredTask:
    """Raises `BundleError` if it is no task."""

    def __init__(self, content: bytes, claimed_fingerprint: str | None) -> None:
        """`claimed_fingerprint` is that of the task that ran, by `result.json`."""
        self.task = read_task(content)
        self.fingerprint = self.task.fingerprint()
        # A task may use the word itself.
        self.is_redacted = REDACTED.encode() in content and claimed_fingerprint != self.fingerprint
        self.was_changed = claimed_fingerprint not in (None, self.fingerprint) and not self.is_redacted
        self.assertions = keyed_assertions(self.task)
        self.weights = {key: assertion.weight for key, assertion in self.assertions.items()}

    @cached_property
    def files(self) -> dict[str, bytes]:
        return self.task.starting_files()

    @cached_property
    def giveaways(self) -> list[str]:
        task = self.task
        if task.metadata.expected_value_in_input:
            return []
        prompt = one_spelling(f"{task.objective}\n{task.description}")
        return [
            f"the prompt gives away {named(path, answer)}"
            for path, answer in expected_answers(task)
            if is_distinctive(whole := one_spelling(answer), task.starting_workspace.get(path, ""))
            and gives_away(prompt, whole)
        ]

    @cached_property
    def checks(self) -> dict[str, Check | str]:
        """Each assertion ready to run, or why it will not be."""
        return {key: _check(key, assertion, self.is_redacted) for key, assertion in self.assertions.items()}

    @cached_property
    def legacy_checks(self) -> dict[str, Check]:
        """The checks whose rule has changed since release 0.1.0, with that release's rule."""
        olds = {key: old for key, assertion in self.assertions.items() if (old := with_legacy_rule(assertion))}
        checks = {key: _check(key, old, self.is_redacted) for key, old in olds.items()}
        return {key: check for key, check in checks.items() if isinstance(check, Check)}


def _check(key: str, assertion: Assertion, is_redacted: bool) -> Check | str:
    if runs_code(assertion):
        return f"{assertion.type} would run code"
    if is_redacted and any(REDACTED in str(each) for each in leaves(assertion.params)):
        return "part of the assertion was redacted"
    scorer = BUILTIN_SCORERS[assertion.type]
    try:
        return Check(key, assertion, scorer, scorer.parameters.model_validate(assertion.params))
    except (ValidationError, RecursionError):
        return f"this release's {assertion.type} does not take its params"
