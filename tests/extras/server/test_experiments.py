"""Experiments in real processes, against a scripted model."""

import asyncio
import json
import os
import re
import signal
import subprocess
import threading
from collections import Counter

import psutil
import pytest

from tests.extras.server.support import BASELINE, SWEEP_ID, Client, archive_of, by_default_on, running, sweep_files
from tests.machines import free_port
from tests.projects import SOLVING_MODEL, wait_until
from tests.scripted_server import ScriptedServer, error
from tooltrace_pytest.api.errors import ToolTraceError
from tooltrace_pytest.extras.server.config import AgentOffer, Config
from tooltrace_pytest.extras.server.pack_listing import OfferedTask
from tooltrace_pytest.extras.server.subprocesses import read_catalogue


class Model:
    """Answers so many trials, and keeps the next one waiting until it is released."""

    def __init__(self, answered):
        self.seen = []
        self.release = threading.Event()
        self._answered = answered

    @property
    def is_holding(self):
        return len(self.seen) > self._answered

    async def __call__(self, request):
        if not any(message["role"] == "assistant" for message in request["messages"]):
            self.seen.append(re.search(r"demo/t\d+", json.dumps(request))[0])
        while self.is_holding and not self.release.is_set():
            await asyncio.sleep(0.02)
        return SOLVING_MODEL(request)


def settings_for(project, provider, **experiments):
    project.tasks(2, allowed_tools=["write_file"])
    return {
        "agents": {"model": {"agent": "openai_compat", "config": {"base_url": provider.url, "model": "stand-in"}}},
        "packs": {"demo": {"path": project.root / "packs"}},
        "experiments": {"concurrency": 1, "workers": 1, **experiments},
    }


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def start_server(project):
    """Returns the process and its port."""
    with (log := project.temp / "server.log").open("w") as file:
        process = project.start("tooltrace_pytest", "server", "--port=0", stdout=subprocess.DEVNULL, stderr=file)
    wait_until(lambda: " from " in log.read_text() or process.poll() is not None, 200, pause=0.05)
    found = re.search(r"serving http://127.0.0.1:(\d+) from ", log.read_text())
    assert found, log.read_text()
    return process, int(found[1])


def sweeps_running(data):
    """One process for each. Its forks have the same command line, those about to start another program too."""
    every = psutil.process_iter(["cmdline", "ppid"])
    own = [each for each in every if any(part.startswith(f"--out={data}") for part in each.info["cmdline"] or ())]
    return [each for each in own if each.info["ppid"] not in {other.pid for other in own}]


