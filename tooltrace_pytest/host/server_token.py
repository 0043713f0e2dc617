"""Keeping the team server's token out of the environment that agents, tools and commands inherit."""

import os
from collections.abc import Callable

TOKEN_VARIABLE = "TOOLTRACE_SERVER_TOKEN"
_withheld: list[str] = []
"""Global, as the environment is. The newest is last."""


def server_token() -> str:
    """Also while it is withheld. Empty if there is none."""
    return os.environ.get(TOKEN_VARIABLE, _withheld[-1] if _withheld else "").strip()


def withhold_token() -> Callable[[], None]:
    """Take the token out of the environment. Returns a function that puts it back."""
    if TOKEN_VARIABLE not in os.environ:
        return lambda: None
    _overwrite_c_value(TOKEN_VARIABLE)
    _withheld.append(os.environ.pop(TOKEN_VARIABLE))
    return lambda: os.environ.update({TOKEN_VARIABLE: _withheld.pop()})


def _overwrite_c_value(name: str) -> None:
    """Unsetting a variable leaves its text in /proc/PID/environ and `ps e`, for this process and its forks."""
    import ctypes

    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    if value := getenv(name.encode()):
        ctypes.memset(value, ord("x"), len(ctypes.string_at(value)))  # At NULs, psutil would stop reading the rest.
