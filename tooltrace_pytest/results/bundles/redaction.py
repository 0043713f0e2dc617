"""Removing secrets from whatever is about to be stored or shown."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from tooltrace_pytest.api.text import encoded_forms
from tooltrace_pytest.results.bundles.secret_names import ORDINARY_WORDS, secrecy_of

REDACTED = "[REDACTED]"
_SHORTEST_SECRET = 8
_SHORTEST_WORD = 6
_LONGER_THAN_WORDS = 16
_MAX_DEPTH = 100
_SHORT = 1000  # Texts up to this length recur, and are remembered.
_PLAIN_INT = 2**63

_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # In JSON text, a line may end in an escape.
_RANDOM = r"(?=[\w+/.~-]{0,200}\d)(?=[\w+/.~-]{0,200}[A-Za-z])"  # Has a digit and a letter, unlike most names.
_QUOTE = r"""(?:\\{0,7}["'])?"""  # Escaped, where JSON holds JSON.
_NAME = r"(?:api[_-]?key|access[_-]?key|private[_-]?key|secret(?:[_-]?key)?|token|passw(?:or)?d)"

_PREFIXES = (
    *("dop_v1_", "shpat_", "lin_api_", "ntn_", "fw_", "tvly-", "lsv2_", "pcsk_"),
    *("dckr_pat_", "hvs.", "glsa_", "sntrys_", "tgp_v1_"),
)
_ANY_PREFIX = "|".join(map(re.escape, _PREFIXES))


class Shape(NamedTuple):
    """Tried only on text that holds one of its hints. Group 1 of the pattern is the secret."""

    kind: str
    hints: tuple[str, ...]
    pattern: str


PROVIDER_KEY = "provider key"
_key = partial(Shape, PROVIDER_KEY)
SHAPES = [
    Shape("private key", ("private key",),
          r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[\s\S]*?(?:-----END [A-Z ]{0,40}-----|\Z))"),
    _key(("sk-", "xai-", "pplx-", "nvapi-"), rf"{_START}((?:c?sk|xai|pplx|nvapi)-{_RANDOM}[\w-]{{16,}})"),
    _key(("k_live_", "k_test_", "whsec_"), rf"{_START}((?:[sr]k_(?:live|test)|whsec)_\w{{16,}})"),
    _key(("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), rf"{_START}(gh[pousr]_[A-Za-z0-9]{{20,}})"),
    _key(("github_pat_", "glpat-", "pypi-age"), rf"{_START}((?:github_pat_|glpat-|pypi-AgE)[\w-]{{20,}})"),
    _key(("hf_", "gsk_", "npm_", "r8_", "ttk_"), rf"{_START}((?:hf|gsk|npm|r8|ttk)_[A-Za-z0-9]{{28,}})"),
    _key(("akia", "asia"), rf"{_START}(A[KS]IA[A-Z0-9]{{16}})\b"),
    _key(("aiza", "ya29."), rf"{_START}((?:AIza|ya29\.)[\w-]{{30,}})"),
    _key(("xox",), rf"{_START}(xox[abeprs]-[\w-]{{10,}})"),
    _key(("sg.",), rf"{_START}(SG\.[\w-]{{22}}\.[\w-]{{43}})"),
    _key(("dapi",), rf"{_START}(dapi[0-9a-f]{{32}})"),
    # A long run without `_` or `-` tells these from names such as fw_version_2_release_notes.
    _key(_PREFIXES, rf"{_START}((?:{_ANY_PREFIX}){_RANDOM}(?=[\w-]{{0,60}}?[A-Za-z0-9]{{16}})[\w-]{{20,}})"),
    Shape("JWT", ("eyj",), r"(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"),
    Shape("authorization", ("bearer ",), rf"(?i){_START}bearer +({_RANDOM}[\w+/.~=-]{{12,}})"),
    Shape("authorization", ("authorization",),
          rf"(?i)authorization{_QUOTE} ?[:=] ?{_QUOTE}(?:basic|bearer|token) +([\w+/.~=-]{{8,}})"),
    Shape("password in a URL", ("@",), r"://([^\s/?#@\"'<>:]{0,256}:[^\s/?#\"'<>]{1,512}|[\w.~%-]{16,512})@"),
    Shape("key in a URL", ("key=", "token=", "secret=", "password=", "sig=", "signature="),
          rf"(?i)[?&][\w-]{{0,30}}(?:{_NAME}|key|sig|signature)=([^\s&#\"'<>]{{8,}})"),
    Shape("password in a connection string", ("password=", "pwd="),
          r"(?i)\b(?:host|hostaddr|server|source|port|user|uid|id|dbname|database|catalog)=[^\s;,=]{1,256}[; ] ?"
          r"(?:password|pwd)=('[^'\n]{1,256}'|\{[^}\n]{1,256}\}(?=;)|(?![{$%<])[^\s;\"'\\]{1,256})"),
    Shape("webhook", ("hooks.slack.com/", "/api/webhooks/", "/webhookb2/"),
          r"(?:hooks\.slack\.com/[a-z]{1,20}|discord(?:app)?\.com/api/webhooks|office\.com/webhookb2)/([\w@/-]{16,})"),
    Shape("labelled secret", ("key", "token", "secret", "passw"),
          rf"(?i){_NAME}{_QUOTE} {{0,3}}[:=] {{0,3}}{_QUOTE}({_RANDOM}[\w+/~-]{{16,}}+=*)(?![(\[]|\.\w)"),
]  # fmt: skip
_LABEL = re.compile(rf"(?i)(?:{_NAME}|authorization)$")
_SECRET_KEY = re.compile(rf"(?i)(?:^|[_-])(?:{_NAME}|authorization|cookie)$")
_BEFORE_PASSWORD = rf"(?i:pass(?:w(?:or)?d)?|pwd){_QUOTE} ?[:=] ?{_QUOTE}"


class Redactor:
    """Finds secrets by their shape, and by their value where the environment or a config names them."""

    def __init__(self) -> None:
        self._known: list[str] = []
        self._words: dict[str, str] = {}
        """Short or plain secrets, each with the pattern of the places in which it counts as one."""
        self._learnt: set[tuple[str, str]] = set()
        self._shapes = [(shape.hints, shape.pattern) for shape in SHAPES]
        self._shapes += [((home.lower(),), pattern) for home, pattern in _home_folder()]
        self._hints = [(hint, shape) for hints, shape in self._shapes for hint in hints]
        self._short_text = lru_cache(maxsize=2048)(self._text)
        self._key = lru_cache(maxsize=512)(self._read_key)
        self.learn_environment()

    def learn_environment(self) -> None:
        for name, value in set(os.environ.items()) - self._learnt:
            self._learnt.add((name, value))
            self._learn_parts(value)
            if re.match(r"~?/[\w.-]+/", value):  # A path only says where a key is.
                continue
            if secrecy_of(name) == "credential":
                self._learn_credential(value)
            elif secrecy_of(name) and (len(value) >= _LONGER_THAN_WORDS or not value.isalpha()):
                self.learn(value)

    def learn_config(self, config: object, key: str = "") -> None:
        """Remember a config's secrets, so that they are caught wherever a server echoes them."""
        if isinstance(config, Mapping):
            for name, value in config.items():
                self.learn_config(value, str(name))
        elif isinstance(config, list | tuple):
            is_login = key == "auth" and len(config) == 2  # A user's name, then the password.
            for value in config[is_login:]:
                self.learn_config(value, key)
        elif isinstance(config, str) and key.endswith("_env"):
            self.learn(os.environ.get(config, ""))
        elif isinstance(config, str):
            if secrecy_of(key) == "credential":
                self._learn_credential(config)
            elif secrecy_of(key) and re.search(r"\d", config):
                self.learn(config)
            for name, value in re.findall(r"[?&]([^=&#\s]+)=([^&#\s]+)", config) if "://" in config else ():
                if "version" not in name.lower():
                    self.learn(value)
            self._learn_parts(config)

    def learn(self, secret: str) -> None:
        """Remember a value, unless it is too short to tell from ordinary text."""
        secret = secret.strip()
        if len(secret) >= _SHORTEST_SECRET and secret not in self._known and REDACTED not in secret:
            self._known = sorted({*self._known, *_spellings(secret), *encoded_forms(secret)}, key=len, reverse=True)
            self._forget_texts()

    def _learn_parts(self, text: str) -> None:
        for kind, secret in secrets_in(text):
            if kind.startswith("password in"):
                self._learn_credential((secret.partition(":")[2] if "URL" in kind else "") or secret.strip("'{}"))
            else:
                self.learn(secret)

    def _learn_credential(self, value: str) -> None:
        """A short or plain one counts only as a whole word, and an ordinary word only after a label."""
        secret = re.sub(r"(?i)^(?:basic|bearer|token) +", "", value.strip())
        if login := re.fullmatch(r"[\w.@-]+:([^/].*)", secret):
            self._learn_credential(login[1].partition(":")[0])
        if len(secret) >= (_LONGER_THAN_WORDS if secret.isalpha() else _SHORTEST_SECRET):
            self.learn(secret)
        elif len(secret) > 2 and secret not in self._words:
            is_ordinary = len(secret) < _SHORTEST_WORD or secret.lower() in ORDINARY_WORDS
            before = _BEFORE_PASSWORD if is_ordinary else _START
            self._words |= {each: rf"{before}({re.escape(each)})(?![A-Za-z0-9])" for each in _spellings(secret)}
            self._forget_texts()

    def _forget_texts(self) -> None:
        self._short_text.cache_clear()
        self._key.cache_clear()

    def known_in(self, text: str) -> set[str]:
        """The remembered values that `text` holds."""
        words = {word for word, place in self._words.items() if word in text and re.search(place, text)}
        return words | {secret for secret in self._known if secret in text}

    def text(self, text: str) -> str:
        """`text` without secrets, and without lone surrogates, which UTF-8 cannot hold."""
        return self._short_text(text) if len(text) <= _SHORT else self._text(text)

    def _text(self, text: str) -> str:
        if not text.isascii():
            text = text.encode(errors="backslashreplace").decode()
        if len(text) < 5:
            return text
        for secret in self._known:
            text = text.replace(secret, REDACTED)
        for word, place in self._words.items():
            text = re.sub(place, _without_secret, text) if word in text else text
        lowered = text.lower()
        for shape in dict.fromkeys([shape for hint, shape in self._hints if hint in lowered]):
            text = re.sub(shape, _without_secret, text)
        return text

    def data(self, value: Any, *, by_key: bool = True, depth: int = 0) -> Any:
        """A copy of any value without secrets, made only of what JSON can hold.

        With `by_key`, text under a key such as "password" counts as a secret whatever its shape.
        """
        if type(value) is dict and depth <= _MAX_DEPTH:
            return self._mapping(value, by_key, depth + 1)
        if isinstance(value, str):
            return self.text(str.__str__(value))
        if value is None or value is True or value is False:
            return value
        if isinstance(value, int):
            return int(value) if value.bit_length() < 4000 else "[a huge number]"
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(value)
        if depth > _MAX_DEPTH:
            return "[nested too deeply]"
        if isinstance(value, list | tuple):
            return [self.data(each, by_key=by_key, depth=depth + 1) for each in value]
        if isinstance(value, Mapping):
            return self._mapping(value, by_key, depth + 1)
        return self.text(str(value))

    def _mapping(self, mapping: Mapping[Any, Any], by_key: bool, depth: int) -> dict[str, Any]:
        # Every event of every trial passes here, so the common values take no further call.
        clean, read_key, short_text = {}, self._key, self._short_text
        for key, value in mapping.items():
            name, kind = key if type(key) is str else str(key), type(value)
            clean_name, is_label = read_key(name) if len(name) <= _SHORT else self._read_key(name)
            if kind is str and not is_label and len(value) <= _SHORT:
                value = short_text(value)
            elif value is None or kind is bool or (kind is int and -_PLAIN_INT < value < _PLAIN_INT):
                pass
            elif kind is dict and depth <= _MAX_DEPTH:
                value = self._mapping(value, by_key, depth + 1)
            elif is_label and by_key and isinstance(value, str) and _is_secret_under(name, value):
                value = REDACTED
            else:
                value = self.data(value, by_key=by_key, depth=depth)
            clean[clean_name] = value
        return clean

    def _read_key(self, name: str) -> tuple[str, bool]:
        """The key without secrets, and whether it may be the label of one."""
        return self._text(name), bool(_LABEL.search(name) or _SECRET_KEY.search(name))


def secrets_in(text: str, shapes: Iterable[Shape] = SHAPES) -> Iterator[tuple[str, str]]:
    """The kind and the text of whatever still has the shape of a secret."""
    lowered = text.lower()
    for kind, hints, pattern in shapes:
        if any(hint in lowered for hint in hints):
            yield from ((kind, secret) for secret in re.findall(pattern, text) if REDACTED not in secret)


def without_shapes(text: str) -> str:
    """As `Redactor.text`, but alike in every environment, since it knows no values."""
    lowered = text.lower()
    likely = [shape.pattern for shape in SHAPES if any(hint in lowered for hint in shape.hints)]
    for pattern in (*likely, *(pattern for _, pattern in _home_folder())):
        text = re.sub(pattern, _without_secret, text)
    return text


def _home_folder() -> Iterator[tuple[str, str]]:
    if home := os.path.expanduser("~").rstrip("/"):
        yield home, rf"(?<![\w.>-])({re.escape(home)})(?![\w.-])"


def _spellings(secret: str) -> set[str]:
    return {secret, quote(secret, "", errors="replace"), unquote(secret), json.dumps(secret)[1:-1]}


def _is_secret_under(label: str, text: str) -> bool:
    """Under a key such as `nextToken`, text counts as a secret only if it looks like one."""
    if len(text) < _SHORTEST_SECRET:
        return False
    return bool(_SECRET_KEY.search(label)) or any(secrets_in(f"{label}: {text[:200]}"))


def _without_secret(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + REDACTED + found.string[found.end(1) : found.end()]