@by_default_on("postgresql")
def test_after_sigkill_the_experiment_finishes_and_nothing_acknowledged_is_lost(new_config, project):
    with ScriptedServer(model := Model(answered=3)) as provider, ScriptedServer([{}]) as receiver:
        webhooks = {"chat": {"url": receiver.url, "secret_env": "TOOLTRACE_TEST_HOOK"}}
        config = new_config(webhooks=webhooks, **settings_for(project, provider))
        written = config.model_dump(mode="json", exclude_none=True)
        project.write("tooltrace-server.toml", "\n".join(f"{key} = {toml(value)}" for key, value in written.items()))
        project.env |= {name: os.environ[name] for name in config.secret_variables}
        token = project.cli("server-admin").out.strip()
        server, port = start_server(project)
        try:
            admin = Client(port, token, "default")
            admin.ok("POST", "webhooks", {"id": "chat", "events": ["experiment.queued", "experiment.completed"]})
            experiment = admin.queue(agent="model", runs=3)
            wait_until(lambda: model.is_holding, 200)
            wait_until(lambda: admin.get(f"experiments/{experiment}")["progress"]["finished"] == 3, 200, pause=0.2)
            [orphan] = sweeps_running(config.data)
            assert "--trust=isolated" in orphan.cmdline()
            assert not config.secret_variables & orphan.environ().keys()
            admin.ok("POST", "sweeps", archive_of(sweep_files()))
            request = admin.ok("PUT", "baselines/main", BASELINE)["request_id"]
            heard, viewer = admin.events(), admin.colleague("viewer")
            server.kill()
            server.wait()
            assert sweeps_running(config.data) == [orphan]

            server, admin.port = start_server(project)
            wait_until(lambda: len(model.seen) == 5, 200)
            assert orphan not in sweeps_running(config.data)
            model.release.set()
            ended = admin.ended(experiment)
            assert (ended["status"], ended["progress"]) == ("completed", {"planned": 6, "finished": 6})
            results = admin.get(f"sweeps/{ended['sweep_id']}/report")["results"]
            assert Counter(each["outcome"] for each in results) == {"passed": 6}
            assert len({each["run_id"] for each in results}) == 6
            assert len(model.seen) == 7  # The trial in flight was begun twice, and no finished one.

            assert Client(admin.port, viewer.token).get(f"sweeps/{SWEEP_ID}/report")["run_id"] == SWEEP_ID
            admin.ok("POST", f"approvals/{request}/decide", {"approve": True})
            assert admin.send("GET", "baselines/main").body == BASELINE
            assert admin.events()[: len(heard)] == heard
            assert admin.get("audit")["chain_verified"]
            assert admin.get("policies")["quota"]["used"]["runs"] == 6
            wait_until(lambda: len({each["type"] for each in receiver.requests}) == 2)
            with admin.open("GET", "events"):
                server.terminate()
                assert server.wait(120) == 0
            assert "Traceback" not in (project.temp / "server.log").read_text()
        finally:
            model.release.set()


@by_default_on("sqlite")
def test_an_experiment_outlasts_a_stop_and_a_killed_child_and_can_be_cancelled(new_config, project):
    with ScriptedServer(model := Model(answered=1)) as provider:
        config = new_config(**settings_for(project, provider))
        with running(config, working=True) as server:
            admin = server.admin()
            first, second = admin.queue(agent="model", runs=2), admin.queue(agent="model")
            wait_until(lambda: model.is_holding, 200)
            wait_until(lambda: admin.get(f"experiments/{first}")["progress"]["finished"] == 1, 200, pause=0.1)
            assert [(each["status"], each["experiment_id"]) for each in admin.get("workers")["workers"]] == [
                ("busy", first)
            ]
            assert server.admin().get("workers")["workers"][0]["experiment_id"] is None
            assert admin.ok("POST", f"experiments/{second}/cancel")["status"] == "cancelled"
        assert sweeps_running(config.data) == []
        with running(config, working=True) as server:
            admin.port = server.port
            wait_until(lambda: len(model.seen) == 3, 200)
            [child] = sweeps_running(config.data)
            child.send_signal(signal.SIGKILL)
            wait_until(lambda: len(model.seen) == 4, 200)
            assert admin.ok("POST", f"experiments/{first}/cancel")["status"] == "cancelling"
            ended = admin.ended(first)
            assert (ended["status"], ended["progress"]) == ("cancelled", {"planned": 4, "finished": 1})
            assert (sweeps_running(config.data), len(model.seen)) == ([], 4)
            assert admin.get(f"sweeps/{ended['sweep_id']}")["problems"]
            types = [each["type"] for each in admin.events() if each["id"] == first]
            assert "experiment.progress" in types
            steps = [kind.removeprefix("experiment.") for kind in types if kind != "experiment.progress"]
            assert steps == ["queued", "started", "cancelling", "cancelled"]


@by_default_on("sqlite")
def test_an_experiment_that_cannot_run_fails_with_the_reason(new_config, project):
    project.tasks(2)
    config = new_config(packs={"demo": {"path": project.root / "packs"}})
    config.agents["missing"] = AgentOffer(agent="no_such_module:agent")
    with running(config) as server:
        admin = server.admin()
        reasons = {admin.queue(agent="missing"): "no_such_module", admin.queue(): "no longer in the server's config"}
    del config.agents["reference"]
    with running(config, working=True) as server:
        admin.port = server.port
        for experiment, reason in reasons.items():
            ended = admin.ended(experiment)
            assert (ended["status"], ended["sweep_id"]) == ("failed", None)
            assert all(reason in text for text in (ended["error"], admin.page(f"/experiments/{experiment}").text))
            assert all(reason in admin.page(path).text for path in ("/", "/experiments"))
            assert admin.send("POST", f"experiments/{experiment}/cancel").status == 409


