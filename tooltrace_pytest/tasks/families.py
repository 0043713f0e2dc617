"""A task file with a `family` or `cases`: a pattern from which a seed and a row give the document of a plain task."""

import copy
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import PrivateAttr

from tooltrace_pytest.api.tasks import MAX_ID_LENGTH, TaskDefinition, TaskInputs
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.tasks.datasets import Case
from tooltrace_pytest.tasks.document import MAX_DEPTH, MAX_VALUES, DocumentError, Node
from tooltrace_pytest.tasks.draws import HELPERS, Draws
from tooltrace_pytest.tasks.expressions import (
    ExpressionError,
    RenderBudget,
    Template,
    as_text,
    is_reserved,
    tag_template,
    text_template,
)
from tooltrace_pytest.tasks.limits import MAX_BYTES

# Tasks are selected, skipped, listed and reported by these before any trial has a seed.
FIXED = frozenset(
    {"schema_version", "id", "version", "name", "category", "difficulty", "tags", "long_context", "allowed_tools"}
    | {
        "workspace_dir",
        "requires_tools",
        "requires_capabilities",
        "sandbox",
        "image",
        "container",
        "network_policy",
        "min_pass_rate",
    }
)
SAME_FOR_ALL_CASES = frozenset({"schema_version", "id", "cases", "workspace_dir"})
_DIGEST_LENGTH = 10
_MARK = re.compile("<<[=%#]")
_TAG = re.compile(r"<<%\s*(for|if)\s(?:(?!%>>).)*%>>", re.DOTALL)
_Place = tuple[str | int, ...]


