"""`tooltrace-server.toml`: all that the operator decides. Only it names commands, URLs, paths and variables."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, JsonValue, ValidationError, field_validator, model_validator

from tooltrace_pytest.api.errors import UsageError, cannot_write
from tooltrace_pytest.extras.server.name_rules import AgentName, Name, Variable, validation_message

DEFAULT_FILE = Path("tooltrace-server.toml")
_Positive = Annotated[int, Field(ge=1)]


class _ConfigTable(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Offer(_ConfigTable):
    workspaces: list[Name] | None = None
    """The workspaces that may use it. By default, all."""


class AgentOffer(_Offer):
    agent: AgentName
    config: dict[str, JsonValue] = {}
    provider: str = Field(default_factory=lambda known: known.get("agent", ""))

    @property
    def model(self) -> str | None:
        return str(self.config["model"]) if "model" in self.config else None


class PackOffer(_Offer):
    path: Path | None = None
    pack: str | None = Field(default=None, min_length=1)
    project: Path | None = None
    """A pytest project of the operator's own, whose Python is trusted."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(each is not None for each in (self.path, self.pack, self.project)) != 1:
            raise ValueError(
                "give either `path`, a folder of task files, `pack`, an installed pack, or `project`, a pytest project"
            )
        return self


def _flattened(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class MatrixOffer(_Offer):
    axes: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = Field(min_length=1)

    @property
    def flags(self) -> list[str]:
        """The values of `--matrix`."""
        return [f"{key}={','.join(map(json.dumps, values))}" for key, values in self.axes.items()]

    @field_validator("axes", mode="before")
    @classmethod
    def _with_dotted_keys(cls, axes: object) -> object:
        """TOML reads an unquoted `extra_body.top_p` as a table within a table."""
        if not isinstance(axes, dict):
            return axes
        if len(flat := dict(pairs := list(_flattened(axes)))) < len(pairs):
            raise ValueError("a dotted key is given twice, with quotes and without")
        return flat

    @model_validator(mode="after")
    def _is_valid_matrix(self) -> Self:
        from tooltrace_pytest.pytest_plugin.matrix import keys_to_publish, read_matrix
        from tooltrace_pytest.results.bundles.redaction import Redactor

        try:
            self.axes = read_matrix(self.flags)
            keys_to_publish(self.axes, {}, (), Redactor())
        except UsageError as error:
            raise ValueError(str(error)) from None
        return self


class WebhookOffer(_Offer):
    url: HttpUrl
    secret_env: Variable


class ExperimentSettings(_ConfigTable):
    """How experiments run. Apart from `workers`, these are flags of `tooltrace benchmark`."""

    workers: Annotated[int, Field(ge=1, le=64)] = 2
    cluster: str | None = None
    allow_plugin: list[str] = []
    sandbox: str | None = None
    image: str | None = None
    concurrency: _Positive | None = None
    max_tokens: _Positive | None = None
    max_cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class Limits(_ConfigTable):
    requests_per_minute: _Positive = 600
    streams: _Positive = 20
    upload_bytes: _Positive = 2**28
    unpacked_bytes: _Positive = 2**31
    upload_files: _Positive = 200_000


class Config(_ConfigTable):
    config_version: Literal[1] = 1
    data: Path = Path("tooltrace-server")
    database_url_env: Variable | None = None
    agents: dict[Name, AgentOffer] = {}
    packs: dict[Name, PackOffer] = {}
    matrices: dict[Name, MatrixOffer] = {}
    webhooks: dict[Name, WebhookOffer] = {}
    experiments: ExperimentSettings = ExperimentSettings()
    limits: Limits = Limits()

    @property
    def secret_variables(self) -> set[str]:
        """The variables that hold the server's secrets. No experiment inherits them."""
        return {hook.secret_env for hook in self.webhooks.values()} | set(filter(None, [self.database_url_env]))


Offer = TypeVar("Offer", bound=_Offer)


def offered(offers: Mapping[str, Offer], workspace_id: str) -> dict[str, Offer]:
    return {name: each for name, each in offers.items() if each.workspaces is None or workspace_id in each.workspaces}


def secret(variable: str) -> str:
    if not (value := os.environ.get(variable)):
        raise UsageError(f"the server's config names the environment variable {variable}, which is not set")
    return value


def make_data_folder(config: Config) -> None:
    try:
        config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(config.data, error) from None


def read_config(file: Path | None) -> Config:
    """Paths come back absolute. With no file named and none here, the server only stores what is uploaded."""
    path = file or DEFAULT_FILE
    try:
        config = Config.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if file or path.exists() else {})
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    except ValidationError as failure:
        raise UsageError(f"{path}: {validation_message(failure.errors())}") from None
    config.data = _absolute(config.data, path, "data")
    for name, pack in config.packs.items():
        pack.path = pack.path and _absolute(pack.path, path, f"packs.{name}.path")
        pack.project = pack.project and _absolute(pack.project, path, f"packs.{name}.project")
    return config


def _absolute(folder: Path, config_file: Path, key: str) -> Path:
    try:
        return (config_file.parent / folder.expanduser()).resolve()
    except UnicodeEncodeError:
        raise UsageError(f"{config_file}: {key}: this locale cannot name that folder; set LANG=C.UTF-8") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{config_file}: {key}: not a usable path: {error}") from None
