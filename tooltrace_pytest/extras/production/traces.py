"""A recorded run, whichever format it came in. Times are nanoseconds since 1970. What is not known is None."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tooltrace_pytest.api.results import Sampling, UsageMetadata
from tooltrace_pytest.results.steps import Entry

SAMPLING_KEY = "tooltrace_sampling"
"""The key under which a sampled record carries its `Sampling`."""
POLICY_SUFFIX = ".policy.json"
"""Added to a sample's file name, it names the file that says how the sample was drawn."""


@dataclass(slots=True)
class SubAgentRun:
    """The work of a sub-agent that no call started, such as one that summarises the history. It takes no step."""

    entries: list[Entry]


@dataclass(slots=True)
class Trace:
    format: str
    entries: Sequence[Entry | SubAgentRun]
    id: str | None = None
    agent: str | None = None
    start: int | None = None
    end: int | None = None
    success: bool | None = None
    """The verdict that the record itself gives."""
    crash: str | None = None
    totals: UsageMetadata | None = None
    """What the record says of the whole run."""
    sampling: Sampling | None = None
    is_whole: bool = True
    """False when a part of it could not be read."""
    lacks_trajectories: bool = False
    """It refers to a sub-agent's or a later trajectory that is not at hand."""
    task_id: str | None = None
    """Only a trial that we exported has this, `steps` and `result_flags`."""
    steps: int | None = None
    result_flags: dict[str, Any] = field(default_factory=dict)
    """The fields of its result that keep a script, a replay or an experiment from passing for an ordinary run."""
