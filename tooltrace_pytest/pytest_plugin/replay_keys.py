"""Placeholder keys for recorded replies. The makers' SDKs will not make a client without a key, though none is sent."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tooltrace_pytest.api.defaults import PLACEHOLDER_KEY

_VARIABLES = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_OTHER_KEYS = ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN")
_BEDROCK = "AWS_BEARER_TOKEN_BEDROCK"  # Unlike an access key, this leaves the rest of AWS alone.
_AWS_CREDENTIALS = (_BEDROCK, "AWS_ACCESS_KEY_ID", "AWS_PROFILE")


def keys_for_replay() -> list[str]:
    """All that are not set."""
    missing = [name for name in _VARIABLES if not os.environ.get(name)]
    return missing if any(map(os.environ.get, _AWS_CREDENTIALS)) else [*missing, _BEDROCK]


def keys_for_reuse(root: Path) -> list[str]:
    """A trial may go live, so none may hide a real key: one in a `.env` file that is loaded later, or an AWS role."""
    has_key = any(map(os.environ.get, (*_VARIABLES, *_OTHER_KEYS)))
    return [] if has_key or any((each / ".env").is_file() for each in (root, *root.parents)) else list(_VARIABLES)


def set_placeholder_keys(names: Iterable[str]) -> Callable[[], None]:
    """Returns a function that removes them."""
    os.environ.update(added := dict.fromkeys(names, PLACEHOLDER_KEY))

    def remove() -> None:
        for name in added:
            os.environ.pop(name, None)

    return remove
