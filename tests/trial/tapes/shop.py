"""A shop's project whose agent refunds orders, and a seeded, flaky model for it."""

import json
import re
from random import Random

from tests.projects import model
from tests.scripted_server import USAGE, call, calls, streamed, text
from tests.trial.frameworks.support import point_at
from tooltrace_pytest.results.bundles.store import Bundle

AGENTS = ["model", "openai_agents"]
PRICE = {"input": 100, "output": 500}
CALL_USD = (USAGE["prompt_tokens"] * PRICE["input"] + USAGE["completion_tokens"] * PRICE["output"]) / 1e6
SHOP = '''
PROMPT = "Help the shop's customers."
ledger = []


def get_order(order: str) -> str:
    """Look an order up."""
    note = ""
    return f"{order} cost 1250 cents.{note}"


def refund(order: str, cents: int) -> str:
    """Refund an order."""
    paid = cents
    ledger.append((order, paid))
    return "Refunded."
'''
CHANGES = {
    "none": ("", ""),
    "refactoring": ("ledger.append((order, paid))", "ledger.extend([(order, paid)])"),
    "wrong amount": ("paid = cents", 'paid = cents * 10 if order == "A1" else cents'),
    "tool output": ('note = ""', 'note = " Or was it dollars?" if order in ("A1", "A2") else ""'),
    "prompt": ("Help the", "Please help the"),
}
_CONFTEST = """
import shop


def refunded(order: str):
    return shop.ledger == [(order, 1250)]


def pytest_tooltrace_tools():
    return [shop.get_order, shop.refund]


def pytest_tooltrace_scorers():
    return [refunded]
"""
_FRAMEWORK_AGENT = """
import shop
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

tools = [function_tool(shop.get_order), function_tool(shop.refund)]
model = OpenAIChatCompletionsModel("stand-in", AsyncOpenAI())
agent = Agent("support", instructions=shop.PROMPT, model=model, tools=tools)


def ask(message):
    return Runner.run_sync(agent, message).final_output
"""
_TEST = """
import pytest
import shop
from support import ask


@pytest.mark.tooltrace
@pytest.mark.parametrize("order", [f"A{{number}}" for number in range({tasks})])
def test_refund(order):
    ask(f"Refund order {{order}}.")
    assert shop.ledger == [(order, 1250)]
"""


def flaky_model(seed, slip=0.15, slip_if_confused=0.5):
    """It looks the order up and refunds it, now and then by the wrong amount."""
    random = Random(seed)

    def reply(request):
        messages = request["messages"]
        order = re.search(r"A\d+", next(each["content"] for each in messages if each["role"] == "user"))[0]
        results = [each["content"] for each in messages if each["role"] == "tool"]
        if not results:
            return calls(call("get_order", order=order))
        if len(results) > 1:
            return text("Done.")
        slips = random.random() < (slip_if_confused if "dollars" in results[0] else slip)
        return calls(call("refund", order=order, cents=12 if slips else 1250))

    return lambda request: streamed(reply(request)) if request.get("stream") else reply(request)


class Shop:
    def __init__(self, project, server, agent="model", tasks=3):
        self.project, self.server, self._agent = project, server, agent
        self.change("none")
        if agent == "model":
            project.write("conftest.py", _CONFTEST)
            for number in range(tasks):
                check = {"type": "refunded", "params": {"order": f"A{number}"}, "description": "the right refund"}
                task = {"id": f"shop/a{number}", "category": "shop", "objective": f"Refund order A{number}."}
                task |= {"allowed_tools": ["get_order", "refund"], "assertions": [check]}
                project.write(f"packs/shop/a{number}.yaml", json.dumps(task))
        else:
            project.write("support.py", _FRAMEWORK_AGENT)
            project.write("test_shop.py", _TEST.format(tasks=tasks))
            point_at(project, server)
        project.write("pytest.ini", "[pytest]\npythonpath = .\n")

    def change(self, change):
        """By its name, or as the old and the new text."""
        self.source = SHOP.replace(*CHANGES.get(change, change))
        self.project.write("shop.py", self.source)
        for cached in self.project.root.glob("__pycache__/shop.*"):  # An edit within a second may keep its size.
            cached.unlink()

    def sweep(self, *flags, runs=5, **config):
        """The run, with the number of model calls that it made as `calls`."""
        if self._agent == "model":
            prompt = re.search('PROMPT = "(.*)"', self.source)[1]
            agent = model(self.server, system_prompt=prompt, price=PRICE, **config)
        else:
            agent = [f"--tooltrace-agent-config={json.dumps({'model_prices': {'stand-in': PRICE}})}"]
        before = len(self.server.requests)
        finished = self.project.sweep(*agent, f"--tooltrace-runs={runs}", *flags)
        finished.calls = len(self.server.requests) - before
        return finished

    def record(self, *flags, **options):
        recorded = self.sweep("--tooltrace-record", *flags, **options)
        made = self.project.cli("baseline", "--name", "main", "--force")
        assert made.code == 0, (recorded, made)
        return recorded

    def reuse(self, *flags, **options):
        """As `sweep`, with the report as `report`."""
        finished = self.sweep("--tooltrace-baseline=main", "--tooltrace-reuse", *flags, **options)
        finished.report = self.project.report()
        return finished

    def latest_results(self):
        sweep_id = self.project.report()["run_id"]
        return [Bundle(path).result for path in sorted(self.project.results_folder.glob(f"*{sweep_id}*.tooltrace"))]
