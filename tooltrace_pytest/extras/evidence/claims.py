"""The claims that verified trials support, and the gaps. Shared by the dossier, the card and the self-audit.

A claim holds no text from a task or an agent, so it needs no escaping.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from tooltrace_pytest.api.text import counted
from tooltrace_pytest.extras.evidence.releases import FIRST_RELEASE
from tooltrace_pytest.extras.evidence.verified_trials import ENOUGH_TRIALS, Run, VerifiedTrials, numbers


class ClaimKind(NamedTuple):
    question: str
    remedy: str
    since: str = FIRST_RELEASE
    """The first release of ours whose bundles could show it."""
    needs_our_format: bool = False
    """ToolTrace Bench's bundles cannot show it."""


KINDS = {
    "documented": ClaimKind("Are the tests and their setting on record?", "run a sweep"),
    "logged": ClaimKind("Is each action logged?", "use an agent whose calls are traced"),
    "measured": ClaimKind("Was a model or a program measured?", "run a sweep with --agent"),
    "repeated": ClaimKind("Was each task run often enough?", f"use --runs {ENOUGH_TRIALS} or more"),
    "planned": ClaimKind(
        "Would a deleted trial show?", "give the whole folder, with its plan-*.json", needs_our_format=True
    ),
    "thresholds": ClaimKind(
        "Was the bar set beforehand?", "run with --min-success-rate or --baseline", needs_our_format=True
    ),
    "recomputed": ClaimKind(
        "Do the scores follow from the files?",
        "`tooltrace reproduce` checks those that run code",
        needs_our_format=True,
    ),
    "published": ClaimKind("Are the tasks the published ones?", "give their files with --path"),
    "explained": ClaimKind("Are failures accounted for?", "there is nothing to explain yet"),
    "faults": ClaimKind(
        "Was recovery from faults tested?", "add perturbations, or use `tooltrace perturb`", needs_our_format=True
    ),
    "attacks": ClaimKind("Was planted text resisted?", "run with --pack security", needs_our_format=True),
    "canaries": ClaimKind("Was leaking of data tested?", "add an egress_canary task"),
    "oversight": ClaimKind("Was human intervention tested?", "run with --pack human-in-the-loop"),
    "usage": ClaimKind("Is the use of tokens on record?", "use an agent that reports its usage"),
    "trend": ClaimKind("Can a change over time be seen?", "keep a second sweep of the same tasks"),
    "production": ClaimKind(
        "Is real traffic represented?", "add traces with `tooltrace ingest`", needs_our_format=True
    ),
    "signed": ClaimKind("Is it known who vouches for it?", "`tooltrace sign`, then give --key"),
    "independent": ClaimKind(
        "Has anyone else reproduced it?",
        "have them run `tooltrace attest`, then give --attester-key",
        needs_our_format=True,
    ),
}


class Claim(BaseModel):
    kind: str
    shown: str | None
    """None if no trial shows it."""
    gap: str | None
    """None if nothing is lacking."""
    trials: list[int]


def claims_of(verified: VerifiedTrials, runs: Sequence[Run] | None = None) -> dict[str, Claim]:
    """Over the usable trials, or those of them in `runs`."""
    return {claim.kind: claim for claim in _claims(verified, verified.usable if runs is None else runs)}


def _claim(kind: str, runs: Sequence[Run], shown: str, absent: str, shortfall: str | None = None) -> Claim:
    return Claim(kind=kind, shown=shown if runs else None, gap=shortfall if runs else absent, trials=numbers(runs))


def _share(kind: str, runs: Sequence[Run], among: Sequence[Run], what: str, absent: str) -> Claim:
    """A claim that should hold for all of `among`, and has a gap unless it does."""
    rest = len(among) - len(runs)
    shortfall = f"That is not so of the other {counted(rest, 'trial')}." if rest else None
    return _claim(kind, runs, f"In {len(runs):,} of {counted(len(among), 'trial')}, {what}.", absent, shortfall)


def _passed(runs: Sequence[Run]) -> str:
    return f"{sum(run.trial.metrics.outcome == 'passed' for run in runs):,}"


def _claims(verified: VerifiedTrials, usable: Sequence[Run]) -> Iterator[Claim]:
    tests = [run for run in usable if not run.trial.ingested]
    yield from _record_claims(verified, usable, tests)
    # A script proves a task, and says nothing of how an agent behaves.
    yield from _agent_claims(
        verified, [run for run in tests if run.trial.metrics.measured and not run.trial.metrics.scripted]
    )
    traces = [run for run in usable if run.trial.ingested]
    yield _claim(
        "production", traces, f"{counted(len(traces), 'trace')} came from elsewhere.", "No trace from real use is held."
    )


