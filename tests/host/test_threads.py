import asyncio
import threading
from contextvars import ContextVar

import pytest

from tooltrace_pytest.host.threads import in_thread, off_loop


def test_a_call_sees_its_callers_context_and_cannot_hold_up_the_exit():
    trial = ContextVar("trial")
    trial.set("ours")
    assert in_thread(lambda: (trial.get(), threading.current_thread().daemon)).result(60) == ("ours", True)


def test_no_call_waits_for_a_free_thread():
    everyone = threading.Barrier(100)

    async def meet():
        return await asyncio.gather(*(off_loop(everyone.wait, 60) for _ in range(100)))

    assert sorted(asyncio.run(meet())) == list(range(100))


def test_a_stop_iteration_is_an_error_and_no_hang():
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(asyncio.wait_for(off_loop(next, iter(())), 60))
