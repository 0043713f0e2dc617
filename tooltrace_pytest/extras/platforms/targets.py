"""Each platform's endpoints and formats, and the command that sends to it. Keys appear only as variables."""

import shlex
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tooltrace_pytest.api.errors import UsageError

JSON, PROTOBUF, SCORES, RUNS, ATIF = "otlp-json", "otlp-protobuf", "langfuse-scores", "runs", "atif"
"""The folders in `--out`."""


class Collector(NamedTuple):
    """A platform that takes OTLP over HTTP. `base` and `flags` are shell words."""

    base: str
    paths: dict[str, str]
    """The endpoint that takes each folder's files."""
    flags: str
    variables: list[str]

    @property
    def folders(self) -> list[str]:
        return [*self.paths]

    def command(self, out: Path, base_url: str | None) -> str:
        loops = []
        for folder, path in self.paths.items():
            kind, suffix = ("x-protobuf", "pb") if folder == PROTOBUF else ("json", "json")
            # People paste the whole endpoint as often as its base.
            base = shlex.quote(base_url.removesuffix(next(iter(self.paths.values())))) if base_url else self.base
            curl = f"curl -gsS --fail-with-body --retry 3 {self.flags} -H 'Content-Type: application/{kind}'"
            files = f"{shlex.quote(str(out / folder))}/part-*.{suffix}"
            loops.append(
                f'for f in {files}; do [ -e "$f" ] || continue; {curl} --data-binary "@$f" {base}{path} || exit; done'
            )
        return f"({'; '.join(loops)})"


class Tracker(NamedTuple):
    """An experiment tracker, to which a script logs `runs.json`."""

    script: str
    address_variable: str
    variables: list[str]

    @property
    def folders(self) -> list[str]:
        return [RUNS]

    def command(self, out: Path, base_url: str | None) -> str:
        address = f"{self.address_variable}={shlex.quote(base_url)} " if base_url else ""
        return f"{address}python {shlex.quote(str(out / RUNS / self.script))}"


PLATFORMS: dict[str, Collector | Tracker] = {
    "langfuse": Collector(
        '"${LANGFUSE_BASE_URL:-https://cloud.langfuse.com}"',
        {JSON: "/api/public/otel/v1/traces", SCORES: "/api/public/scores"},
        """-u "${LANGFUSE_PUBLIC_KEY:?}:${LANGFUSE_SECRET_KEY:?}" -H 'x-langfuse-ingestion-version: 4'""",
        ["LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"],
    ),
    "phoenix": Collector(
        '"${PHOENIX_COLLECTOR_ENDPOINT:-http://localhost:6006}"',
        {PROTOBUF: "/v1/traces"},
        '-H "Authorization:${PHOENIX_API_KEY:+ Bearer $PHOENIX_API_KEY}"',  # curl leaves out an empty header.
        ["PHOENIX_API_KEY"],
    ),
    "datadog": Collector(
        '"https://otlp.${DD_SITE:-datadoghq.com}"',
        {PROTOBUF: "/v1/traces"},
        """-H "dd-api-key: ${DD_API_KEY:?}" -H 'dd-otlp-source: llmobs'""",
        ["DD_API_KEY"],
    ),
    "honeycomb": Collector(
        "https://api.honeycomb.io",
        {JSON: "/v1/traces"},
        '-H "x-honeycomb-team: ${HONEYCOMB_API_KEY:?}"',
        ["HONEYCOMB_API_KEY"],
    ),
    "grafana": Collector(
        '"${GRAFANA_OTLP_ENDPOINT:?}"',  # Each stack has its own.
        {PROTOBUF: "/v1/traces"},
        '-u "${GRAFANA_INSTANCE_ID:?}:${GRAFANA_TOKEN:?}"',
        ["GRAFANA_INSTANCE_ID", "GRAFANA_TOKEN"],
    ),
    "mlflow": Tracker("push_mlflow.py", "MLFLOW_TRACKING_URI", ["MLFLOW_TRACKING_TOKEN"]),
    "wandb": Tracker("push_wandb.py", "WANDB_BASE_URL", ["WANDB_API_KEY"]),
}


def checked_base_url(url: str) -> str:
    """Without its last slash. An error never shows the URL, since it may hold a key."""
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or not url.isprintable() or {*"@?# "} & {*url}:
        raise UsageError("--base-url takes http(s)://HOST[:PORT][/PATH], with no credentials or query")
    return url.rstrip("/")