@by_default_on("sqlite")
def test_an_experiment_whose_provider_is_down_shows_with_the_cause(new_config, project):
    with ScriptedServer([error(503, "the model is overloaded")]) as provider:
        config = new_config(**settings_for(project, provider))
        config.agents["model"].config["backoff_seconds"] = 0.001
        with running(config, working=True) as server:
            admin = server.admin()
            ended = admin.ended(admin.queue(agent="model"))
            texts = [admin.page(path).text for path in ("/", "/experiments", f"/experiments/{ended['id']}")]
    assert ended["status"] == "failed"
    for text in (ended["error"], *texts):
        assert re.search(r"0 of 2 trials were measured.*2 trials errored \(provider\).*the model is overloaded", text)


@by_default_on("sqlite")
def test_the_operator_offers_python_tasks_and_a_matrix(new_config, project):
    project.write("pytest.ini", "[pytest]\ntooltrace_matrix = style=a,b,c\ntooltrace_baseline = gone")
    project.write("conftest.py", "import pytest\n\n@pytest.fixture\ndef best():\n    return 'large'")
    project.write(
        "test_support.py",
        """
        import pytest

        @pytest.mark.tooltrace(runs=3)
        def test_own_runs(trial, best):
            assert trial.config.get("model", best) == best

        @pytest.mark.tooltrace
        def test_any():
            pass

        def test_no_task():
            raise AssertionError
        """,
    )
    matrices = {"sizes": {"axes": {"model": ["small", "large"]}}, "theirs": {"axes": {"a": [1]}, "workspaces": ["b"]}}
    config = new_config(packs={"support": {"project": project.root}}, matrices=matrices)
    with running(config, read_catalogue(config), working=True) as server:
        admin, asked = server.admin(), {"agent": None, "task_pack": "support", "matrix": "sizes", "runs": 2}
        assert admin.get("offers")["matrices"] == {"sizes": {"model": ["small", "large"]}}
        for change, status in (({"matrix": "theirs"}, 400), ({"matrix": "model=mine"}, 400), ({}, 403)):
            admin.set_policy(allowed_models=["small", "tests"])
            assert admin.send("POST", "experiments", admin.experiment_request(**asked | change)).status == status
        admin.set_policy(allowed_models=["*"])
        admin.visitor().submit("/experiments", **{**asked, "agent": ""})
        plain = admin.ended(admin.queue(**asked | {"matrix": None}))
        ended = admin.ended(admin.listed("experiments")[1]["id"])
        assert (ended["status"], ended["progress"]) == ("completed", {"planned": 10, "finished": 10}), ended
        assert (plain["status"], plain["progress"]) == ("completed", {"planned": 5, "finished": 5}), plain
        assert admin.get("policies")["quota"]["used"]["runs"] == 15
        rates = admin.get(f"sweeps/{ended['sweep_id']}")["rates"]
        assert {rate["model"]: rate["passed"] for rate in rates} == {"small": 2, "large": 5}


WITH_AND_WITHOUT_AGENTS = """
    import pytest

    @pytest.mark.tooltrace
    def test_each_agent(run_tooltrace):
        run_tooltrace("demo/answer")

    @pytest.mark.tooltrace(runs=1)
    def test_no_agent():
        pass
"""


