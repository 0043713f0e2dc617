"""What the audit cannot show of the context and screenshot tasks: that the answer is in what a model is sent."""

import base64
import json
import re

import pytest

from tests.packs.library import ROOT
from tests.projects import model
from tests.scripted_server import ScriptedServer, by_turn, call, calls, text
from tests.tasks.support import BUILT_INS
from tooltrace_pytest.tasks.loader import load_task

SIZES = (1, 4, 16, 64)
CHARACTERS_PER_TOKEN = 3.3  # Of the diaries, by GPT-2's tokenizer.


def context_file(size):
    return ROOT / f"packs/long-context/context-scale-{size}k.yaml"


def read_diary(diary, customer):
    """The order's last state and where its entries stand, from the text alone."""
    places = []

    def find(pattern):
        (found,) = re.finditer(pattern, diary)
        places.append(found.start() / len(diary))
        return found.groups()

    ordered, first = find(rf"{customer} ordered (\d+) cartons.* consignment (\w+)")
    (label,) = find(rf"label on {first} .* is (\w+)")
    (driver,) = find(rf"asked (\w+) to drive consignment {first}")
    (driver,) = find(rf"{driver} has gone .* and (\w+) takes over")
    (count,) = find(rf"(\w+): We found \d+ crushed cartons in {label}")
    (crushed,) = find(rf"correction to entry {count}.* (\d+)")
    (bay,) = find(rf"moved all of {label} to bay (\d+)")
    (move,) = find(rf"(\w+): Rain .* {label}")
    find(f"Entry {move} was made in error")
    (added,) = find(rf"{customer} rang to ask for (\d+)")
    cartons = int(ordered) - int(crushed) + int(added)
    return {"consignment": label, "cartons": cartons, "bay": int(bay), "driver": driver}, places


def test_the_context_tasks_differ_only_in_size():
    own = r"(?m)^(#|id:|version:|name:|difficulty:|tags:|  consignments:|  context_chars:).*\n"
    assert len({re.sub(own, "", context_file(size).read_text()) for size in SIZES}) == 1


@pytest.mark.parametrize("size", SIZES)
def test_a_context_task_has_its_size_and_an_answer_spread_through_it(size):
    task = load_task(context_file(size), BUILT_INS).task.drawn(size)
    parts = list(task.starting_workspace.values())
    diary = "".join(parts)
    assert len(diary) / CHARACTERS_PER_TOKEN == pytest.approx(size * 1000, rel=0.1)
    assert max(map(len, parts)) < 32_000
    order, places = read_diary(diary, re.search("order of (.*) stand", task.objective)[1])
    assert order == task.assertions[0].params["expected"]
    assert max(places) - min(places) > 0.75


def test_the_screenshot_reaches_a_model_and_its_code_is_in_no_text(project):
    path = ROOT / "packs/multimodal/read-error-code-from-screenshot.yaml"
    task = load_task(path, BUILT_INS).task
    (step,) = task.metadata.scripted_script
    with ScriptedServer(by_turn(calls(call(step.tool, **step.args)), text("Done."))) as server:
        run = project.cli("benchmark", f"--task={task.id}", *model(server, "--"))
    assert [result.success for result in project.results()] == [True], run
    sent = json.dumps(server.requests[0])
    assert f"data:image/png;base64,{base64.b64encode(task.attachments[0].content).decode()}" in sent
    assert step.args["content"] not in sent
