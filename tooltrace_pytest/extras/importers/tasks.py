"""What every converted task has: a safe id, its source's credit, and the list of what was dropped."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict

from tooltrace_pytest.api.tasks import DRAFT

WORKSPACE_TOOLS = ["shell", "read_file", "write_file", "patch_file", "list_directory", "search_text"]
_MAX_NAME = 60


class SourceModel(BaseModel):
    """The part of a foreign record that we read."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


@dataclass(frozen=True, slots=True)
class Benchmark:
    pack: str
    name: str
    url: str
    licence: str

    def task(
        self,
        source_id: str,
        *,
        dropped: Sequence[str],
        needs: Sequence[str] = (),
        original: dict[str, Any] | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """A task, or a draft if it `needs` anything. `original` keeps the source fields needed to finish it."""
        credit = {"benchmark": self.name, "url": self.url, "licence": self.licence, "source_id": source_id}
        imported = {**credit, "dropped": list(dropped), **({"original": original} if original else {})}
        marker = [{"type": DRAFT, "params": {"needs": "; ".join(needs)}}] if needs else []
        assertions, metadata = [*marker, *fields.pop("assertions", ())], fields.pop("metadata", {})
        return {
            "schema_version": 1,
            "id": f"{self.pack}/{_plain_name(source_id)}",
            "tags": ["imported", self.pack, *([DRAFT] if needs else [])],
            **{name: value for name, value in fields.items() if value},
            "assertions": assertions,
            "metadata": {"imported": imported, **metadata},
        }


def digest(content: Any) -> str:
    """A short id for a record that has none. It does not depend on the record's place in its file."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


def _plain_name(source_id: str) -> str:
    """Safe as a task's name and a file's. An id that changes in more than case gets a digest, to stay unique."""
    name = re.sub(r"[^a-z0-9._-]+", "-", source_id.lower()).lstrip("._-")[:_MAX_NAME]
    return name if name and name == source_id.lower() else f"{name}-{digest(source_id)}".lstrip("-")
