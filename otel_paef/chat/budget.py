"""A limit on the tokens spent in any hour."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

MINUTES_KEPT = 61
"""The current minute and the sixty before it, which between them cover any hour that ends now."""


class OverBudget(Exception):
    """Raised for a request that would spend more tokens than the hour has left."""


class Ledger(Protocol):
    """Tokens spent, by minute since the epoch. Its methods may block, and are called from any thread."""

    def add(self, minute: int, tokens: int) -> None:
        """Adds tokens to a minute, atomically. A negative number corrects an earlier one."""

    def since(self, minute: int) -> Mapping[int, int]:
        """The tokens of each minute from this one on."""


@dataclass(slots=True)
class Charge:
    """What one request costs. It starts as the most that it can."""

    tokens: int


class Budget:
    """The hourly limit on tokens.

    Each request is charged in full before it is sent, so not even a kill lets one go uncounted.
    A limit of 0 lifts it. Without a ledger it lasts as long as the process. Use it on one event loop.
    """

    def __init__(
        self, tokens_per_hour: int, ledger: Ledger | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self.limit = tokens_per_hour or math.inf
        self._ledger = ledger if tokens_per_hour else None
        self._clock = clock
        self._by_minute: Counter[int] = Counter()
        self._unsettled = 0
        self._changed = asyncio.Condition()

    @property
    def spent(self) -> int:
        """The tokens spent in the last hour, without the requests under way."""
        return max(0, sum(self._recent()) - self._unsettled)

    @property
    def steady_rate(self) -> float:
        """The most tokens a second that can be spent from now on without ever meeting the limit."""
        freed = accumulate(self._recent()[:-1], initial=max(0, self.limit - self.spent))
        return min(self.limit / MINUTES_KEPT, *(left / n for n, left in enumerate(freed, 1))) / 60

    async def refresh(self) -> None:
        """Reads what earlier processes and other replicas have spent."""
        async with self._changed:
            await self._read()

    @asynccontextmanager
    async def charge(self, most: int) -> AsyncIterator[Charge]:
        """Charges one request to the budget.

        Raises OverBudget unless `most` fits, once the requests under way have shown what they cost.
        """
        async with self._changed:
            await self._changed.wait_for(
                lambda: not self._unsettled or sum(self._recent()) + most <= self.limit
            )
            minute = self._minute()
            await self._add(minute, most)
            await self._read()  # afterwards, so that two replicas cannot both take the last tokens
            if sum(self._recent()) > self.limit:
                await self._add(minute, -most)
                raise OverBudget
            self._unsettled += most
        charge = Charge(most)
        try:
            yield charge
        finally:
            async with self._changed:
                self._unsettled -= most
                self._changed.notify_all()
                await self._add(minute, charge.tokens - most)

    def _minute(self) -> int:
        return int(self._clock() // 60)

    def _recent(self) -> list[int]:
        """The last hour's tokens by minute, oldest first."""
        now = self._minute()
        return [self._by_minute[minute] for minute in range(now - MINUTES_KEPT + 1, now + 1)]

    async def _add(self, minute: int, tokens: int) -> None:
        self._by_minute[minute] += tokens
        if self._ledger and tokens:
            await asyncio.to_thread(self._ledger.add, minute, tokens)

    async def _read(self) -> None:
        now = self._minute()
        first = now - MINUTES_KEPT + 1
        spent = await asyncio.to_thread(self._ledger.since, first) if self._ledger else self._by_minute
        self._by_minute = Counter()
        for minute, tokens in spent.items():
            if minute >= first:
                self._by_minute[min(minute, now)] += tokens  # Another clock may be ahead of ours.
