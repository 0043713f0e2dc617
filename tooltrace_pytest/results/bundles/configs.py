"""A config as it is stored. It keeps text only under keys that are known to be harmless.

A credential becomes `[REDACTED]`. Any other text becomes `[withheld 3f]`, whose digits tell that it changed. They are
so few that one guess in 256 matches a short value, so that none can be confirmed.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tooltrace_pytest.api.text import clip
from tooltrace_pytest.results.bundles.redaction import REDACTED, Redactor, secrets_in, without_shapes
from tooltrace_pytest.results.bundles.secret_names import random_words, secrecy_of, snake_case

BY_AGENT = "by_agent"
WITHHELD = "[withheld "
_MARK = re.compile(r"\[withheld ([0-9a-f]+)(?:/[0-9a-f]+)?\]")
_SHORT_TEXT = 16
_LONG_NUMBER = 10**7
_LONGEST_SETTING = 120
_FOLDERS = re.compile(r"""(?:\[REDACTED\]|(?<![\w:/.<\]}-])|(?<=file://))/(?:[^\s/"']+/)+""")

_HARMLESS = re.compile(
    r"""(?:\w+_)?(?:models?|model_name|model_id|provider|prompt|instructions|effort|seed|max_\w+|\w+_seconds)
    |adapter|api_version|attachment_policy|currency|deployment|final_message|inference_geo|quantization|region|script
    |service_tier|speed|stop|stop_sequences|thinking_level|tool_choice|tool_mode|ttl|type|verbosity""",
    re.VERBOSE,
)
_VARIABLES = re.compile(r"[A-Z_][A-Z0-9_]*(?: [A-Z_][A-Z0-9_]*)*")
_URL = re.compile(r"(https?://)([^/?#]*@)?([\w.:\[\]-]+)([/?#].*)?", re.DOTALL)
_USUAL_PATH = re.compile(
    r"(?:/(?:v\d{1,2}(?:alpha|beta)?\d?|api|openai|anthropic|inference|models|compat|compatible-mode))*/?"
    r"(?:\?api-version=\d{4}-\d\d-\d\d(?:-preview)?)?"
)


def stored_config(config: Mapping[str, Any], redactor: Redactor, public: Collection[str] = ()) -> dict[str, Any]:
    """`public` has further keys to keep, each a name or a dotted path. Storing the result again changes nothing."""
    return dict(_stored(config, (), redactor, public))


def _stored(value: Any, path: tuple[str, ...], redactor: Redactor, public: Collection[str]) -> Any:
    if isinstance(value, Mapping) and len(path) < 50:
        return {
            redactor.text(str(key)): _stored(each, (*path, str(key)), redactor, public) for key, each in value.items()
        }
    return _hidden(value, path, public) or redactor.data(value, by_key=False)


def safe_config(config: Mapping[str, Any], public: Collection[str] = ()) -> dict[str, Any]:
    """`stored_config`, for one that another tool or an earlier release may have stored whole."""
    if not config:
        return {}
    learn_secrets(redactor := Redactor(), config, public)
    return stored_config(config, redactor, public)


def learn_secrets(redactor: Redactor, config: object, public: Collection[str] = ()) -> None:
    """So that they are caught wherever an agent or a server repeats them. Ordinary words in a config are left alone."""
    for path, value in _leaves(config):
        if not _is_public(path, public):
            redactor.learn_config(value, path[-1])
            if _hidden(value, path, public) and not str(value).startswith("/"):
                for word in random_words(str(value)):
                    redactor.learn(word)


def withheld_keys(stored: object) -> list[str]:
    """Those whose values cannot be read back from a stored config, apart from credentials."""
    return [".".join(path) for path, value in _leaves(stored) if WITHHELD in str(value)]


def changed_keys(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    old, new = (dict(_leaves(config)) for config in (one, other))
    return [".".join(path) for path in {**old, **new} if old.get(path, ...) != new.get(path, ...)]


def unprotected_keys(config: object, public: Collection[str] = ()) -> Iterator[tuple[str, bool]]:
    """Those whose values `stored_config` would not keep, and whether each seems to hold a secret."""
    for path, value in _leaves(config):
        if (hidden := _hidden(value, path, public)) not in (None, value):
            text = str(value)
            is_key = secrecy_of(path[-1]) == "maybe" and (len(text) >= 8 or not text.isalpha())
            has_shape = REDACTED in text or any(secrets_in(f"{path[-1]}: {text}"))  # It is found by that.
            yield ".".join(path), (hidden == REDACTED or is_key) and not has_shape


def shown_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Flat and short, without this machine's folders. A long value ends in a digest of the whole."""
    return dict(sorted((".".join(path), _shown(_as_text(value))) for path, value in _leaves(settings)))


def shown_safely(shown: Mapping[str, str], public: Collection[str] = ()) -> dict[str, str]:
    """Settings that are already flat, as in a baseline of release 0.1.0, without what is no longer stored."""
    return {
        key: _shown(_hidden(parsed_setting(text), tuple(key.split(".")), public) or without_shapes(text))
        for key, text in shown.items()
    }


def is_same_setting(one: str, other: str) -> bool:
    """For shown settings, of which one side may have made the key public."""
    return one == other or ((WITHHELD in one) != (WITHHELD in other) and _mark(one) == _mark(other))


def parsed_setting(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _leaves(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping) and value and len(path) < 50:
        for key, each in value.items():
            yield from _leaves(each, (*path, str(key)))
    elif path:
        yield path, value


def _is_public(path: tuple[str, ...], public: Collection[str]) -> bool:
    return bool(public) and any(f".{key}." in f".{'.'.join(path)}." for key in public)


def _hidden(value: Any, path: tuple[str, ...], public: Collection[str]) -> str | None:
    """What is stored in place of a value. None if it is kept."""
    if value is None or isinstance(value, bool) or _is_empty(value) or _is_public(path, public):
        return None
    name, is_harmless, is_credential, is_in_credential = _read_path(path)
    if is_harmless and (_is_number(value) or not is_credential) and not _holds_configs(name, value):
        return None
    if name.endswith("_env") and _VARIABLES.fullmatch(" ".join(map(str, value if type(value) is list else [value]))):
        return None
    if is_in_credential:
        return REDACTED
    if _is_number(value) and (secrecy_of(name) is None or isinstance(value, float)):
        return None if isinstance(value, float) or abs(value) < _LONG_NUMBER else _mark(_as_text(value))
    if isinstance(value, list | tuple) and all(isinstance(each, float) or _is_small(each) for each in value):
        return None
    if name.endswith(("base_url", "api_base", "endpoint")) and (url := _URL.fullmatch(str(value))):
        scheme, user, host, rest = url.groups("")
        rest = rest if _USUAL_PATH.fullmatch(rest) else f"/{_mark(rest[1:])}"
        return scheme + f"{REDACTED}@" * bool(user) + host + rest
    return _mark(_as_text(value))


@lru_cache(maxsize=256)
def _read_path(path: tuple[str, ...]) -> tuple[str, bool, bool, bool]:
    """Its last key in snake case; whether that is harmless; whether it names a credential; whether any key does."""
    name, keys = snake_case(path[-1]), path[2:] if path[0] == BY_AGENT else path
    is_in_credential = any(secrecy_of(key) == "credential" for key in keys)
    return name, bool(_HARMLESS.fullmatch(name)), secrecy_of(name) == "credential", is_in_credential


def _is_empty(value: Any) -> bool:
    return isinstance(value, str | list | tuple | Mapping) and not value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_small(value: Any) -> bool:
    return isinstance(value, int) and abs(value) < _LONG_NUMBER


def _holds_configs(name: str, value: Any) -> bool:
    """As `models` may, each with its own key. A script is a task's reference solution."""
    is_nested = isinstance(value, list | tuple) and any(isinstance(each, Mapping | list | tuple) for each in value)
    return is_nested and name != "script"


def _mark(text: str) -> str:
    """Of the text as a baseline shows it, so that it is alike on every machine. Its folders have digits apart."""
    if text == REDACTED or _MARK.fullmatch(text):
        return text
    text = without_shapes(text)
    shown, folders = _shown(text), "".join(_FOLDERS.findall(text))
    digits = _digest(shown)[: 2 if len(shown) < _SHORT_TEXT else 4]
    return f"{WITHHELD}{digits}" + f"/{_digest(folders)[:2]}" * bool(folders) + "]"


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    with suppress(TypeError, ValueError, RecursionError):
        return json.dumps(value, sort_keys=True, default=str)
    return type(value).__name__


def _shown(text: str) -> str:
    text = _FOLDERS.sub("…/", _MARK.sub(r"[withheld \1]", text))
    if len(text) <= _LONGEST_SETTING:
        return text
    return f"{clip(text, _LONGEST_SETTING - 20)} (sha256 {_digest(text)[:8]})"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
