"""From a task file to a `TaskDefinition`, with every problem given its file and line."""

import os
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from tooltrace_pytest.api.errors import TaskError
from tooltrace_pytest.api.task_parts import ANY_KEYS
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.api.text import clip, did_you_mean, printable
from tooltrace_pytest.api.tracing import traced_names
from tooltrace_pytest.api.workspace import relative_path
from tooltrace_pytest.tasks.document import AMBIGUOUS_WORDS, DocumentError, Node, parse_document, read_document
from tooltrace_pytest.tasks.folder import Folder, read_folder, with_folder_inlined
from tooltrace_pytest.tasks.path_ids import id_from_path
from tooltrace_pytest.tasks.short_form import expand
from tooltrace_pytest.tasks.typos import Typo, fields_by_key, misspelt_names, unknown_keys

if TYPE_CHECKING:
    from tooltrace_pytest.tasks.families import FamilyTemplate

Model = TypeVar("Model", bound=BaseModel)
MAX_PROBLEMS_SHOWN = 20
_WANTS_TEXT = {"string_type", "literal_error", "enum", "path_type", "pattern_type", "bytes_type"}
_WANTS_CONTAINER = {"list_type", "dict_type", "model_type"}
OWN_TOOL_HINT = "; if it is the agent's own, name the agent or import it in conftest.py"


class KnownNames(Protocol):
    """The scorers and tools that a task may name, and the parameters of each."""

    refuses_typos: bool
    """False where a file is only compared with what an earlier release ran."""

    @property
    def scorers(self) -> Collection[str]: ...
    @property
    def tools(self) -> Collection[str]: ...
    def scorer_parameters(self, name: str) -> type[BaseModel]: ...
    def tool_parameters(self, name: str) -> type[BaseModel] | None: ...
    def tool_schema(self, name: str) -> Mapping[str, Any] | None: ...


@dataclass(frozen=True, slots=True)
class Diagnostic:
    line: int
    message: str

    def at(self, file: str) -> str:
        return printable(f"{file}:{self.line}: {self.message}")


@dataclass(frozen=True, slots=True)
class LoadedTask:
    task: TaskDefinition
    id_line: int
    warnings: list[Diagnostic]
    written_id: str
    """The `id` in its file, which the tasks of a dataset share."""


def load_task(path: Path, known_names: KnownNames, shown_as: str | None = None) -> LoadedTask:
    """For a file that holds one task. Raises `TaskError` with one line per problem."""
    first, *others = load_tasks(path, known_names, shown_as)
    if others:
        raise TaskError(f"{shown_as or path}: its cases make several tasks; name one by id, such as {first.task.id}")
    return first


def load_tasks(
    path: Path, known_names: KnownNames, shown_as: str | None = None, wanted: Container[str] = ()
) -> list[LoadedTask]:
    """The file's task, or one for each of its `cases`. Raises `TaskError` with one line per problem.

    If `wanted` holds any ids, but not the file's own, only the cases among them are made into tasks.
    """
    shown_as = shown_as or str(path)
    try:
        root = read_document(path)
        if root.keys and "id" not in root.keys:
            root.keys["id"] = Node(root.line, id_from_path(path))
        if "cases" in root.keys:
            return _load_cases(root, known_names, path, shown_as, wanted)
    except DocumentError as error:
        raise TaskError(Diagnostic(error.line, str(error)).at(shown_as)) from None
    return [_load(lambda: root, _TaskValidator(known_names), path, shown_as)]


def _load_cases(
    root: Node, known_names: KnownNames, path: Path, shown_as: str, wanted: Container[str]
) -> list[LoadedTask]:
    from tooltrace_pytest.tasks.datasets import read_cases
    from tooltrace_pytest.tasks.families import FamilyTemplate, case_task_id

    _refuse_newer_schema(root)
    dataset, written = root.keys["cases"], _child(root, "id")
    if not isinstance(name := dataset.content, str) or not name:
        raise DocumentError(dataset.line, "cases: should be the path of a dataset, such as refunds.csv")
    if not isinstance(written_id := written.content, str):
        raise DocumentError(written.line, "id: should be text, such as support/refund")
    pattern, validator = FamilyTemplate(root), _TaskValidator(known_names)
    loaded: list[LoadedTask] = []
    problems: dict[Diagnostic, str] = {}
    for case in read_cases(path.parent / name, os.path.normpath(Path(shown_as).parent / name)):
        task_id = case_task_id(written, case)
        if wanted and task_id not in wanted and written_id not in wanted:
            continue
        validator = _TaskValidator(known_names, folder=validator.folder)
        try:
            task = validator.drawn(pattern.for_case(case, task_id), path, shown_as)
        except DocumentError as error:
            task, validator.errors = None, [Diagnostic(error.line, str(error))]
        for problem in _in_file_order(validator.errors):  # A mistake in the file itself is told once.
            if not any(each.line == problem.line for each in problems) or loaded:
                problems.setdefault(problem, "" if case.place in problem.message else f" (the case at {case.place})")
        if len(problems) >= MAX_PROBLEMS_SHOWN:
            break
        if task and not validator.errors:
            loaded.append(LoadedTask(task, written.line, _in_file_order(validator.warnings), written_id))
    if problems:
        lines = [problem.at(shown_as) + printable(place) for problem, place in problems.items()]
        raise TaskError("\n".join(lines[:MAX_PROBLEMS_SHOWN]))
    return loaded


