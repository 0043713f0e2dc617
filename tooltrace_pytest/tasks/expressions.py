"""A family's template language: sandboxed Jinja, with bounded work and no randomness but the seed's."""

import base64
import hashlib
import io
import json
import math
import re
import traceback
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sized, ValuesView
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.filters import do_float, do_format, do_int, make_attrgetter
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from tooltrace_pytest.api.text import clip
from tooltrace_pytest.tasks.datasets import Case, MissingColumn
from tooltrace_pytest.tasks.document import DocumentError
from tooltrace_pytest.tasks.draws import HELPERS, MAX_ITEMS, Draws, add_days, days_between, weekday
from tooltrace_pytest.tasks.limits import MAX_BYTES

MAX_STEPS = 1_000_000
_MAX_BITS = 300
_FUNCTIONS = {"add_days": add_days, "days_between": days_between, "weekday": weekday}
_PADDING = {"center", "ljust", "rjust", "zfill", "expandtabs", "indent", "batch", "slice"}
_WIDE_FIELD = re.compile(r"(?:%|\{[^{}]{0,50}:)[-+#. <>^=0]{0,5}[1-9]\d{5}")
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_TOO_LARGE = f"a value is over the limit of {MAX_ITEMS:,} items or {MAX_BYTES // 2**20} MiB"


class ExpressionError(DocumentError):
    """Its `line` counts from the template's first line."""


class RenderBudget:
    """The steps and output left for one draw. Counted, not timed, so every machine refuses the same tasks."""

    def __init__(self) -> None:
        self._steps = MAX_STEPS
        self._characters = MAX_BYTES

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise OverflowError(f"the draw is over the limit of {MAX_STEPS:,} steps")

    def write(self, text: str) -> str:
        self._characters -= len(text)
        if self._characters < 0:
            raise OverflowError(f"the draw is over the limit of {MAX_BYTES // 2**20} MiB")
        return text


@dataclass(frozen=True, slots=True)
class Template:
    compiled: jinja2.Template
    needs: dict[str, int]
    """The names that it reads, and the line of each."""
    binds: tuple[str, ...]
    """For a tag, the names that it gives to what is under it."""
    draws: bool
    """Whether it calls a helper that depends on the seed."""

    def values(self, names: Mapping[str, Any], draws: Draws, budget: RenderBudget) -> list[Any]:
        """A list of one: the text, or the value of a lone expression. For a tag, the names bound in each round."""
        kept: list[Any] = []
        given = {**names, "_draws": draws, "_work": budget, "_kept": kept}
        try:
            text = "".join(map(budget.write, self.compiled.generate(given)))
        except Exception as error:  # An expression can raise whatever Python's operators and methods do.
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno or 1 for frame in frames if frame.filename == "<template>"]
            raise ExpressionError(lines[-1] if lines else 1, clip(str(error) or type(error).__name__, 300)) from None
        return kept if kept or self.binds else [text]


@lru_cache(maxsize=4096)
def text_template(source: str) -> Template:
    def keep_whole_expression(tree: nodes.Template) -> tuple[str, ...]:
        match tree.body:
            case [nodes.Output(nodes=[whole]) as output] if not isinstance(whole, nodes.TemplateData):
                output.nodes = [_filtered("_keep", whole)]
        return ()

    return _compile(source, keep_whole_expression)


@lru_cache(maxsize=1024)
def tag_template(tag: str, keyword: str) -> Template:
    """For a key that is one `for` or `if` tag."""

    def keep_names(tree: nodes.Template) -> tuple[str, ...]:
        [block] = tree.body
        assert isinstance(block, nodes.For | nodes.If)
        bound = [name.name for name in block.find_all(nodes.Name) if name.ctx == "store"]
        names = nodes.Dict([nodes.Pair(nodes.Const(name), nodes.Name(name, "load")) for name in bound])
        loop = [nodes.Name("loop", "load")] if isinstance(block, nodes.For) else []
        block.body = [nodes.Output([nodes.Filter(names, "_keep", loop, [], None, None)]).set_lineno(1)]
        return (*bound, "loop" if isinstance(block, nodes.For) else "_if")

    return _compile(f"{tag}<<% end{keyword} %>>", keep_names)


