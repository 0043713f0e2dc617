"""Commands in a container, under Docker or Podman."""

import importlib.util
import os
import resource
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.tasks import ResourceLimits
from tooltrace_pytest.builtin.sandboxes.container import FIRST_PROCESS, Container
from tooltrace_pytest.builtin.sandboxes.container_engine import OWNER_LABEL, SCRATCH_LABEL, Engine, find_engine, owner
from tooltrace_pytest.builtin.sandboxes.isolated import PRIVATE_HOME, IsolatedSandbox, SandboxInstance
from tooltrace_pytest.host.processes import inherited_environment, listing_missing
from tooltrace_pytest.host.threads import off_loop

DEFAULT_IMAGE = f"docker.io/library/python:3.{sys.version_info.minor}"
# The default image lacks pytest, so it borrows ours. All of these are pure Python.
_PYTEST_MODULES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
_PYTEST_MOUNT = "/opt/tooltrace"
_HOST_ONLY_VARIABLES = ("PATH", "TEMP", "TMP")
_OWN_PROCESSES = 2
_MAX_ULIMIT = 2**15
# Each limit, and the fact by which an engine says that it can enforce it.
_INFO_KEYS = {"max_memory_mb": "MemoryLimit", "max_cpus": "CpuCfsQuota", "max_processes": "PidsLimit"}
_SOCKET_MOUNT = "/run/tooltrace"
_SEND_LISTENERS = f"""
import socket, sys
listeners = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mailbox:
    mailbox.connect("{_SOCKET_MOUNT}/socket")
    socket.send_fds(mailbox, [b"ports"], [each.fileno() for each in listeners])
"""


