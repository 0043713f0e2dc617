"""The servers that a config file or a registry lists."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.text import first_problem
from tooltrace_pytest.extras.probes.credentials import valid_headers
from tooltrace_pytest.extras.probes.documents import parse_object, read_file
from tooltrace_pytest.extras.probes.mcp.target import Target
from tooltrace_pytest.extras.probes.network import OriginClient, Unreachable, http_url, without_secrets
from tooltrace_pytest.models.parts import object_in, text_in
from tooltrace_pytest.models.replies import Json

_MAX_PAGES = 1000
_INHERITED_VARIABLES = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER")
_PLACEHOLDER = re.compile(r"\$\{(?:env:)?(?P<name>[^{}]+?)(?::-(?P<default>[^{}]*))?\}")
_NO_COMMANDS = "it names a command or a package to run, and only a config file on this machine may"


@dataclass(frozen=True)
class Entry:
    name: str
    target: Target | None = None
    skipped: str | None = None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    cut_short: str | None = None


class _ServerConfig(BaseModel, coerce_numbers_to_str=True):
    command: str | list[str] = Field(default_factory=list)
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str | None = None
    disabled: bool = False


def from_file(path: Path) -> Listing:
    return Listing(list(_entries(parse_object(read_file(path), path), path, fetched=False)))


async def from_registry(
    address: str, headers: Mapping[str, str], *, limit: int, timeout: float, allow_private: bool
) -> Listing:
    """`headers` go to the registry alone."""
    url = http_url(address)
    source = without_secrets(url)
    found: dict[object, Entry] = {}  # A registry lists each version of a server.
    cursors: set[str] = set()
    async with aclosing(OriginClient(url, headers, allow_private=allow_private)) as client:
        while len(cursors) < _MAX_PAGES:
            try:
                page = parse_object(await client.fetch(url, timeout), source)
                for entry in _entries(page, source, fetched=True):
                    found[entry.name, entry.target and entry.target.url, entry.skipped] = entry
                    if len(found) > limit:
                        return Listing(list(found.values())[:limit], f"it lists more than {limit:,}; raise --limit")
            except (Unreachable, UsageError) as error:
                if not cursors:
                    raise
                return Listing(list(found.values()), str(error))
            metadata = object_in(page, "metadata")
            if not (cursor := text_in(metadata, "nextCursor") or text_in(metadata, "next_cursor")):
                return Listing(list(found.values()))
            if cursor in cursors:
                break
            cursors.add(cursor)
            url = url.update_query(cursor=cursor)
    return Listing(list(found.values()), "its pages do not end")


def _entries(document: Json, source: object, *, fetched: bool) -> Iterator[Entry]:
    match document.get("mcpServers", document.get("servers")):
        case dict() as by_name:
            named = list(by_name.items())
        case list() as listed:
            records = [each.get("server", each) if isinstance(each, dict) else each for each in listed]
            named = [(_name_of(each) or f"entry {number}", each) for number, each in enumerate(records, 1)]
        case _:
            raise UsageError(f"{source}: expected 'mcpServers' or 'servers' at the top")
    for name, record in named:
        if not isinstance(record, dict):
            yield Entry(name[:200], skipped="it is not an object")
        elif fetched or record.keys() & {"remotes", "packages"}:  # A registry's page is no safer for being saved.
            yield from _registry_entries(name[:200], record)
        else:
            yield _config_entry(name, record)


def _name_of(record: Any) -> str | None:
    return text_in(record, "name") if isinstance(record, dict) else None


def _registry_entries(name: str, record: Json) -> Iterator[Entry]:
    """Only URLs are taken: no command, no header and no variable."""
    if record.get("command") or record.get("packages"):
        yield Entry(name, skipped=_NO_COMMANDS)
    elif not record.get("remotes"):
        yield _remote_entry(name, record)
    for remote in record["remotes"] if isinstance(record.get("remotes"), list) else ():
        yield _remote_entry(name, remote if isinstance(remote, dict) else {})


def _remote_entry(name: str, remote: Json) -> Entry:
    try:
        _refuse_old_transport(remote.get("type"))
        if not (url := text_in(remote, "url")):
            raise UsageError("it names no URL")
        if "{" in url:
            raise UsageError("its URL is a template")
        return Entry(name, Target(url=http_url(url), fetched=True))
    except UsageError as error:
        return Entry(name, skipped=str(error))


def _config_entry(name: str, record: Json) -> Entry:
    try:
        server = _ServerConfig.model_validate(record)
        if server.disabled:
            raise UsageError("it is disabled")
        _refuse_old_transport(server.type)
        if server.command:
            words = [server.command] if isinstance(server.command, str) else server.command
            # As in MCP clients, one server is not handed the keys that are meant for another.
            env = {key: os.environ[key] for key in _INHERITED_VARIABLES if key in os.environ} | _expanded_values(
                server.env
            )
            command = [_expanded(word) for word in (*words, *server.args)]
            return Entry(name, Target(command, env=env, cwd=server.cwd and _expanded(server.cwd)))
        if server.url:
            return Entry(
                name,
                Target(url=http_url(_expanded(server.url)), headers=valid_headers(_expanded_values(server.headers))),
            )
        raise UsageError("it names neither a command nor a URL")
    except ValidationError as error:
        return Entry(name, skipped=first_problem(error.errors()))
    except UsageError as error:
        return Entry(name, skipped=str(error))


def _refuse_old_transport(kind: object) -> None:
    if str(kind).strip().lower() == "sse":
        raise UsageError("it uses the deprecated HTTP+SSE transport")


def _expanded(text: str) -> str:
    """With `${VAR}`, `${env:VAR}` and `${VAR:-default}` filled in."""

    def value(found: re.Match[str]) -> str:
        if (replacement := os.environ.get(found["name"]) or found["default"]) is None:
            raise UsageError(f"{found[0]} is not set in the environment")
        return replacement

    return _PLACEHOLDER.sub(value, text)


def _expanded_values(values: Mapping[str, str]) -> dict[str, str]:
    return {key: _expanded(value) for key, value in values.items()}
