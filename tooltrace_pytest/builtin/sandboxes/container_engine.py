"""The Docker or Podman service on this machine. Everything here blocks."""

import hashlib
import math
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tooltrace_pytest.api.errors import SandboxError
from tooltrace_pytest.builtin.sandboxes.isolated import locked_cache
from tooltrace_pytest.host.scratch import is_in_use

OWNER_LABEL, SCRATCH_LABEL = "tooltrace.owner", "tooltrace.scratch"
_REQUEST_SECONDS = 120
_CONNECT_SECONDS = 10
_COPY_SECONDS = 900


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        reason = getattr(error, "explanation", None) or error
        raise SandboxError(f"the container engine cannot {doing}: {reason}") from error


class Engine:
    def __init__(self, address: str) -> None:
        import docker

        self.api: Any = docker.APIClient(address, version="auto", timeout=_CONNECT_SECONDS, max_pool_size=64)
        self.api.timeout = _REQUEST_SECONDS
        self._address = address
        self.info: dict[str, Any] = self.api.info()
        self.fetch = locked_cache(self._fetch)
        self._remove_abandoned()

    @cached_property
    def slow_api(self) -> Any:
        """For the requests that copy a container's files, which may be gigabytes."""
        return self.client(_COPY_SECONDS)

    def client(self, timeout: float) -> Any:
        import docker

        return docker.APIClient(self._address, version=self.api.api_version, timeout=math.ceil(timeout))

    @property
    def _is_rootless(self) -> bool:
        # Docker says it in the first way, and Podman 4.3 only in the second.
        return "name=rootless" in (self.info.get("SecurityOptions") or ()) or bool(self.info.get("Rootless"))

    @property
    def user(self) -> str:
        """The container user whose files belong to the current user on the host."""
        return "0:0" if self._is_rootless else f"{os.getuid()}:{os.getgid()}"

    def can_enforce(self, ability: str) -> bool:
        """Without root, a limit needs a cgroup that systemd hands over. Podman claims the ability, and ignores it."""
        is_delegated = self.info.get("CgroupDriver") == "systemd" and os.path.exists(
            "/sys/fs/cgroup/cgroup.controllers"
        )
        return bool(self.info.get(ability)) and (is_delegated or not self._is_rootless)

    def has(self, image: str) -> bool:
        return self.image_id(image) is not None

    def image_id(self, image: str) -> str | None:
        from docker.errors import NotFound

        with engine_errors(f"look for {image}"), suppress(NotFound):
            return str(self.api.inspect_image(image)["Id"])
        return None

    def remove_image(self, image: str) -> None:
        from docker.errors import NotFound

        with engine_errors("remove an image"), suppress(NotFound):
            self.api.remove_image(image, noprune=True)

    def remove(self, container: str) -> None:
        """Return when its processes are gone."""
        from docker.errors import APIError, NotFound

        with engine_errors("remove a container"), suppress(NotFound):
            with suppress(APIError):  # Podman's forced removal first asks it to stop, and waits ten seconds.
                self.api.kill(container)
            self.api.remove_container(container, force=True, v=True)

    def _fetch(self, image: str) -> str | None:
        """Pull the image if it is missing. Returns what went wrong."""
        if self.has(image):
            return None
        try:
            with engine_errors(f"pull {image}"):
                errors = [step["error"] for step in self.api.pull(image, stream=True, decode=True) if "error" in step]
        except SandboxError as error:
            return str(error)
        return f"the container engine cannot pull {image}: {errors[0]}" if errors else None

    def _remove_abandoned(self) -> None:
        """Containers, and then the snapshots of them, which inherit their labels."""
        filters = {"label": f"{OWNER_LABEL}={owner()}"}
        refused = _remove_unused(self.api.containers(all=True, filters=filters), self.remove)
        _remove_unused(refused, self.remove)  # Podman keeps a container until the verifier on its network is gone.
        _remove_unused(self.api.images(all=True, filters=filters), self.remove_image)


def _remove_unused(listed: list[dict[str, Any]], remove: Callable[[str], None]) -> list[dict[str, Any]]:
    """Remove those whose sweep has ended. Returns the ones that could not be removed."""
    refused = []
    for each in listed:
        try:
            if not is_in_use(Path(each["Labels"][SCRATCH_LABEL])):
                remove(each["Id"])
        except (SandboxError, OSError, KeyError):
            refused.append(each)
    return refused


def owner() -> str:
    """A label shared by the sweeps that can see each other's scratch folders, since users may share an engine."""
    mounts = os.readlink("/proc/self/ns/mnt") if os.path.exists("/proc/self/ns/mnt") else ""
    return hashlib.sha256(f"{os.getuid()} {platform.node()} {mounts}".encode()).hexdigest()[:16]


def find_engine() -> Engine | str:
    """The engine, or why there is none."""
    if host := os.environ.get("DOCKER_HOST"):
        return _connect(host, "DOCKER_HOST")
    from docker.context import ContextAPI

    name = os.environ.get("DOCKER_CONTEXT")
    try:
        context = ContextAPI.get_context(name)
    except Exception as error:  # The package raises a plain one for a damaged file.
        return f"the Docker context cannot be read: {error}"
    if context is None:
        return f"the Docker context {name or 'that is current'} does not exist; see `docker context ls`"
    return _connect(None if context.name == "default" else context.Host, f"the Docker context {context.name}")


@locked_cache
def _connect(chosen: str | None, source: str) -> Engine | str:
    if chosen and not chosen.startswith("unix://"):
        return f"{source} must be a unix:// socket, since containers mount this machine's folders"
    sockets = [Path(chosen.removeprefix("unix://"))] if chosen else _usual_sockets()
    problem = f"nothing listens at {chosen}" if chosen else "no engine is running; start one, or set DOCKER_HOST"
    for socket in filter(os.path.exists, sockets):
        try:
            with engine_errors(f"be reached at {socket}"):
                return Engine(f"unix://{socket}")
        except SandboxError as error:
            problem = str(error)
    return problem


def _usual_sockets() -> list[Path]:
    own = Path(os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}"))
    desktop = Path.home() / ".docker/run/docker.sock"
    system = [Path("/var/run/docker.sock"), Path("/run/podman/podman.sock")]
    return [own / "docker.sock", own / "podman/podman.sock", desktop, *system]