def load_family(data: Mapping[str, Any], known_names: KnownNames) -> TaskDefinition:
    """From Python data. Its lines are counted as if it had been written as YAML."""
    text = yaml.dump(to_jsonable_python(data), Dumper=yaml.CSafeDumper, sort_keys=False, width=2**30, encoding="utf-8")
    for key in filter(data.get, ("workspace_dir", "cases")):
        raise TaskError(f"{data.get('id')}: {key} needs a task file to be beside; pass the file's path")
    return _load(partial(parse_document, text), _TaskValidator(known_names), Path(), str(data.get("id"))).task


def refuse_typos(task: TaskDefinition, known_names: KnownNames) -> None:
    """For a task that was made in Python. Params that are not valid at all are refused when it is prepared."""
    typos: list[Typo] = []
    for index, assertion in enumerate(task.assertions):
        if assertion.type not in known_names.scorers:
            return
        try:
            valid = known_names.scorer_parameters(assertion.type).model_validate(assertion.params)
        except ValidationError:
            return
        typos += unknown_keys(valid, assertion.params, ("assertions", index, "params"))
    typos += misspelt_names(task, {*known_names.tools, *traced_names}, known_names.tool_schema)
    if lines := [f"{'.'.join(map(str, each.location))}: {each.message}" for each in typos if each.is_certain]:
        raise TaskError("\n".join(printable(f"{task.id}: {line}") for line in lines[:MAX_PROBLEMS_SHOWN]))


def _load(read: Callable[[], Node], validator: "_TaskValidator", path: Path, shown_as: str) -> LoadedTask:
    try:
        root = read()
        _refuse_newer_schema(root)
        task = validator.family(root, path, shown_as) if "family" in root.keys else validator.task(root, path)
    except DocumentError as error:
        task, validator.errors = None, [Diagnostic(error.line, str(error))]
    if task is None or validator.errors:
        lines = [diagnostic.at(shown_as) for diagnostic in _in_file_order(validator.errors)]
        raise TaskError("\n".join(lines[:MAX_PROBLEMS_SHOWN]))
    return LoadedTask(task, root.keys["id"].line, _in_file_order(validator.warnings), task.id)


def _refuse_newer_schema(root: Node) -> None:
    if type(version := _child(root, "schema_version").value()) is int and version > 1:
        line = root.keys["schema_version"].line
        raise DocumentError(line, f"schema_version {version} needs a newer tooltrace-pytest")


def _in_file_order(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    return sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic.line)


