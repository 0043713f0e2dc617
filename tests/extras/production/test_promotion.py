"""`tooltrace promote-trace`."""

import json
import shutil

import pytest
import yaml

from tests.docs.blocks import EXAMPLES
from tests.extras.production import spans as s
from tests.extras.production.support import WRITES, step, write
from tests.projects import ANSWER_IS_THERE
from tests.tasks.support import BUILT_INS
from tooltrace_pytest.api.errors import UsageError
from tooltrace_pytest.extras.production.promotion.dataset_case import add_case
from tooltrace_pytest.extras.production.promotion.draft_task import draft_task
from tooltrace_pytest.tasks.datasets import read_cases
from tooltrace_pytest.tasks.loader import load_task


def test_a_draft_loads_copies_the_calls_and_invents_nothing(tmp_path):
    source, out = write(tmp_path / "incident", s.export(s.spans_of_the_run())), tmp_path / "packs/draft.yaml"
    answer = draft_task(source, "shop/incident", out)
    task = load_task(out, BUILT_INS).task
    assert (task.objective, task.starting_workspace, task.allowed_tools) == (s.PROMPT, {}, ["find"])
    assert [(each.type, each.params) for each in task.assertions] == [
        ("tool_call_match", {"expected": [{"tool": "find", "args": ["order"]}] * 2, "ordered": False}),
        ("no_failed_calls", {"allow": 1}),
        *(("draft", {"needs": todo}) for todo in answer.todos),
    ]
    words = ["starting_workspace", "outcome", "conftest.py: find", "went wrong"]
    assert [word in todo for word, todo in zip(words, answer.todos, strict=True)] == [True] * 4
    with pytest.raises(UsageError, match="--force"):
        draft_task(source, "shop/incident", out)


def test_a_trace_with_no_prompt_and_no_call_still_makes_a_draft(tmp_path):
    answer = draft_task(write(tmp_path / "incident", [{"content": "Hello."}]), "shop/incident")
    (tmp_path / "draft.yaml").write_text("\n".join(answer.lines()))
    assert load_task(tmp_path / "draft.yaml", BUILT_INS).task.draft_needs
    assert "objective" in answer.todos[2]


def test_a_draft_cannot_pass_until_every_todo_is_done(project):
    draft = draft_task(write(project.root / "incident.json", WRITES), "demo/draft").task
    *kept, workspace, outcome = draft["assertions"]
    stages = {"draft": [workspace, outcome], "half": [ANSWER_IS_THERE, workspace], "done": [ANSWER_IS_THERE]}
    for name, rest in stages.items():
        project.write(
            f"packs/demo/{name}.yaml", yaml.safe_dump({**draft, "id": f"demo/{name}", "assertions": kept + rest})
        )
    project.write("mine.py", "def agent(trial):\n    trial.call('write_file', path='answer.txt', content='42')\n")
    finished = project.sweep("--tooltrace-agent=mine:agent")
    assert project.junit_counts() == {"tests": 3, "failures": 0, "errors": 0, "skipped": 2}, finished
    assert [(result.task_id, result.outcome) for result in project.results()] == [("demo/done", "passed")]


A, B = ("charge", {"order": "A"}), ("charge", {"order": "B"})
INJECTED = [("cut_result", "get_order"), ("timeout", "charge")]
TIMED_OUT = "ReadTimeout: no reply in 30 s"


