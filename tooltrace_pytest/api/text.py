"""Shortening and showing text that came from a task, a tool or an agent."""

import base64
import difflib
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

_REACH = 512
_SHORTEST_FORM = 9
_IN_WORD = r"[A-Za-z0-9_+/=.~%:@!$*#^-]"  # What keys, passwords and a URL's userinfo are made of.
_WORD = re.compile(f"{_IN_WORD}*")
_LABEL = r"""(?i:key|token|secret|passw(?:or)?d|authorization|bearer|basic|cookie)[\\"' :=]{1,8}"""
_LABELLED_WORD = re.compile(f"[?&]?(?:{_IN_WORD}*?{_LABEL})*{_IN_WORD}+")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[\s\S]{0,16384}?-----END [A-Z ]{0,40}-----")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PIPE = re.compile(r"(?<!\\)\\*\|")  # Renderers disagree on a backslash before an escaped pipe, so those are dropped.
_NEWLINE = re.compile(r"\r\n?|\n")
_PLAINER = {"extra_forbidden": "unknown key", "model_type": "must be a JSON object"}


def encoded_forms(value: str) -> set[str]:
    """What shows `value` within base64 or hex, wherever in the encoded bytes it starts."""
    data = value.encode(errors="replace")
    forms = {data.hex(), data.hex().upper()}
    for offset in range(3):
        # The characters at either end also hold bits of the neighbouring bytes.
        text = base64.b64encode(bytes(offset) + data).decode()[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3]
        forms |= {text, text.replace("+", "-").replace("/", "_")}
        if not offset:  # As the base64 command wraps it.
            forms |= {text[start : start + 76] for start in range(0, len(text), 76)}
    return {form for form in forms if len(form) >= _SHORTEST_FORM}


def head(text: str, limit: int) -> str:
    """The start of `text`, at most `limit` characters.

    A word that the limit would split is dropped, since half a key escapes redaction.
    """
    if len(text) <= limit:
        return text
    if limit <= 0:
        return ""
    split = _WORD.match(text[max(0, limit - _REACH) : limit + 1][::-1])
    return text[: limit - max(0, split.end() - 1 if split else 0)]


def tail(text: str, limit: int) -> str:
    """The end of `text`, cut with the same care as `head`.

    A word is also dropped with its label, such as `Bearer`, and a private key with its first line:
    nothing else marks them as secrets.
    """
    if len(text) <= limit:
        return text
    start = len(text) - limit
    words = _LABELLED_WORD.finditer(text, max(0, start - _REACH), start + _REACH)
    start = next((word.end() for word in words if word.start() < start < word.end()), start)
    key = _PRIVATE_KEY.match(text, text.rfind("-----BEGIN ", 0, start + len("-----BEGIN")))
    return text[key.end() if key and key.start() < start < key.end() else start :]


def clip(text: str, limit: int) -> str:
    """`text`, or its start and an ellipsis, in at most `limit` characters."""
    return text if len(text) <= limit else head(text, limit - 1) + "…"[:limit]


def printable(text: str) -> str:
    """`text` with control characters spelt out, safe for a terminal and for XML. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def did_you_mean(word: str, known: Iterable[str], *, likeness: float = 0.6) -> str:
    """A hint to append to an error, or nothing when no known word is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=likeness)
    return f"; did you mean {by_lower_case[close[0]]!r}?" if close else ""


def misspelling_of(word: str, known: Iterable[str]) -> str | None:
    """The known word that this one is a slip for. Far stricter than `did_you_mean`, since it is grounds to refuse."""
    typed = word.lower().replace("-", "_")
    return next((name for name in sorted(known) if _is_slip(typed, name.lower().replace("-", "_"))), None)


def _is_slip(typed: str, meant: str) -> bool:
    """One letter added, dropped, changed or swapped with the next; or the same apart from underscores."""
    if typed.replace("_", "") == meant.replace("_", ""):
        return True
    if abs(len(typed) - len(meant)) > 1 or max(len(typed), len(meant)) < 3:
        return False
    same = next((at for at, letter in enumerate(typed) if letter != meant[at : at + 1]), len(typed))
    one, other = typed[same:], meant[same:]
    if one[:1].isdigit() and other[:1].isdigit():  # `search_v1` and `search_v2`
        return False
    return other in (one[1:], one[1::-1] + one[2:]) or other[1:] in (one, one[1:])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def percent(share: float) -> str:
    """To one decimal at most, and never rounded to 0% or 100%."""
    shown = share * 100 if share in (0, 1) else min(max(share * 100, 0.1), 99.9)
    return f"{shown:.1f}".removesuffix(".0") + "%"


def one_line(text: str, limit: int) -> str:
    return clip(printable(text).replace("\n", "\\n").replace("\t", "\\t"), limit)


def code_span(text: str) -> str:
    """One line as Markdown code, in which nothing is a link, a mention, an image or HTML."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or text.strip() != text or not text else f"`{text}`"


def fenced(lines: list[str]) -> list[str]:
    """In a fenced block nothing is a link, a mention, an image or HTML."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return [f"{fence}text", *lines, fence]


def markdown_table(headings: Sequence[str], rows: Iterable[Iterable[str]], *, right: Container[int] = ()) -> list[str]:
    """A line for each row. Cells are Markdown, escaped so that none can end itself or its row.

    `right` holds the indexes of the right-aligned columns.
    """
    rule = ["--:" if column in right else "---" for column in range(len(headings))]
    escaped = ([_PIPE.sub(r"\\|", " ".join(_NEWLINE.split(cell))) for cell in row] for row in (headings, rule, *rows))
    return [f"| {' | '.join(row)} |" for row in escaped]


def first_few(items: Sequence[str], limit: int, note: str = "") -> list[str]:
    """At most `limit` of them, then a count of the rest, which `note` follows."""
    return [*items[:limit], f"and {len(items) - limit:,} more{note}"] if len(items) > limit else list(items)


def first_problem(errors: Sequence[Mapping[str, Any]]) -> str:
    """The first of pydantic's errors, after the dotted path of its field if it has one."""
    error = errors[0]
    field = ".".join(map(str, error["loc"]))
    if field.endswith("_version") and error["type"] == "literal_error" and isinstance(error["input"], int):
        return f"{field} {error['input']} needs a newer tooltrace-pytest"
    reason = _PLAINER.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return one_line(f"{field}: {reason}" if field else reason, 500)
