"""Limiting each caller's requests."""

import math
import time
from collections import Counter
from collections.abc import Hashable

from tooltrace_pytest.extras.server.errors import ApiError


class RateLimit:
    """A fixed window of a minute. Clearing all counts at its end also bounds the memory."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._counts: Counter[Hashable] = Counter()
        self._window_end = 0.0

    def count(self, caller: Hashable) -> None:
        if (now := time.monotonic()) >= self._window_end:
            self._counts, self._window_end = Counter(), now + 60
        self._counts[caller] += 1
        if self._counts[caller] > self._per_minute:
            wait = {"Retry-After": str(math.ceil(self._window_end - now))}
            raise ApiError(429, f"over the limit of {self._per_minute:,} requests a minute", wait)