@pytest.mark.parametrize(
    ("steps", "faults"),
    [
        ([step(A, error=TIMED_OUT), step(A)], ["lost_reply:charge:1"]),
        ([step(A), step(B, error="Tool 'charge' timed out after 5 seconds.")], ["timeout:charge:2"]),
        (
            [step(A, error="HTTP 429"), step(A, error="status 503"), step(A), step(B, error="deadline exceeded")],
            ["rate_limit:charge:1", "tool_failure:charge:1", "timeout:charge:2"],
        ),
        ([step(A, error="oops"), step(A)], ["ambiguous_error:charge:1"]),
        ([step(A, error="not logged in"), step("log_in"), step(A)], []),
        ([step(A, error="no order 504"), step(B, error="unexpected keyword argument 'timeout'")], []),
    ],
)
def test_a_draft_keeps_the_faults_of_the_world_but_not_the_agents_mistakes(tmp_path, steps, faults):
    draft_task(write(tmp_path / "incident", steps), "shop/incident", tmp_path / "draft.yaml")
    assert list(map(str, load_task(tmp_path / "draft.yaml", BUILT_INS).task.perturbations)) == faults


@pytest.fixture
def shop(project):
    """The manual's shop, and the trace of a day on which its hasty agent charged twice."""
    shutil.copytree(EXAMPLES / "double-charge", project.root, dirs_exist_ok=True)
    order, charge = {"order": "A7"}, ("charge", {"order": "A7", "cents": 4200})
    steps = [step(("get_order", order)), step(charge, error=TIMED_OUT), step(charge), step(("send_receipt", order))]
    write(project.root / "incident.json", {"id": "b52", "steps": [{"role": "user", "content": "Charge A7."}, *steps]})
    project.file = project.root / "packs/shop/charge-order.yaml"
    return project


def verdicts(project):
    project.pytest("packs", "--tooltrace-agent=hasty", "--tooltrace-agent=careful")
    return {(result.task_id, result.agent): result.outcome for result in project.results()}


def test_the_finished_draft_fails_the_agent_that_caused_the_incident(shop):
    world = yaml.safe_load(shop.file.read_text())
    draft = draft_task(shop.root / "incident.json", "shop/incident").task
    kept = [each for each in draft["assertions"] if each["type"] != "draft"]
    todos_done = {key: world[key] for key in ("tools", "state", "allowed_tools")}
    shop.file.write_text(yaml.safe_dump({**draft, **todos_done, "assertions": kept + world["assertions"]}))
    assert verdicts(shop) == {("shop/incident", "hasty"): "failed", ("shop/incident", "careful"): "passed"}


def test_a_trials_injected_faults_are_kept_as_they_were(shop):
    faults = [{"kind": kind, "params": {"tool": tool, "call": 1}} for kind, tool in INJECTED]
    shop.file.write_text(yaml.safe_dump(yaml.safe_load(shop.file.read_text()) | {"perturbations": faults}))
    shop.pytest("packs", "--tooltrace-agent=hasty")
    assert draft_task(shop.results_folder, "shop/again").task["perturbations"] == faults


def test_the_added_row_fails_the_agent_that_caused_the_incident(shop):
    shop.write("orders.csv", "id,message\nusual,Charge order A7.\n")
    task = yaml.safe_load(shop.file.read_text()) | {"cases": "../../orders.csv", "objective": "<<= case.message >>"}
    shop.file.write_text(yaml.safe_dump(task))
    added = shop.cli("promote-trace", "incident.json", "--task-id=b52", "--dataset=orders.csv")
    assert added.out == "added the case b52 to orders.csv, with lost_reply:charge:1\n", added
    outcomes = verdicts(shop)
    assert outcomes.pop(("shop/charge-order--b52", "hasty")) == "failed"
    assert list(outcomes.values()) == ["passed"] * 3


