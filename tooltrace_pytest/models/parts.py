"""Reading the fields of replies and their chunks, where any field may be absent or of the wrong type."""

import json
from typing import Any

from tooltrace_pytest.models.error_codes import Kind
from tooltrace_pytest.models.failures import Failure, embedded_failure
from tooltrace_pytest.models.replies import Json


def text_in(parent: Json, key: str) -> str | None:
    value = parent.get(key)
    return value if isinstance(value, str) and value else None


def object_in(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def objects_in(parent: Json, key: str) -> list[Json]:
    """Raises `Failure` on any other shape, since dropping it could lose a call."""
    value = parent.get(key) or []
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    raise Failure(Kind.TRANSIENT, f"the reply's {key!r} is not a list of objects: {value!r}")


def objects_among(value: Any) -> list[Json]:
    """Passes over anything of another shape."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def count_in(parent: Json, key: str) -> int | None:
    value: Any = parent.get(key)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def joined(pieces: list[str]) -> str:
    """The trip through UTF-16 reunites a surrogate pair that two events split."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def first_choice(body: Json) -> Json:
    """Empty if there is none. Raises `Failure` if the choice reports one."""
    choice = next((each for each in objects_in(body, "choices") if not each.get("index")), {})
    if choice.get("error"):
        raise embedded_failure(choice)
    return choice


def split_content(content: Any) -> tuple[str, str]:
    """The text and the thinking in a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content, ""
    text = thinking = ""
    for part in content if isinstance(content, list) else ():
        if isinstance(part, str):
            text += part
        elif isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
            thinking += split_content(part.get("thinking") or part.get("text"))[0]
        elif isinstance(part, dict):
            text += text_in(part, "text") or text_in(part, "refusal") or ""
    return text, thinking
