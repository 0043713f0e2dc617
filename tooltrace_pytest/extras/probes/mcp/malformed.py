"""The malformed messages of `mcp-fuzz`. None names a real tool."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from tooltrace_pytest.extras.probes.mcp.session import UNKNOWN_NAME
from tooltrace_pytest.models.replies import Json

Severity = Literal["must_reject", "should_reject", "may_reject"]

_PARSING = "https://www.jsonrpc.org/specification#error_object"
_REQUEST = "https://www.jsonrpc.org/specification#request_object"
_PARAMS = "https://www.jsonrpc.org/specification#parameter_structures"
_BATCH = "https://www.jsonrpc.org/specification#batch"
_MCP = "https://modelcontextprotocol.io/specification/{revision}/"


@dataclass(frozen=True)
class Case:
    name: str
    severity: Severity
    clause: str
    corrupt: Callable[[Json], Any]
    """Turns a valid request into what is sent: bytes as they are, anything else as JSON."""
    call: Json | None = field(default=None, kw_only=True)
    """Start from a tools/call with these params, and not from a harmless request."""

    def body(self, request: Json) -> bytes:
        corrupted = self.corrupt(request)
        return corrupted if isinstance(corrupted, bytes) else _text(corrupted)


def _text(value: Any) -> bytes:
    return json.dumps(value).encode()


def _with(**fields: Any) -> Callable[[Json], Json]:
    return lambda request: request | fields


def _without(key: str) -> Callable[[Json], Json]:
    return lambda request: {name: value for name, value in request.items() if name != key}


def _with_raw_param(raw: bytes) -> Callable[[Json], bytes]:
    return lambda request: _text(request | {"params": {**request.get("params", {}), "x": "@"}}).replace(b'"@"', raw)


CASES = [
    Case("not-json", "must_reject", _PARSING, lambda _: b"this is not JSON"),
    Case("truncated-json", "must_reject", _PARSING, lambda request: _text(request)[:-1]),
    Case("trailing-text", "should_reject", _PARSING, lambda request: _text(request) + b" and more"),
    Case("not-a-number", "should_reject", _PARSING, _with_raw_param(b"NaN")),
    Case("invalid-utf8", "should_reject", _MCP + "basic/transports", _with_raw_param(b'"\xff\xfe"')),
    Case("bare-number", "must_reject", _REQUEST, lambda _: 42),
    Case("bare-null", "must_reject", _REQUEST, lambda _: None),
    Case("empty-object", "must_reject", _REQUEST, lambda _: {}),
    Case("empty-batch", "must_reject", _BATCH, lambda _: []),
    Case("no-jsonrpc", "must_reject", _REQUEST, _without("jsonrpc")),
    Case("jsonrpc-1.0", "must_reject", _REQUEST, _with(jsonrpc="1.0")),
    Case("no-method", "must_reject", _REQUEST, _without("method")),
    Case("numeric-method", "must_reject", _REQUEST, _with(method=7)),
    Case("string-params", "must_reject", _PARAMS, _with(params="text")),
    Case("array-params", "should_reject", _MCP + "basic#requests", _with(params=[1])),
    Case("call-without-name", "must_reject", _MCP + "server/tools#error-handling", _with(), call={"arguments": {}}),
    Case("call-with-numeric-name", "must_reject", _MCP + "server/tools#error-handling", _with(), call={"name": 7}),
    Case(
        "call-with-string-arguments",
        "must_reject",
        _MCP + "server/tools#error-handling",
        _with(),
        call={"name": UNKNOWN_NAME, "arguments": "text"},
    ),
    Case("unknown-member", "may_reject", _REQUEST, _with(unknown=True)),
    Case("batch", "may_reject", _BATCH, lambda request: [request]),
    Case("lone-surrogate", "may_reject", _PARSING, _with_raw_param(b'"\\ud800"')),
    Case("huge-number", "may_reject", _PARSING, _with_raw_param(b"9" * 5000)),
    Case("deep-nesting", "may_reject", _PARSING, _with_raw_param(b"[" * 5000 + b"]" * 5000)),
    Case("long-string", "may_reject", _PARSING, _with_raw_param(b'"' + b"x" * 2**18 + b'"')),
    Case("fractional-id", "should_reject", _MCP + "basic#requests", _with(id=0.5)),
    Case("object-id", "must_reject", _REQUEST, _with(id={"a": 1})),
    Case("null-id", "must_reject", _MCP + "basic#requests", _with(id=None)),
]