def test_the_added_row_fails_a_python_task_too_and_leaves_its_other_rows_as_they_were(shop):
    shop.write("orders.csv", "id,message,charges\nusual,Charge order A7.,1\n")
    shop.write(
        "test_charge.py",
        """
        import pytest
        from tooltrace_pytest import ToolCallFailed, cases, traced

        paid = []

        @traced
        def charge(order: str):
            paid.append(order)

        @pytest.mark.tooltrace(runs=1)
        @cases("orders.csv")
        def test_charge(case):
            try:
                charge("A7")
            except ToolCallFailed:
                charge("A7")
            assert len(paid) == int(case["charges"])
        """,
    )
    assert shop.sweep("test_charge.py").code == 0
    [before] = shop.results()
    add_case(shop.root / "incident.json", shop.root / "orders.csv", ["charges=1"])
    ran = shop.sweep("test_charge.py", "--tooltrace-executor=fresh", "--tooltrace-out=after")
    usual, added = sorted(shop.results(shop.root / "after"), key=lambda result: result.task_id != before.task_id)
    assert (usual.outcome, usual.task_fingerprint, added.outcome) == ("passed", before.task_fingerprint, "failed"), ran
    assert "assert 2 == 1" in ran.out


PROMPT = '=Refund "A-7"; now,\nZoë: no'


@pytest.fixture
def incident(tmp_path):
    return write(
        tmp_path / "t", {"id": "b52", "steps": [{"role": "user", "content": PROMPT}, step(A, error=TIMED_OUT)]}
    )


@pytest.mark.parametrize(
    ("name", "content", "cents"),
    [
        ("d.csv", "\ufeffMessage;cents\r\nhi;1\r\n".encode(), "5"),
        ("d.csv", b"sep=|\nid|message|cents|tooltrace_faults\na|hi|1|", "5"),
        ("d.txt", "message\tcents\r\nhi\t1\r\n".encode("utf-16"), "5"),
        ("d.jsonl", b'{"message": "hi", "cents": 1}', 5),
        ("d.json", json.dumps([{"message": "hi", "cents": 1}], indent=2).encode(), 5),
        ("d.yaml", b"# Cases\n  - message: hi\n    cents: 1\n", 5),
    ],
)
def test_a_row_is_added_in_the_files_own_form_and_disturbs_no_other(tmp_path, incident, name, content, cents):
    [before] = read_cases(dataset := write(tmp_path / name, content))
    add_case(incident, dataset, ["cents=5"])
    kept, added = read_cases(dataset)
    assert (kept.id, repr(kept)) == (before.id, repr(before))
    assert (added.id, added["message"].strip(), added["cents"]) == ("b52", PROMPT, cents)
    assert added["tooltrace_faults"] == "timeout:charge:1"
    saved = dataset.read_bytes()
    assert (saved[:2], b"\r" in saved) == (content[:2], b"\r" in content)
    assert "json" in name or b'"=' not in saved  # Excel would run it.
    with pytest.raises(UsageError, match="the id 'b52' is also that of line"):
        add_case(incident, dataset, ["cents=5"])
    assert dataset.read_bytes() == saved


@pytest.mark.parametrize("name", ["d.csv", "d.tsv", "d.json", "d.jsonl", "d.yaml"])
def test_a_dataset_is_started_if_there_is_none(tmp_path, incident, name):
    add_case(incident, tmp_path / "new" / name)
    [case] = read_cases(tmp_path / "new" / name)
    assert (list(case), case["prompt"].strip()) == (["id", "prompt", "tooltrace_faults"], PROMPT)


@pytest.mark.parametrize(
    ("name", "content", "cells", "message"),
    [
        ("d.csv", "message,the cents,note\nhi,1,\n", [], "add --set 'the cents=VALUE'$"),
        ("d.csv", "message,cents\nhi,1\n", ["cent=5"], "no column 'cent'; did you mean 'cents'"),
        ("d.csv", "message,cents\nhi,1\n", ["cents"], "--set takes COLUMN=VALUE"),
        ("d.csv", "ask\nhi\n", [], "--prompt-column"),
        ("d.yaml", "[{message: hi}]\n", [], "the row was not added"),
        ("d.xlsx", "x\n", [], "save .* as CSV"),
    ],
)
def test_a_row_that_would_be_wrong_is_not_added(tmp_path, incident, name, content, cells, message):
    (dataset := tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=message):
        add_case(incident, dataset, cells)
    assert dataset.read_text() == content
