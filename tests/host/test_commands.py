from hypothesis import given
from hypothesis import strategies as st

from tooltrace_pytest.api.sandboxes import TIMED_OUT
from tooltrace_pytest.host.commands import BoundedOutput

LIMIT = 20


def collected(writes):
    output = BoundedOutput(LIMIT)
    for stream, text in writes:
        output.add(stream, text.encode())
    return output


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.text("ab \n", max_size=15))))
def test_the_start_of_each_stream_is_kept_and_all_is_counted(writes):
    result = collected(writes).result(0)
    whole = ["".join(text for stream, text in writes if stream == wanted) for wanted in (1, 2)]
    for kept, written in zip((result.stdout, result.stderr), whole, strict=True):
        assert len(kept) <= LIMIT
        assert written.startswith(kept) if len(written) > LIMIT else kept == written
    assert result.output_bytes == sum(map(len, whole))
    assert result.truncated == (max(map(len, whole)) > LIMIT)


def test_a_command_that_timed_out_has_that_exit_code_whatever_its_own():
    result = collected([(1, "so far")]).result(0, timed_out=True)
    assert (result.exit_code, result.timed_out, result.stdout) == (TIMED_OUT, True, "so far")
