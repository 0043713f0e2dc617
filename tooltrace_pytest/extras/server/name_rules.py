"""The patterns that names must match, and their error messages."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from tooltrace_pytest.api.text import first_problem

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,59}$"
_USER = r"^[A-Za-z0-9][A-Za-z0-9_.@+-]{0,99}$"
_LABEL = r"^[A-Za-z0-9_][A-Za-z0-9_./-]{0,199}$"
_COMMIT = r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,79}$"
_VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"
_AGENT = r"^[^,=\s]+$"
_RULES = {
    _NAME: "takes 1 to 60 letters, digits, '_', '.' and '-', and starts with a letter or a digit",
    _USER: "takes 1 to 100 letters, digits, '_', '.', '@', '+' and '-', and starts with a letter or a digit",
    _LABEL: "takes 1 to 200 letters, digits, '_', '.', '/' and '-', and starts with a letter, a digit or '_'",
    _COMMIT: "takes 1 to 80 letters, digits, '_', '.', '+' and '-', such as a commit's hash",
    _VARIABLE: "takes the name of an environment variable, and not its value",
    _AGENT: "takes one agent's name or module:callable, with no comma, space or '='; give each a table of its own",
}

Name = Annotated[str, Field(pattern=_NAME)]
UserName = Annotated[str, Field(pattern=_USER)]
Label = Annotated[str, Field(pattern=_LABEL)]
Commit = Annotated[str, Field(pattern=_COMMIT)]
AgentName = Annotated[str, Field(pattern=_AGENT)]
Variable = Annotated[str, Field(pattern=_VARIABLE)]


def validation_message(errors: Sequence[Mapping[str, Any]]) -> str:
    """As `first_problem`, with a rule in words in place of a regular expression."""
    error = errors[0]
    return first_problem([{**error, "msg": _RULES.get(error.get("ctx", {}).get("pattern"), error["msg"])}])
