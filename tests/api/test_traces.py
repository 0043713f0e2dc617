import pytest

from tooltrace_pytest import ToolCallFailed, ToolResult


@pytest.mark.parametrize(
    ("output", "is_json", "value"), [("[1]", True, [1]), ("[1]", False, "[1]"), ("[1", True, "[1")]
)
def test_a_value_is_parsed_if_it_is_whole_json(output, is_json, value):
    assert ToolResult(output=output, is_json=is_json).value() == value


def test_a_failed_call_has_no_value():
    with pytest.raises(ToolCallFailed, match="no such order"):
        ToolResult(ok=False, error="no such order").value()
