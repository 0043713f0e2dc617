import asyncio
import socket
from contextlib import closing

import pytest

from tests.components import require
from tests.projects import task_data
from tooltrace_pytest.api.sandboxes import SandboxSetup
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin import sandboxes
from tooltrace_pytest.builtin.sandboxes.auto import sandbox_class
from tooltrace_pytest.host.scratch import Scratch
from tooltrace_pytest.testing.sandboxes import SyncSandbox

ISOLATING = ["bubblewrap", "landlock", "docker"]
every_sandbox = pytest.mark.parametrize("kind", ["local", *ISOLATING], indirect=True)
isolating = pytest.mark.parametrize("kind", ISOLATING, indirect=True)


def only(*kinds):
    return pytest.mark.parametrize("kind", kinds, indirect=True)


def script(*commands, **args):
    return {"scripted_script": [{"tool": "shell", "args": {"command": each, **args}} for each in commands]}


@pytest.fixture(scope="session")
def podman():
    from tests.builtin.sandboxes.podman import podman_service

    with podman_service() as service:
        yield service


@pytest.fixture
def kind(request, monkeypatch, maker):
    if request.param == "docker":
        monkeypatch.setenv("DOCKER_HOST", request.getfixturevalue("podman").address)
    elif request.param in ISOLATING:
        obstacle = sandbox_class(request.param)(maker.setup()).unavailable_reason()
        require(not obstacle, f"{request.param}: {obstacle}")
    return request.param


class SandboxMaker:
    def __init__(self, scratch, wait):
        self.scratch, self.wait = scratch, wait
        self.opened = []

    def setup(self, task=None, **options):
        folder = self.scratch.new_folder()
        (folder / "workspace").mkdir()
        (folder / "fixtures").mkdir()
        (folder / "fixtures/given.txt").write_text("given")
        definition = TaskDefinition(**task_data(**task or {}))
        return SandboxSetup(definition, folder / "workspace", folder / "fixtures", self.scratch.path, **options)

    def open(self, kind, task=None, **options):
        self.opened.append(
            SyncSandbox(sandboxes.pytest_tooltrace_sandboxes()[kind](self.setup(task, **options)), self.wait)
        )
        return self.opened[-1]


@pytest.fixture
def maker():
    with closing(Scratch()) as scratch, asyncio.Runner() as runner:
        maker = SandboxMaker(scratch, runner.run)
        yield maker
        for box in maker.opened:
            box.stop()


@pytest.fixture
def box(maker, kind):
    return maker.open(kind)


@pytest.fixture
def greeter(maker):
    """Starts a server on the host's loopback that says hello, and returns its port."""
    servers = []

    def greet(reader, writer):
        writer.write(b"hello")
        writer.close()

    def start():
        listener = socket.create_server(("127.0.0.1", 0))
        servers.append(maker.wait(asyncio.start_server(greet, sock=listener)))
        return listener.getsockname()[1]

    yield start
    for server in servers:
        server.close()
