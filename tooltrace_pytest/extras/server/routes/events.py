"""The stream of server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Annotated, Any

from fastapi import Header, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from tooltrace_pytest.extras.server.access_control import Caller, Server, guarded_router, needs
from tooltrace_pytest.extras.server.errors import ApiError
from tooltrace_pytest.extras.server.event_types import EventView
from tooltrace_pytest.extras.server.rights import Right
from tooltrace_pytest.extras.server.tables import Event, User
from tooltrace_pytest.host.facts import timestamp

_POLL_SECONDS = 0.5
_KEEPALIVE_SECONDS = 15
_BATCH = 500
_DATA = {"type": "string", "contentMediaType": "application/json", "contentSchema": EventView.model_json_schema()}
_FRAME = {"type": "object", "properties": {"id": {"type": "string"}, "data": _DATA}}
router = guarded_router()


class EventStream(StreamingResponse):
    media_type = "text/event-stream"
    on_close: Callable[[], None]

    async def __call__(self, *connection: Any) -> None:
        try:
            await super().__call__(*connection)
        finally:
            self.on_close()


@router.get(
    "/events",
    response_class=Response,
    **needs(Right.READ, answers={200: {"content": {"text/event-stream": {"itemSchema": _FRAME}}}}),
)
async def stream_events(
    caller: Caller,
    server: Server,
    last_event_id: Annotated[int | None, Header(ge=0, le=2**53)] = None,
    follow: bool = True,
) -> Response:
    """The events after `Last-Event-ID`, or else from now on. With `follow=false` it ends once it has caught up."""
    newest = await run_in_threadpool(_newest, caller)
    listener = (caller.user.workspace_id, caller.user.id)
    if server.open_streams[listener] >= server.config.limits.streams:
        raise ApiError(429, f"over the limit of {server.config.limits.streams} open streams for one user")
    start = newest if last_event_id is None else min(last_event_id, newest)
    stream = EventStream(_frames(caller, server, start, follow), headers={"X-Accel-Buffering": "no"})
    server.open_streams[listener] += 1
    stream.on_close = lambda: server.open_streams.subtract([listener])
    return stream


async def _frames(caller: Caller, server: Server, seen: int, follow: bool) -> AsyncIterator[str]:
    yield f"id: {seen}\n\n"  # So that a client which is cut off before its first event still resumes from here.
    last_sent = time.monotonic()
    while not server.stopping.is_set() and (events := await run_in_threadpool(_after, caller, seen)) is not None:
        if events:
            yield "".join(
                f"id: {event.seq}\ndata: {EventView.model_validate(event).model_dump_json()}\n\n" for event in events
            )
            seen, last_sent = events[-1].seq, time.monotonic()
        elif not follow:
            return
        elif time.monotonic() - last_sent > _KEEPALIVE_SECONDS:
            yield ": still here\n\n"
            last_sent = time.monotonic()
        else:
            await asyncio.sleep(_POLL_SECONDS)


def _newest(caller: Caller) -> int:
    with caller.reading() as scope:
        return scope.workspace.last_event


def _after(caller: Caller, seen: int) -> Sequence[Event] | None:
    """The next events, or None once the caller's token has been replaced or has expired."""
    with caller.reading() as scope:
        user = scope.find(User, caller.user.id)
        if not user or user.token_hash != caller.user.token_hash or (user.token_expires_at or "") < timestamp():
            return None
        return scope.session.scalars(select(Event).where(Event.seq > seen).order_by(Event.seq).limit(_BATCH)).all()
