"""What all trials of a task share, worked out once."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ValidationError

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.packs import ENVIRONMENT
from tooltrace_pytest.api.tasks import Assertion, TaskDefinition
from tooltrace_pytest.api.text import did_you_mean, first_problem
from tooltrace_pytest.results.bundles.redaction import Redactor
from tooltrace_pytest.tasks.typos import Mention, mentions
from tooltrace_pytest.trial.plugins.packs import environment_of
from tooltrace_pytest.trial.plugins.registry import Registry
from tooltrace_pytest.trial.plugins.typed_functions import TypedFunction

_MAX_FILES_IN_PROMPT = 100


@dataclass(frozen=True, slots=True)
class Check:
    """An assertion, ready to run."""

    key: str
    assertion: Assertion
    scorer: TypedFunction
    params: BaseModel

    @property
    def reads_trace(self) -> bool:
        return getattr(self.scorer.function, "reads_trace", False)

    @property
    def decides(self) -> bool:
        return getattr(self.scorer.function, "deterministic", True)


class PreparedTask:
    """Raises `TaskError` for an assertion that cannot run, before anything is paid for."""

    def __init__(
        self, task: TaskDefinition, registry: Registry, redactor: Redactor, withheld_variables: Collection[str] = ()
    ) -> None:
        if task.workspace_dir:
            raise TaskError(f"{task.id}: workspace_dir needs a task file to be beside; pass the file's path")
        self.as_written = self.task = task
        if withheld_variables:
            granted = [name for name in task.metadata.env_allowlist if name not in withheld_variables]
            metadata = task.metadata.model_copy(update={"env_allowlist": granted})
            self.task = task.model_copy(update={"metadata": metadata})
        self.registry = registry
        self.inputs = self.task.inputs
        self.pack = registry.pack_of(task)
        self.files = task.starting_files()
        every = self._checks()
        self.checks = [check for check in every if check.decides]
        self.opinions = [check for check in every if not check.decides]
        if not self.checks:
            raise TaskError(f"{task.id}: no assertion is deterministic, so nothing could decide a pass")
        self.needs_judge = registry.needs_judge(task)
        self._redactor = redactor

    def fresh_state(self) -> dict[str, Any]:
        """What one trial's tools start with."""
        state = deepcopy(self.task.state) if self.task.state else {}
        return state | {ENVIRONMENT: environment_of(self.pack, self.task)} if self.pack else state

    @cached_property
    def prompt(self) -> str:
        parts = [self.task.system_prompt, self.task.objective.strip(), self.task.description.strip()]
        if listed := sorted({"".join(path.partition(".git/")[:2]) for path in self.files}):
            names = listed[:_MAX_FILES_IN_PROMPT]
            more = f" and {len(listed) - len(names)} more" if len(listed) > len(names) else ""
            parts.append(f"Files in the workspace: {', '.join(names)}{more}")
        return "\n\n".join(filter(None, parts))

    @cached_property
    def mentions(self) -> list[Mention]:
        """What the assertions name of tools that neither the registry nor the task supplies."""
        supplied = {*self.registry.tools, *(tool.name for tool in self.task.tools)}
        return [each for check in self.checks for each in mentions(check.assertion) if each.tool not in supplied]

    @cached_property
    def stored_form(self) -> bytes:
        from tooltrace_pytest.results.bundles.task_file import dump_task

        return dump_task(self.as_written, self._redactor)

    @cached_property
    def fingerprint(self) -> str:
        return self.as_written.fingerprint()

    def fingerprint_unless(self, planned: str) -> str | None:
        """None unless this is a draw, whose plan names its family."""
        return None if self.fingerprint == planned else self.fingerprint

    @cached_property
    def expected_paths(self) -> set[str]:
        """Every text that could name a file which is meant to appear."""
        task = self.task
        named = {*task.expected_artifacts, *(action.path or "" for action in task.metadata.user_actions)}
        for fault in task.perturbations:
            named |= {fault.params.to or "", *fault.params.files}
        for assertion in task.assertions:
            for value in assertion.params.values():
                named.update(map(str, value if isinstance(value, list | dict) else [value]))
        return {name.removeprefix("./") for name in named}

    def _checks(self) -> list[Check]:
        checks = []
        for index, (key, assertion) in enumerate(keyed_assertions(self.task).items()):
            place = f"{self.task.id}: assertions[{index}]"
            scorer = self.registry.scorers.get(assertion.type)
            if scorer is None:
                hint = did_you_mean(assertion.type, self.registry.scorers)
                raise TaskError(f"{place}: unknown assertion type {assertion.type!r}{hint}")
            try:
                params = scorer.parameters.model_validate(assertion.params)
            except ValidationError as failure:
                raise TaskError(f"{place}: {first_problem(failure.errors())}") from None
            checks.append(Check(key, assertion, scorer, params))
        return checks


def keyed_assertions(task: TaskDefinition) -> dict[str, Assertion]:
    """By the key under which each is scored."""
    keyed: dict[str, Assertion] = {}
    for index, assertion in enumerate(task.assertions):
        key = assertion.description or f"{assertion.type}#{index}"
        while key in keyed:
            key += f"#{index}"
        keyed[key] = assertion
    return keyed
