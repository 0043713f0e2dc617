"""A task's whole image, writable and at its own paths, for the length of a trial."""

import asyncio
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.api.results import Isolation
from tooltrace_pytest.api.sandboxes import BUILT_IMAGES, SandboxSetup, TaskContainer, VerifierRun
from tooltrace_pytest.api.tasks import HealthCheck, ResourceLimits
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.builtin.sandboxes.container import FIRST_PROCESS, Container
from tooltrace_pytest.builtin.sandboxes.container_files import ContainerFiles
from tooltrace_pytest.builtin.sandboxes.docker import DockerSandbox
from tooltrace_pytest.builtin.sandboxes.isolated import SandboxInstance
from tooltrace_pytest.builtin.sandboxes.verifier_container import LOG_FOLDERS, VerifierContainer
from tooltrace_pytest.host.commands import Child, Streams
from tooltrace_pytest.host.threads import off_loop

_LOST = "the task's container was lost, and the agent's work with it"


class TaskContainerSandbox(DockerSandbox, TaskContainer):
    def __init__(self, setup: SandboxSetup) -> None:
        super().__init__(setup)
        assert setup.task.container
        self._spec = setup.task.container
        self._image_ids: dict[str, str] = {}
        self._container: Container | None = None
        self._children: list[Child] = []
        self._verifier: VerifierContainer | None = None
        self._verified: VerifierRun | None = None
        self._is_removed = False

    async def prepare(self) -> None:
        await off_loop(self._prepare)

    def download(self) -> None:
        if self._spec.needs_network and not self.setup.allow_network:
            raise SandboxError("the task's container needs the network; grant it with --tooltrace-allow-network")
        for image in filter(None, (self._image, self._spec.verifier.image)):
            if image not in self._image_ids:
                self._image_ids[image] = self._find(image)

    def grant(self, *, shared_paths: Sequence[Path], host_ports: Sequence[int], network: bool) -> None:
        setup = self.setup
        if not (shared_paths or host_ports or network):
            return
        if self._openings:
            raise SandboxError("paths, ports and the network must be granted before a container's first command")
        self.setup = replace(
            setup,
            shared_paths=[*setup.shared_paths, *shared_paths],
            host_ports=[*setup.host_ports, *host_ports],
            network=setup.network or network,
        )

    async def open(self) -> SandboxInstance:
        if self._container or self._is_removed:  # A new one would quietly undo the agent's work.
            raise SandboxError(_LOST)
        task, spec = self.setup.task, self._spec
        granted = {name: os.environ[name] for name in task.metadata.env_allowlist if name in os.environ}
        container = Container(
            self._engine, granted, max_file_mb=task.resource_limits.max_disk_mb, user=spec.user, kills_as_root=True
        )
        socket_folder = self._socket_folder()
        mounts = self._mounts([], socket_folder)
        options = self._own_options(task.resource_limits, network_mode=self._network, mounts=mounts)
        # As Harbor does, keep the image's entrypoint, which may start a service. A fixed name lets a replay match.
        options |= {"command": FIRST_PROCESS, "working_dir": spec.workdir, "environment": spec.env}
        options |= {} if self.setup.network else {"hostname": "main"}
        folders = dict.fromkeys([*LOG_FOLDERS, *["/solution"] * self.setup.scripted], 0o777)
        try:
            await off_loop(container.create, self._image_ids[self._image], **options)
            await off_loop(ContainerFiles(self._engine, container.id, self.setup.scratch).write, folders=folders)
            await self._start_container(container, socket_folder)
            if spec.health_check:
                await _wait_until_healthy(container, spec.health_check)
        except BaseException:
            await container.close()
            raise
        self._container = container
        return container

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], streams: Streams) -> Child:
        self._children.append(child := await super().spawn(argv, env, streams))
        return child

    async def end_processes(self) -> None:
        """The servers that the agent started stay, since the tests may call them."""
        running = [child for child in self._children if not child.exited.done()]
        self._children.clear()
        for child in running:
            child.kill()
        if running:
            await asyncio.wait([child.exited for child in running])
        if self._container:
            await self._container.forwarder.close()

    async def verify(self) -> VerifierRun:
        if self._verified:
            return self._verified
        await self.instance()
        assert self._container
        spec = self._spec.verifier
        limits = spec.resource_limits or self.setup.task.resource_limits
        self._verifier = VerifierContainer(
            self._engine,
            spec,
            self.setup.scratch,
            agents_container=self._container.id,
            agents_network=self._network,
            own_image=self._image_ids.get(spec.image or ""),
            options=partial(self._own_options, limits),
        )
        self._verified = await self._verifier.run()
        return self._verified

    async def remove(self) -> None:
        self._is_removed = True
        self._children.clear()
        try:
            if self._verifier:  # First, since it may be in the other's network.
                await self._verifier.remove()
        finally:
            await super().end_processes()
            await self.stop()

    def coverage(self) -> dict[str, bool]:
        return super().coverage() | ({"network": False} if self._spec.needs_network else {})

    def isolation(self) -> Isolation:
        if self._image not in self._image_ids:
            return super().isolation()
        ids = {"image_id": self._image, "verifier_image_id": self._spec.verifier.image or ""}
        return self._isolation_once_open().model_copy(update={key: self._image_ids.get(ids[key]) for key in ids})

    @property
    def _network(self) -> str:
        return "host" if self.setup.network else "bridge" if self._spec.network else "none"

    def _own_options(self, limits: ResourceLimits, **host: Any) -> dict[str, Any]:
        """The engine's usual capabilities stay, since a task may install packages or use sudo."""
        no_labels = ["label=disable"] if self.setup.shared_paths or self.setup.host_ports else None
        return self._common_options(self._limits(limits), security_opt=no_labels, **host)

    def _find(self, image: str) -> str:
        if not image.startswith(f"{BUILT_IMAGES}:") and (problem := self._engine.fetch(image)):
            raise SandboxError(problem)
        if found := self._engine.image_id(image):
            return found
        source = shlex.quote(self._spec.source or "FOLDER")
        raise SandboxError(
            "the task's image has not been built here. Read its Dockerfile, then run "
            f"`tooltrace import --format harbor --source {source} --containers --build`. "
            "If that folder has changed since it was imported, add --out and --force"
        )


async def _wait_until_healthy(container: Container, check: HealthCheck) -> None:
    grace_ends, failures = time.monotonic() + check.start_period_seconds, 0
    while True:
        is_starting = time.monotonic() < grace_ends
        result = await container.run(["sh", "-c", check.command], check.timeout_seconds)
        if not result.exit_code:
            return
        if (failures := failures + (not is_starting)) >= check.retries:
            said = one_line(result.stderr or result.stdout, 200)
            raise SandboxError(f"the health check `{check.command}` ended with {result.exit_code}: {said}")
        await asyncio.sleep(check.start_interval_seconds if is_starting else check.interval_seconds)