class DockerSandbox(IsolatedSandbox):
    name = "docker"
    python = "python3"
    _engine: Engine

    def unavailable_reason(self) -> str | None:
        engine = find_engine()
        if isinstance(engine, str):
            return engine
        self._engine = engine
        return None

    def missing_download(self) -> str | None:
        return None if self._engine.has(self._image) else f"the image {self._image} has not been pulled"

    def download(self) -> None:
        if problem := self._engine.fetch(self._image):
            raise SandboxError(problem)

    async def open(self) -> SandboxInstance:
        setup = self.setup
        inherited = inherited_environment(setup.task.metadata.env_allowlist)
        environment = {name: value for name, value in inherited.items() if name not in _HOST_ONLY_VARIABLES}
        environment |= {"HOME": PRIVATE_HOME, "TMPDIR": "/tmp"} | ({} if setup.image else {"PYTHONPATH": _PYTEST_MOUNT})
        max_file_mb = setup.task.resource_limits.max_disk_mb
        container = Container(self._engine, environment, is_limited=bool(self._limits()), max_file_mb=max_file_mb)
        socket_folder = self._socket_folder()
        try:
            await off_loop(container.create, self._image, **self._options(socket_folder))
            await self._start_container(container, socket_folder)
        except BaseException:
            await container.close()
            raise
        return container

    def coverage(self) -> dict[str, bool]:
        limits = [*self._limits(), *(["max_disk_mb_per_file"] if self.setup.task.resource_limits.max_disk_mb else [])]
        shared = [Path(path).resolve() for path in self.setup.shared_paths]
        private = [path.resolve() for path in (self.setup.scratch, *self.setup.private_paths)]
        gaps = {"private_paths": False} if any(path.is_relative_to(top) for path in private for top in shared) else {}
        return dict.fromkeys([*limits, *(["image"] if self.setup.image else [])], True) | gaps

    @property
    def _image(self) -> str:
        return self.setup.image or DEFAULT_IMAGE

    def _socket_folder(self) -> Path | None:
        setup = self.setup
        return Path(tempfile.mkdtemp(dir=setup.scratch)) if setup.host_ports and not setup.network else None

    async def _start_container(self, container: Container, socket_folder: Path | None) -> None:
        await off_loop(container.start)
        if self.setup.task.requires_tools:
            await self._require_programs(container)
        if socket_folder:
            await self._forward_ports(container, socket_folder)

    def _limits(self, wanted: ResourceLimits | None = None) -> dict[str, Any]:
        """Those that the engine can enforce, by default of the task's."""
        limits = dict(wanted or self.setup.task.resource_limits)
        return {
            name: limits[name] for name, fact in _INFO_KEYS.items() if limits[name] and self._engine.can_enforce(fact)
        }

    def _options(self, socket_folder: Path | None) -> dict[str, Any]:
        setup = self.setup
        options = self._common_options(
            self._limits(),
            mounts=self._mounts([setup.workspace, setup.fixtures], socket_folder),
            tmpfs=dict.fromkeys(("/tmp", PRIVATE_HOME), "rw,exec,mode=1777"),
            read_only=True,
            network_mode="host" if setup.network else "none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges", "label=disable"],  # SELinux would have us relabel the user's files.
        )
        first_process = {"entrypoint": FIRST_PROCESS, "command": []}
        return options | first_process | {"user": self._engine.user, "working_dir": str(setup.workspace)}

    def _common_options(self, limits: dict[str, Any], **host: Any) -> dict[str, Any]:
        memory = limits["max_memory_mb"] * 2**20 if "max_memory_mb" in limits else None
        host_config = self._engine.api.create_host_config(
            mem_limit=memory,
            memswap_limit=memory,
            nano_cpus=round(limits["max_cpus"] * 10**9) if "max_cpus" in limits else None,
            pids_limit=limits["max_processes"] + _OWN_PROCESSES if "max_processes" in limits else None,
            ulimits=self._ulimits(),
            **host,
        )
        return {
            "host_config": host_config,
            "labels": {OWNER_LABEL: owner(), SCRATCH_LABEL: str(self.setup.scratch)},
            "healthcheck": {"test": ["NONE"]},
            "use_config_proxy": False,  # A proxy's address may hold a password.
        }

    def _ulimits(self) -> list[dict[str, Any]]:
        # Podman's defaults can be above this machine's hard limits, and then no container starts.
        kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
        hard = {name: resource.getrlimit(kind)[1] for name, kind in kinds.items()}
        most = {name: value if 0 < value < _MAX_ULIMIT else _MAX_ULIMIT for name, value in hard.items()}
        return [{"name": name, "soft": value, "hard": value} for name, value in most.items()]

    def _mounts(self, folders: list[Path | None], socket_folder: Path | None) -> list[dict[str, Any]]:
        setup = self.setup
        same_path = (*folders, *filter(os.path.exists, setup.shared_paths))
        sources = {os.path.abspath(path): path for path in same_path if path}
        sources |= {_SOCKET_MOUNT: socket_folder} if socket_folder else {}
        sources |= {} if setup.image else {f"{_PYTEST_MOUNT}/{path.name}": path for path in _pytest_files()}
        return [
            {"Type": "bind", "Source": os.path.realpath(path), "Target": target, "ReadOnly": path != setup.workspace}
            for target, path in sources.items()
        ]

    async def _require_programs(self, container: Container) -> None:
        """An agent must not fail for a program that the task was promised."""
        found = await container.run(listing_missing(self.setup.task.requires_tools))
        if missing := found.stdout.splitlines():
            raise SandboxError(f"the image {self._image} lacks {', '.join(missing)}, which the task requires")

    async def _forward_ports(self, container: Container, socket_folder: Path) -> None:
        ports = [str(port) for port in set(self.setup.host_ports)]
        argv = [self.python, "-I", "-c", _SEND_LISTENERS, *ports]
        needs = "to reach our servers, a container needs Python 3.9 as python3 and an engine on this same Linux kernel"
        if sys.platform != "linux":
            raise SandboxError(needs)
        with ExitStack() as stack:
            receiver = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
            stack.callback(os.close, folder := os.open(socket_folder, os.O_RDONLY))
            receiver.bind(f"/proc/self/fd/{folder}/socket")  # A socket's address has room for only a short path.
            if (sent := await container.run(argv)).exit_code:
                raise SandboxError(f"{needs}: {sent.stderr.strip()[-200:]}")
            for listener in socket.recv_fds(receiver, 16, len(ports))[1]:
                container.forwarder.serve(listener)


def _pytest_files() -> list[Path]:
    origins = [Path(spec.origin) for spec in map(importlib.util.find_spec, _PYTEST_MODULES) if spec and spec.origin]
    return [origin.parent if origin.name == "__init__.py" else origin for origin in origins]
