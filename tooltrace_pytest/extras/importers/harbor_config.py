"""Harbor's task.toml. A key that these models lack is one that we cannot honour."""

import re
import tomllib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from tooltrace_pytest.api.task_parts import AnyCase, Positive
from tooltrace_pytest.extras.importers.harbor_folder import HarborFolder
from tooltrace_pytest.extras.importers.tasks import SourceModel
from tooltrace_pytest.results.bundles.records import Refusal

_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


class _Table(SourceModel, extra="allow"):
    def unsupported(self, prefix: str = "") -> Iterator[str]:
        """The dotted keys that are set, here or in a table below, and that we cannot honour."""
        yield from (prefix + key for key, value in (self.model_extra or {}).items() if value)
        for key, value in self:
            if isinstance(value, _Table):
                yield from value.unsupported(f"{prefix}{key}.")


class _Networked(_Table):
    network_mode: Literal["public", "no-network", "allowlist"] | None = None

    def unsupported(self, prefix: str = "") -> Iterator[str]:
        yield from [f"{prefix}network_mode = allowlist"] * (self.network_mode == "allowlist")
        yield from super().unsupported(prefix)


class HealthCheck(_Table):
    command: str
    interval_sec: float | None = None
    timeout_sec: float | None = None
    start_period_sec: float | None = None
    start_interval_sec: float | None = None
    retries: int | None = None


class Environment(_Networked):
    docker_image: str | None = None
    build_timeout_sec: Positive = 600.0
    os: Annotated[str, AnyCase] = "linux"
    cpus: Positive | None = None
    memory_mb: int | None = None
    storage_mb: int | None = None
    workdir: str | None = None
    env: dict[str, str] = Field({})
    healthcheck: HealthCheck | None = None
    allow_internet: bool = True

    @model_validator(mode="before")
    @classmethod
    def _older_sizes(cls, data: Any) -> Any:
        """Such as `memory = "2G"`."""
        for key in ("memory", "storage"):
            if isinstance(data, dict) and key in data:
                if not (size := re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([GMK])", str(data[key]).strip().upper())):
                    raise ValueError(f"{key} must be a size such as 2G or 512M")
                megabytes = int(float(size[1]) * _MEGABYTES[size[2]])
                data = {f"{key}_mb": megabytes} | {name: value for name, value in data.items() if name != key}
        return data

    def unsupported(self, prefix: str = "") -> Iterator[str]:
        yield from [f"{prefix}os"] * (self.os != "linux")
        yield from super().unsupported(prefix)


class Phase(_Networked):
    timeout_sec: Positive | None = None
    user: str | None = None

    def has_network(self, environment: Environment) -> bool:
        mode = self.network_mode or environment.network_mode
        return mode == "public" if mode else environment.allow_internet


class Verifier(Phase):
    env: dict[str, str] = Field({})
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None

    @property
    def is_separate(self) -> bool:
        return self.environment_mode == "separate" or self.environment is not None


class Solution(_Table):
    env: dict[str, str] = Field({})


class Artifact(SourceModel):
    source: str
    exclude: list[str] = Field([])
    service: str = "main"

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data


class _Author(SourceModel):
    name: str


class Package(SourceModel):
    name: str | None = None
    version: str | None = None
    authors: list[_Author] = Field([])


class Config(SourceModel):
    task: Package = Field(default_factory=Package)
    metadata: dict[str, Any] = Field({})
    agent: Phase = Field(default_factory=Phase)
    verifier: Verifier = Field(default_factory=Verifier)
    environment: Environment = Field(default_factory=Environment)
    solution: Solution = Field(default_factory=Solution)
    artifacts: list[Artifact] = Field([])
    steps: list[Any] = Field([])


def unsupported_features(folder: HarborFolder, config: Config) -> list[str]:
    """What the task uses that we cannot provide, in an image or without. Any of it makes the task a draft."""
    keys = [key for name, table in config if isinstance(table, _Table) for key in table.unsupported(f"{name}.")]
    if config.verifier.environment and config.verifier.environment.healthcheck:
        keys.append("verifier.environment.healthcheck")
    files = ["environment/docker-compose.yaml", "trajectory.json"]
    files += ["tests/docker-compose.yaml"] * config.verifier.is_separate
    return [
        *(f"what task.toml asks for in {key}" for key in keys),
        *(f"what {name} sets up" for name in files if folder.has(name)),
    ]


def read_config(folder: HarborFolder) -> Config:
    if folder.has("task.yaml") and not folder.has("task.toml"):
        raise Refusal("a task in the layout of Terminal-Bench 1; convert it with `harbor task migrate` first")
    try:
        config = Config.model_validate(tomllib.loads(folder.text("task.toml")))
    except ValueError as error:  # Bad TOML, or an integer of too many digits.
        raise Refusal(f"task.toml: {error}") from None
    if config.steps:
        raise Refusal("a task of several steps, each with its own instruction and verifier; a task here has one")
    return config
