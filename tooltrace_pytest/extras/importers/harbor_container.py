"""A Harbor task as one that runs in its own image, and is graded by its own test.sh."""

import hashlib
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from tooltrace_pytest.extras.importers.build_contexts import BuildContext
from tooltrace_pytest.extras.importers.harbor_config import Config, Environment, HealthCheck, unsupported_features
from tooltrace_pytest.extras.importers.harbor_folder import HarborFolder, text_and_binary
from tooltrace_pytest.results.bundles.store import shown_path

_MAX_STEPS = 1000
_SOLUTION_SECONDS = 86_400  # The task's own limit comes first.
_PIECE = 20_000  # Characters. Quoted or encoded, they stay under the 128 KiB that Linux allows an argument.
_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_HEALTH_KEYS = set(HealthCheck.model_fields)


class ContainerConversion:
    """Builds the task's fields, and collects what makes it a draft and what was dropped."""

    def __init__(self, folder: HarborFolder, config: Config, contexts: dict[str, BuildContext]) -> None:
        self._folder = folder
        self._config = config
        self._contexts = contexts
        self._needs = unsupported_features(folder, config)
        self._dropped = [f"The freedom to take any number of steps: the limit is {_MAX_STEPS:,}."]

    def fields(self, objective: str) -> dict[str, Any]:
        config, environment = self._config, self._config.environment
        self._note_dropped()
        image = self._image("environment", environment)
        if image is None:
            self._needs.append("an environment: it has neither environment/Dockerfile nor docker_image")
        check = (
            environment.healthcheck.model_dump(include=_HEALTH_KEYS, exclude_none=True)
            if environment.healthcheck
            else {}
        )
        container = _without_empty(
            user=config.agent.user,
            workdir=environment.workdir,
            env=self._variables("environment", environment.env),
            network=config.agent.has_network(environment),
            health_check={re.sub("_sec$", "_seconds", key): value for key, value in check.items()},
            verifier=self._verifier(image),
        )
        script = self._solution_script()
        content = json.dumps([objective, image, container, script, config.model_dump()], default=str)
        if any(name in self._contexts for name in (image, container.get("verifier", {}).get("image"))):
            container["source"] = shown_path(self._folder.path)  # Relative, to be the same in every checkout.
        return {
            "version": f"{config.task.version or '0.0.0'}+{hashlib.sha256(content.encode()).hexdigest()[:12]}",
            "objective": objective,
            "allowed_tools": ["shell"],
            "max_steps": _MAX_STEPS + len(script),
            "image": image,
            "container": image and container,
            "resource_limits": _limits(environment),
            "assertions": [{"type": "verifier_reward"}],
            "metadata": {"scripted_script": script} if script else {},
            "needs": list(dict.fromkeys(self._needs)),
            "dropped": list(dict.fromkeys(self._dropped)),
        }

    def _note_dropped(self) -> None:
        config, folder = self._config, self._folder
        if config.environment.storage_mb:
            self._dropped.append("environment.storage_mb, which Harbor does not enforce under Docker either.")
        if any(folder.has(f"{name}/.harborignore") for name in ("tests", "solution")):
            self._dropped.append(".harborignore: all of tests/ and solution/ is copied.")
        self._dropped.append(
            "The verifier's logs and the artifacts, which are not kept."
            if config.verifier.is_separate
            else "The container that the agent and the tests share. The tests run in a snapshot of its files and "
            "reach its servers, but see neither its processes nor what they write from then on."
        )

    def _image(self, name: str, environment: Environment, *, uploads: bool = True) -> str | None:
        """A prebuilt image comes before a Dockerfile. Without one, the folder is copied to its working directory."""
        folder, prebuilt = self._folder, environment.docker_image
        if folder.has(f"{name}/Dockerfile"):
            dockerfile = None if prebuilt else folder.text(f"{name}/Dockerfile")
        elif prebuilt and uploads and folder.names_below(name):
            dockerfile = f"FROM {prebuilt}\nCOPY {json.dumps(['.', (environment.workdir or '.') + '/'])}\n"
        else:
            dockerfile = None
        if dockerfile is None:
            return prebuilt
        context = BuildContext(folder, name, dockerfile, environment.build_timeout_sec)
        self._contexts[context.image] = context
        return context.image

    def _verifier(self, agents_image: str | None) -> dict[str, Any]:
        config, verifier = self._config, self._config.verifier
        environment = verifier.environment or config.environment
        own_image, separate = None, {}
        if verifier.is_separate:
            only_its_own = verifier.environment or environment.model_copy(update={"docker_image": None})
            own_image = self._image("tests", only_its_own, uploads=False)
            separate = _without_empty(image=own_image or agents_image, artifacts=list(self._artifacts()))
            separate |= {"resource_limits": _limits(environment)} if verifier.environment else {}
        text, binary = text_and_binary({} if own_image else self._folder.files_below("tests"))
        if not (own_image or "test.sh" in text):
            self._needs.append("a grader: it has no tests/test.sh")
        return separate | _without_empty(
            timeout_seconds=verifier.timeout_sec,
            user=verifier.user,
            workdir=environment.workdir,
            env=self._variables("environment", environment.env) | self._variables("verifier", verifier.env),
            network=verifier.has_network(environment),
            files=text,
            binary_files=binary,
            executable_files=[name for name in (*text, *binary) if self._folder.is_executable(f"tests/{name}")],
        )

    def _artifacts(self) -> Iterator[dict[str, Any]]:
        for each in self._config.artifacts:
            if each.service != "main" or not each.source.startswith("/"):
                self._needs.append(f"the artifact {each.source} at an absolute path in the agent's own container")
            else:
                yield _without_empty(path=each.source, exclude=each.exclude)

    def _variables(self, table: str, variables: dict[str, str]) -> dict[str, str]:
        """Harbor would fill `${NAME}` from the host, which a stranger's task must not be able to read."""
        values = {}
        for name, value in variables.items():
            if not (found := _HOST_VARIABLE.fullmatch(value)):
                values[name] = value
            elif found[2] is None:
                self._needs.append(f"the host's variable {found[1]}, which task.toml asks for in {table}.env")
            else:
                values[name] = found[2]
                self._dropped.append(f"The host's variable {found[1]}: {table}.env has its default.")
        return values

    def _solution_script(self) -> list[dict[str, Any]]:
        """Shell calls that write /solution and run it, so that no other agent ever finds it there."""
        text, binary = text_and_binary(self._folder.files_below("solution"))
        if "solve.sh" not in text:
            self._dropped.append("The reference solution: solution/solve.sh is missing.")
            return []
        lines = []
        for name, content in (text | binary).items():
            path, decode = shlex.quote(f"/solution/{name}"), " | base64 -d" * (name in binary)
            lines += [f"mkdir -p {shlex.quote(posixpath.dirname(f'/solution/{name}'))}"] * ("/" in name)
            for start in range(0, len(content) or 1, _PIECE):
                lines.append(f"printf %s {shlex.quote(content[start : start + _PIECE])}{decode} >> {path}")
            lines += [f"chmod +x {path}"] * (name == "solve.sh" or self._folder.is_executable(f"solution/{name}"))
        variables = {"DEBIAN_FRONTEND": "noninteractive"} | self._variables("solution", self._config.solution.env)
        shell = [] if text["solve.sh"].startswith("#!") else ["bash"]
        run = shlex.join(["env", *map("=".join, variables.items()), *shell, "/solution/solve.sh"])
        commands = [""]
        for line in lines:
            commands += [""] * (bool(commands[-1]) and len(commands[-1]) + len(line) > _PIECE)
            commands[-1] += f"{line}\n"
        # To a file, as in Harbor, so that a server that it leaves running can go on printing.
        commands.append(f"{run} > /logs/agent/oracle.txt 2>&1\ncode=$?\ntail -n 50 /logs/agent/oracle.txt\nexit $code")
        return [{"tool": "shell", "args": {"command": each, "timeout_seconds": _SOLUTION_SECONDS}} for each in commands]


def _limits(environment: Environment) -> dict[str, Any]:
    return _without_empty(max_cpus=environment.cpus, max_memory_mb=environment.memory_mb)


def _without_empty(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