@by_default_on("sqlite")
def test_every_agent_of_a_projects_ini_file_counts_against_the_quota(new_config, project):
    project.task()
    project.write("pytest.ini", "[pytest]\ntooltrace_agent = a=scripted,b=scripted,c=scripted")
    project.write("test_own.py", WITH_AND_WITHOUT_AGENTS)
    config = new_config(packs={"demo": {"project": project.root}}, matrices={"two": {"axes": {"style": [1, 2]}}})
    with running(config, read_catalogue(config)) as server:
        admin = server.admin()
        asked = {"agent": None, "tasks": ["test_own/test_each_agent", "test_own/test_no_agent"], "matrix": "two"}
        admin.ok("PATCH", "policies", {"quota_limits": {"runs": 7}})
        refusal = admin.send("POST", "experiments", admin.experiment_request(**asked)).refusal
        assert refusal == (429, "over the runs quota: 0 of 7 are used, and this needs 8")
        named = admin.ok("POST", "experiments", admin.experiment_request(matrix="two"))
        assert named["progress"]["planned"] == 5  # A named agent takes their place.
        admin.ok("POST", f"experiments/{named['id']}/cancel")
        admin.ok("PATCH", "policies", {"quota_limits": {"runs": 13}})
        experiment = admin.queue(**asked)
        with server.services.working():
            ended = admin.ended(experiment)
        assert (ended["status"], ended["progress"]) == ("completed", {"planned": 8, "finished": 8}), ended
        assert admin.get("policies")["quota"]["used"]["runs"] == 13


@by_default_on("sqlite")
@pytest.mark.parametrize(("quota", "status"), [(3, "completed"), (2, "failed")])
def test_trials_that_a_project_gained_since_the_start_are_counted_too(new_config, project, quota, status):
    project.write("test_own.py", "import pytest\n\n@pytest.mark.tooltrace(runs=3)\ndef test_one():\n    pass")
    at_the_start = {"demo": [OfferedTask(id="test_own/test_one", allowed_tools=[], is_python=True, runs=1)]}
    with running(new_config(packs={"demo": {"project": project.root}}), at_the_start, working=True) as server:
        admin = server.admin()
        admin.ok("PATCH", "policies", {"quota_limits": {"runs": quota}})
        ended = admin.ended(admin.queue(agent=None))
        assert (ended["status"], admin.get("policies")["quota"]["used"]["runs"]) == (status, 3), ended
    over = "its plan has 3 trials, and not the 1 counted from the pack as it was when the server started; over the runs"
    assert (ended["error"] or "").startswith(over) == (status == "failed")


@pytest.mark.parametrize("option", ["agent=a=scripted", "matrix=style=1,2"])
def test_a_project_whose_addopts_would_add_trials_is_not_offered(project, tmp_path, option):
    project.task()
    project.write("pytest.ini", f"[pytest]\naddopts = --tooltrace-{option}")
    name = option.partition("=")[0]
    with pytest.raises(ToolTraceError, match=f"addopts gives --tooltrace-{name}.*tooltrace_{name}"):
        read_catalogue(Config(data=tmp_path / "data", packs={"demo": {"project": project.root}}))


@pytest.mark.heavy
def test_an_experiment_runs_on_the_operators_cluster(new_config, project):
    from distributed import Client as DaskClient

    port, loopback = free_port(), ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    project.env["WORKERS_KEY"] = "only-the-worker-has-this"
    project.start("dask", "scheduler", f"--port={port}", *loopback, stderr=subprocess.DEVNULL)
    project.start("dask", "worker", address, "--nthreads=1", "--no-nanny", *loopback, stderr=subprocess.DEVNULL)
    with DaskClient(address, timeout=60, set_as_default=False) as cluster:
        cluster.wait_for_workers(1, timeout=60)
    with ScriptedServer(SOLVING_MODEL) as provider:
        config = new_config(**settings_for(project, provider, cluster=address))
        config.agents["model"].config["api_key_env"] = "WORKERS_KEY"
        with running(config, working=True) as server:
            admin = server.admin()
            ended = admin.ended(admin.queue(agent="model"))
    assert (ended["status"], ended["error"], ended["progress"]["finished"]) == ("completed", None, 2)
    assert {each["Authorization"] for each in provider.headers} == {"Bearer only-the-worker-has-this"}
