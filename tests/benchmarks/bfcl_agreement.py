"""Imports all of BFCL, and gives the same calls to `bfcl_calls` and to BFCL's own checker.

Usage: pip install --no-deps bfcl-eval==2026.3.23 && python -m tests.benchmarks.bfcl_agreement [DATA_FOLDER]
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import yaml

from tooltrace_pytest.api.traces import RecordedCall
from tooltrace_pytest.builtin.scorers.bfcl import OMITTED, ExpectedCall, bfcl_calls
from tooltrace_pytest.extras.importers.bfcl_functions import first_choice
from tooltrace_pytest.extras.importers.command import import_tasks
from tooltrace_pytest.results.bundles.records import read_records

# The checker's table of models imports every provider's SDK. It asks only whether dots were replaced.
_MODELS = defaultdict(lambda: SimpleNamespace(underscore_to_dot=True))
sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(MODEL_CONFIG_MAPPING=_MODELS)


def near(value):
    """Values that may or may not be accepted in its place."""
    yield from (None, "", [], {}, True, 0, 1, [value], str(value))
    if isinstance(value, int | float):
        yield from (not value, value + 1, float(value), int(value))
    elif isinstance(value, str):
        yield from (value.upper(), value + " .-", value + "x", value.replace("'", '"'), value + "\t")
    elif isinstance(value, list) and value:
        yield from (value[::-1], value[:-1], value + value, *([each, *value[1:]] for each in near(value[0])))
    elif isinstance(value, dict):
        yield {**value, "zq": 1}
        for key in value:
            yield from (without(value, key), *({**value, key: each} for each in near(value[key])))


def wrong(value):
    if type(value) in (int, float):
        return value + 7919
    if isinstance(value, list | dict):
        return [*value, "zq"] if isinstance(value, list) else {**value, "zq": 1}
    return f"{value}zq"


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def changed_arguments(args, answer):
    yield "altered", {**args, "zq": 1}
    for name in args:
        yield from (("altered", without(args, name)), ("altered", {**args, name: wrong(args[name])}))
    for name, accepted in answer.items():
        for value in map(first_choice, accepted):
            yield from [("accepted", {**args, name: value})] * (value != OMITTED)
            yield from (("near", {**args, name: each}) for each in near(value))


def cases(reference, answers):
    yield from (("accepted", reference), ("near", reference[::-1]))
    renamed = [("zq", reference[0][1]), *reference[1:]]
    yield from (("altered", calls) for calls in (reference[:-1], reference + reference[:1], renamed))
    for index, ((tool, args), answer) in enumerate(zip(reference, answers, strict=True)):
        for kind, changed in changed_arguments(args, *answer.values()):
            yield kind, [*reference[:index], (tool, changed), *reference[index + 1 :]]


def passes_here(expected, calls):
    context = SimpleNamespace(calls=[RecordedCall(tool, args, "ok", "", None, {}, step=1) for tool, args in calls])
    try:
        bfcl_calls(context, expected).send(None)  # It never waits, and a loop for each case would take minutes.
    except StopIteration as finished:
        return finished.value.score == 1


def by_id(file):
    return {record.content["id"]: record.content for record in read_records(file)}


def main():
    import bfcl_eval
    from bfcl_eval.eval_checker.ast_eval.ast_checker import Language, ast_checker

    data = Path(sys.argv[1]) if sys.argv[1:] else Path(bfcl_eval.__file__).with_name("data")
    records, verdicts = Counter(), Counter()
    for file in sorted(set(data.glob("*.json")) - set(data.glob("*format_sensitivity*"))):  # A list of ids.
        with tempfile.TemporaryDirectory() as out:
            report = import_tasks("bfcl", file, Path(out), None, force=False)
            tasks = [
                yaml.load(Path(each.file).read_bytes(), yaml.CSafeLoader) for each in report.tasks if not each.draft
            ]
        records.update(runnable=len(tasks), draft=len(report.tasks) - len(tasks), refused=len(report.refused))
        if not tasks or "relevance" in file.name:
            continue
        questions, answers = by_id(file), by_id(data / "possible_answer" / file.name)
        for task in tasks:
            source_id = task["metadata"]["imported"]["source_id"]
            functions, truth = questions[source_id]["function"], answers[source_id]["ground_truth"]
            expected = [ExpectedCall(**each) for each in task["assertions"][0]["params"]["expected"]]
            reference = [(step["tool"], step["args"]) for step in task["metadata"]["scripted_script"]]
            for kind, calls in cases(reference, truth):
                there = ast_checker(functions, [dict([each]) for each in calls], truth, Language.PYTHON, file.stem, "")
                here = passes_here(expected, calls)
                verdicts[kind, "DISAGREE" if here != there["valid"] else "both pass" if here else "both fail"] += 1
    print(dict(records), *sorted(verdicts.items()), f"{verdicts.total():,} compared", sep="\n")


if __name__ == "__main__":
    main()
