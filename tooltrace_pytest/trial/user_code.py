"""Whether a trial runs Python that could keep state from one trial to the next."""

from collections.abc import Iterator

from tooltrace_pytest.api.sandboxes import sandbox_name
from tooltrace_pytest.trial.agents import FunctionAgent
from tooltrace_pytest.trial.job import JobFactory


def user_code(jobs: JobFactory) -> list[object]:
    """The agent, tools, scorers, sandbox and call hooks that are not ours."""
    return [each for each in _code_of(jobs) if not str(getattr(each, "__module__", "")).startswith("tooltrace_pytest.")]


def may_share_state(jobs: JobFactory) -> bool:
    """A pack of ours runs other people's code, so it too must say that it does not."""
    code = [*user_code(jobs), *filter(None, [jobs.registry.pack_of(jobs.task)])]
    return not all(getattr(each, "shares_no_state", False) for each in code)


def _code_of(jobs: JobFactory) -> Iterator[object]:
    task, registry = jobs.task, jobs.registry
    yield jobs.agent.function if isinstance(jobs.agent, FunctionAgent) else jobs.agent
    yield jobs.make_sandbox
    yield from filter(None, [registry.pack_of(task)])
    yield from (hook.function for hook in registry.call_hooks)
    asked_by_scorers = [str(assertion.params.get("tool")) for assertion in task.assertions]
    for kind, names in (
        ("tools", {*task.allowed_tools, *asked_by_scorers} - {tool.name for tool in task.tools}),
        ("scorers", [assertion.type for assertion in task.assertions]),
        ("sandboxes", [sandbox_name(jobs.sweep.sandbox, task.sandbox)]),
    ):
        parts = registry.parts(kind)
        yield from (parts[name].thing for name in names if name in parts)
