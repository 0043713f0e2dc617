"""Which sandbox `auto` takes, and what is said when one cannot be had."""

import os
import socket

import pytest

from tests.builtin.sandboxes.conftest import only, script
from tests.builtin.sandboxes.podman import BUSYBOX
from tests.projects import WRITE_ANSWER, model
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tooltrace_pytest.api.errors import SandboxError, UsageError
from tooltrace_pytest.builtin.sandboxes import container_engine, docker, landlock


@pytest.fixture
def no_namespaces(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no user namespaces' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


@pytest.fixture
def only_containers(no_namespaces, monkeypatch):
    monkeypatch.setattr(landlock, "landlock_version", lambda: -1)


def chosen(maker, **options):
    box = maker.open("auto", **options)
    assert box.sandbox.isolation().sandbox == "unused"
    assert box.sh("echo ran").stdout == "ran\n"
    return box.sandbox.isolation().sandbox


@only("bubblewrap")
def test_bubblewrap_comes_first(kind, maker):
    assert chosen(maker) == "bubblewrap"


@only("landlock")
def test_then_landlock(kind, maker, no_namespaces):
    assert chosen(maker) == "landlock"


@only("docker")
def test_then_a_container_with_its_own_python(kind, maker, only_containers):
    assert chosen(maker) == "docker"
    assert maker.opened[0].python("print(1)").stdout == "1\n"


@only("docker")
def test_auto_does_not_pull_the_default_image(kind, maker, only_containers, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as registry:
        monkeypatch.setattr(docker, "DEFAULT_IMAGE", f"127.0.0.1:{registry.getsockname()[1]}/absent:1")
        with pytest.raises(UsageError, match="has not been pulled"):
            chosen(maker)


@only("docker")
def test_an_image_means_a_container(kind, maker):
    assert chosen(maker, image=BUSYBOX) == "docker"
    assert "image" in maker.opened[0].sandbox.isolation().enforced
    with pytest.raises(SandboxError, match="needs Python"):
        chosen(maker, image=BUSYBOX, host_ports=[8123])


@only("docker")
def test_an_image_that_cannot_be_pulled(kind, maker):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SandboxError, match="cannot pull"):
            chosen(maker, image=f"127.0.0.1:{closed.getsockname()[1]}/absent:1")


def test_no_other_socket_is_tried_once_one_is_named(maker, only_containers, monkeypatch):
    """Which is what keeps the whole suite away from this machine's own engine."""
    assert not os.path.exists(os.environ["DOCKER_HOST"].removeprefix("unix://"))
    monkeypatch.setattr(container_engine, "_usual_sockets", lambda: pytest.fail("it looked for another engine"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{maker.scratch.path}/absent")
    with pytest.raises(UsageError, match="nothing listens at"):
        chosen(maker)


def test_an_image_without_an_engine_is_an_error(maker):
    with pytest.raises(SandboxError, match="needs a container engine"):
        chosen(maker, image=BUSYBOX, scripted=True)


def test_with_none_only_a_script_runs(maker, only_containers):
    assert chosen(maker, scripted=True) == "local"
    with pytest.raises(UsageError, match=r"no user namespaces.*--tooltrace-sandbox local"):
        chosen(maker)


def test_with_none_file_tools_work_and_a_models_command_stops_the_sweep(no_namespaces, project):
    project.write("conftest.py", f"import {landlock.__name__} as it\nit.landlock_version = lambda: -1")
    project.task()
    with ScriptedServer(by_turn(calls(call("write_file", **WRITE_ANSWER["args"])), text("Done."))) as server:
        assert project.sweep(*model(server), "--tooltrace-out=files-only").code == 0
    shell = calls(call("shell", command=f"touch {project.root}/ran"))
    with ScriptedServer(by_turn(shell, text("Done."))) as server:
        finished = project.sweep(*model(server), "--tooltrace-runs=5", "--tooltrace-concurrency=1")
    assert (finished.code != 0, "--tooltrace-sandbox local" in finished.text) == (True, True), finished
    assert [result.outcome for result in project.results()].count("errored") == 1
    assert not (project.root / "ran").exists()


def test_a_sweep_without_commands_starts_no_process_and_loads_no_sandbox(project):
    project.task()
    project.write(
        "conftest.py",
        """
        import sys

        def pytest_runtest_call():
            sys.addaudithook(lambda event, _: event in ("subprocess.Popen", "os.fork") and started.append(event))

        def pytest_terminal_summary():
            heavy = ("docker", "bubblewrap", "landlock", "supervised")
            print("paid for", started + [name for name in sys.modules if name.endswith(heavy)])

        started = []
        """,
    )
    finished = project.sweep(cold=True)
    assert (finished.code, "paid for []" in finished.out) == (0, True), finished
    assert project.results()[0].isolation.sandbox == "unused"


@only("landlock")
def test_the_option_wins_over_the_task_and_the_task_over_auto(kind, project):
    project.task(sandbox="landlock", metadata=script("echo 42 > answer.txt"))
    for option, used in (("auto", "landlock"), ("local", "local")):
        project.sweep(f"--tooltrace-sandbox={option}", f"--tooltrace-out={option}")
        assert [result.isolation.sandbox for result in project.results(project.root / option)] == [used]


def test_a_task_cannot_switch_isolation_off_for_a_model(project):
    project.task(sandbox="local")
    with ScriptedServer(by_turn(calls(call("shell", command=f"touch {project.root}/ran")), text("Done."))) as server:
        finished = project.sweep(*model(server))
    assert (finished.code != 0, "--tooltrace-sandbox local" in finished.text) == (True, True), finished
    assert not (project.root / "ran").exists()
