"""Sends the outbox of webhook deliveries. One is marked only after its answer, so each arrives at least once."""

import asyncio
import hmac
import logging
import threading
import time
from collections.abc import Sequence

import aiohttp
from sqlalchemy import select

from tooltrace_pytest.extras.server.config import Config, offered, secret
from tooltrace_pytest.extras.server.database import Database
from tooltrace_pytest.extras.server.schemas import from_now
from tooltrace_pytest.extras.server.tables import Delivery
from tooltrace_pytest.host.facts import timestamp

RETRY_DELAYS = (1, 10, 60, 300, 1800, 7200, 21600, 43200)
"""Seconds before each further attempt."""
_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.25
_BATCH = 50
_log = logging.getLogger(__name__)


class WebhookSender:
    def __init__(self, config: Config, database: Database, stopping: threading.Event) -> None:
        self._targets = config.webhooks
        self._keys = {name: secret(target.secret_env).encode() for name, target in config.webhooks.items()}
        self._database = database
        self._stopping = stopping

    def work(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._send_due()
            except Exception:
                _log.exception("webhooks could not be sent, and will be tried again")
                self._stopping.wait(20 * _POLL_SECONDS)

    def _send_due(self) -> None:
        waiting = select(Delivery).where(Delivery.status == "pending", Delivery.due_at <= timestamp())
        with self._database.unscoped() as session:
            due = session.scalars(waiting.order_by(Delivery.due_at).limit(_BATCH)).all()
        for sent, answer in zip(due, asyncio.run(self._send_all(due)) if due else (), strict=True):
            with self._database.changing(sent.workspace_id, "") as scope:
                if delivery := scope.find(Delivery, sent.id):
                    _record_attempt(delivery, answer)

    async def _send_all(self, due: Sequence[Delivery]) -> list[int | str]:
        timeout = aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
        async with aiohttp.ClientSession(timeout=timeout, cookie_jar=aiohttp.DummyCookieJar()) as http:
            return await asyncio.gather(*(self._send(http, delivery) for delivery in due))

    async def _send(self, http: aiohttp.ClientSession, delivery: Delivery) -> int | str:
        """The response's status, or why there was none. Never its body or the URL, which callers may not see."""
        if not (target := offered(self._targets, delivery.workspace_id).get(delivery.webhook_id)):
            return "the operator has withdrawn this target"
        now = str(int(time.time()))
        signature = hmac.new(self._keys[delivery.webhook_id], f"{now}.{delivery.body}".encode(), "sha256")
        headers = {
            "Content-Type": "application/json",
            "X-ToolTrace-Delivery": delivery.id,
            "X-ToolTrace-Timestamp": now,
            "X-ToolTrace-Signature": f"sha256={signature.hexdigest()}",
        }
        try:
            async with http.post(str(target.url), data=delivery.body, headers=headers, allow_redirects=False) as answer:
                return answer.status
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__


def _record_attempt(delivery: Delivery, answer: int | str) -> None:
    if isinstance(answer, int) and 200 <= answer < 300:
        delivery.status = "delivered"
    elif delivery.attempts < len(RETRY_DELAYS):
        delivery.due_at = from_now(seconds=RETRY_DELAYS[delivery.attempts])
    else:
        delivery.status = "failed"
    delivery.attempts += 1
    delivery.last_answer = str(answer)
