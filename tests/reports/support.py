"""Running a command in this process, and storing trials with chosen figures."""

import itertools
import json
from pathlib import Path

from pydantic_core import to_json

from tooltrace_pytest.api.results import EvalResult
from tooltrace_pytest.results.bundles.store import bundle_name, write_bundle

HOSTILE = (
    "=cmd()|' /C calc'!A0;=cmd() </script><img src=x onerror=alert(1)> ]]> a|b `c` @someone [x](http://x.example)\n"
    "```\n# heading\n\x1b[2J\x1b]0;title\x07\x9b31m\x00\u202e\udc00\r\n+1"
)
SAMPLES = Path(__file__).parents[1] / "samples"
_serials = itertools.count()


def moment(milliseconds):
    return f"2026-01-01T00:00:{milliseconds / 1000:09.6f}+00:00"


def trace_text(events, *, timed=True):
    """From each event's type and payload, a millisecond apart."""
    return "".join(
        json.dumps({"timestamp": moment(seq) if timed else None, "seq": seq, "type": kind, "payload": payload}) + "\n"
        for seq, (kind, payload) in enumerate(events, 1)
    )


def store(folder="tooltrace-results", *, events=(), machine="one", assertions=(), timed=True, files=None, **fields):
    """A bundle that no plan names."""
    outcome = fields.pop("outcome", "passed")
    left_out = {"outcome": True, "usage": {"cost_usd"}} if fields.pop("by_tooltrace_bench", False) else None
    success = {"passed": True, "failed": False}.get(outcome)
    counts = "steps tool_calls failed_tool_calls invalid_tool_calls repeated_calls unnecessary_changes"
    defaults = {
        **dict.fromkeys([*counts.split(), "workspace_violations"], 0),
        "run_id": f"run{next(_serials)}",
        "sweep_id": "sweep",
        "task_id": "demo/a",
        "task_version": "1",
        "agent": "agent",
        "outcome": outcome,
        "success": success,
        "score": {"total": success and 1},
        "usage": {},
        "wall_ms": 1000,
        "started_at": moment(0) if timed else None,
        "finished_at": moment(1000) if timed else None,
    }
    result = EvalResult(**(defaults | fields))
    contents = {
        "result.json": to_json(result, exclude=left_out),
        "trace.jsonl": trace_text(events, timed=timed).encode(),
        "task.yaml": b"objective: Do it.\n",
        "environment.json": to_json({"platform": machine, "timestamp": result.run_id}),
        "workspace.diff": b"",
        "scoring.json": to_json({"score": result.score, "details": {}, "success": success, "assertions": assertions}),
    }
    Path(folder).mkdir(exist_ok=True)
    name = bundle_name("demo/a", result.agent, result.run_id)
    write_bundle(Path(folder), name, contents | (files or {}), moment(0))
    return Path(folder, name)
