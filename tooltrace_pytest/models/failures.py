"""A failed request, read from an HTTP error or from an error inside a reply."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from tooltrace_pytest.models.error_codes import NEEDS_RESPONSES_API, RETRIED, SEARCHED_CHARACTERS, Kind, error_kind
from tooltrace_pytest.models.replies import Json, Usage

_GATEWAY_TIMEOUTS = (504, 524)  # The model behind the proxy goes on working.


class Failure(Exception):
    """One attempt's failure. `evidence` is whole, and may hold secrets."""

    def __init__(
        self,
        kind: Kind,
        evidence: str,
        status: int | None = None,
        retry_after: float | None = None,
        *,
        billed: bool = False,
        body: Json | None = None,
    ) -> None:
        super().__init__(kind.name)
        self.kind = kind
        self.evidence = evidence
        self.status = status
        self.retry_after = retry_after
        self.billed = billed or kind in (Kind.UNPARSED_CALL, Kind.BLOCKED)
        """The model may have worked on the request, so the provider may charge for it."""
        self.body = body
        self.usage: Usage | None = None
        """What the failed reply says that it used."""


def read_object(text: str) -> Json:
    """A successful reply's body or event. Raises `Failure` unless it is an object free of errors."""
    body = _json_or_none(text)
    if not isinstance(body, dict):
        raise Failure(Kind.TRANSIENT, f"the reply is not a JSON object: {text.strip() or '(empty)'}")
    if body.get("error") or body.get("object") == "error":
        raise embedded_failure(body)
    return body


def embedded_failure(body: Json) -> Failure:
    """An error sent under status 200. It often holds the status that it should have had."""
    error = body.get("error") or body
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else None
    evidence = f"an error inside the reply: {_message(body)}"
    return Failure(error_kind(status, str(error)), evidence, status, _retry_delay(str(error)), body=body)


def http_failure(status: int, headers: Mapping[str, str], text: str) -> Failure:
    """A reply whose status is not a success."""
    is_throttled = headers.get("x-amzn-errortype", "").startswith(("Throttling", "ServiceQuotaExceeded"))
    kind = Kind.THROTTLED if is_throttled else error_kind(status, text)  # AWS may send these as a 400.
    advice = headers.get("x-should-retry", "").lower()
    if advice == "true" and kind is Kind.REJECTED:
        kind = Kind.TRANSIENT
    elif advice == "false" and kind in RETRIED:
        kind = Kind.REJECTED

    body = _json_or_none(text)
    message = _message(body) if isinstance(body, dict) else text.strip() or "(no body)"
    if 300 <= status < 400:
        message = "redirects are not followed; set 'base_url' to the final address"
    if re.search(NEEDS_RESPONSES_API, message):
        message += "; use the agent 'openai_responses', or have the program call /v1/responses"
    wait = _retry_after(headers)
    return Failure(
        kind,
        f"HTTP {status}: {message}",
        status,
        _retry_delay(text) if wait is None else wait,
        billed=status in _GATEWAY_TIMEOUTS,
        body=body if isinstance(body, dict) else None,
    )


def _json_or_none(text: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):  # It is the quicker, but refuses lone surrogates and deep nesting.
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _message(body: Json) -> str:
    error = body.get("error") or body
    if not isinstance(error, dict):
        return str(error)
    message = str(error.get("message") or error.get("detail") or json.dumps(error, ensure_ascii=False))
    code = next((error[key] for key in ("code", "type", "status") if isinstance(error.get(key), str)), "")
    return message if code in message else f"{message} ({code})"


def _retry_delay(error: str) -> float | None:
    """Google gives the wait in the error's details."""
    found = re.search(r"retryDelay\W+([0-9]{1,9}(\.[0-9]+)?)s", error[:SEARCHED_CHARACTERS])
    return float(found[1]) if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / per_second) < math.inf:
                return seconds
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            sent = parsedate_tz(headers.get("date", ""))  # Our clock may differ from the server's.
            return max(0.0, mktime_tz(date) - (mktime_tz(sent) if sent else time.time()))
    return None
