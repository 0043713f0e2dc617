"""The server to probe, and what the user allows."""

import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from yarl import URL

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.extras.probes.credentials import headers_from, split_pairs
from tooltrace_pytest.extras.probes.network import http_url, without_secrets
from tooltrace_pytest.models.replies import Json
from tooltrace_pytest.results.bundles.redaction import Redactor

TIMEOUT = 15.0
_BUNDLED = (sys.executable, "-I", "-S", str(Path(__file__).with_name("bundled.py")))


@dataclass(frozen=True)
class Target:
    command: Sequence[str] = ()
    url: URL | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """The command's whole environment. None is ours."""
    cwd: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    calls: Mapping[str, Json] = field(default_factory=dict)
    """The only real tools that may be called, with their arguments."""
    timeout: float = TIMEOUT
    fetched: bool = False
    """Its URL came from a registry and not from the user, so it may not be private."""
    allow_private: bool = False

    @property
    def transport(self) -> str:
        return "stdio" if self.url is None else "http"

    @property
    def label(self) -> str:
        if self.url is not None:
            return self.redacted(without_secrets(self.url))
        return "the bundled fixture" if self.command == _BUNDLED else self.redacted(shlex.join(self.command))

    def redacted(self, text: str) -> str:
        """On one line and without secrets, since servers quote their credentials in errors."""
        return one_line(self._redactor.text(text), 1000)

    @cached_property
    def _redactor(self) -> Redactor:
        redactor = Redactor()
        redactor.learn_config({**(self.env or {}), "token": [*self.headers.values()], "url": str(self.url)})
        return redactor


def target_from_flags(
    command: Sequence[str] = (),
    url: str | None = None,
    header_env: Iterable[str] = (),
    call: Iterable[str] = (),
    **settings: Any,
) -> Target:
    """With neither a command nor a URL, it is the bundled fixture."""
    headers = headers_from(header_env)
    calls = {name: _arguments(name, text) for name, text in split_pairs(call, "--call", "TOOL=JSON").items()}
    if url is not None:
        if command:
            raise UsageError("give a URL or a command, not both")
        return Target(url=http_url(url), headers=headers, calls=calls, **settings)
    if headers:
        raise UsageError("headers need a URL; a command reads its credentials from the environment")
    if command:
        return Target(command, calls=calls, **settings)
    return Target(_BUNDLED, calls=calls or {"add": {"a": 1, "b": 2}}, **settings)


def _arguments(tool: str, text: str) -> Json:
    try:
        if isinstance(arguments := STRICT_JSON.decode(text), dict):
            return arguments
    except (ValueError, RecursionError):
        pass
    raise UsageError(f"--call {tool}= takes a JSON object of arguments, such as {{}}")