@dataclass
class _TaskValidator:
    known_names: KnownNames
    errors: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    folder: Folder | None = None
    """Read once for all of a family's draws, and all of a dataset's cases."""

    def family(self, root: Node, path: Path, shown_as: str) -> TaskDefinition | None:
        from tooltrace_pytest.tasks.families import FamilyTemplate

        return self.drawn(FamilyTemplate(root), path, shown_as)

    def drawn(self, pattern: "FamilyTemplate", path: Path, shown_as: str) -> TaskDefinition | None:
        from tooltrace_pytest.tasks.case_faults import FAULTS_COLUMN, case_faults
        from tooltrace_pytest.tasks.families import TaskFamily
        from tooltrace_pytest.tasks.variants import with_faults

        def load_draw(seed: int) -> TaskDefinition:
            try:
                validator = _TaskValidator(known_names, folder=self.folder)
                inputs = pattern.inputs()
                draw = _load(partial(pattern.draw, seed, inputs), validator, path, shown_as).task
                return with_faults(draw.filled_from(inputs), faults)
            except TaskError as error:
                where = f"seed {seed}" + (f", the case at {pattern.case.place}" if pattern.case else "")
                raise TaskError("\n".join(f"{line} ({where})" for line in str(error).splitlines())) from None

        known_names, faults = self.known_names, case_faults(pattern.case) if pattern.case else []
        if (sample := self.task(pattern.draw(0), path)) is None or self.errors:
            return None
        for fault in faults:
            if not sample.allows_own_tool(fault.params.tool or ""):
                line = _child(pattern.root, "allowed_tools").line
                raise DocumentError(line, f"allowed_tools lacks the tool of {fault}, which is in {FAULTS_COLUMN}")
        sample = with_faults(sample.filled_from(pattern.inputs()), faults)
        return TaskFamily.of(sample, pattern, load_draw) if pattern.values.keys else sample

    def task(self, root: Node, path: Path) -> TaskDefinition | None:
        if not root.keys:
            raise DocumentError(root.line, "a task is a mapping with keys such as 'objective' and 'assertions'")
        self._refuse_misplaced_assertions(root)
        # These come first because they settle which unquoted values are text.
        for assertion in _child(root, "assertions").items:
            expand(assertion, self.known_names.scorers, self.known_names.scorer_parameters)
            self._assertion(assertion)
        has_valid_params = not self.errors
        solutions = [each for kind in ("right", "wrong") for each in _child(root, "audit", kind).items]
        scripts = [_child(root, "metadata", "scripted_script"), *(_child(each, "script") for each in solutions)]
        for step in (step for script in scripts for step in script.items):
            tool, args = _child(step, "tool").content, _child(step, "args")
            parameters = self.known_names.tool_parameters(tool) if isinstance(tool, str) else None
            if parameters:
                _validate(parameters, args)
            self.warnings += _ambiguous_words(parameters, args)
        task = self._validated(TaskDefinition, root, "")
        if task is None:
            return None
        if has_valid_params:
            self._tool_names(root, task)
        if task.workspace_dir:
            task = self._inlined(task, path, root.keys["workspace_dir"].line)
        self._executable_names(root, task)
        return task

    def _refuse_misplaced_assertions(self, root: Node) -> None:
        places = [_child(root, "metadata")] if "assertions" in root.keys else root.descendants()
        for place in places:
            if (found := place.keys.get("assertions")) and found.items:
                raise DocumentError(found.line, "'assertions' is indented too far; it belongs at the top level")

    def _assertion(self, node: Node) -> None:
        kind = _child(node, "type")
        if not isinstance(kind.content, str):
            return
        if kind.content not in self.known_names.scorers:
            hint = did_you_mean(kind.content, self.known_names.scorers)
            self.errors.append(Diagnostic(kind.line, f"unknown assertion type {kind.content!r}{hint}"))
            return
        params = _child(node, "params")
        parameters = self.known_names.scorer_parameters(kind.content)
        self._validated(parameters, params, f"{kind.content}: ")
        self.warnings += _ambiguous_words(parameters, params)

    def _executable_names(self, root: Node, task: TaskDefinition) -> None:
        files = {*task.starting_workspace, *task.binary_files, *task.hidden_files}
        files.update(attachment.path for attachment in task.attachments)
        for node in _child(root, "executable_files").items:
            if (name := relative_path(str(node.content))) not in files:
                self.warnings.append(Diagnostic(node.line, f"executable_files: there is no file {name!r}"))

    def _tool_names(self, root: Node, task: TaskDefinition) -> None:
        known = {*self.known_names.tools, *traced_names, *(tool.name for tool in task.tools)}
        for tool, node in zip(task.tools, _child(root, "tools").items, strict=True):
            if tool.name not in task.allowed_tools:
                self.warnings.append(
                    Diagnostic(node.line, f"{tool.name!r} is not in allowed_tools, so its calls are denied")
                )
        for name, node in zip(task.allowed_tools, _child(root, "allowed_tools").items, strict=False):
            if name not in known and name in task.named_tools:
                hint = did_you_mean(name, known, likeness=0.75) or OWN_TOOL_HINT
                self.warnings.append(Diagnostic(node.line, f"no tool {name!r} is registered, so its calls fail{hint}"))
        for name, node in _child(root, "tool_descriptions").keys.items():
            if name not in task.allowed_tools:
                self.errors.append(Diagnostic(node.line, f"tool_descriptions: {name!r} is not in allowed_tools"))
        self._note(misspelt_names(task, {*self.known_names.tools, *traced_names}, self.known_names.tool_schema), root)

    def _note(self, typos: Iterable[Typo], root: Node) -> None:
        for typo in islice(typos, 5 * MAX_PROBLEMS_SHOWN):
            is_error = typo.is_certain and self.known_names.refuses_typos
            remark = Diagnostic(root.follow(typo.location)[0].line, typo.message)
            (self.errors if is_error else self.warnings).append(remark)

    def _validated(self, model: type[Model], node: Node, prefix: str) -> Model | None:
        valid, data = _validate(model, node)
        if isinstance(valid, list):
            problems = (_explain(error, node) for error in _distinct(valid[: 5 * MAX_PROBLEMS_SHOWN], node))
            self.errors += [Diagnostic(place.line, prefix + message) for place, message in problems]
            return None
        self._note(unknown_keys(valid, data), node)
        return valid

    def _inlined(self, task: TaskDefinition, path: Path, line: int) -> TaskDefinition:
        try:
            self.folder = self.folder or read_folder(task.workspace_dir or "", path)
            return with_folder_inlined(task, self.folder)
        except ValidationError as failure:
            raise DocumentError(line, f"workspace_dir: {_reason(failure.errors()[0])}") from None
        except (ValueError, OSError) as error:
            raise DocumentError(line, f"workspace_dir: {getattr(error, 'strerror', error)}") from None


