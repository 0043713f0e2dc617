"""The JSON Schemas of stored files. `python -m tooltrace_pytest.extras.evidence.formats docs/schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.bundles.changes import Changes
from tooltrace_pytest.results.bundles.plans import Plan
from tooltrace_pytest.results.bundles.store import Manifest, Scoring
from tooltrace_pytest.results.bundles.tapes import TapeFile

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class WholeManifest(Manifest):
    """`manifest.json`. No checksum covers it: a signature does."""

    created_at: str
    framework_version: str
    compatibility_key: str
    trust_state: str = Field(description="The bundle's own claim, which shows nothing.")
    files: list[str]


class Environment(BaseModel):
    """`environment.json`. Of an ingested trace, little is known."""

    python_version: str | None
    platform: str | None
    os: str | None
    machine: str | None
    timestamp: str | None
    hardware: dict[str, Any] | None = None


class Attestation(BaseModel):
    """Someone's statement that they reproduced a bundle. It is kept in `attestations/`, beside the bundle."""

    attestation_version: Literal[1]
    bundle: str
    manifest_sha256: Digest
    attester: str
    framework_version: str
    environment: Environment = Field(description="The attester's machine, and the time.")
    method: Literal["replay", "rerun"]
    agent: str
    agrees: bool
    differences: list[str]
    promotes: bool = Field(description="The attester means it to count towards the bundle's trust state.")


class SignedIndex(BaseModel):
    """`signed-index.json`: what one signature covers in a results folder."""

    index_version: Literal[1]
    created_at: str
    sha256: dict[str, Digest] = Field(description="Of each plan and report, and of each bundle's manifest, by path.")


def schemas() -> dict[str, dict[str, Any]]:
    models: dict[str, type[BaseModel]] = {
        "manifest": WholeManifest,
        "result": EvalResult,
        "trace-event": TraceEvent,
        "scoring": Scoring,
        "changes": Changes,
        "environment": Environment,
        "tape": TapeFile,
        "plan": Plan,
        "attestation": Attestation,
        "signed-index": SignedIndex,
    }
    dialect: dict[str, Any] = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    found = {f"{name}.schema.json": dialect | model.model_json_schema() for name, model in models.items()}
    found["result.schema.json"]["required"].remove("outcome")  # ToolTrace Bench's results have only `success`.
    return found


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], name).write_text(json.dumps(schema, indent=2) + "\n")
