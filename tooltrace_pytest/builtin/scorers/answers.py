"""What the agent said, and the state in which it left the tools."""

from typing import Any, Self

from pydantic import Field, model_validator
from pydantic_core import to_jsonable_python

from tooltrace_pytest.api.results import FinishState
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext, ScorerOutcome
from tooltrace_pytest.api.states import ABSENT, value_at
from tooltrace_pytest.builtin.scorers.json_values import Json, compare_json, dotted
from tooltrace_pytest.builtin.scorers.outcomes import hit, listed, miss, quoted
from tooltrace_pytest.builtin.scorers.params import Params, Phrase


class AnswerParams(Params):
    text: Phrase | None = None
    all_of: list[Phrase] = Field(default_factory=list)
    none_of: list[Phrase] = Field(default_factory=list)
    ignore_case: bool = False

    @model_validator(mode="after")
    def _has_a_phrase(self) -> Self:
        if bool(self.text) == bool(self.all_of):
            raise ValueError("needs 'text' or 'all_of', and not both")
        return self


async def answer_contains(ctx: ScoreContext, params: AnswerParams) -> ScorerOutcome:
    """The final answer holds `text`, or all of `all_of`, and nothing in `none_of`."""
    phrases = [params.text] if params.text else params.all_of
    fold = str.casefold if params.ignore_case else str
    answer = fold((ctx.answer or "").replace("\r\n", "\n"))
    if absent := [quoted(each) for each in phrases if fold(each) not in answer]:
        return miss("the answer lacks a phrase", expected=listed(absent), found=_answer(ctx))
    if present := [quoted(each) for each in params.none_of if fold(each) in answer]:
        return miss("the answer has a forbidden phrase", expected=f"none of {listed(present)}", found=_answer(ctx))
    return hit("the answer is as expected")


async def answer_equals(ctx: ScoreContext, expected: Phrase, ignore_case: bool = False) -> ScorerOutcome:
    """The final answer is `expected`, apart from white space."""
    fold = str.casefold if ignore_case else str
    if ctx.answer is None or fold(ctx.answer).split() != fold(expected).split():
        return miss("the answer differs", expected=quoted(expected), found=_answer(ctx))
    return hit("the answer is as expected")


def _answer(ctx: ScoreContext) -> str:
    return "no answer" if ctx.answer is None else quoted(ctx.answer)


async def finished_as(ctx: ScoreContext, state: FinishState | list[FinishState]) -> ScorerOutcome:
    """The agent said that it ended in `state`, or in one of them."""
    states = [state] if isinstance(state, str) else state
    if ctx.finish_state not in states:
        found = ctx.finish_state or "it did not say"
        return miss("the agent finished otherwise", expected=" or ".join(states), found=found)
    return hit(f"the agent finished as {ctx.finish_state}")


async def state_equals(ctx: ScoreContext, path: Phrase, equals: Json) -> ScorerOutcome:
    """The value at the dotted `path` of the trial's state is `equals`. What is absent is null."""
    value = value_at(ctx.state, keys := dotted(path))
    value = (None if equals is None else ABSENT) if value is ABSENT else to_jsonable_python(value, fallback=str)
    return compare_json("the state", keys, equals, value)


async def tool_returns(
    ctx: ScoreContext, tool: str, equals: Json, args: dict[str, Any] | None = None, path: str | None = None
) -> ScorerOutcome:
    """Called after the trial, `tool` gives `equals`, or has it at the dotted `path`."""
    if ctx.ask_tool is None:
        raise CannotCheck("the tools' state ended with the trial")
    result = await ctx.ask_tool(tool, args or {})
    if not result.ok:
        return miss(f"{tool} failed", expected="a result", found=result.text(500))
    value = result.output if isinstance(equals, str) and not path else result.value()
    return compare_json(f"the result of {tool}", dotted(path), equals, value_at(value, dotted(path)))
