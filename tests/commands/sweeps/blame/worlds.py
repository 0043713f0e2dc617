"""Trials of twenty steps, lost in different ways: as bare chances of passing, and as a project with a model."""

import json
from random import Random

from tests.projects import model
from tests.scripted_server import call, calls, text
from tests.trial.frameworks.support import point_at
from tooltrace_pytest.commands.sweeps.blame.search import StepSearch

STEPS = 20
CHANCES = {
    "one mistake": lambda kept, at: 0.8 * (kept < at),
    "one mistake, which one in twenty recovers from": lambda kept, at: 0.8 if kept < at else 0.05 * (kept < STEPS),
    "one mistake, by an agent that passes half": lambda kept, at: 0.5 * (kept < at),
    "none: every step costs a little": lambda kept, at: 0.8 * (1 - kept / STEPS),
    "none: four slips cost a quarter each": lambda kept, at: 0.2 * ((STEPS - kept + 4) // 5),
    "none: the check is flaky": lambda kept, at: 0.8,
    "none: it is never won": lambda kept, at: 0,
}
"""Of passing, given the steps that are kept and the step of the mistake."""


def simulated(world, seed, most=150):
    """The verdict, the step that was accused, that of the mistake, and the number of continuations."""
    random = Random(f"{world} {seed}")
    at, search, ran = random.randint(1, STEPS), StepSearch(STEPS), []

    def go_on(kept):
        ran.extend(kept := kept[: most - len(ran)])
        return [(each, random.random() < CHANCES[world](each, at)) for each in kept]

    search.add(go_on([STEPS]))
    return *search.run(go_on), at, len(ran)


_WORK = """
from random import SystemRandom

moves = []


def advance(how: str) -> str:
    '''Do the next part of the job.'''
    moves.append(how)
    return "ok"


def is_sound():
    return "reckless" not in moves and SystemRandom().random() < {chance} * (1 - moves.count("sloppy") / {moves})
"""
_CONFTEST = """
import work

def pytest_tooltrace_tools():
    return [work.advance]

def pytest_tooltrace_scorers():
    return [work.is_sound]
"""
_TEST = """
import pytest
import work
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

agent = Agent("worker", model=OpenAIChatCompletionsModel("m", AsyncOpenAI()), tools=[function_tool(work.advance)])


@pytest.mark.tooltrace
def test_job():
    Runner.run_sync(agent, "Do the job.", max_turns=30)
    assert work.is_sound()
"""


class Job:
    """Its model is careful, except at the steps in `planted`. The last step is its answer."""

    def __init__(self, steps=STEPS):
        self.steps, self.planted = steps, {}

    def __call__(self, request):
        step = 1 + sum(each["role"] == "assistant" for each in request["messages"])
        return text("Done.") if step == self.steps else calls(call("advance", how=self.planted.get(step, "careful")))

    def failed_trial(self, project, server, planted, agent="model", chance=0.8):
        """Its bundle."""
        project.write("pytest.ini", "[pytest]\npythonpath = .\n")
        project.write("work.py", _WORK.format(chance=chance, moves=self.steps - 1))
        if agent == "model":
            task = {"id": "demo/job", "category": "demo", "objective": "Do the job.", "max_steps": 30}
            project.write(
                "packs/job.yaml",
                json.dumps(task | {"allowed_tools": ["advance"], "assertions": [{"type": "is_sound"}]}),
            )
            project.write("conftest.py", _CONFTEST)
        else:
            project.write("test_job.py", _TEST)
            point_at(project, server)
        self.planted = planted
        project.sweep("--tooltrace-record", *(model(server) if agent == "model" else ()))
        self.planted = {}
        [bundle] = project.bundles()
        return bundle