def _child(node: Node, *keys: str) -> Node:
    for key in keys:
        node = node.keys.get(key) or Node(node.line, {})
    return node


def _validate(model: type[Model], node: Node) -> tuple[Model | list[ErrorDetails], Any]:
    """Validate, reading an unquoted `NO` or `1.10` as typed wherever the model wants text. Also gives the data."""
    while True:
        data = node.value()
        try:
            return model.model_validate(data, context=ANY_KEYS), data
        except ValidationError as failure:
            errors = failure.errors()
        if not [error for error in errors if _reread(node.follow(error["loc"])[0], error["type"])]:
            return errors, data


def _reread(node: Node, error_type: str) -> bool:
    if not node.inferred:
        return False
    if error_type in _WANTS_TEXT:
        node.inferred = False
    elif error_type in _WANTS_CONTAINER and node.value() is None:
        node.content, node.inferred = ([] if error_type == "list_type" else {}), False
    return not node.inferred


def _distinct(errors: list[ErrorDetails], root: Node) -> Iterator[ErrorDetails]:
    """One error for each mistake, where a union gives one for each of its members."""
    names = [root.follow(error["loc"])[1] for error in errors]
    seen = set()
    for error, name in zip(errors, names, strict=True):
        is_wrong_member = error["type"] in _WANTS_CONTAINER and any(
            other.startswith((f"{name}.", f"{name}[")) for other in names
        )
        mistake = (name, error["loc"][-1] if error["type"] == "missing" else None)
        if not is_wrong_member and mistake not in seen:
            seen.add(mistake)
            yield error


def _explain(error: ErrorDetails, root: Node) -> tuple[Node, str]:
    node, name = root.follow(error["loc"])
    prefix = f"{name}: " if name else ""
    if error["type"] != "missing":
        return node, prefix + _reason(error)
    key = str(error["loc"][-1])
    for typed, child in node.keys.items():
        if did_you_mean(typed, [key], likeness=0.75):
            return child, f"{prefix}{key!r} is missing; is {typed!r} meant to be it?"
    return node, f"{prefix}{key!r} is missing"


def _reason(error: ErrorDetails) -> str:
    found = clip(repr(error["input"]), 60)
    if error["type"] == "value_error":
        return error["msg"].removeprefix("Value error, ")
    if error["type"] == "too_short" and not error["input"]:
        return "needs at least one entry"
    if error["type"] == "string_pattern_mismatch" and error["loc"] == ("id",):
        return f"must be pack/name, in lower-case letters, digits, '.', '_' and '-'; found {found}"
    if error["type"] in ("model_type", "dict_type"):
        return f"should be a mapping of keys to values; found {found}"
    return f"{error['msg'].removeprefix('Input ')}; found {found}"


def _ambiguous_words(model: type[BaseModel] | None, arguments: Node) -> Iterator[Diagnostic]:
    """Unquoted words such as `NO`, where no type says whether they are text."""
    known = fields_by_key(model) if model else {}
    flags = {key for key, (_, info) in known.items() if info.annotation in (bool, bool | None)}
    for each in (each for key, node in arguments.keys.items() if key not in flags for each in node.descendants()):
        if each.inferred and str(each.content).lower() in AMBIGUOUS_WORDS:
            meaning = str(each.value()).lower()
            yield Diagnostic(each.line, f"{each.content} is read as {meaning}; write {meaning}, or quote it for text")


def _is_allowed(tool: str | None, task: TaskDefinition) -> bool:
    return tool is not None and task.allows_own_tool(tool)
