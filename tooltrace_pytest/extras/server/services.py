"""The parts of one running server."""

import asyncio
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from tooltrace_pytest.extras.server.config import Config
from tooltrace_pytest.extras.server.database import Database
from tooltrace_pytest.extras.server.experiment_queue import ExperimentQueue
from tooltrace_pytest.extras.server.metrics import Metrics
from tooltrace_pytest.extras.server.rate_limit import RateLimit
from tooltrace_pytest.extras.server.result_store import ResultStore
from tooltrace_pytest.extras.server.subprocesses import Catalogue
from tooltrace_pytest.extras.server.webhook_sender import WebhookSender
from tooltrace_pytest.reports.viewer.site import Site

_CACHED_SITES = 8
_CONCURRENT_UNPACKS = 2


class Services:
    def __init__(self, config: Config, database: Database, catalogue: Catalogue) -> None:
        self.config = config
        self.database = database
        self.catalogue = catalogue
        self.stopping = threading.Event()
        self.results = ResultStore(config.data)
        self.site_of = lru_cache(maxsize=_CACHED_SITES)(Site)
        self.experiment_queue = ExperimentQueue(config, database, self.results, self.stopping)
        self.webhook_sender = WebhookSender(config, database, self.stopping)
        self.rate_limit = RateLimit(config.limits.requests_per_minute)
        self.metrics = Metrics(database)
        self.unpacking = asyncio.Semaphore(_CONCURRENT_UNPACKS)
        self.open_streams: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Runs the experiment workers and the webhook sender until the block ends."""
        slots = range(len(self.experiment_queue.slots))
        threads = [threading.Thread(target=self.experiment_queue.work, args=(slot,)) for slot in slots]
        threads.append(threading.Thread(target=self.webhook_sender.work))
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join()
