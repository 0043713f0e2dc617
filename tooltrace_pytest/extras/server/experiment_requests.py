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
from tooltrace_pytest.extras.server.names import Name
from tooltrace_pytest.extras.server.pack_listing import OfferedTask
from tooltrace_pytest.extras.server.results import MAX_TRIALS
from tooltrace_pytest.extras.server.schemas import Input, Order, Policy, Words
from tooltrace_pytest.extras.server.subprocesses import TESTS, Catalogue


class ExperimentRequest(Input):
    """`agent`, `provider` and `model` pick one of the operator's agents. What has only one choice may be left out."""

    workspace_id: Name
    agent: Words | None = None
    provider: Words | None = None
    model: Words | None = None
    task_pack: Words | None = None
    matrix: Words | None = None
    tasks: Annotated[list[Words], Field(min_length=1)] | None = None
    network_mode: Words = "offline"
    runs: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 1
    seed: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    budget: Annotated[float, Field(gt=0, le=10**9)] | None = None


def order_for(asked: ExperimentRequest, policy: Policy, config: Config, catalogue: Catalogue) -> tuple[Order, int]:
    """And the number of its trials."""
    # First as asked, so that a forbidden model is a violation whether or not the operator offers it.
    _enforce(policy, asked.provider, [asked.model], asked.task_pack, asked.network_mode)
    packs = offered(config.packs, asked.workspace_id)
    pack = _only_match("task_pack", [name for name in packs if asked.task_pack in (None, name)], packs)
    tasks = _chosen_tasks(asked, pack, catalogue[pack])
    name, agent = _chosen_agent(asked, config, tasks)
    matrices, axes = offered(config.matrices, asked.workspace_id), {}
    if asked.matrix:
        axes = matrices[_only_match("matrix", [each for each in matrices if each == asked.matrix], matrices)].axes
    cells = math.prod(map(len, axes.values()))
    trials = sum(
        task.copies
        * (task.runs or asked.runs)
        * (1 if name in config.agents else task.own_agents)
        * (cells if task.is_python or agent.agent != "scripted" else 1)  # A reference solution runs in no cell.
        for task in tasks
    )
    if not 0 < trials <= MAX_TRIALS:
        raise ApiError(400, f"an experiment may plan from 1 to {MAX_TRIALS:,} trials")
    tools = sorted({tool for task in tasks for tool in task.allowed_tools})
    models = [str(each) for each in axes.get("model", [agent.model or name])]
    has_network = any(axes.get("network", [agent.config.get("network")]))
    _enforce(policy, agent.provider, models, pack, asked.network_mode, tools, has_network)
    order = Order(
        agent=name,
        provider=agent.provider,
        model=None if "model" in axes else agent.model,
        task_pack=pack,
        tasks=[task.id for task in tasks],
        seed=secrets.randbits(31) if asked.seed is None else asked.seed,
        **asked.model_dump(include={"network_mode", "runs", "budget", "matrix"}),
    )
    return order, trials


def _chosen_tasks(asked: ExperimentRequest, pack: str, tasks: Sequence[OfferedTask]) -> list[OfferedTask]:
    known = {task.id: task for task in tasks}
    for task_id in sorted(set(asked.tasks or ()) - known.keys()):
        raise ApiError(400, f"the pack {pack} has no task {task_id!r}{did_you_mean(task_id, known)}")
    return [known[task_id] for task_id in sorted(set(asked.tasks or known))]


def _chosen_agent(asked: ExperimentRequest, config: Config, tasks: Sequence[OfferedTask]) -> tuple[str, AgentOffer]:
    calls_its_own = bool(tasks) and all(task.is_python for task in tasks) and TESTS not in config.agents
    if calls_its_own and asked.agent in (None, TESTS) and not (asked.provider or asked.model):
        return TESTS, AgentOffer(agent=TESTS)
    agents = offered(config.agents, asked.workspace_id)
    name = _only_match("agent", [name for name, offer in agents.items() if _matches(asked, name, offer)], agents)
    return name, agents[name]


def _matches(asked: ExperimentRequest, name: str, offer: AgentOffer) -> bool:
    return (
        asked.agent in (None, name) and asked.provider in (None, offer.provider) and asked.model in (None, offer.model)
    )


def _only_match(what: str, matches: list[str], choices: Iterable[str]) -> str:
    if len(matches) != 1:
        how_many = "more than one" if matches else "no"
        raise ApiError(400, f"{how_many} {what} matches; this workspace is offered: {', '.join(choices) or 'none'}")
    return matches[0]


def _enforce(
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
