"""Resolving an experiment request to one of the operator's agents and packs, within the workspace's policy."""

import math
import secrets
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.extras.server.config import AgentOffer, Config, offered
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.name_rules import Name
from tooltrace_pytest.extras.server.pack_listing import OfferedTask
from tooltrace_pytest.extras.server.result_store import MAX_TRIALS
from tooltrace_pytest.extras.server.schemas import Input, Order, Policy, ShortText
from tooltrace_pytest.extras.server.subprocesses import TESTS, Catalogue


class ExperimentRequest(Input):
    """`agent`, `provider` and `model` pick one of the operator's agents. What has only one choice may be left out."""

    workspace_id: Name
    agent: ShortText | None = None
    provider: ShortText | None = None
    model: ShortText | None = None
    task_pack: ShortText | None = None
    matrix: ShortText | None = None
    tasks: Annotated[list[ShortText], Field(min_length=1)] | None = None
    network_mode: ShortText = "offline"
    runs: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 1
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    budget: Annotated[float, Field(gt=0, le=10**9)] | None = None


def order_for(request: ExperimentRequest, policy: Policy, config: Config, catalogue: Catalogue) -> tuple[Order, int]:
    """The order and its number of trials. Raises if nothing offered matches, or the policy forbids it."""
    # First as requested, so that a forbidden model is a violation whether or not the operator offers it.
    _enforce_policy(policy, request.provider, [request.model], request.task_pack, request.network_mode)
    packs = offered(config.packs, request.workspace_id)
    pack = _only_match("task_pack", [name for name in packs if request.task_pack in (None, name)], packs)
    tasks = _chosen_tasks(request, pack, catalogue[pack])
    name, agent = _chosen_agent(request, config, tasks)
    matrices, axes = offered(config.matrices, request.workspace_id), {}
    if request.matrix:
        axes = matrices[_only_match("matrix", [each for each in matrices if each == request.matrix], matrices)].axes
    cells = math.prod(map(len, axes.values()))
    trials = sum(
        task.copies
        * (task.runs or request.runs)
        * (1 if name in config.agents else task.own_agents)
        * (cells if task.is_python or agent.agent != "scripted" else 1)  # A reference solution runs in no cell.
        for task in tasks
    )
    if not 0 < trials <= MAX_TRIALS:
        raise ApiError(400, f"an experiment may plan from 1 to {MAX_TRIALS:,} trials")
    tools = sorted({tool for task in tasks for tool in task.allowed_tools})
    models = [str(each) for each in axes.get("model", [agent.model or name])]
    has_network = any(axes.get("network", [agent.config.get("network")]))
    _enforce_policy(policy, agent.provider, models, pack, request.network_mode, tools, has_network)
    order = Order(
        agent=name,
        provider=agent.provider,
        model=None if "model" in axes else agent.model,
        task_pack=pack,
        tasks=[task.id for task in tasks],
        seed=secrets.randbits(31) if request.seed is None else request.seed,
        **request.model_dump(include={"network_mode", "runs", "budget", "matrix"}),
    )
    return order, trials


def _chosen_tasks(request: ExperimentRequest, pack: str, tasks: Sequence[OfferedTask]) -> list[OfferedTask]:
    known = {task.id: task for task in tasks}
    for task_id in sorted(set(request.tasks or ()) - known.keys()):
        raise ApiError(400, f"the pack {pack} has no task {task_id!r}{did_you_mean(task_id, known)}")
    return [known[task_id] for task_id in sorted(set(request.tasks or known))]


def _chosen_agent(request: ExperimentRequest, config: Config, tasks: Sequence[OfferedTask]) -> tuple[str, AgentOffer]:
    calls_its_own = bool(tasks) and all(task.is_python for task in tasks) and TESTS not in config.agents
    if calls_its_own and request.agent in (None, TESTS) and not (request.provider or request.model):
        return TESTS, AgentOffer(agent=TESTS)
    agents = offered(config.agents, request.workspace_id)
    name = _only_match("agent", [name for name, offer in agents.items() if _matches(request, name, offer)], agents)
    return name, agents[name]


def _matches(request: ExperimentRequest, name: str, offer: AgentOffer) -> bool:
    return (
        request.agent in (None, name)
        and request.provider in (None, offer.provider)
        and request.model in (None, offer.model)
    )


def _only_match(what: str, matches: list[str], choices: Iterable[str]) -> str:
    if len(matches) != 1:
        how_many = "more than one" if matches else "no"
        raise ApiError(400, f"{how_many} {what} matches; this workspace is offered: {', '.join(choices) or 'none'}")
    return matches[0]


def _enforce_policy(
    policy: Policy,
    provider: str | None,
    models: Sequence[str | None],
    pack: str | None,
    mode: str,
    tools: Iterable[str] = (),
    has_network: bool = False,
) -> None:
    violations = [
        f"the {kind} {value!r} is not allowed"
        for kind, values, allowed in (
            ("provider", [provider], policy.allowed_providers),
            ("model", models, policy.allowed_models),
            ("task pack", [pack], policy.allowed_task_packs),
            ("tool", tools, policy.allowed_tools),
            ("network mode", [mode], policy.network_modes),
        )
        for value in values
        if value is not None and not any(fnmatchcase(value, pattern) for pattern in allowed)
    ]
    if has_network and mode == "offline":
        violations.append("this agent has the machine's network, so it needs the network mode 'online'")
    if violations:
        raise ApiError(403, "the workspace's policy forbids this experiment", violations=violations)
