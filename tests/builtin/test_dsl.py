import pytest

from tests.builtin.scorers.trials import validated
from tooltrace_pytest import dsl
from tooltrace_pytest.api.errors import TaskError


def test_a_param_that_is_a_keyword_reaches_the_scorer():
    for built in (
        dsl.unchanged_files(except_=["a"]),
        dsl.unchanged_files(**{"except": ["a"]}),
        dsl.unchanged_files(["*"], ["a"]),
    ):
        assert validated(built.type, **built.params).exceptions == ["a"]
    with pytest.raises(TaskError, match="did you mean 'except'"):
        dsl.unchanged_files(exceptions=["a"])


def test_params_are_stored_under_their_names_in_a_task_file():
    assert dsl.json_schema("a", {"type": "object"}).params == {"path": "a", "schema": {"type": "object"}}
    assert dsl.command_exit("ls", 3).params == {"command": "ls", "expect_code": 3}