class TaskFamily(TaskDefinition):
    """Its fields are those of one sample draw, used wherever there is no trial and so no seed."""

    _pattern: "FamilyTemplate" = PrivateAttr()
    _load: Callable[[int], TaskDefinition] = PrivateAttr()

    @classmethod
    def of(
        cls, sample: TaskDefinition, pattern: "FamilyTemplate", load: Callable[[int], TaskDefinition]
    ) -> "TaskFamily":
        family = cls.model_construct(sample.model_fields_set, **{**dict(sample), "family": pattern.values.value()})
        family._pattern, family._load = pattern, load
        return family

    def drawn(self, seed: int) -> TaskDefinition:
        draw = self._load(seed)
        varying = {name: value for name, value in draw if name in self._pattern.varying}
        return draw.model_copy(update={**dict(self), **varying, "family": {}})

    def fingerprint(self) -> str:
        sources = {name: node.value() for name, node in self._pattern.varying.items() if name != "audit"}
        row = [] if self._pattern.case is None else [repr(self._pattern.case)]
        content = json.dumps([super().fingerprint(), self.family, sources, *row], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()


class FamilyTemplate:
    """Raises `DocumentError` for any mistake that shows without a draw, even in a branch that few seeds take."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.case: Case | None = None
        self.values = root.keys.get("family") or Node(root.line, {})
        if "family" in root.keys and not self.values.keys:
            raise DocumentError(self.values.line, "family: should be a mapping of names to values")
        of_the_row = {"case"} if "cases" in root.keys else set()
        names = set(of_the_row)
        for name, node in self.values.keys.items():
            if not name.isidentifier() or is_reserved(name) or name in of_the_row:
                raise DocumentError(node.line, f"family: {name!r} cannot be a name in a template; choose another")
            _check(node, names)
            names.add(name)
        self.varying: dict[str, Node] = {}
        """The fields that may differ from one seed to the next."""
        has_template = False
        for name, node in root.keys.items():
            if _MARK.search(name):
                raise DocumentError(node.line, "a task's fields cannot be drawn, only what they hold")
            if name == "family" or not (templates := _check(node, names)):
                continue
            has_template = True
            by_seed = any(each.draws or each.needs.keys() & self.values.keys.keys() for each in templates)
            if of_the_row and name in SAME_FOR_ALL_CASES:
                raise DocumentError(node.line, f"{name} cannot be a template; each case's id is added to the task's")
            if name in FIXED and (by_seed or not of_the_row):
                raise DocumentError(node.line, f"{name} cannot vary within a family")
            if by_seed and not self.values.keys:
                raise DocumentError(node.line, f"{name}: a value that is drawn needs a `family`; name it there")
            if name not in FIXED:
                self.varying[name] = node
        if self.values.keys and not self.varying:
            raise DocumentError(self.values.line, "family: nothing uses its values; write <<= name >> where one goes")
        if not has_template:
            line = root.keys["cases"].line
            raise DocumentError(line, "cases: nothing uses its columns; write <<= case.column >> where one goes")

    def for_case(self, case: Case, task_id: str) -> "FamilyTemplate":
        pattern = copy.copy(self)
        pattern.case = case
        pattern.root = Node(self.root.line, {**self.root.keys, "id": Node(self.root.keys["id"].line, task_id)})
        return pattern

    def inputs(self) -> TaskInputs:
        """For `draw` to add its values to."""
        return TaskInputs(case=dict(self.case or {}))

    def draw(self, seed: int, inputs: TaskInputs | None = None) -> Node:
        draw = _Draw(seed)
        names: dict[str, Any] = {} if self.case is None else {"case": self.case}
        for name, node in self.values.keys.items():
            names[name] = draw.value(node, names, ("family", name))
        if inputs:
            inputs.drawn.update((name, names[name]) for name in self.values.keys)
        fields = {name: node for name, node in self.root.keys.items() if name not in ("family", "cases")}
        return Node(self.root.line, {name: draw.node(node, names, (name,)) for name, node in fields.items()})


def case_task_id(written_id: Node, case: Case) -> str:
    """`pack/name--case`. A case's id that does not fit a task's is cut down, and told apart by a digest."""
    name, room = case.id.lower(), MAX_ID_LENGTH - len(written_id.content) - 2
    if room < _DIGEST_LENGTH:
        raise DocumentError(written_id.line, f"id: with cases, at most {MAX_ID_LENGTH - _DIGEST_LENGTH - 2} characters")
    if len(name) > room or not re.fullmatch("[a-z0-9._-]+", name):
        start = "-".join(re.findall("[a-z0-9]+", name))[: max(0, room - _DIGEST_LENGTH - 1)]
        name = f"{start}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:_DIGEST_LENGTH]}".lstrip("-")
    return f"{written_id.content}--{name}"


def _template(source: str, node: Node, *, is_key: bool) -> Template:
    try:
        tag = _TAG.fullmatch(source) if is_key else None
        return tag_template(source, tag[1]) if tag else text_template(source)
    except ExpressionError as error:
        raise DocumentError(_line(node, error.line, is_key), f"template: {error}") from None


def _line(node: Node, within: int, is_key: bool) -> int:
    return node.line + within if node.literal and not is_key else node.line


def _check(node: Node, names: set[str]) -> list[Template]:
    """The templates in it."""

    def compiled(source: str, place: Node, *, is_key: bool) -> Template | None:
        if not _MARK.search(source):
            return None
        template = _template(source, place, is_key=is_key)
        for name, line in template.needs.items():
            if name not in names:
                hint = f"; call it as {name}()" if name in HELPERS else did_you_mean(name, names | HELPERS)
                raise DocumentError(_line(place, line, is_key), f"template: no value {name!r} is drawn before{hint}")
        return template

    if isinstance(node.content, str):
        return list(filter(None, [compiled(node.content, node, is_key=False)]))
    found = [each for child in node.items for each in _check(child, names)]
    for key, child in node.keys.items():
        template = compiled(key, child, is_key=True)
        found += [template, *_check(child, names.union(template.binds))] if template else _check(child, names)
    return found


@dataclass
class _Draw:
    """Each place in the file has its own random stream, so editing an assertion changes no drawn file."""

    seed: int
    budget: RenderBudget = field(default_factory=RenderBudget)
    used: set[str] = field(default_factory=set)
    places: dict[_Place, Draws] = field(default_factory=dict)
    values: int = 0
    characters: int = 0

    def value(self, node: Node, names: Mapping[str, Any], place: _Place) -> Any:
        if isinstance(node.content, str) and _MARK.search(node.content):
            return self._run(node.content, node, names, place, is_key=False)[0]
        return self.node(node, names, place).value()

    def node(self, node: Node, names: Mapping[str, Any], place: _Place) -> Node:
        content = node.content
        if isinstance(content, str) and _MARK.search(content):
            return self._node_of(self.value(node, names, place), node.line, len(place))
        if isinstance(content, list):
            content = [each for index, item in enumerate(content) for each in self._items(item, names, (*place, index))]
        elif isinstance(content, dict):
            content = {}
            for key, child in self._entries(node, names, place):
                if content.setdefault(key, child) is not child:
                    raise DocumentError(child.line, f"the key {key!r} is drawn twice")
        return self._counted(Node(node.line, content, node.inferred))

    def _items(self, item: Node, names: Mapping[str, Any], place: _Place) -> Iterator[Node]:
        """A list's entry that is only a tag stands for what is under it, once for each round."""
        key = next(iter(item.keys), "")
        if len(item.keys) != 1 or not _TAG.fullmatch(key):
            yield self.node(item, names, place)
            return
        body = item.keys[key]
        for bound in self._run(key, body, names, place, is_key=True):
            for index, each in enumerate(body.items if isinstance(body.content, list) else [body]):
                yield from self._items(each, {**names, **bound}, (*place, index))

    def _entries(self, mapping: Node, names: Mapping[str, Any], place: _Place) -> Iterator[tuple[str, Node]]:
        for key, child in mapping.keys.items():
            here = (*place, key)
            drawn: list[Any] = self._run(key, child, names, (*here, "key"), is_key=True) if _MARK.search(key) else [key]
            if not _TAG.fullmatch(key):
                yield as_text(drawn[0]), self.node(child, names, here)
            elif isinstance(child.content, dict):
                for bound in drawn:
                    yield from self._entries(child, {**names, **bound}, here)
            else:
                raise DocumentError(
                    child.line, "this tag is a key, so keys go under it; for a list, put '- ' before it"
                )

    def _run(self, source: str, node: Node, names: Mapping[str, Any], place: _Place, *, is_key: bool) -> list[Any]:
        if place not in self.places:
            self.places[place] = Draws(json.dumps([self.seed, *place]), self.used)
        try:
            return _template(source, node, is_key=is_key).values(names, self.places[place], self.budget)
        except ExpressionError as error:
            raise DocumentError(_line(node, error.line, is_key), f"template: {error}") from None

    def _node_of(self, value: Any, line: int, depth: int) -> Node:
        """A number is as if unquoted, so it becomes text where only text fits."""
        if depth > MAX_DEPTH:
            raise DocumentError(line, f"the draw is over the limit of {MAX_DEPTH} levels")
        if isinstance(value, dict):
            node = Node(line, {as_text(key): self._node_of(each, line, depth + 1) for key, each in value.items()})
        elif isinstance(value, list):
            node = Node(line, [self._node_of(each, line, depth + 1) for each in value])
        elif isinstance(value, float) and "." not in repr(value):  # 1e-07 would be read as text.
            node = Node(line, repr(value).replace("e", ".0e"), inferred=True)
        else:
            node = Node(line, as_text(value), inferred=not isinstance(value, str))
        return self._counted(node)

    def _counted(self, node: Node) -> Node:
        self.values += 1
        self.characters += len(node.content) if isinstance(node.content, str) else sum(map(len, node.keys))
        if self.values > MAX_VALUES or self.characters > MAX_BYTES:
            raise DocumentError(
                node.line, f"the draw is over the limit of {MAX_VALUES:,} values or {MAX_BYTES // 2**20} MiB"
            )
        return node
