"""`runs.json`, for platforms that track runs and not spans. A run is one agent's sweep."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tooltrace_pytest.api.reports import ReportedTrial
from tooltrace_pytest.api.text import one_line
from tooltrace_pytest.reports.formatting import task_title
from tooltrace_pytest.results.bundles.configs import safe_config, shown_settings
from tooltrace_pytest.results.bundles.normalize import config_of
from tooltrace_pytest.results.bundles.times import nanoseconds
from tooltrace_pytest.results.sweeps import TypedSummary

RUNS_VERSION = 1
_TASK_COLUMNS = ("planned", "passed", "failed", "errored", "rate", "ci_low", "ci_high", "score_mean", "steps_mean")
_TRIAL_COLUMNS = ("trial", "outcome", "failure_reason", "steps", "tool_calls", "wall_ms")


class Runs:
    def __init__(self) -> None:
        self._rows: dict[tuple[str | None, str], list[list[Any]]] = defaultdict(list)
        self._configs: dict[tuple[str | None, str], dict[str, Any]] = {}

    def add(self, trial: ReportedTrial) -> None:
        result, usage = trial.result, trial.result.usage
        spent = [usage.tokens.total_tokens if usage.tokens else None, usage.cost_usd]
        row = [task_title(result), *(getattr(result, name) for name in _TRIAL_COLUMNS), result.score.total, *spent]
        self._rows[trial.sweep_id, trial.agent].append(row)
        self._configs[trial.sweep_id, trial.agent] = config_of(result)

    def document(self, summaries: Sequence[TypedSummary]) -> bytes:
        return json.dumps({"runs_version": RUNS_VERSION, "runs": [*map(self._run, summaries)]}).encode() + b"\n"

    def _run(self, summary: TypedSummary) -> dict[str, Any]:
        key, overall = (summary.sweep_id, summary.agent), summary.overall
        metrics = dict(overall.properties(""))
        config = shown_settings({"config": safe_config(self._configs[key])}) if self._configs.get(key) else {}
        started = nanoseconds(summary.created_at)
        tasks = [
            [summary.task_title(name), *(getattr(task, each) for each in _TASK_COLUMNS)]
            for name, task in summary.per_task.items()
        ]
        return {
            "id": hashlib.sha256(json.dumps([key, metrics]).encode()).hexdigest()[:16],
            "name": one_line(summary.title, 120),
            "started_ms": started and started // 1_000_000,
            "params": {
                "agent": one_line(summary.agent, 200),
                "sweep_id": summary.sweep_id,
                "scripted": overall.scripted,
                "replayed": overall.replayed,
                # MLflow refuses other names.
                **{re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:250]: value for name, value in config.items()},
            },
            "metrics": metrics,
            "tables": {
                "tasks": {"columns": ["task_id", *_TASK_COLUMNS], "data": tasks},
                "trials": {
                    "columns": ["task_id", *_TRIAL_COLUMNS, "score", "total_tokens", "cost_usd"],
                    "data": self._rows[key],
                },
            },
        }
