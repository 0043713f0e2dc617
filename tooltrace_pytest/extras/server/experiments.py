"""Queueing and cancelling experiments."""

from tooltrace_pytest.extras.server.audit_and_events import record
from tooltrace_pytest.extras.server.config import Config
from tooltrace_pytest.extras.server.database import Scope
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.experiment_queue import finish
from tooltrace_pytest.extras.server.experiment_requests import ExperimentRequest, order_for
from tooltrace_pytest.extras.server.quotas import charge_runs
from tooltrace_pytest.extras.server.schemas import Policy
from tooltrace_pytest.extras.server.subprocesses import Catalogue
from tooltrace_pytest.extras.server.tables import Experiment, new_id


def queue(scope: Scope, request: ExperimentRequest, config: Config, catalogue: Catalogue) -> Experiment:
    try:
        order, trials = order_for(request, Policy(**scope.workspace.policy), config, catalogue)
        charge_runs(scope, trials)
    except ApiError as error:
        error.audited_as = "experiment.refused"
        raise
    experiment = Experiment(id=new_id("exp"), status="queued", order=order.model_dump(), created_by=scope.actor)
    experiment.progress = {"planned": trials, "finished": 0}
    scope.add(experiment)
    record(scope, "experiment.queued", experiment.id, f"{order.agent} on {order.task_pack}, {trials} trials")
    return experiment


def cancel(scope: Scope, experiment_id: str) -> Experiment:
    experiment = scope.get(Experiment, experiment_id)
    if experiment.status == "queued":
        finish(scope, experiment, "cancelled")
    elif experiment.status == "running":
        experiment.status = "cancelling"
        record(scope, "experiment.cancelling", experiment.id)
    elif experiment.status in ("completed", "failed"):
        raise ApiError(409, f"the experiment has already {experiment.status}")
    return experiment
