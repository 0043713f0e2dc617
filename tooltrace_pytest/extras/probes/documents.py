"""JSON documents that users hand to the probes, from a file or a URL."""

import json
from pathlib import Path

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.api.strict_json import finite_number, unique_keys
from tooltrace_pytest.models.replies import Json

MAX_BYTES = 8 * 2**20


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES:,} bytes")
    return content


def read_text(path: Path) -> str:
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None


def parse_object(content: bytes, source: object) -> Json:
    try:
        document = json.loads(
            content, object_pairs_hook=unique_keys, parse_float=finite_number, parse_constant=finite_number
        )
    except json.JSONDecodeError as error:
        raise UsageError(f"{source}:{error.lineno}: not JSON: {error.msg}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{source}: not JSON: save it as UTF-8") from None
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None
    except RecursionError:
        raise UsageError(f"{source}: nested too deeply") from None
    if not isinstance(document, dict):
        raise UsageError(f"{source}: expected a JSON object")
    return document
