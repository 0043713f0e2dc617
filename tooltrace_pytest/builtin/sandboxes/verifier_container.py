"""Running /tests/test.sh in a second container, whose files no process of the agent's can reach.

It starts from a snapshot of the agent's container and joins its network, so the tests can call the agent's servers.
A verifier with an image of its own gets only the artifacts.
"""

import asyncio
import base64
import posixpath
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from tooltrace_pytest.api.sandboxes import VerifierRun
from tooltrace_pytest.api.tasks import Artifact, Verifier
from tooltrace_pytest.builtin.sandboxes.container import Container
from tooltrace_pytest.builtin.sandboxes.container_engine import Engine, engine_errors
from tooltrace_pytest.builtin.sandboxes.container_files import ContainerFiles
from tooltrace_pytest.host.threads import in_thread, off_loop

_TESTS, _LOGS, _ARTIFACTS = "/tests", "/logs/verifier", "/logs/artifacts"
LOG_FOLDERS = ("/logs", "/logs/agent", _ARTIFACTS, _LOGS)
_LOG_NAMES = ("reward.json", "reward.txt", "test-stdout.txt")
_MAX_LOG_BYTES = 2**20
# Built-ins only, since the agent may have replaced any program. It lives until its stdin closes.
_FIRST_PROCESS = ["sh", "-c", "while read -r _; do :; done"]
# Harbor starts the script from bash, which therefore runs one that names no interpreter.
_RUN_TESTS = f"""
[ -x {_TESTS}/test.sh ] || chmod +x {_TESTS}/test.sh 2> /dev/null
IFS= read -r first < {_TESTS}/test.sh
case $first in '#!'*) ;; *) command -v bash > /dev/null && set -- bash || set -- sh;; esac
"$@" {_TESTS}/test.sh > {_LOGS}/test-stdout.txt 2>&1
code=$?
kill -9 -1 2> /dev/null
exit $code
"""
_SHELLS = ("sh", "bash", "dash", "busybox", "env")
_PRELOADS = "/etc/ld.so.preload"
_ADDED = 1


