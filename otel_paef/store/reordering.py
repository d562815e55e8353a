"""Puts runs back in span-time order, which exporters' batches and parallel workers disturb."""

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")
CAPACITY = 2000


class ReorderBuffer(Generic[T]):
    """Keeps each item for some seconds, and gives the items back in order of time."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._heap: list[tuple[int, int, T]] = []
        self._arrivals: deque[tuple[float, int]] = deque()
        self._order = count()

    def add(self, item: T, time_ns: int, now: float) -> None:
        heapq.heappush(self._heap, (time_ns, next(self._order), item))
        self._arrivals.append((now, time_ns))

    def due(self, now: float) -> Iterator[T]:
        """What has waited long enough, all that ended before it, and any surplus."""
        horizon = -1
        while self._arrivals and self._arrivals[0][0] + self._seconds <= now:
            horizon = max(horizon, self._arrivals.popleft()[1])
        while self._heap and (self._heap[0][0] <= horizon or len(self._heap) > CAPACITY):
            yield heapq.heappop(self._heap)[2]
