"""The `--tooltrace-*` options, each also an ini key. Loaded by every pytest run, so it imports nothing."""

import argparse

import pytest

from tooltrace_pytest.api.defaults import RESULTS_FOLDER

# Name, placeholder and help. The values are checked in `settings.py`.
_LISTS = [
    ("agent", "NAME", "a registered agent or module:callable, or LABEL=NAME; repeat for several (default: scripted)"),
    ("matrix", "KEY=A,B", "run every task with each of these values in the agent's config; repeat for more keys"),
    ("task", "ID", "run only these tasks"),
    ("pack", "NAME", "add an installed pack; 'builtin' adds all of ours, and 'smoke' a quick few"),
    ("path", "PATH", "take tasks from this file or folder in place of packs/"),
    ("report", "FILE", "write a report: .html, .md, .json, .csv or .xml; repeat for several"),
    ("allow-plugin", "DIST", "a distribution that a trust profile lets in; only `tooltrace` can enforce it"),
    ("allow-env", "NAME", "a variable that tasks from outside the project may ask for in env_allowlist"),
    ("varies", "PATTERN", "text that is new in every run: a kind such as uuid or time, or a regular expression"),
    ("parallel-database", "KIND", "a kind of database, such as redis, that trials may use at the same time"),
    ("public-keys", "KEYS", "keys of the configs whose text is no secret, and so is stored as it is"),
]
_VALUES = [
    ("agent-config", "JSON", "the agent's config: a JSON object, or =@FILE"),
    ("judge-model", "JSON", "the model that answers tasks' judges: a model agent's config, or =@FILE"),
    ("user-model", "JSON", "the model that plays tasks' users: a model agent's config, or =@FILE"),
    ("runs", "N", "trials of each task (default: 1)"),
    ("trial", "N", "run only trial N of each task, counted from 0; give the sweep's seed too"),
    ("concurrency", "N", "trials in flight, over all workers (default: 8)"),
    ("executor", "NAME", "where your Python runs: auto, fresh (an interpreter a trial) or shared (default: auto)"),
    ("cluster", "ADDRESS", "run the trials on this Dask cluster"),
    ("sandbox", "NAME", "where commands run: auto, bubblewrap, landlock, docker or local (default: auto)"),
    ("trust", "PROFILE", "permissive, guarded or isolated; only `tooltrace` can enforce the last two"),
    ("image", "IMAGE", "the container image for tasks that name none"),
    ("out", "DIR", f"where bundles go (default: {RESULTS_FOLDER}/)"),
    ("limit", "N", "run only the first N tasks, by id or as shuffled"),
    ("seed", "N", "fixes the shuffle and each trial's seed (default: random, or 0 with shards)"),
    ("shard", "I/N", "run slice I of N, counted from 0"),
    ("budget", "USD", "stop the sweep at this cost"),
    ("max-tokens", "N", "end a trial that has used more tokens"),
    ("max-cost", "USD", "end a trial that has cost more"),
    ("min-pass-rate", "RATE", "the share of its trials that a task must pass (default: 1, or none under a gate)"),
    ("min-success-rate", "RATE", "judge the sweep by its overall rate, not task by task"),
    ("baseline", "SOURCE", "judge the sweep against this baseline's name, file, address or results folder"),
    ("metrics", "NAMES", "the metrics and scores that the baseline gate judges (default: every metric but wall_ms)"),
    ("confirm-runs", "N", "the most trials that the baseline gate adds to a task that looks worse (default: 30)"),
    ("coverage-floor", "RATE", "the share of trials that a green sweep must measure (default: 0.9)"),
]
_SWITCHES = [
    ("shuffle", "order tasks by the seed"),
    ("sequential", "run in rounds, and stop once the baseline gate has its answer"),
    ("require-conclusive", "fail the baseline gate when it is undecided too"),
    ("run-code", "offer the model only run_code, in which each of a task's tools is a function"),
    ("allow-network", "give the network to the containers of tasks that ask for it, as Harbor's do"),
    ("record", "keep the model's replies in the bundles, for --tooltrace-replay and --tooltrace-reuse"),
    ("reuse", "take each reply from the baseline's recording for as long as the requests are the same"),
    ("skip-waits", "give reused replies at once; only for an agent with no deadlines or races of its own"),
]
_SWEEPS = [
    ("resume", "run the missing and errored trials of a sweep (default: the latest)"),
    ("replay", "run a recorded sweep again without its model; give its id or folder (default: the latest)"),
]
LIST_NAMES = [name.replace("-", "_") for name, _, _ in _LISTS]
NAMES = [name.replace("-", "_") for name, *_ in (*_LISTS, *_VALUES, *_SWITCHES, *_SWEEPS)]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tooltrace", "measuring tool-using agents")
    for name, placeholder, text in (*_LISTS, *_VALUES):
        action = "append" if name.replace("-", "_") in LIST_NAMES else "store"
        group.addoption(f"--tooltrace-{name}", action=action, metavar=placeholder, help=text)
    for name, text in _SWITCHES:
        group.addoption(f"--tooltrace-{name}", action="store_const", const="true", help=text)
    for name, text in _SWEEPS:
        group.addoption(f"--tooltrace-{name}", nargs="?", const="latest", metavar="SWEEP", help=text)
    group.addoption("--tooltrace-audit", action="store_true", help="prove each task's grader, and run no agent")
    group.addoption("--tooltrace-launched", action="store_true", help=argparse.SUPPRESS)
    for name in NAMES:
        parser.addini(f"tooltrace_{name}", f"default for --tooltrace-{name.replace('_', '-')}")
    parser.addini("tooltrace_packs", "the project's task folders (default: packs)", type="args", default=["packs"])
