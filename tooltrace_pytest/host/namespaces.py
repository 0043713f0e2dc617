"""Reading the variables of the user's modules and objects, while their threads may be changing them.

Each function returns a copy that was made in one step. `list(names.items())` is not: it makes tuples, so a collection
can let another thread run halfway.
"""

import sys
from contextlib import suppress
from types import ModuleType
from typing import Any


def loaded_modules() -> dict[str, ModuleType]:
    return sys.modules.copy()


def variables_of(holder: object) -> dict[str, Any]:
    """Without waking a lazy module or a proxy."""
    with suppress(AttributeError, TypeError):
        return object.__getattribute__(holder, "__dict__").copy()  # type: ignore[no-any-return]
    return {}


def module_file(module: object) -> object:
    """Without waking a lazy module."""
    with suppress(AttributeError):
        return object.__getattribute__(module, "__dict__").get("__file__")
    return None
