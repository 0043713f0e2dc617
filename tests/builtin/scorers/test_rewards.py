"""Reading a verifier's reward. `tests/extras/importers/test_harbor_containers.py` runs real verifiers."""

import asyncio
from unittest.mock import create_autospec

import pytest
from pydantic import ValidationError

from tests.projects import task_data
from tooltrace_pytest.api.sandboxes import CommandResult, TaskContainer, VerifierRun
from tooltrace_pytest.api.scorers import CannotCheck, ScoreContext
from tooltrace_pytest.api.tasks import TaskDefinition
from tooltrace_pytest.builtin.scorers.rewards import verifier_reward


def reward(txt=None, json=None, *, key=None, test="", timed_out=False):
    task = TaskDefinition(**task_data(image="any", container={"verifier": {"files": {"test.sh": test}}}))
    logs = {name: text.encode() for name, text in {"reward.txt": txt, "reward.json": json}.items() if text is not None}
    sandbox = create_autospec(TaskContainer, instance=True)
    sandbox.verify.return_value = VerifierRun(CommandResult(0, timed_out=timed_out), logs)
    return asyncio.run(verifier_reward(ScoreContext(task, None, sandbox), key)).score


@pytest.mark.parametrize(
    ("files", "score"),
    [
        ({"txt": "1\n"}, 1),
        ({"txt": "\ufeff 1.0\r\n"}, 1),
        ({"txt": "0"}, 0),
        ({"txt": "0.99999"}, 0.99999),
        ({"json": '{"accuracy": 0.5}'}, 0.5),
        ({"json": '{"reward": 1, "seconds": 80}'}, 1),
        ({"json": '{"a": 1, "b": 0}', "key": "b"}, 0),
        ({"txt": "0", "json": '{"reward": 1}', "test": "grade > /logs/verifier/reward.json"}, 1),
        ({"txt": "0", "json": '{"reward": 1}', "test": "echo 0 > /logs/verifier/reward.txt"}, 0),
    ],
)
def test_the_reward_is_the_score(files, score):
    assert reward(**files) == score


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, "wrote no reward"),
        ({"txt": "1", "timed_out": True}, "still running after 600 s"),
        *(({"txt": text}, "holds no reward") for text in ("", "pass", "1\n1\n")),
        *(({"txt": text}, "from 0 to 1") for text in ("nan", "inf", "2", "-1")),
        *(({"txt": "1", "json": text}, "holds no reward") for text in ("", "1", "{}", '{"reward": "1"}', "[" * 10**5)),
        ({"json": '{"a": 1, "b": 1}'}, "set the assertion's `key` to one of a, b"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_what_is_no_reward_is_not_measured(files, reason):
    with pytest.raises(CannotCheck, match=reason):
        reward(**files)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({}, "needs an 'image'"), ({"image": "any", "hidden_files": {"a": ""}}, "no workspace, which 'hidden_files'")],
)
def test_a_container_needs_an_image_and_has_no_workspace(fields, reason):
    with pytest.raises(ValidationError, match=reason):
        TaskDefinition(**task_data(container={}, **fields))
