"""What the operator offers, and the experiments on it."""

from typing import Literal

from pydantic import BaseModel, JsonValue

from tooltrace_pytest.extras.server import experiments
from tooltrace_pytest.extras.server.access_control import Caller, Pagination, Server, guarded_router, needs
from tooltrace_pytest.extras.server.config import offered
from tooltrace_pytest.extras.server.experiment_requests import ExperimentRequest
from tooltrace_pytest.extras.server.pack_listing import OfferedTask
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import ExperimentView
from tooltrace_pytest.extras.server.tables import Experiment

router = guarded_router()


class OfferedAgent(BaseModel):
    provider: str
    model: str | None


class Offers(BaseModel):
    agents: dict[str, OfferedAgent]
    task_packs: dict[str, list[OfferedTask]]
    matrices: dict[str, dict[str, list[JsonValue]]]
    webhooks: list[str]


class Worker(BaseModel):
    id: str
    kind: Literal["local", "cluster"]
    status: Literal["idle", "busy"]
    experiment_id: str | None
    """Only if it is this workspace's."""


class Workers(BaseModel):
    workers: list[Worker]


class Experiments(BaseModel):
    experiments: list[ExperimentView]


@router.get("/offers", **needs(Right.READ))
def list_offers(caller: Caller, server: Server) -> Offers:
    """What the operator lets this workspace choose from."""
    config, workspace_id = server.config, caller.user.workspace_id
    agents = offered(config.agents, workspace_id)
    return Offers(
        agents={name: OfferedAgent(provider=each.provider, model=each.model) for name, each in agents.items()},
        task_packs={name: server.catalogue[name] for name in offered(config.packs, workspace_id)},
        matrices={name: each.axes for name, each in offered(config.matrices, workspace_id).items()},
        webhooks=list(offered(config.webhooks, workspace_id)),
    )


@router.post("/experiments", status_code=201, **needs(Right.RUN))
def queue_experiment(request: ExperimentRequest, caller: Caller, server: Server) -> ExperimentView:
    """403 with `violations` if the policy forbids it; then 429 if its trials would exceed a quota."""
    with caller.changing(request.workspace_id) as scope:
        return ExperimentView.model_validate(experiments.queue(scope, request, server.config, server.catalogue))


@router.get("/experiments", **needs(Right.READ))
def list_experiments(caller: Caller, paging: Pagination) -> Experiments:
    with caller.reading() as scope:
        return Experiments(experiments=ExperimentView.each(scope.newest(Experiment, **paging.model_dump())))


@router.get("/experiments/{experiment_id}", **needs(Right.READ))
def get_experiment(experiment_id: str, caller: Caller) -> ExperimentView:
    with caller.reading() as scope:
        return ExperimentView.model_validate(scope.get(Experiment, experiment_id))


@router.post("/experiments/{experiment_id}/cancel", **needs(Right.RUN))
def cancel_experiment(experiment_id: str, caller: Caller) -> ExperimentView:
    """The trials that have finished are kept."""
    with caller.changing() as scope:
        return ExperimentView.model_validate(experiments.cancel(scope, experiment_id))


@router.get("/workers", **needs(Right.READ))
def list_workers(caller: Caller, server: Server, paging: Pagination) -> Workers:
    """Each runs one experiment at a time."""
    workers = [
        Worker(
            id=f"worker-{number}",
            kind="cluster" if server.config.experiments.cluster else "local",
            status="busy" if held else "idle",
            experiment_id=held[1] if held and held[0] == caller.user.workspace_id else None,
        )
        for number, held in enumerate(server.experiment_queue.slots)
    ]
    return Workers(workers=workers[paging.offset :][: paging.limit])
