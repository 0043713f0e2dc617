"""Reading a config that is given as JSON, or as @FILE."""

import json
import os
import re
from pathlib import Path
from typing import Any

import pytest

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.strict_json import RepeatedKey, unique_keys
from tooltrace_pytest.results.bundles.configs import withheld_keys
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.bundles.redaction import REDACTED

_MAX_BYTES = 2**20
_SLIPS = {
    r"\A\{\Z": "to name a file, join it to its flag as =@FILE, since pytest takes a lone @FILE for more arguments",
    r"\A\s*```": "remove the code fence",
    r"(?m)^\s*(//|#|/\*)": "JSON has no comments",
    r",\s*[}\]]": "remove the trailing comma",
}


def absolute(base: Path, path: str) -> Path:
    return Path(os.path.abspath(base / os.path.expanduser(path)))


def read_config(text: str, base: Path, what: str) -> dict[str, Any]:
    source = text[1:] if text.startswith("@") else what
    try:
        if text.startswith("@"):
            with absolute(base, source).open("rb") as file:
                content: str | bytes = file.read(_MAX_BYTES + 1)
        else:
            content = text
        if len(content) > _MAX_BYTES:
            raise UsageError(f"{source} is over the limit of 1 MiB")
        config = json.loads(content, object_pairs_hook=unique_keys)
    except OSError as error:
        raise UsageError(f"cannot read {what} {source}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        hint = next((f"; {fix}" for slip, fix in _SLIPS.items() if re.search(slip, error.doc)), "")
        hint = "; to name a file, write @FILE" if text.endswith(".json") and text[0] != "@" else hint
        raise UsageError(f"{source}:{error.lineno}: not valid JSON: {error.msg}{hint}") from None
    except RepeatedKey as error:
        raise UsageError(f"{source}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not UTF-8 JSON of a usable size: {type(error).__name__}") from None
    if not isinstance(config, dict):
        raise UsageError(f"{source} must be a JSON object")
    return config


def source_of(option: str, config: pytest.Config) -> str:
    """For a plan's `config_sources`. It never names the home folder."""
    if not (option := option.strip()).startswith("@"):
        return "inline"
    file = absolute(config.invocation_params.dir, option[1:])
    if file.is_relative_to(config.rootpath):
        return f"@{file.relative_to(config.rootpath)}"
    return f"@~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else f"@{file}"


def config_again(
    plan: Plan, name: str, root: Path, in_ini: dict[str, Any] | None, *, needs_keys: bool
) -> dict[str, Any] | None:
    """One of a plan's configs, as its source has it today. The plan's own copy serves only if it is whole."""
    stored: dict[str, Any] | None = getattr(plan.conditions, name)
    source = plan.config_sources.get(name, "")
    if source.startswith("@") and absolute(root, source[1:]).is_file():
        return read_config(source, root, source)
    missing = withheld_keys(stored) or ["its secrets"] * (needs_keys and REDACTED in json.dumps(stored))
    if in_ini is not None and (missing or source in ("ini", "")) and (stored or name == "agent_config"):
        return in_ini
    if missing:
        raise UsageError(
            f"sweep {plan.sweep_id} did not store all of its {name} ({', '.join(missing)}); give that config again"
        )
    return stored