class VerifierContainer:
    def __init__(
        self,
        engine: Engine,
        spec: Verifier,
        scratch: Path,
        *,
        agents_container: str,
        agents_network: str,
        own_image: str | None,
        options: Callable[..., dict[str, Any]],
    ) -> None:
        """`options` gives those of a container, from the keys of its host config."""
        self._engine = engine
        self._spec = spec
        self._scratch = scratch
        self._agents = agents_container
        self._agents_network = agents_network
        self._own_image = own_image
        self._options = options
        self._container = Container(engine, {}, user=spec.user, kills_as_root=True)
        self._snapshot: str | None = None
        self._setting_up: Future[list[str]] | None = None

    async def run(self) -> VerifierRun:
        self._setting_up = in_thread(self._set_up)
        if links := await asyncio.shield(asyncio.wrap_future(self._setting_up)):
            return VerifierRun(None, links_to_tests=links)
        result = await self._container.run(["sh", "-c", _RUN_TESTS], self._spec.timeout_seconds)
        await off_loop(self._stop, self._container.id)
        logs = await off_loop(self._files(self._container.id).read_ends, _LOGS, _LOG_NAMES, _MAX_LOG_BYTES)
        return VerifierRun(result, logs)

    async def remove(self) -> None:
        if self._setting_up:  # An interrupt may have cut `run` short.
            await off_loop(self._setting_up.exception)
        await self._container.close()
        if self._snapshot:
            await off_loop(self._engine.remove_image, self._snapshot)

    def _set_up(self) -> list[str]:
        """Start the container, unless there are links to the tests to return."""
        with engine_errors("set the verifier up"):
            if self._own_image:
                self._from_artifacts(self._own_image)
            elif links := self._from_snapshot():
                return links
        self._container.start()
        return []

    def _from_artifacts(self, image: str) -> None:
        self._stop(self._agents)
        files = self._create(image, network_mode=self._own_network)
        for each in (Artifact(path=_ARTIFACTS), *self._spec.artifacts):
            files.copy_from(self._files(self._agents), each.path, exclude=each.exclude, as_artifact=True)
        self._add_tests(files, emptied=[_LOGS])

    def _from_snapshot(self) -> list[str]:
        api = self._engine.slow_api
        facts = api.inspect_container(self._agents)
        # A snapshot leaves volumes out, so they are shared.
        volumes = [each["Destination"] for each in facts["Mounts"] if each["Type"] == "volume"]
        if any(path == "/logs" or _is_the_verifiers(path) for path in volumes):
            self._stop(self._agents)
        with self._agent_paused() as lives_on:
            changes = {each["Path"]: each["Kind"] for each in api.diff(self._agents) or ()}
            self._snapshot = api.commit(self._agents, pause=False)["Id"]
        can_join = lives_on and self._spec.network == (self._agents_network != "none")
        files = self._create(
            self._snapshot,
            network_mode=f"container:{self._agents}" if can_join else self._own_network,
            volumes_from=[self._agents] if volumes else None,
            mounts=[{"Type": "volume", "Target": path} for path in volumes if _is_the_verifiers(path)],
        )
        self._restore_shells(files, changes, facts)
        # What the image itself has in /tests stays, unless the agent has been there.
        self._add_tests(files, emptied=[path for path in (_LOGS, *{_TESTS} & changes.keys()) if path not in volumes])

        named = self._named_paths(facts["Config"]["WorkingDir"] or "/")
        links = {link: target for path in volumes for link, target in files.links_below(path).items()}
        return sorted(path for path in named & {*changes, *links} if _leads_to_the_verifiers(path, files, links))

    def _named_paths(self, workdir: str) -> set[str]:
        """Each word of the tests as a path, with the folders above it. Looking at every path would take minutes."""
        words = {word for text in self._spec.files.values() for word in re.findall(r"[\w./-]+", text)}
        named = {PurePosixPath(posixpath.normpath(posixpath.join(workdir, word))) for word in words}
        return {str(each) for path in named for each in (path, *path.parents) if not _is_the_verifiers(str(each))}

    @property
    def _own_network(self) -> str:
        return "bridge" if self._spec.network else "none"

    @contextmanager
    def _agent_paused(self) -> Iterator[bool]:
        """Whether its processes go on afterwards. An engine that cannot pause them, as without root, ends them."""
        from docker.errors import APIError

        try:
            self._engine.api.pause(self._agents)
        except APIError:
            self._stop(self._agents)
            yield False
            return
        try:
            yield True
        finally:
            self._engine.api.unpause(self._agents)

    def _create(self, image: str, **host: Any) -> ContainerFiles:
        options = self._options(**host) | {"working_dir": self._spec.workdir, "environment": self._spec.env}
        self._container.create(image, entrypoint=_FIRST_PROCESS, command=[], **options)
        return self._files(self._container.id)

    def _restore_shells(self, files: ContainerFiles, changes: dict[str, int], facts: dict[str, Any]) -> None:
        """Or the agent's own program would run in the place of test.sh."""
        search_path = next((each[5:] for each in facts["Config"]["Env"] or () if each.startswith("PATH=")), "")
        folders = {"/bin", "/usr/bin", *search_path.split(":")}
        touched = {
            _PRELOADS,
            *(posixpath.join(folder, name) for folder in folders for name in _SHELLS),
        } & changes.keys()
        if not touched:
            return
        files.write(dict.fromkeys(touched, b""))  # A search for a program passes over a file that cannot be run.
        original = Container(self._engine, {})
        original.create(facts["Image"], entrypoint=_FIRST_PROCESS, **self._options(network_mode="none"))
        try:
            for path in touched:
                if changes[path] != _ADDED:
                    files.copy_from(self._files(original.id), path)
        finally:
            self._engine.remove(original.id)

    def _add_tests(self, files: ContainerFiles, emptied: list[str]) -> None:
        spec = self._spec
        tests = {name: text.encode(errors="backslashreplace") for name, text in spec.files.items()}
        tests |= {name: base64.b64decode(content) for name, content in spec.binary_files.items()}
        files.write(dict.fromkeys(emptied, b""), folders={"/logs": 0o777})
        files.write(
            {f"{_TESTS}/{name}": content for name, content in tests.items()},
            folders={_LOGS: 0o777} | ({_TESTS: 0o755} if tests else {}),
            executable=[f"{_TESTS}/{name}" for name in ("test.sh", *spec.executable_files)],
        )

    def _stop(self, container: str) -> None:
        from docker.errors import APIError

        with engine_errors("stop a container"):
            with suppress(APIError):  # It has ended already.
                self._engine.api.kill(container)
            self._engine.api.wait(container, timeout=self._engine.api.timeout)

    def _files(self, container: str) -> ContainerFiles:
        return ContainerFiles(self._engine, container, self._scratch)


def _leads_to_the_verifiers(path: str, files: ContainerFiles, known_links: dict[str, str]) -> bool:
    seen = set()
    while path not in seen and not _is_the_verifiers(path):
        seen.add(path)
        path = known_links.get(path) or files.resolve(path)
    return _is_the_verifiers(path)


def _is_the_verifiers(path: str) -> bool:
    return f"{path}/".startswith((f"{_TESTS}/", f"{_LOGS}/"))