def is_reserved(name: str) -> bool:
    words = {"loop", "self", "true", "false", "none", "not", "and", "or", "if", "else", "in", "is"}
    return name.startswith("_") or name.lower() in words or name in _environment().globals


def _compile(source: str, adapt: Callable[[nodes.Template], tuple[str, ...]]) -> Template:
    environment = _environment()
    try:
        tree = environment.parse(source)
        binds = adapt(tree)
        metering, generator = _Metering(), _Generator(environment)
        generator.visit(metering.visit(tree))
        reads = [name for name in metering.names if name.name in generator.looked_up]
        set_here = {name.name for name in reads if name.ctx == "store"}
        needs = {name.name: name.lineno for name in reversed(reads) if name.name not in set_here}
        code = compile(generator.source.getvalue(), "<template>", "exec")
        return Template(jinja2.Template.from_code(environment, code, environment.globals), needs, binds, metering.draws)
    except jinja2.TemplateSyntaxError as error:
        raise ExpressionError(error.lineno, str(error.message)) from None
    except (RecursionError, SyntaxError):
        raise ExpressionError(1, "the template is nested too deeply") from None


class _Generator(CodeGenerator):
    """Notes the names that a template looks up. `meta.find_undeclared_variables` would compile it a second time."""

    def __init__(self, environment: jinja2.Environment) -> None:
        self.source = io.StringIO()
        self.looked_up: set[str] = set()
        super().__init__(environment, None, None, self.source, optimized=False)

    def enter_frame(self, frame: Frame) -> None:
        super().enter_frame(frame)
        names = (name for action, name in frame.symbols.loads.values() if action == "resolve")
        self.looked_up.update(name for name in names if name != "_draws" and name not in self.environment.globals)


def _filtered(name: str, value: Any) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno, environment=value.environment)


class _Metering(NodeTransformer):
    """Counts what is looped over and what is made."""

    def __init__(self) -> None:
        self.names: list[nodes.Name] = []
        self.draws = False

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        self.names.append(node)
        return node

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.Filter | nodes.Test):  # Jinja would let an unknown one pass in a branch not taken.
            kind = type(node).__name__.lower()
            if node.name not in getattr(_environment(), f"{kind}s"):
                raise ExpressionError(node.lineno, f"there is no {kind} {node.name!r}")
        match node:
            case nodes.For():
                node.iter = _filtered("_walked", node.iter)
            case nodes.Call(node=nodes.Name(name=name)) if name in HELPERS:
                self.names = [each for each in self.names if each is not node.node]
                self.draws = True
                # Apart from the values, so that one of them can be called `name` or `token`.
                draws = nodes.Name("_draws", "load", lineno=node.lineno)
                node.node = nodes.Getattr(draws, name, "load", lineno=node.lineno)
            case nodes.Call(node=nodes.Getattr(attr=name)) | nodes.Filter(name=name) if name in _PADDING:
                node.args = [_filtered("_width", each) for each in node.args]
                for keyword in node.kwargs:
                    keyword.value = _filtered("_width", keyword.value)
        if isinstance(node, nodes.Filter) and node.node and node.name not in ("_keep", "length", "first", "last"):
            node.node = _filtered("_walked", node.node)
        is_block_filter = isinstance(node, nodes.Filter) and node.node is None
        makes = isinstance(node, nodes.Call | nodes.Filter | nodes.Concat | nodes.Add | nodes.Mul | nodes.Mod)
        return _filtered("_made", node) if makes and not is_block_filter else node

    def visit_CallBlock(self, node: nodes.CallBlock) -> nodes.Node:
        raise ExpressionError(node.lineno, "the call tag is not supported; call the macro in an expression")


