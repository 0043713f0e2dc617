"""The bytes that a card's signature may have been made over."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import rfc8785
from pydantic import ValidationError

from tooltrace_pytest.extras.probes.a2a.models import Card10
from tooltrace_pytest.extras.probes.a2a.validation import V1_0, version_of
from tooltrace_pytest.models.parts import object_in
from tooltrace_pytest.models.replies import Json

Form = Literal["specification", "as_written", "a2a_sdk"]
_OLD_SDK_DEFAULTS = {"protocolVersion": "0.3.0", "preferredTransport": "JSONRPC"}


@dataclass(frozen=True)
class Payload:
    form: Form
    content: bytes
    uncovered: list[str]
    """What the card says, and these bytes do not."""
    is_partial: bool = False
    """Made only to explain a failure: what it leaves out is more than blanks and defaults."""


def payloads(card: Json) -> list[Payload]:
    """Raises `ValueError` if the card has no canonical form."""
    written = {key: value for key, value in card.items() if key != "signatures"}
    found = [Payload("as_written", rfc8785.dumps(written), [])]
    if version_of(card) != V1_0:
        kept = _without_blanks(_without_old_defaults(written)) or {}
        content = json.dumps(kept, separators=(",", ":"), sort_keys=True).encode()
        return [*found, Payload("a2a_sdk", content, list(_dropped_paths(written, kept)))]
    known = written
    with suppress(ValidationError):  # A malformed card may still be signed.
        known = Card10.model_validate(written, extra="ignore").model_dump(exclude_defaults=True)
        written = Card10.model_validate(written).model_dump(exclude_defaults=True)
        found.insert(0, Payload("specification", rfc8785.dumps(written), []))
    kept, known = _without_blanks(written) or {}, _without_blanks(known) or {}
    # The SDK adds the fields of 0.3 to a card that it serves, after signing it.
    added = sorted(key for key in kept if kept[key] != known.get(key))
    return [
        *found,
        Payload("a2a_sdk", rfc8785.dumps(kept), list(_dropped_paths(written, kept))),
        Payload("a2a_sdk", rfc8785.dumps(known), added, is_partial=True),
    ]


def _without_blanks(value: Any) -> Any:
    """As a2a-sdk does, even in fields that the specification keeps."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _without_blanks(each)) is not None} or None
    if isinstance(value, list):
        return [kept for each in value if (kept := _without_blanks(each)) is not None] or None
    return None if value == "" else value


def _without_old_defaults(card: Json) -> Json:
    schemes = {
        name: {key: value for key, value in scheme.items() if key != "type"} if isinstance(scheme, dict) else scheme
        for name, scheme in object_in(card, "securitySchemes").items()
    }
    kept = {key: value for key, value in card.items() if _OLD_SDK_DEFAULTS.get(key) != value}
    return kept | ({"securitySchemes": schemes} if schemes else {})


def _dropped_paths(whole: Any, kept: Any, path: str = "") -> Iterator[str]:
    if isinstance(whole, dict):
        for key, value in whole.items():
            yield from _dropped_paths(value, kept[key], f"{path}{key}.") if key in kept else [f"{path}{key}"]
    elif isinstance(whole, list):
        survivors = iter(kept)
        for index, value in enumerate(whole):
            is_dropped = _without_blanks(value) is None
            yield from [f"{path}{index}"] if is_dropped else _dropped_paths(value, next(survivors), f"{path}{index}.")
