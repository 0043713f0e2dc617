"""Choosing a sweep's tasks and seeds, alike in every process and on every machine."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import chain, repeat
from operator import itemgetter
from typing import TypeVar

T = TypeVar("T")


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(":".join(map(str, parts)).encode()).digest()


def choose(task_ids: Iterable[str], *, limit: int | None, shuffle_seed: int | None) -> list[str]:
    """The first `limit` tasks, by id or in the seed's order.

    A task's rank depends on its own id alone, so adding a task displaces at most one other.
    """
    ranked = sorted(set(task_ids))
    if shuffle_seed is not None:
        ranked.sort(key=lambda task_id: _digest(shuffle_seed, task_id))
    return ranked[:limit]


def shard_of(names: Sequence[str], index: int, count: int) -> list[str]:
    """One of `count` slices that differ in size by at most one."""
    return sorted(set(names))[index::count]


def trial_seed(sweep_seed: int, task_id: str, index: int) -> int:
    """31 bits, which every provider accepts. The same for each agent, so that they meet the same draws."""
    return int.from_bytes(_digest(sweep_seed, task_id, index)[:4]) >> 1


def trial_order(indices: Mapping[T, Sequence[int]], *, in_rounds: bool) -> Iterator[tuple[T, int]]:
    """Task by task, or the first trial of every task before any second one."""
    trials = deque(zip(repeat(task), own) for task, own in indices.items())
    if in_rounds:
        return merge(*trials, key=itemgetter(1))
    return chain.from_iterable(trials.popleft() for _ in range(len(trials)))  # It lets go of each task in turn.
