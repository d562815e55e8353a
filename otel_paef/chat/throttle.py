"""Slows the requests to one endpoint down when it answers 429."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0


class Throttle:
    """Paces the requests to one endpoint.

    A 429 pauses all requests. They resume one at a time, and widen again as they are let through.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._width = float(concurrency)
        self._under_way = 0
        self._line = asyncio.Lock()
        self._changed = asyncio.Event()
        self._resumes_at = 0.0
        self._next_pause = _FIRST_PAUSE
        self._limited_since = math.inf

    @property
    def pause_left(self) -> float:
        return max(0.0, self._resumes_at - time.monotonic())

    def outlasts(self, patience: float) -> bool:
        """Whether the endpoint will have let nothing through for this many seconds when its pause ends."""
        return self.pause_left > 0 and self._resumes_at - self._limited_since > patience

    @asynccontextmanager
    async def turn(self, patience: float) -> AsyncIterator[bool]:
        """Waits until a request may be sent. Gives False, and at once, if the limit outlasts `patience`."""
        async with self._line:
            while (self.pause_left or self._under_way >= int(self._width)) and not self.outlasts(patience):
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.pause_left or None):
                        await self._changed.wait()
        self._under_way += 1
        try:
            yield not self.outlasts(patience)
        finally:
            self._under_way -= 1
            self._changed.set()

    def limited(self, retry_after: float | None) -> None:
        now = time.monotonic()
        self._limited_since = min(self._limited_since, now)
        self._width = 1.0
        is_new = not self.pause_left  # The requests that were under way together meet the same limit.
        if retry_after is not None:
            # A server that keeps asking for no wait is still not flooded.
            pause = max(retry_after, min(now - self._limited_since, _FIRST_PAUSE))
            self._resumes_at = max(self._resumes_at, now + pause)
        elif is_new:
            self._resumes_at = now + self._next_pause
            self._next_pause = min(2 * self._next_pause, _LONGEST_PAUSE)

    def let_through(self) -> None:
        self._limited_since, self._next_pause = math.inf, _FIRST_PAUSE
        self._width = min(self._concurrency, self._width + 1 / self._width)
