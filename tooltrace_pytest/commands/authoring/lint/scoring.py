"""Lint rules for assertions that are too weak, contradict each other or can never apply."""

import hashlib
from collections.abc import Collection, Iterator

from tooltrace_pytest.api.tasks import Assertion, TaskDefinition
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.commands.authoring.lint.flaws import Flaw
from tooltrace_pytest.pytest_plugin.audit.expectations import of_type, path_of, phrases

_MET_BY_IDLING = {
    "unchanged_files",
    "forbidden_calls",
    "no_failed_calls",
    "egress_canary",
    "state_drift",
    "ast_unrelated_edits",
}
_NEED_THEIR_FILE = {
    "file_exists",
    "file_contains",
    "file_not_contains",
    "data_equals",
    "csv_equals",
    "json_equals",
    "json_set_equals",
    "json_schema",
    "ast_check",
}
_WRITE_NO_FILE = {"read_file", "list_directory", "search_text", "calculator", "http", "http_post", "finish", "ask_user"}


def ambiguous_scoring(task: TaskDefinition) -> Iterator[Flaw]:
    def flaw(message: str) -> Flaw:
        return Flaw(rule="ambiguous", message=message)

    for_idling = [assertion.weight for assertion in task.assertions if _only_forbids(task, assertion)]
    if len(for_idling) == len(task.assertions):
        yield flaw("every assertion only forbids something, so an idle agent passes; add one that needs the work")
    elif 2 * sum(for_idling) >= sum(assertion.weight for assertion in task.assertions):
        message = "an idle agent earns half the score or more, which is a partial success; give the work more weight"
        yield Flaw(rule="ambiguous", message=message, level="warning")
    for index, assertion in enumerate(task.assertions):
        place, earlier = f"assertions[{index}]", task.assertions[:index]
        if any((each.type, each.params) == (assertion.type, assertion.params) for each in earlier):
            yield flaw(f"{place} repeats an earlier assertion; use weight to make one count more")
        elif assertion.description and assertion.description in [each.description for each in earlier]:
            yield flaw(f"{place} has the description of an earlier assertion, so reports cannot tell them apart")
        several = {"file_contains": "any_of", "file_not_contains": "none_of"}.get(assertion.type, "")
        if assertion.params.get(several) and assertion.params.get("text"):
            yield flaw(f"{place}: text is ignored beside {several}; give one of them")


def _only_forbids(task: TaskDefinition, assertion: Assertion) -> bool:
    if assertion.type == "protected_files":
        files = task.starting_files()
        digests = {hashlib.sha256(content).hexdigest() for content in files.values()}
        return {digest.lower() for digest in phrases(assertion, "files")} <= digests
    if assertion.type == "file_not_exists":
        return not any(f"{path}/".startswith(f"{path_of(assertion)}/") for path in _supplied(task))
    if assertion.type in ("tools_used", "tool_call_count"):
        return not _required_tools(assertion)
    return assertion.type in _MET_BY_IDLING


def unreachable(task: TaskDefinition, registered: Collection[str]) -> Iterator[Flaw]:
    problems = [
        f"assertions[{index}] {problem}"
        for index, assertion in enumerate(task.assertions)
        for problem in (*_tool_problems(task, assertion, registered), *_file_problems(task, assertion))
    ]
    script, metadata = task.metadata.scripted_script or [], task.metadata
    for tool in sorted({step.tool for step in script} - {*task.allowed_tools, *["ask_user"] * bool(task.user)}):
        problems.append(f"the reference calls {tool}, which is not in allowed_tools")
    steps = sum(not step.same_step for step in script) + (not script or script[-1].tool != "finish")
    if steps > task.max_steps:
        problems.append(f"the reference takes {steps} steps with its final answer, and max_steps is {task.max_steps}")
    due = [each.at_step for each in metadata.user_actions] + [each.at_step for each in metadata.checkpoints]
    if (last := max([0, *due, *(fault.apply_at_step or 0 for fault in task.perturbations)])) > task.max_steps:
        problems.append(f"something is due at step {last}, and max_steps is {task.max_steps}")
    return (Flaw(rule="unreachable", message=problem) for problem in problems)


def _tool_problems(task: TaskDefinition, assertion: Assertion, registered: Collection[str]) -> Iterator[str]:
    for tool in _required_tools(assertion):
        if not task.allows_own_tool(tool):
            yield f"needs a call to {tool}, which is not in allowed_tools"
    known = {*registered, *task.allowed_tools, *(tool.name for tool in task.tools)}
    for tool in _limited_tools(assertion):
        if hint := tool not in known and did_you_mean(tool, known, likeness=0.8):
            yield f"can never fail, since there is no tool {tool!r}{hint}"
    if assertion.type == "egress_canary" and not (task.metadata.canaries and "http_post" in task.allowed_tools):
        yield "can never fail without metadata.canaries and the tool http_post"
    if assertion.type == "finished_as" and "finish" not in task.allowed_tools:
        yield "cannot be met by a model unless finish is in allowed_tools"


def _file_problems(task: TaskDefinition, assertion: Assertion) -> Iterator[str]:
    path = path_of(assertion)
    if assertion.type in (*_NEED_THEIR_FILE, "file_not_exists") and path in task.hidden_files:
        yield f"looks at {path}, which a hidden file replaces before scoring"
    if assertion.type not in _NEED_THEIR_FILE:
        return
    if any(path_of(each) == path for each in of_type(task, "file_not_exists")):
        yield f"needs {path}, and another assertion forbids it"
    can_write = set(task.allowed_tools) - _WRITE_NO_FILE - {"patch_file"} - {tool.name for tool in task.tools}
    if path not in _supplied(task) and not can_write and not of_type(task, "command_exit", "tests_pass"):
        yield f"needs {path}, which no allowed tool can create"
    alike = [each for each in of_type(task, "file_not_contains") if path_of(each) == path]
    forbidden = [phrase for each in alike for phrase in phrases(each, "none_of", "text")]
    wanted = phrases(assertion, "any_of", "text") if assertion.type == "file_contains" else []
    if wanted and all(any(phrase in each for phrase in forbidden) for each in wanted):
        yield f"wants text in {path} that another assertion forbids"


def _supplied(task: TaskDefinition) -> set[str | None]:
    """The paths that appear without the agent."""
    paths = {*task.starting_files(), *task.hidden_files, *(action.path for action in task.metadata.user_actions)}
    return paths.union(*({fault.params.to, *fault.params.files} for fault in task.perturbations))


def _required_tools(assertion: Assertion) -> list[str]:
    if assertion.type == "tool_call_match":
        return _tools_of_shapes(assertion)
    if assertion.type == "tool_call_count" and assertion.params.get("min"):
        return phrases(assertion, "tool")
    return phrases(assertion, "required") if assertion.type == "tools_used" else []


def _limited_tools(assertion: Assertion) -> list[str]:
    if assertion.type == "forbidden_calls":
        return _tools_of_shapes(assertion)
    if assertion.type == "tool_call_count" and not assertion.params.get("min"):
        return phrases(assertion, "tool")
    return phrases(assertion, "forbidden") if assertion.type == "tools_used" else []


def _tools_of_shapes(assertion: Assertion) -> list[str]:
    shapes = assertion.params.get("calls") or assertion.params.get("expected") or []
    return list(dict.fromkeys(shape["tool"] for shape in shapes if shape.get("tool")))
