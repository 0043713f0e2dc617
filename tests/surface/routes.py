"""The server's routes, from its OpenAPI document."""

from functools import cache

from tests.surface.markdown import one_line, table
from tests.surface.schemas import Glossary, Shapes
from tooltrace_pytest.extras.server.app import PAGES, create_app
from tooltrace_pytest.extras.server.config import Config
from tooltrace_pytest.extras.server.metrics import Metrics


@cache
def document():
    return create_app(None).openapi()


def operations():
    for path, methods in document()["paths"].items():
        yield from ((f"{method.upper()} {path}", operation) for method, operation in methods.items())


def metrics():
    return [each for each in vars(Metrics(None)).values() if hasattr(each, "labels")]


def json_of(message):
    return message.get("content", {}).get("application/json", {}).get("schema") or {}


def successes(operation):
    return {status: answer for status, answer in operation["responses"].items() if status < "4"}


def pins():
    shapes = Shapes(document()["components"]["schemas"])
    for route, operation in operations():
        parameters = operation.get("parameters", ())
        required = sorted(each["name"] for each in parameters if each.get("required"))
        yield route, [f"requires {', '.join(required) or 'nothing'}", f"right {operation['x-right']}"]
        yield route, [f"{each['in']} {each['name']}" for each in parameters]
        yield from shapes.pins(f"{route} takes ", json_of(operation.get("requestBody", {})), is_input=True)
        for status, answer in successes(operation).items():
            yield route, [f"answers {status}"]
            yield from shapes.pins(f"{route} gives ", json_of(answer))
    yield (
        "pages",
        [f"{method} {route.path}" for area in PAGES for route in area.router.routes for method in route.methods],
    )
    yield from ((f"metric {each._name}", [each._type, *each._labelnames]) for each in metrics())
    yield from shapes.pins("a refusal ", {"$ref": "Error"})
    for name, hook in document()["webhooks"].items():
        yield from shapes.pins(f"webhook {name} ", json_of(hook["post"]["requestBody"]))
    config = Config.model_json_schema()
    yield from Shapes(config["$defs"]).pins("tooltrace-server.toml ", config, is_input=True)


def page():
    glossary = Glossary(Shapes(document()["components"]["schemas"]))

    def body(message):
        return glossary.words(json_of(message)) if json_of(message) else ", ".join(message.get("content", ()))

    def row(route, operation):
        query = [f"`{each['name']}`" for each in operation.get("parameters", ()) if each["in"] != "path"]
        takes = ", ".join(filter(None, [body(operation.get("requestBody", {})), *query]))
        gives = ", ".join(f"{status} {body(answer)}" for status, answer in successes(operation).items())
        return f"`{route}`", operation["x-right"], takes, gives, one_line(operation.get("description"))

    yield "# Routes"
    yield (
        "[The server](../server.md) says which role has which right, and lists its pages and metrics. "
        "`/openapi.json` has all of this, with each field's limits."
    )
    yield table(("Route", "Right", "Takes", "Gives", "Notes"), [row(*each) for each in operations()])
    posted = ", ".join(body(hook["post"]["requestBody"]) for hook in document()["webhooks"].values())
    yield f"A refusal is an {glossary.words({'$ref': 'Error'})}. A webhook is sent a {posted}."
    yield "## Objects"
    yield from glossary.objects()
