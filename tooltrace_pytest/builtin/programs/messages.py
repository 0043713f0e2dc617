"""The lines of JSON that a program writes to us."""

from typing import Any, get_args

from tooltrace_pytest.api.agents import Trial
from tooltrace_pytest.api.results import FinishState
from tooltrace_pytest.api.strict_json import STRICT_JSON
from tooltrace_pytest.models.parts import as_text
from tooltrace_pytest.models.replies import Json


def read_message(line: str) -> Json:
    """Empty for a line that is not a JSON object, such as one of a log."""
    line = line.removeprefix("\ufeff").strip()
    try:
        return STRICT_JSON.decode(line) if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}


def finish(trial: Trial, message: Json, otherwise: str = "") -> str:
    """The final answer of a `finish` message. One that gives a state ends the trial here."""
    answer = as_text(message.get("output")) or as_text(message.get("message")) or otherwise
    state: Any = message.get("state")
    if state in get_args(FinishState):
        trial.finish(state, answer)
    if state is not None:
        trial.end("error", f"the program finished as {state!r}, not as one of {', '.join(get_args(FinishState))}")
    return answer
