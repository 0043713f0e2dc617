"""Starting, following and cancelling an experiment."""

from fastapi import Request, Response

from tooltrace_pytest.extras.server import experiments
from tooltrace_pytest.extras.server.access_control import Caller, Server, needs, page_router
from tooltrace_pytest.extras.server.config import offered
from tooltrace_pytest.extras.server.experiment_requests import ExperimentRequest
from tooltrace_pytest.extras.server.pages.forms import Form
from tooltrace_pytest.extras.server.pages.paging import ROWS, Offset, page_of
from tooltrace_pytest.extras.server.quotas import quota_of
from tooltrace_pytest.extras.server.rendering import render
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.schemas import UNFINISHED, ExperimentView, Policy, SweepView
from tooltrace_pytest.extras.server.tables import Experiment, Sweep

_REFRESH_SECONDS = 3
router = page_router()


@router.get("/experiments", **needs(Right.READ))
def list_experiments(request: Request, caller: Caller, server: Server, offset: Offset = 0) -> Response:
    config, workspace_id = server.config, caller.user.workspace_id
    packs = {name: server.catalogue[name] for name in offered(config.packs, workspace_id)}
    with caller.reading() as scope:
        return render(
            request,
            "experiments",
            page=page_of(ExperimentView.each(scope.newest(Experiment, limit=ROWS + 1, offset=offset)), offset),
            agents=offered(config.agents, workspace_id),
            packs=packs,
            has_python=any(task.is_python for tasks in packs.values() for task in tasks),
            matrices=offered(config.matrices, workspace_id),
            policy=Policy(**scope.workspace.policy),
            quota=quota_of(scope),
        )


@router.post("/experiments", **needs(Right.RUN))
def start_experiment(form: Form, server: Server) -> Response:
    tasks = form.text("tasks").replace(",", " ").split() or None
    asked = form.read(ExperimentRequest, workspace_id=form.caller.user.workspace_id, tasks=tasks)
    return form.once(
        lambda scope, _: f"experiments/{experiments.queue(scope, asked, server.config, server.catalogue).id}"
    )


@router.get("/experiments/{experiment_id}", **needs(Right.READ))
def one_experiment(experiment_id: str, request: Request, caller: Caller, refresh: str = "on") -> Response:
    with caller.reading() as scope:
        experiment = ExperimentView.model_validate(scope.get(Experiment, experiment_id))
        sweep = scope.find(Sweep, experiment.sweep_id or "")
    is_followed = experiment.status in UNFINISHED and refresh != "off"
    return render(
        request,
        "experiment",
        headers={"Refresh": str(_REFRESH_SECONDS)} if is_followed else None,
        experiment=experiment,
        sweep=sweep and SweepView.model_validate(sweep),
        is_followed=is_followed,
    )


@router.post("/experiments/{experiment_id}/cancel", **needs(Right.RUN))
def cancel_experiment(experiment_id: str, form: Form) -> Response:
    return form.once(lambda scope, _: f"experiments/{experiments.cancel(scope, experiment_id).id}")