@jinja2.pass_context
def _walked(context: Context, value: Any) -> Any:
    if isinstance(value, Sized) and not isinstance(value, jinja2.Undefined):
        context["_work"].spend(len(value) // 20 if isinstance(value, str) else len(value))
    return value


@jinja2.pass_context
def _made(context: Context, value: Any) -> Any:
    if type(value) is str and len(value) < 20:  # By far the commonest.
        context["_work"].spend(1)
        return value
    if isinstance(value, Iterator):  # Most of Jinja's filters give one, which could be read only once.
        value = list(value)
    size = len(value) if isinstance(value, str | list | tuple) else 0
    _refuse_too_large(value, size)
    context["_work"].spend(1 + size // 20)
    return value


def _refuse_too_large(value: Any, size: int) -> None:
    if size > (MAX_BYTES if isinstance(value, str) else MAX_ITEMS):
        raise OverflowError(_TOO_LARGE)
    if isinstance(value, int) and value.bit_length() > _MAX_BITS:
        raise OverflowError(f"a number is over the limit of 2**{_MAX_BITS}")


def _width(value: Any) -> Any:
    if isinstance(value, int) and value > MAX_ITEMS:
        raise OverflowError(f"a width is over the limit of {MAX_ITEMS:,}")
    return value


def _check_result_size(operation: str, text: Any, *args: Any) -> None:
    """The operations that can make gigabytes of megabytes in one step are sized before they run."""
    if not isinstance(text, str):
        return
    if operation == "format" and _WIDE_FIELD.search(text):
        _width(MAX_ITEMS + 1)
    elif operation == "replace" and len(args) > 1:
        _refuse_too_large(text, text.count(str(args[0])) * len(str(args[1])))
    elif operation == "join" and args and isinstance(args[0], list):
        _refuse_too_large(text, sum(len(text) + (len(each) if isinstance(each, str) else 1) for each in args[0]))


def _format(text: str, *args: Any, **kwargs: Any) -> str:
    _check_result_size("format", text)
    return do_format(text, *args, **kwargs)


def _replace(text: Any, old: Any, new: Any, count: int = -1) -> str:
    _check_result_size("replace", str(text), old, new)
    return str(text).replace(str(old), str(new), count)


@jinja2.pass_context
def _join(context: Context, items: Any, separator: str = "", attribute: str | int | None = None) -> str:
    parts = [_shown(context, each) for each in map(make_attrgetter(context.environment, attribute), items)]
    _check_result_size("join", separator, parts)
    return separator.join(parts)


@jinja2.pass_context
def _keep(context: Context, value: Any, loop: LoopContext | None = None) -> str:
    if loop is not None:
        value["loop"] = {fact: getattr(loop, fact) for fact in ("index", "index0", "first", "last", "length")}
    context["_kept"].append(_plain(value, context["_work"]))
    return ""


def _plain(value: Any, budget: RenderBudget) -> Any:
    """What YAML could have held. Anything else might be printed with its address, which no seed decides."""
    budget.spend(1)
    if type(value) in _SCALARS:
        return value
    if isinstance(value, jinja2.Undefined):
        str(value)  # Raises, unless it comes from an `if` without an `else`.
        return ""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that a task can hold")
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, dict | Case):
        return {_plain(key, budget): _plain(each, budget) for key, each in value.items()}
    if isinstance(value, list | tuple | range | KeysView | ValuesView | ItemsView):
        return [_plain(each, budget) for each in value]
    hint = "; call it with ()" if callable(value) else ""
    raise TypeError(f"the value is a {type(value).__name__}, not text, a number, a list or a mapping{hint}")


_SCALARS = {str, int, bool, type(None)}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else str(value) if type(value) is int else _ENCODER.encode(value)


@jinja2.pass_context
def _shown(context: Context, value: Any) -> str:
    return value if type(value) is str else as_text(_plain(value, context["_work"]))


@jinja2.pass_context
def _to_json(context: Context, value: Any, indent: int | None = None) -> str:
    """Jinja's own is for HTML: it sorts keys and escapes `<`, `>`, `&` and `'`."""
    return json.dumps(_plain(value, context["_work"]), indent=_width(indent), ensure_ascii=False)


@jinja2.pass_environment
def _sum(environment: jinja2.Environment, items: Any, attribute: str | int | None = None, start: Any = 0) -> Any:
    """One by one: Python's own `sum` rounds differently since 3.12."""
    for item in map(make_attrgetter(environment, attribute), items):
        start = start + item
        _refuse_too_large(start, len(start) if isinstance(start, Sized) else 0)
    return start


@jinja2.pass_context
def _float(context: Context, value: Any, *args: Any, **kwargs: Any) -> float:
    """Jinja's own gives 0 for what is no number, which would hide a bad cell of a dataset."""
    if args or kwargs or not isinstance(context.get("case"), Case):
        return do_float(value, *args, **kwargs)
    with suppress(TypeError, ValueError):
        return float(value)
    raise ValueError(f"{clip(repr(value), 60)} is not a number; write one as 1234.5")


@jinja2.pass_context
def _int(context: Context, value: Any, *args: Any, **kwargs: Any) -> int:
    is_cell = isinstance(value, str | None) and isinstance(context.get("case"), Case)
    if is_cell and not (args or kwargs or _float(context, value).is_integer()):
        raise ValueError(f"{clip(repr(value), 60)} is not a whole number")
    return do_int(value, *args, **kwargs)


def _bool(value: Any) -> bool:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False, "none": False}
    if (word := str(value).strip().lower()) not in words:
        raise ValueError(f"{clip(repr(value), 60)} is neither true nor false")
    return words[word]


