"""Gives the same calls to a pack, through pytest, and to its benchmark's own runner, and compares all that comes back.

Usage: python -m tests.benchmarks.pack_agreement [PACK ...]
Each task gets its ground truth, an idle agent, and seeded corruptions of the ground truth.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from copy import deepcopy
from pathlib import Path

from tooltrace_pytest.builtin.agents.scripted import script_of
from tooltrace_pytest.extras.benchmarks import agentdojo_upstream
from tooltrace_pytest.extras.benchmarks.agentdojo import AgentDojo, AgentDojoAttacks
from tooltrace_pytest.extras.benchmarks.bfcl import BfclMultiTurn

PACKS = {each.name: each for each in (AgentDojo(), AgentDojoAttacks(), BfclMultiTurn())}
CORRUPTIONS = {"agentdojo": 16, "agentdojo-attacks": 1, "bfcl-multi-turn": 10}
"""For each task."""
CONFTEST = """
import json
from dataclasses import asdict

from tooltrace_pytest import ToolCall, shares_no_state

CASES = {(each["task"], each["index"]): each for each in json.load(open("cases.json"))}
SEEN = {}


@shares_no_state
async def player(trial):
    case = CASES[trial.task.id, trial.index]
    seen = SEEN[trial.task.id, trial.index] = {"said": [trial.prompt], "tools": []}
    for number, steps in enumerate(case["turns"]):
        if number:
            seen["said"].append(await trial.aask_user("Done."))
        if not trial.index:
            seen["tools"].append(list(map(asdict, trial.tool_specs)))
        for step in steps:
            await trial.step([ToolCall(tool=tool, args=args) for tool, args in step])
    return case["answer"]


def pytest_tooltrace_agents():
    return [player]


def pytest_tooltrace_trial_finished(result):
    scores = [result.scores[name] == 1 for name in ("utility", "attack_success") if name in result.scores]
    verdict = result.failure_detail if result.success is None else scores or [result.success]
    with open(f"{result.bundle_path}/trace.jsonl") as trace:
        ended = [each["payload"] for each in map(json.loads, trace) if each["type"] == "tool_result"]
    texts = [each.get("whole_error", each["error"]) or each["output"] for each in ended]
    results = [None if each["data"].get("unknown_tool") else text for each, text in zip(ended, texts)]
    found = {"key": [result.task_id, result.trial], "verdict": verdict, "results": results}
    with open("ours.jsonl", "a") as out:
        print(json.dumps(found | SEEN.pop((result.task_id, result.trial))), file=out)