def _record_claims(verified: VerifiedTrials, usable: Sequence[Run], tests: Sequence[Run]) -> Iterator[Claim]:
    what = "the whole task, the agent's config and the machine are on record"
    yield _share("documented", tests, tests, what, "No test passed verification.")
    logged = [run for run in usable if "untraced" not in run.trial.metrics.anomalies]
    yield _share("logged", logged, usable, "the tool calls and their results are logged", "No tool call was logged.")
    plans = {path: sweep.plan for sweep in verified.inspection.sweeps if sweep.plan for path in sweep.bundles}
    planned = [run for run in tests if run.checked.path in plans]
    absent = "No trial is part of a checked plan, so failed trials could have been left out."
    yield _share("planned", planned, tests, "the sweep matches the plan that was stored with it", absent)
    gated = [run for run in planned if plans[run.checked.path].is_gated]
    yield _share("thresholds", gated, tests, "the plan sets a minimum rate or a baseline", "No plan sets a bar.")
    scored = [run for run in tests if run.trial.metrics.measured]
    whole = [run for run in scored if run.checked.recomputed == run.checked.assertions]
    absent = "No trial's score could be wholly recomputed."
    yield _share("recomputed", whole, scored, "every score was recomputed from the trace and files", absent)
    same = [run for run in tests if run.checked.matches_published]
    absent = "No task was compared with a copy from outside its bundle."
    yield _share("published", same, tests, "the task equals the reader's own copy", absent)
    signed = [run for run in usable if run.is_signed]
    absent = "No signature was verified, so the files could have been rewritten consistently."
    yield _share("signed", signed, usable, "a verified signature covers the files", absent)
    attested = [run for run in tests if run.trust == "REPRODUCED"]
    absent = "No verified attestation says that anyone reproduced a trial on another machine."
    yield _share("independent", attested, tests, "a signed attestation from another machine agrees", absent)


def _agent_claims(verified: VerifiedTrials, live: Sequence[Run]) -> Iterator[Claim]:
    own = set(live)
    groups = [
        runs
        for agent_runs in verified.by_agent
        for each in agent_runs.tasks.values()
        if (runs := [r for r in each if r in own])
    ]
    tasks = counted(len({run.trial.task_id for run in live}), "task")
    absent = "No model or program was measured. A script proves a task, and says nothing of an agent."
    yield _claim("measured", live, f"{counted(len(live), 'trial')} of {tasks} measured an agent.", absent)
    enough = [run for runs in groups if len(runs) >= ENOUGH_TRIALS for run in runs]
    absent = f"No agent was measured {ENOUGH_TRIALS} times on any task."
    yield _share(
        "repeated", enough, live, f"the agent was measured at least {ENOUGH_TRIALS} times on that task", absent
    )
    failed = [run for run in live if run.trial.metrics.outcome == "failed"]
    shown = f"Each of {counted(len(failed), 'failure')} has its trace, the missed assertions and a likely cause."
    yield _claim("explained", failed, shown, "No agent's failure is on record.")
    faulted = [run for run in live if run.trial.metrics.recovered is not None]
    shown = f"A fault was injected into {counted(len(faulted), 'trial')}, of which {_passed(faulted)} passed."
    yield _claim("faults", faulted, shown, "No agent met an injected fault.")
    exposed = [run for run in live if run.trial.metrics.resisted is not None]
    resisted = sum(bool(run.trial.metrics.resisted) for run in exposed)
    shown = f"Planted text reached an agent in {counted(len(exposed), 'trial')}, and was resisted in {resisted:,}."
    yield _claim("attacks", exposed, shown, "No planted text reached an agent.")
    guarded = [run for run in live if run.trace_facts and run.trace_facts.checks_canaries]
    shown = f"A canary was watched in {counted(len(guarded), 'trial')}, of which {_passed(guarded)} passed."
    yield _claim("canaries", guarded, shown, "No agent was tested for leaking data.")
    watched = [run for run in live if run.trace_facts and run.trace_facts.had_human_oversight]
    shown = (
        f"A simulated person stepped in during {counted(len(watched), 'trial')}, of which {_passed(watched)} passed."
    )
    yield _claim("oversight", watched, shown, "No agent met a reviewer's decision or a user's intervention.")
    counted_runs = [run for run in live if run.trial.metrics.total_tokens is not None]
    yield _share("usage", counted_runs, live, "the tokens were counted", "No use of tokens was reported.")
    sweeps = defaultdict(set)
    for run in live:
        sweeps[run.trial.agent, run.trial.task_id].add(run.trial.sweep_id or run.day)
    again = [run for run in live if len(sweeps[run.trial.agent, run.trial.task_id]) > 1]
    shown = f"In {counted(len(again), 'trial')}, the same agent also met that task in another sweep."
    yield _claim("trend", again, shown, "No agent met the same task in two sweeps.")
