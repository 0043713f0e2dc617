"""Reading headers and keys from flags and the environment. No message here quotes a value."""

import os
import re
from collections.abc import Iterable

from tooltrace_pytest.api.errors import UsageError

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def secret_in_env(name: str, flag: str, label: str) -> str:
    """From `FLAG LABEL=NAME`. If that is a pasted secret with a `=` in it, the label is a part of the secret."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise UsageError(f"{flag} takes the name of a variable, not its value")
    if not (value := os.environ.get(name, "")).strip():
        raise UsageError(f"the environment variable that {flag} {label} names is unset or empty")
    return value


def split_pairs(pairs: Iterable[str], flag: str, form: str) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    if not all(name and value for name, _, value in parts):
        raise UsageError(f"{flag} takes {form}")
    return {name: value for name, _, value in parts}


def headers_from(header_env: Iterable[str]) -> dict[str, str]:
    """Each header with the value of the variable named for it. A bare token in Authorization is a bearer token."""
    headers = {}
    for name, source in split_pairs(header_env, "--header-env", "HEADER=VARIABLE").items():
        value = secret_in_env(source, "--header-env", name).strip()
        headers[name] = f"Bearer {value}" if name.lower() == "authorization" and " " not in value else value
    return valid_headers(headers)


def valid_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            raise UsageError("a header's name may hold no space, colon or other separator")
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"the value for {name} holds characters that no header has")
    return headers
