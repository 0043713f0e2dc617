"""Turning plain typed functions into tools and scorers."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.host.threads import running_loop
from tooltrace_pytest.trial.loop import call_plain
from tooltrace_pytest.trial.tools.inline import on_the_loop

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def misdeclared(kind: type, *, awaited: Sequence[str] = (), plain: Sequence[str] = ()) -> str | None:
    """The fix, if a method that we await is not `async def`, or one that we only call is."""

    def is_awaitable(name: str) -> bool:
        method = getattr(kind, name)
        return is_async(method) or is_async(inspect.unwrap(method))  # A plain decorator may pass a coroutine on.

    if wrong := [name for name in awaited if not is_awaitable(name)]:
        return f"{kind.__name__} must define {' and '.join(wrong)} with `async def`"
    if wrong := [name for name in plain if is_async(getattr(kind, name))]:
        return f"{kind.__name__} must define {' and '.join(wrong)} without `async`"
    return None


async def call_anywhere(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call an async function on the loop, and any other beside it."""
    if running_loop() is None:  # Under `run_inline`, this is a thread already.
        value = function(*args, **kwargs)
        return await on_the_loop(value) if hasattr(type(value), "__await__") else value
    if is_async(function):
        return await function(*args, **kwargs)
    value = await call_plain(partial(function, *args, **kwargs))
    return await value if inspect.isawaitable(value) else value


class _LeanSchema(GenerateJsonSchema):
    """No titles: they repeat the names, and a model is charged for them on every turn."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class TypedFunction:
    """A function whose arguments come from data, apart from one context that its type asks for.

    A lone parameter named `params`, annotated with a pydantic model, receives all the data as that model.
    """

    def __init__(self, name: str, function: Callable[..., Any], context_type: type) -> None:
        self.function = function
        self._name = name
        self._context_type = context_type

    @cached_property
    def _signature(self) -> tuple[list[str], list[inspect.Parameter]]:
        try:
            every = inspect.signature(self.function, eval_str=True).parameters.values()
        except (NameError, TypeError, ValueError) as error:
            raise UsageError(f"cannot read the signature of {self._name}: {error}") from error
        contexts = [each.name for each in every if each.annotation is self._context_type]
        return contexts, [each for each in every if each.kind in _NAMED and each.name not in contexts]

    @cached_property
    def _is_async(self) -> bool:
        return is_async(self.function)

    @cached_property
    def _names(self) -> list[str]:
        return [each.name for each in self._signature[1]]

    @cached_property
    def _whole_model(self) -> type[BaseModel] | None:
        match self._signature[1]:
            case [inspect.Parameter(name="params", annotation=type() as model)] if issubclass(model, BaseModel):
                return model
        return None

    @cached_property
    def parameters(self) -> type[BaseModel]:
        # Numbered fields with aliases, since a parameter may be called `schema`, `json` or `copy`.
        fields: dict[str, Any] = {
            f"p{number}": (
                Any if each.annotation is each.empty else each.annotation,
                Field() if each.default is each.empty else each.default,
            )
            for number, each in enumerate(self._signature[1])
        }
        names = dict(zip(fields, self._names, strict=True))
        try:
            config = ConfigDict(alias_generator=names.__getitem__, allow_inf_nan=False)
            return self._whole_model or create_model("Parameters", __config__=config, **fields)
        except PydanticUserError as error:
            raise UsageError(
                f"{self._name} has a parameter that cannot come from data; annotate its context as "
                f"{self._context_type.__name__} and the rest with JSON types ({error.message.partition('. ')[0]})"
            ) from error

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema = self.parameters.model_json_schema(schema_generator=_LeanSchema)
        return {"type": "object", **{key: value for key, value in schema.items() if key != "title"}}

    async def call(self, valid: BaseModel, context: object) -> Any:
        if self._whole_model:
            arguments: dict[str, Any] = {"params": valid}
        else:
            arguments = dict(zip(self._names, vars(valid).values(), strict=True))
        for name in self._signature[0]:
            arguments[name] = context
        if self._is_async and running_loop():
            return await self.function(**arguments)
        return await call_anywhere(self.function, **arguments)
