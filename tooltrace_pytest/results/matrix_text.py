"""A matrix's two tables, for a terminal and in Markdown."""

import json
from collections.abc import Callable, Iterable, Iterator

from tooltrace_pytest.api.answers import table
from tooltrace_pytest.api.text import code_span, markdown_table, one_line, percent
from tooltrace_pytest.results.bundles.cells import value_name
from tooltrace_pytest.results.headline import dollars
from tooltrace_pytest.results.matrix import Change, Matrix

_Rows = list[tuple[str, ...]]
_LONGEST_VALUE = 50


def matrix_lines(matrices: Iterable[Matrix]) -> Iterator[str]:
    for matrix in matrices:
        yield f"matrix of {one_line(matrix.agent, 200)}:"
        yield from (f"  {line}" for line in table(_cell_rows(matrix, str)))
        if matrix.effects:
            yield "effect of each axis, paired by task and averaged over the other axes, with 95% intervals:"
            yield from (f"  {line}" for line in table(effect_rows(matrix, str)))


def matrix_markdown(matrix: Matrix) -> Iterator[str]:
    yield from ("", f"## Matrix of {code_span(one_line(matrix.agent, 200))}, sweep {code_span(matrix.sweep_id)}", "")
    headings, *rows = _cell_rows(matrix, code_span)
    yield from markdown_table(headings, rows, right=range(len(matrix.axes), len(headings)))
    if matrix.effects:
        yield from ("", "The effect of each axis, paired by task and averaged over the other axes, with 95% intervals:")
        headings, *rows = effect_rows(matrix, code_span)
        yield from ("", *markdown_table(headings, rows, right=range(3, len(headings))))


def _cell_rows(matrix: Matrix, code: Callable[[str], str]) -> _Rows:
    rows = [
        (*map(code, matrix.axes), "passed", "rate", "95% interval", "not measured", "cost a trial", "tokens a trial")
    ]
    return rows + [
        (
            *(code(shown_value(value)) for value in cell.values.values()),
            f"{cell.passed:,}/{cell.n:,}",
            "-" if cell.rate is None else percent(cell.rate),
            "-"
            if cell.ci_low is None or cell.ci_high is None
            else f"{percent(cell.ci_low)} to {percent(cell.ci_high)}",
            f"{cell.planned - cell.n:,}",
            "-" if cell.cost_usd_mean is None else dollars(cell.cost_usd_mean),
            "-" if cell.total_tokens_mean is None else f"{cell.total_tokens_mean:,.0f}",
        )
        for cell in matrix.cells
    ]


def effect_rows(matrix: Matrix, code: Callable[[str], str]) -> _Rows:
    rows: _Rows = [("axis", "from", "to", "pairs", "success, in points", "cost a trial", "tokens a trial")]
    return rows + [
        (
            *map(code, (effect.key, shown_value(effect.reference), shown_value(effect.value))),
            f"{effect.pairs:,}",
            _with_interval(effect.success_rate, lambda share: f"{share * 100:+.1f}"),
            _with_interval(effect.cost_usd, lambda usd: ("-" if usd < 0 else "+") + dollars(round(abs(usd), 6))),
            _with_interval(effect.total_tokens, "{:+,.0f}".format),
        )
        for effect in matrix.effects
    ]


def _with_interval(change: Change | None, signed: Callable[[float], str]) -> str:
    return f"{signed(change.delta)} ({signed(change.ci_low)} to {signed(change.ci_high)})" if change else "-"


def shown_value(value: object) -> str:
    """Long values may start alike, so their names tell them apart."""
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return one_line(text, 200) if len(text) <= _LONGEST_VALUE else value_name(value)
