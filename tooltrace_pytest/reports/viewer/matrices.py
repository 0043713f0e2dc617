"""A matrix, as the page shows it."""

from typing import Any

from tooltrace_pytest.results.matrix import Matrix
from tooltrace_pytest.results.matrix_text import effect_rows, shown_value


def matrix_view(matrix: Matrix) -> dict[str, Any]:
    """Worded as in the terminal. Each cell names the group that has its trials."""
    cells = [
        cell.model_dump()
        | {"values": list(map(shown_value, cell.values.values())), "group": f"{matrix.sweep_id}:{cell.agent}"}
        for cell in matrix.cells
    ]
    return {"agent": matrix.agent, "axes": list(matrix.axes), "cells": cells, "effects": effect_rows(matrix, str)}
