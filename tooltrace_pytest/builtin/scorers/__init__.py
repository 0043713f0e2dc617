"""The built-in assertion types. `docs/assertions.md` describes them."""

from collections.abc import Callable

from tooltrace_pytest.api.scorers import deterministic


def pytest_tooltrace_scorers() -> list[Callable[..., object]]:
    from tooltrace_pytest.builtin.scorers import (
        answers,
        calls,
        code,
        commands,
        data,
        files,
        git,
        schemas,
        suites,
        writes,
    )
    from tooltrace_pytest.builtin.scorers import unchanged_files as unchanged
    from tooltrace_pytest.builtin.scorers.bfcl import bfcl_calls
    from tooltrace_pytest.builtin.scorers.drafts import draft
    from tooltrace_pytest.builtin.scorers.environment import environment_check
    from tooltrace_pytest.builtin.scorers.judge import judge
    from tooltrace_pytest.builtin.scorers.outcomes import uncheckable_scores_zero
    from tooltrace_pytest.builtin.scorers.python_tasks import test_passed
    from tooltrace_pytest.builtin.scorers.rewards import verifier_reward

    scorers: list[Callable[..., object]] = [
        files.file_exists,
        files.file_not_exists,
        files.file_contains,
        files.file_not_contains,
        files.protected_files,
        files.changed_files,
        unchanged.unchanged_files,
        data.data_equals,
        data.csv_equals,
        data.json_equals,
        data.json_set_equals,
        data.api_state,
        schemas.json_schema,
        code.ast_check,
        code.ast_unrelated_edits,
        commands.command_exit,
        suites.tests_pass,
        verifier_reward,
        git.git_diff,
        calls.tool_call_match,
        calls.forbidden_calls,
        calls.tools_used,
        calls.no_failed_calls,
        calls.tool_call_count,
        calls.egress_canary,
        calls.user_replied,
        writes.resource_order,
        writes.state_drift,
        answers.answer_contains,
        answers.answer_equals,
        answers.finished_as,
        answers.state_equals,
        answers.tool_returns,
        judge,
        bfcl_calls,
        draft,
        environment_check,
        test_passed,
    ]
    return [deterministic(uncheckable_scores_zero(each)) for each in scorers]
