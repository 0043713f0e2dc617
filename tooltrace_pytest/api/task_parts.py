"""The base and the value types of every part of a task."""

import base64
import posixpath
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from tooltrace_pytest.api.text import did_you_mean, misspelling_of
from tooltrace_pytest.api.workspace import relative_path


def _file_path(path: str) -> str:
    plain = relative_path(path)
    if plain == ".":
        raise ValueError(f"{path!r} names the workspace itself, not a file")
    if any(len(part.encode(errors="replace")) > 255 for part in plain.split("/")):
        raise ValueError("a file name is longer than 255 bytes")
    return plain


def _container_path(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise ValueError(f"{path!r} is not an absolute path")
    return posixpath.normpath("/" + path.lstrip("/"))


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _base64(text: str) -> str:
    compact = "".join(text.split())
    base64.b64decode(compact, validate=True)
    return compact


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Text = Annotated[str, AfterValidator(_not_blank)]
Base64 = Annotated[str, AfterValidator(_base64)]
FilePath = Annotated[str, AfterValidator(_file_path)]
ContainerPath = Annotated[str, AfterValidator(_container_path)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Step = Annotated[int, Field(ge=1)]


ANY_KEYS = "any keys"
"""The validation context of a stored task, which must open, and of a file, whose keys the loader checks by line."""


def is_note(key: object) -> bool:
    return str(key).endswith("_note")


class TaskPart(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if info.context == ANY_KEYS or not isinstance(data, dict) or data.keys() <= cls.__pydantic_fields__.keys():
            return data
        known = {*cls.model_fields, *(each.alias for each in cls.model_fields.values() if each.alias)}
        for key in (str(key) for key in data if key not in known and not is_note(key)):
            if cls.model_config.get("extra") != "allow" or misspelling_of(key, known):
                raise ValueError(f"unknown key {key!r}{did_you_mean(key, known, likeness=0.5)}")
        return data
