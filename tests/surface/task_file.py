"""What a task file can say: its keys, the built-in assertion types and the built-in tools."""

import inspect
import json

from tests.surface.markdown import table
from tests.surface.schemas import Glossary, Shapes
from tests.tasks.support import BUILT_INS
from tooltrace_pytest import TaskDefinition


def scorers():
    for name, scorer in sorted(BUILT_INS.scorers.items()):
        yield name, inspect.getdoc(scorer.function), scorer.parameters.model_json_schema()


def tools():
    for name, tool in sorted(BUILT_INS.tools.items()):
        yield name, tool.spec.description, tool.spec.parameters


def pins():
    schemas = [("task ", TaskDefinition.model_json_schema())]
    schemas += [(f"assertion {name} ", schema) for name, _, schema in scorers()]
    schemas += [(f"tool {name} ", schema) for name, _, schema in tools()]
    for place, schema in schemas:
        yield from Shapes(schema.get("$defs")).pins(place, schema, is_input=True)
    for name, _, schema in scorers():  # `dsl` also takes them by position.
        yield f"assertion {name} ", [f"{key} at {at}" for at, key in enumerate(schema.get("properties", ()))]
    for kind in ("agents", "tools", "scorers", "sandboxes"):
        yield kind, getattr(BUILT_INS, kind)


def page():
    task = TaskDefinition.model_json_schema()
    glossary = Glossary(Shapes(task["$defs"]))

    def keys(schema):
        def default(key, value):
            if key in schema.get("required", ()):
                return "required"
            return "" if value.get("default") in (None, "", [], {}) else f"`{json.dumps(value['default'])}`"

        rows = [
            (f"`{key}`", glossary.words(value).removesuffix(" or null"), default(key, value), value.get("description"))
            for key, value in schema["properties"].items()
        ]
        return table(("Key", "Type", "Default", "Meaning"), rows)

    yield "# The task file"
    yield "[Tasks](../tasks.md) shows these keys in use, and [task.schema.json](../task.schema.json) is for editors."
    yield keys(task)
    yield "## Objects"
    yield from glossary.objects(keys)
    for title, parts in (("Assertion types", scorers()), ("Tools", tools())):
        rows = [(f"`{name}`", _arguments(schema), text) for name, text, schema in parts]
        yield f"## {title}"
        yield table(("Name", "Takes (bold is required)", "What it does"), rows)


def _arguments(schema):
    def shown(key, value):
        if key in schema.get("required", ()):
            return f"**`{key}`**"
        return f"`{key}`" if value.get("default") in (None, "", [], {}) else f"`{key}={json.dumps(value['default'])}`"

    return ", ".join(shown(*each) for each in schema.get("properties", {}).items())
