"""The search on real trials, the task that it saves, and the public strategies."""

import pytest
from hypothesis import find, given, settings

from tests.projects import task_data
from tests.trial.faults.support import SHOP, careful, hasty
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.api.faults import fault_at
from tooltrace_pytest.builtin.library import pytest_tooltrace_packs
from tooltrace_pytest.commands.sweeps.fault_flags import read_faults
from tooltrace_pytest.commands.sweeps.search.command import find_cause
from tooltrace_pytest.commands.sweeps.search.regression import regression_task, save_task
from tooltrace_pytest.pytest_plugin.worker import WORKER
from tooltrace_pytest.strategies import fault_schedules, workspaces
from tooltrace_pytest.tasks.loader import load_task


@pytest.fixture
def load(request, run_tooltrace):
    registry = request.config.stash[WORKER].registry_at(request.session, request.path.parent)
    return lambda path: load_task(path, registry)


def forgets_the_receipt(trial):
    trial.call("charge", order="A7", cents=4200)
    trial.call("send_receipt", order="A7")


def test_the_saved_reference_solution_retries_what_is_refused(runner_for, load, tmp_path):
    found = find_cause(runner_for(forgets_the_receipt, runs=4), read_faults("timeout:send_receipt"), 40, None)
    [path] = tmp_path.glob("regressions/charge-order-timeout-*.yaml")
    saved = load(path)
    assert (saved.warnings, found.cause.assertion, found.cause.reference_passes) == ([], "the receipt was sent", True)
    assert [step.tool for step in saved.task.metadata.scripted_script[2:]] == ["send_receipt"] * 2
    assert saved.task.metadata.fault_search["failed"] == found.cause.failed.model_dump(mode="json")

    path.write_text("edited")
    again = find_cause(runner_for(forgets_the_receipt, runs=4), read_faults("timeout:send_receipt"), 40, None)
    assert (path.read_text(), "was left as it is" in again.notes[0]) == ("edited", True)


def test_a_reference_that_does_not_survive_is_not_saved(runner_for, load, tmp_path):
    task = SHOP | {"metadata": {"scripted_script": []}}
    found = find_cause(runner_for(hasty, task, runs=4), read_faults("lost_reply:charge"), 40, tmp_path / "a.yaml")
    assert (found.cause.reference_passes, load(tmp_path / "a.yaml").task.metadata.scripted_script) == (False, None)


def test_a_careful_agent_is_accused_of_nothing(runner_for, tmp_path):
    runner = runner_for(careful, runs=4)
    found = find_cause(runner, [], 40, None)
    assert (found.cause, found.candidates, found.exit_code(), list(tmp_path.iterdir())) == (None, 21, 0, [])
    assert found.schedules_drawn == runner.started - 10 == 21


@pytest.mark.parametrize(
    ("agent", "message"), [(lambda trial: None, "needs a trial that passes"), (hasty, "no traced call that these")]
)
def test_there_must_be_something_to_search(runner_for, agent, message):
    with pytest.raises(ToolTraceError, match=message):
        find_cause(runner_for(agent), read_faults("timeout:list_charges"), 40, None)


def test_library_tasks_are_saved_without_loss(load, tmp_path):
    for pack in list(pytest_tooltrace_packs())[::4]:
        task = load(min(pack.glob("*.yaml"), key=lambda file: file.stat().st_size)).task.drawn(0)
        regression = regression_task(task, [fault_at("timeout", task.allowed_tools[0], 1)])
        save_task(tmp_path / "a.yaml", regression, {}, with_reference=True)
        saved = load(tmp_path / "a.yaml").task
        del saved.metadata.fault_search
        assert saved.fingerprint() == regression.fingerprint(), task.id


def test_a_schedule_shrinks_to_the_fault_that_matters(run_tooltrace):
    schedules = fault_schedules({"get_order": 1, "charge": 1}, ["timeout", "lost_reply"])
    found = find(schedules, lambda faults: not run_tooltrace(SHOP, hasty, faults=faults)[0].success)
    assert repr(found) == "[{'kind': 'lost_reply', 'params': {'tool': 'charge', 'call': 1}}]"


class TestInAClass:
    @settings(max_examples=15, deadline=1)
    @given(files=workspaces("inbox"))
    def test_drawn_files_reach_the_agent_with_no_health_check_or_deadline(self, run_tooltrace, files):
        seen = {}

        def agent(trial):
            seen.update({f"inbox/{each.name}": each.read_bytes().decode() for each in trial.workspace.glob("inbox/*")})

        run_tooltrace(task_data(), agent, files=files)
        assert seen == files
