"""Reading our ini keys, whose values may have TOML's own types in `pytest.toml` and `[tool.pytest]`."""

import json

import pytest


def ini_text(config: pytest.Config, name: str) -> str | list[str]:
    """The value of `tooltrace_<name>`, as it would be typed on the command line."""
    key = f"tooltrace_{name}"
    try:
        value = config.getini(key)
    except (TypeError, pytest.UsageError):  # pytest 9 takes a key only in its declared type, and has none for a table.
        if not (config.inipath and config.inipath.suffix == ".toml"):
            raise
        import tomllib

        document = tomllib.loads(config.inipath.read_text(encoding="utf-8-sig"))
        value = (document["tool"] if config.inipath.name == "pyproject.toml" else document)["pytest"][key]
    return list(map(_text, value)) if isinstance(value, list) else _text(value)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
