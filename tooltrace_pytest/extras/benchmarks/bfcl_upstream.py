"""BFCL's package: its data, simulators and checks. These few modules of it need nothing but mpmath."""

import ast
import copy
import importlib.util
import inspect
import json
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module, metadata, resources
from types import CodeType, SimpleNamespace
from typing import Any

from tooltrace_pytest import TaskError

INSTALL = "pip install --no-deps bfcl-eval==2026.3.23 mpmath"
_EVAL = "bfcl_eval.eval_checker.multi_turn_eval"


@cache
def load() -> SimpleNamespace:
    """What the pack uses of it."""
    try:
        version = metadata.version("bfcl-eval")
        for needed in ("mpmath", f"{_EVAL}.func_source_code.long_context"):
            import_module(needed)
        checker, execution = import_module(f"{_EVAL}.multi_turn_checker"), import_module(f"{_EVAL}.multi_turn_utils")
        names, backends, prompts, types = (
            import_module(f"bfcl_eval.constants.{name}")
            for name in ("category_mapping", "executable_backend_config", "default_prompts", "type_mappings")
        )
    except ImportError as error:
        raise TaskError(f"BFCL's pack needs its package ({error}), but not what that depends on: {INSTALL}") from None
    return SimpleNamespace(
        version=version,
        prefix=names.VERSION_PREFIX,
        categories=names.MULTI_TURN_CATEGORY,
        modules=backends.CLASS_FILE_PATH_MAPPING,
        documents=backends.MULTI_TURN_FUNC_DOC_FILE_MAPPING,
        stateless=backends.STATELESS_CLASSES,
        json_types=types.GORILLA_TO_OPENAPI,
        more_functions=prompts.DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC,
        steps_in_a_turn=prompts.MAXIMUM_STEP_LIMIT + 1,
        state_checker=checker.state_checker,
        response_checker=checker.response_checker,
        rewrite=execution._process_method_calls,
    )


def records(*path: str) -> list[dict[str, Any]]:
    text = resources.files("bfcl_eval").joinpath("data", *path).read_text("utf-8")
    return [json.loads(line) for line in text.split("\n") if line.strip()]


class _SortedSet(set[Any]):
    """Some simulators show a set in an error. Sorted, it is the same in a recording and its replay."""

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"

    def __sub__(self, other: Any) -> "_SortedSet":
        return _SortedSet(super().__sub__(other))

    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=str))


class _SetsByName(ast.NodeTransformer):
    def visit_Set(self, node: ast.Set) -> ast.Call:
        return ast.Call(ast.Name("set", ast.Load()), [ast.List(node.elts, ast.Load())], [])


@cache
def _code(module: str) -> CodeType:
    spec: Any = importlib.util.find_spec(module)
    tree = _SetsByName().visit(ast.parse(spec.loader.get_source(module)))
    code: CodeType = compile(ast.fix_missing_locations(tree), spec.origin, "exec")
    return code


def fresh_classes(names: list[str]) -> dict[str, Any]:
    """The simulators' classes, loaded anew, since they change their modules' constants and their default arguments."""
    classes = {}
    for name in names:
        namespace: dict[str, Any] = {"__name__": load().modules[name], "set": _SortedSet}
        exec(_code(namespace["__name__"]), namespace)
        namespace |= copy.deepcopy({key: value for key, value in namespace.items() if key.endswith("_EXTENSION")})
        classes[name] = namespace[name]
    return classes


def methods_of(instances: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    found = (each for instance in instances.values() for each in inspect.getmembers(instance, inspect.ismethod))
    return {name: method for name, method in found if not name.startswith("_")}


class Simulators:
    """One entry's instances. Its own runner passes each call to `eval`; here a name only ever picks a method."""

    def __init__(self, classes: dict[str, Any], entry: dict[str, Any]) -> None:
        self.instances = {name: each() for name, each in classes.items()}
        for name, instance in self.instances.items():
            if name not in load().stateless:
                scenario = copy.deepcopy(entry["initial_config"].get(name, {}))
                instance._load_scenario(scenario, long_context="long_context" in entry["id"])
        self._methods = methods_of(self.instances)

    def run(self, name: str, args: dict[str, Any]) -> tuple[str, bool]:
        """The text that its runner makes of the call, and whether the method returned."""
        try:
            # Its runner drops the space before each "(" of a call, even inside a text, and so accepts both forms.
            value = self._methods[name](**ast.literal_eval(load().rewrite(repr(args), {})))
            return _as_text(value), True
        except Exception as error:
            return f"Error during execution: {error}", False


def _as_text(value: object) -> str:
    try:
        return json.dumps(value) if type(value) is dict else str(value)
    except (TypeError, ValueError):
        return str(value)
