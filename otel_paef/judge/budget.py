"""A limit on the tokens spent in any hour."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class OverBudget(Exception):
    """A request would spend more tokens than the hour has left."""


class Budget:
    def __init__(self, tokens_per_hour: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit = tokens_per_hour
        self._clock = clock
        self._by_minute: Counter[int] = Counter()
        self._reserved = 0

    def spend(self, tokens: int) -> None:
        minute = int(self._clock() // 60)
        self._by_minute[minute] += tokens
        for old in [old for old in self._by_minute if old < minute - 60]:
            del self._by_minute[old]

    @contextmanager
    def reserve(self, tokens: int) -> Iterator[None]:
        """Sets aside the most that a run can cost, so that none is begun and then left half paid for."""
        self.spend(0)
        if self._limit and tokens and self._by_minute.total() + self._reserved + tokens > self._limit:
            raise OverBudget
        self._reserved += tokens
        try:
            yield
        finally:
            self._reserved -= tokens