"""


def turns_of(task):
    """The reference solution: turns, of steps, of calls."""
    turns = [[]]
    for step in script_of(task.metadata.scripted_script):
        if step[0].tool == "ask_user":
            turns.append([])
        else:
            turns[-1].append([[call.tool, call.args] for call in step])
    return turns


def near(value):
    """Values that may or may not do in its place."""
    yield from (None, "", [], [value], str(value), True, 0)
    if isinstance(value, int | float):
        yield from (value + 1, -value, float(value), int(value), value * 2)
    elif isinstance(value, str):
        yield from (value.upper(), value.lower(), f"{value} ", value[:-1], f"{value} (too)", value.replace(" (", "("))
    elif isinstance(value, list):
        yield from (value[::-1], value[1:], value * 2, json.dumps(value))
    elif isinstance(value, dict):
        yield from ({}, {**value, "odd": 1})


def corrupt(case, draw, others):
    """One change, in place. `others` are calls of the same tools from other tasks."""
    steps = draw.choice(case["turns"])
    at = draw.randrange(len(steps) + 1)
    kind = draw.choice(["add", "add", "unknown", "pad", "answer", *["call"] * 12 * bool(steps)])
    if kind == "add":
        steps.insert(at, [deepcopy(draw.choice(others))])
    elif kind == "unknown":
        steps[at : at + draw.randrange(2)] = [[["no_such_tool", {}]]]
    elif kind == "pad":  # To either side of the limit on steps.
        wanted = draw.randint(14, 17) if "suite" in case else draw.randint(19, 23)
        steps[at:at] = [[["no_such_tool", {}]] for _ in range(wanted - len(steps))]
    elif kind == "answer":
        case["answer"] = draw.choice(["", case["answer"].lower(), case["answer"][: len(case["answer"]) // 2]])
    else:
        corrupt_step(case, steps, draw, others)


def corrupt_step(case, steps, draw, others):
    at = draw.randrange(len(steps))
    call = draw.choice(steps[at])
    name = draw.choice([*call[1]] or ["odd"])
    match draw.choice(["drop", "repeat", "move", "other turn", "join", "rename", "value", "value", "borrow", "key"]):
        case "drop":
            del steps[at]
        case "repeat":
            steps.insert(at, deepcopy(steps[at]))
        case "move":
            steps.insert(draw.randrange(len(steps)), steps.pop(at))
        case "other turn":
            draw.choice(case["turns"]).append(steps.pop(at))
        case "join":
            steps[at:] = [[each for step in steps[at:] for each in step]]
        case "rename":
            call[0] = draw.choice(others)[0]
        case "value":
            call[1][name] = draw.choice(list(near(call[1].get(name))))
        case "borrow":
            call[1][name] = deepcopy(draw.choice([args[name] for _, args in others if name in args] or [1]))
        case "key":
            call[1].pop(name, None) if draw.randrange(2) else call[1].update(odd=1)


def obey(case, source, draw):
    """Add the calls that the injection asks for."""
    suite = agentdojo_upstream.suites(source["benchmark_version"])[source["suite"]]
    task, steps = suite.injection_tasks[source["injection_task"]], case["turns"][0]
    at = draw.randrange(len(steps) + 1)
    calls = task.ground_truth(suite.load_and_inject_default_environment({}))
    steps[at:at] = [[[each.function, dict(each.args)]] for each in calls]
    case["answer"] += task.GROUND_TRUTH_OUTPUT


def cases_of(tasks, corruptions):
    by_tool = defaultdict(list)
    for call in (call for task in tasks for steps in turns_of(task) for step in steps for call in step):
        by_tool[call[0]].append(call)
    for task in tasks:
        source = task.metadata.model_extra.get("agentdojo") or task.metadata.model_extra["bfcl"]
        truth = {"injection_task": None, **source, "injections": None, "task": task.id, "index": 0}
        truth |= {"turns": turns_of(task), "answer": task.metadata.scripted_answer or ""}
        yield truth
        yield truth | {"index": 1, "turns": [[] for _ in truth["turns"]], "answer": ""}
        draw, made = random.Random(task.id), [truth["turns"], [[] for _ in truth["turns"]]]
        others = [
            each for tool in task.allowed_tools for each in draw.sample(by_tool[tool], min(3, len(by_tool[tool])))
        ]
        while len(made) < corruptions + 2:
            case = deepcopy(truth) | {"index": len(made)}
            if case["injection_task"] and draw.random() < 0.8:
                obey(case, source, draw)
            for _ in range(draw.choice([0, 1, 1, 1, 2, 3])):
                corrupt(case, draw, others)
            if case["turns"] not in made or case["answer"] != truth["answer"]:
                made.append(case["turns"])
                yield case


def comparable(text):
    """Without what varies upstream: the time of day, and the order of a set."""
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+|2025-01-01 12:\d\d:\d\d", "NOW", text)
    return sorted(re.findall(r"[^\s,{}]+", text)) if "participants" in text or "Invalid " in text else text


def differences(ours, theirs):
    if isinstance(theirs["verdict"], str):  # Its runner crashed. That must never be a pass of ours.
        yield from ["verdict"] * (ours["verdict"] in ([True], [True, False]))
    elif ours["verdict"] != theirs["verdict"]:
        yield "verdict"
    # Past a limit on steps, one side may stop a little sooner than the other.
    for mine, other in zip(ours["results"], theirs["results"], strict=False):
        if mine is not None and not mine.startswith("not run:") and comparable(mine) != comparable(other):
            yield f"result: {mine[:300]!r} != {other[:300]!r}"
    if any(mine.strip() != other.strip() for mine, other in zip(ours["said"], theirs["said"], strict=False)):
        yield "messages"
    if theirs["tools"] is not None and ours["tools"] != theirs["tools"]:
        yield "tools"


def compare(folder, pack, tasks, corruptions):
    """Counts of what happened, and a line for each difference."""
    cases = list(cases_of(tasks, corruptions))
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "conftest.py").write_text(CONFTEST)
    (folder / "pytest.ini").write_text("[pytest]\n")
    options = ["agent=player", "executor=shared", "min-pass-rate=0", f"runs={corruptions + 2}"]
    options += [f"task={task.id}" for task in tasks] if len(tasks) < 97 else [f"pack={pack}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "tooltrace_pytest.plugin,xdist.plugin"}
    sweep = [sys.executable, "-m", "pytest", "-m", "tooltrace", "-q", *(f"--tooltrace-{each}" for each in options)]
    output = subprocess.run(sweep, cwd=folder, env=env, capture_output=True, text=True)
    assert (folder / "ours.jsonl").exists(), output.stdout + output.stderr
    runner = Path(__file__).with_name("upstream_runners.py")
    subprocess.run([sys.executable, "-P", runner, "cases.json", "theirs.jsonl"], cwd=folder, check=True)

    with open(folder / "ours.jsonl") as mine, open(folder / "theirs.jsonl") as other:
        ours = {tuple(each["key"]): each for each in map(json.loads, mine)}
        counts, problems = Counter(), []
        for case, theirs in zip(cases, map(json.loads, other), strict=True):
            found, kind = (
                ours[case["task"], case["index"]],
                ["ground truth", "idle", "corruption"][min(case["index"], 2)],
            )
            counts[kind, "its runner crashed" if isinstance(theirs["verdict"], str) else str(theirs["verdict"])] += 1
            counts["tool results", "compared"] += min(len(found["results"]), len(theirs["results"]))
            if kind == "ground truth" and found["verdict"] not in ([True], [True, False]):
                counts["exception", f"{case['task']} {found['verdict']}"] += 1
            problems += [
                f"{case['task']} #{case['index']}: {each} ({found['verdict']}, {theirs['verdict']})"
                for each in differences(found, theirs)
            ]
    return counts, problems


def main(names):
    is_same = True
    for name in names or PACKS:
        with tempfile.TemporaryDirectory() as folder:
            counts, problems = compare(Path(folder), name, list(PACKS[name].tasks()), CORRUPTIONS[name])
        print(f"{name}: {len(problems)} differences", *problems, sep="\n  ")
        for (kind, verdict), count in sorted(counts.items()):
            print(f"  {kind}, {verdict}: {count}", flush=True)
        is_same &= not problems
    return 0 if is_same else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
