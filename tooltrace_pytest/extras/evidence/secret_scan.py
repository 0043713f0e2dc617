"""Searching one stored file for the shapes of secrets and of personal data."""

import base64
import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tooltrace_pytest.results.bundles.configs import parsed_setting, unprotected_keys
from tooltrace_pytest.results.bundles.plans import CONFIGS
from tooltrace_pytest.results.bundles.redaction import PROVIDER_KEY, REDACTED, SHAPES, Redactor, secrets_in
from tooltrace_pytest.tasks.document import DocumentError, parse_document

_PROVIDER_KEYS = [shape for shape in SHAPES if shape.kind == PROVIDER_KEY]
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = text.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in compact[4:] + compact[:4])) % 97 == 1


_PERSONAL: dict[str, tuple[str, Callable[[str], bool]]] = {
    "email address": (r"(?<![\w.+-])[\w.+-]{1,64}@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}\b", bool),
    "phone number": (r"(?<![\w+.-])(?:\+\d{1,3}(?:[ -]\d{2,5}){2,4}|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{3}-\d{4})\b", bool),
    "payment card number": (r"(?<![\w.-])[3-6]\d{3}(?:[ -]?\d){11,12}(?![\w-])", _passes_luhn),
    "US social security number": (r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])", bool),
    "IBAN": (r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b", _is_iban),
    "IP address": (
        rf"(?<![\w.-])(?:{_OCTET}\.){{3}}{_OCTET}(?![\w-]|\.\d)",
        lambda ip: not ip.startswith(("127.", "0.")),
    ),
    "home folder": (r"(?:(?<![\w.])/(?:home|Users)/|\b[A-Z]:\\Users\\)[\w.-]{1,64}", bool),
}


class SecretScan(NamedTuple):
    removed: int
    secrets: Counter[str]
    """Distinct values, by kind."""
    personal: Counter[str]
    config_keys: list[str]
    """Those of its configs that hold a secret, or text that is stored only on request."""


def scan_for_secrets(
    name: str, content: bytes, redactor: Redactor | None = None, public: Collection[str] = ()
) -> SecretScan:
    """`redactor` knows the values to look for. `public` has the keys of configs that were declared harmless."""
    raw = content.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    text = "\n".join(dict.fromkeys(_texts(name, raw)))
    # The raw text adds comments. Looser shapes would match across its escapes.
    secrets = {secret: kind for kind, secret in [*secrets_in(text), *secrets_in(raw, _PROVIDER_KEYS)][::-1]}
    secrets = dict.fromkeys(redactor.known_in(text) if redactor else (), "value of a secret variable") | secrets
    keys = {key: is_secret for config in _configs(name, raw) for key, is_secret in unprotected_keys(config, public)}
    secrets |= {key: "secret in a config" for key, is_secret in keys.items() if is_secret}
    personal = {
        kind: len(found)
        for kind, (pattern, is_real) in _PERSONAL.items()
        if (found := set(filter(is_real, re.findall(pattern, text, re.ASCII))))
    }
    return SecretScan(raw.count(REDACTED), Counter(secrets.values()), Counter(personal), list(keys))


def _configs(name: str, raw: str) -> list[Any]:
    """The agent, judge and user configs in a plan, a result, a report or a baseline."""
    found: list[Any] = []

    def collect(members: dict[str, Any]) -> dict[str, Any]:
        for key in members.keys() & {*CONFIGS, "judge_config"}:
            found.append(parsed_setting(members[key]) if isinstance(members[key], str) else members[key])
        if "baseline_version" in members and isinstance(flat := members.get("config"), dict):
            found.extend(_nested(key.split("."), parsed_setting(str(text))) for key, text in flat.items())
        return members

    if name.endswith(".json"):
        with suppress(ValueError, RecursionError):
            json.loads(raw, object_hook=collect)
    return found


def _nested(path: list[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _texts(name: str, raw: str) -> Iterator[str]:
    """The file's strings, unescaped, as the redactor saw them. Whatever does not parse is searched as it is."""
    for part in raw.split("\n") if name.endswith(".jsonl") else [raw]:
        texts = [part]
        with suppress(ValueError, RecursionError, DocumentError):
            if name.endswith((".json", ".jsonl")):
                texts = list(_strings(json.loads(part, object_pairs_hook=tuple)))
            elif name.endswith(".yaml"):
                comments = re.findall(r"(?m)(?:^|(?<= ))#.*", part)
                texts = [*_strings(parse_document(part.encode()).value()), *comments]
        yield from texts


def _strings(value: Any) -> Iterator[str]:
    """An object is a dict, or a tuple of pairs, which keeps a key that is given twice."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)
    elif isinstance(value, dict | tuple):
        pairs = list(value.items() if isinstance(value, dict) else value)
        for key, each in pairs:
            yield from [f"{key}: {each}"] if isinstance(each, str) else [key, *_strings(each)]
            if key == "content" and isinstance(each, str) and ("kind", "base64") in pairs:
                yield base64.b64decode(each).decode("latin-1")
