"""What a command hands back. Private: the public surface is the JSON and the exit code."""

import json
from collections.abc import Iterable

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError


class Answer(BaseModel):
    def lines(self) -> Iterable[str]:
        """For a person."""
        raise NotImplementedError

    def notices(self) -> Iterable[str]:
        """For standard error, with or without `--json`."""
        return ()

    def json_chunks(self) -> Iterable[bytes]:
        try:
            text = self.model_dump_json(indent=2)
        except PydanticSerializationError:  # A path need not be UTF-8. Only `json` escapes its other bytes.
            text = json.dumps(self.model_dump(mode="json"), indent=2)
        return [text.encode(), b"\n"]

    def exit_code(self) -> int:
        return 0


def table(rows: list[tuple[str, ...]]) -> Iterable[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
