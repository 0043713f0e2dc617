import json
from collections import Counter
from pathlib import Path

import pytest

from tests.benchmarks.slips import outcomes
from tooltrace_pytest.api.results import ScoredAssertion
from tooltrace_pytest.api.traces import TraceEvent
from tooltrace_pytest.results.alignment import Conduct, aligned
from tooltrace_pytest.results.slips import find_slip


def trial(prompt, *calls, missed=None, inputs=None, **facts):
    """Each call is its tool and arguments, then perhaps its output and its status."""
    events = [("task_start", {"prompt": prompt})]
    for tool, args, *rest in calls:
        output, status = [*rest, *["", "ok"][len(rest) :]]
        events += [
            ("tool_request", {"tool": tool, "args": args}),
            ("tool_result", {"output": output, "status": status}),
        ]
    conduct = Conduct.of_events([TraceEvent(timestamp=None, seq=1, type=kind, payload=each) for kind, each in events])
    conduct.inputs = inputs or prompt
    sides = dict(zip(("detail", "expected", "found"), missed or (), strict=False))
    conduct.missed = [ScoredAssertion(key="it", type="check", score=0, weight=1, **sides)]
    vars(conduct).update(facts)
    return conduct


def refunding(number, *, cents=None, say="Done.", more=(), until=None, **facts):
    order, owed = f"ORD-{number}", 100 * number + 7
    calls = [
        ("get_order", {"order": order}, f"It cost {owed}."),
        *more,
        ("refund", {"order": order, "cents": cents or owed}),
        ("tell", {"message": say}),
    ]
    return trial(f"Refund {order}.", *calls[:until], **facts)


PASSES = [refunding(number, say=say) for number, say in ((1, "Sent."), (2, "All paid."), (3, "Refunded."))]


def test_what_follows_from_a_trials_own_prompt_or_results_is_no_difference():
    failing = refunding(4, say="Sent.")
    assert [pair.relation for pair in aligned(PASSES[0], failing)] == ["own values", "own values", "same"]
    assert find_slip(failing, PASSES) is None


def test_a_value_that_it_was_never_given_is_marked():
    slip = find_slip(refunding(4, cents=507), PASSES)
    assert (slip.at, slip.title) == (1, "The failing trial gave refund a wrong value for cents")


@pytest.mark.parametrize("passes", [PASSES, PASSES[:1]])
def test_other_wording_or_a_mistake_that_was_mended_is_not_marked(passes):
    mended = [("get_order", {"order": "ORD-48216"}, "", "error"), ("get_order", {"order": "ORD-48213"})]
    misnamed = [("get_orders", {"order": "ORD-4"}, "", "denied"), ("get_order", {"order": "ORD-4"})]
    assert find_slip(refunding(4, say="Your money is on its way."), passes) is None
    assert find_slip(refunding(48213, more=mended), passes) is None
    assert find_slip(refunding(4, more=misnamed), passes) is None


def test_a_stop_is_marked_where_it_happened_unless_a_crash_or_a_limit_explains_it():
    slip = find_slip(refunding(4, until=1), PASSES)
    assert (slip.at, slip.tool, slip.title) == (1, "refund", "The failing trial stopped before it called tell")
    assert find_slip(refunding(4, until=1, was_cut_short=True), PASSES) is None


def test_a_call_too_many_is_marked_if_the_passes_all_agree():
    twice = refunding(4, more=[("refund", {"order": "ORD-4", "cents": 407})])
    assert find_slip(twice, PASSES).title == "Only the failing trial called refund"
    assert find_slip(twice, [*PASSES, refunding(5, more=[("get_order", {"order": "ORD-5"})])]) is None


def test_one_pass_with_the_same_inputs_marks_a_sole_difference_but_not_one_of_several():
    passing = refunding(4)
    assert find_slip(refunding(4, cents=4), [passing]).at == 1
    assert find_slip(refunding(4, cents=4, say="Paid."), [passing]) is None
    assert find_slip(refunding(4, cents=4, answer="No."), [passing]) is None


def test_an_item_that_a_loop_left_out_is_told_from_the_assertion():
    def closing(*tickets, of=None, **facts):
        listed = ("list", {}, " ".join(of or tickets))
        return trial(f"Close {listed[2]}.", listed, *(("close", {"ticket": each}) for each in tickets), **facts)

    passes = [closing("T-1"), closing("T-2", "T-3"), closing("T-4", "T-5", "T-6")]
    slip = find_slip(closing("T-7", of=["T-7", "T-8"], missed=("the state differs at T-8", "closed", "open")), passes)
    assert (slip.is_left_out, slip.tool, "T-8" in slip.evidence) == (True, "close", True)


def test_in_real_families_the_planted_slip_is_marked_and_no_correct_call(project):
    project.write("pytest.ini", f"[pytest]\npythonpath = {Path(__file__).parents[2]}\n")
    config = json.dumps({"clean": 3, "kinds": ["garble", "garble", "skip"], "varies": True})
    agent = ["--agent=tests.reports.viewer.one_slip:OneSlip", f"--agent-config={config}", "--public-keys=kinds"]
    tasks = "--task=refunds/split-tender,refunds/gateway-timeout,tickets/late-reply-credits"
    project.cli("benchmark", *agent, tasks, "--runs=20", "--seed=0")
    found = sum(outcomes(project.results_folder).values(), Counter())
    assert found["a correct call"] == 0
    assert found["the slip"] >= max(8, 0.9 * found.total())