def _from_json(value: Any) -> Any:
    """A table holds as text what a JSON or YAML dataset holds as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"{clip(repr(value), 60)} is not JSON: {error}") from None


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "-", "%"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                    _refuse_too_large(repeated, len(repeated) * times)
        elif operator == "%":
            _check_result_size("format", left)
        elif operator == "**" and abs(left) > 1 and right * math.log2(abs(left)) > _MAX_BITS:
            _refuse_too_large(2**_MAX_BITS, 0)
        result = super().call_binop(context, operator, left, right)
        if isinstance(result, set):
            raise TypeError("a set has no fixed order; use the filter reject('in', ...)")
        return result

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # The sandbox wraps `str.format`.
        if isinstance(text := getattr(method, "__self__", None), str):
            _check_result_size(method.__name__, text, *args)
        return super().call(context, function, *args, **kwargs)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the record's own entry, not the mapping's method."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        if type(obj) is Case and (attribute in obj or attribute not in ("get", "items", "keys", "values")):
            return self.getitem(obj, attribute)
        if type(obj) is Draws and attribute in HELPERS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) is not Case:
            return super().getitem(obj, argument)
        try:
            return obj.id if argument == "id" and obj.get("id") in (None, "") else obj[argument]
        except MissingColumn as error:
            return self.undefined(str(error))


@cache
def _environment() -> _Environment:
    environment = _Environment(
        block_start_string="<<%",
        block_end_string="%>>",
        variable_start_string="<<=",
        variable_end_string=">>",
        comment_start_string="<<#",
        comment_end_string="#>>",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
    )
    del environment.filters["random"], environment.globals["lipsum"]
    environment.globals.update(_FUNCTIONS)
    environment.filters.update(
        {each.__name__: each for each in (_walked, _made, _width, _keep)},
        bool=_bool,
        float=_float,
        format=_format,
        fromjson=_from_json,
        int=_int,
        join=_join,
        replace=_replace,
        sum=_sum,
        tojson=_to_json,
        base64=lambda text: base64.b64encode(text.encode()).decode(),
        sha256=lambda text: hashlib.sha256(text.encode()).hexdigest(),
    )
    return environment
