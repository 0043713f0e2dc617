"""What several layers must agree on. Every pytest run loads this, so it imports none of ours."""

from typing import Any

RESULTS_FOLDER = "tooltrace-results"


def empty_list() -> list[Any]:
    """A field's `default_factory`. pydantic reads the signature of each, and that of `list` takes a millisecond."""
    return []


PLACEHOLDER_KEY = "no-key-is-needed-for-a-recorded-reply"
