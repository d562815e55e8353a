"""Empties one backend's queue of one signal. Lanes do not wait for each other.

A cursor moves over the queue. A request that fails is set aside and the cursor moves on, so one bad
batch blocks no other. If it fails again after others got through, it is halved to find the culprit.
"""

import asyncio
import heapq
import logging
import random
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import OtlpError, Signal
from otel_paef.sidecar.delivery import Disposition, Reply, Transport
from otel_paef.sidecar.hold import packing
from otel_paef.sidecar.hold.spool import FORWARDED_SHARE, Queued, Spool
from otel_paef.sidecar.settings import ServeSettings

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5.0
_LONGEST_PROBE_PAUSE = 15.0
_LONGEST_RETRY_AFTER = 300.0
_CROWDED = 0.8
_SMALL_BYTES = 64 << 10
_REGROW_EVERY = 32


class _Request(NamedTuple):
    not_before: float
    rows: list[Queued]
    failures: int = 0
    deliveries_before: int = 0
    """The lane's deliveries when this request first failed."""


class Lane:
    def __init__(
        self,
        backend: str,
        signal: Signal,
        transport: Transport,
        spool: Spool,
        settings: ServeSettings,
        spans_lane: "Lane | None" = None,
    ) -> None:
        self.backend = backend
        self.signal = signal
        self.failures = 0
        self.streak = 0
        """Failures since the backend last took or judged a payload."""
        self._transport = transport
        self._spool = spool
        self._settings = settings
        self._spans_lane = spans_lane
        self._notices = Notices(log)
        self._cursor = 0
        self._max_bytes = settings.batch_bytes
        self._set_aside: list[_Request] = []
        self._deliveries = 0
        self._paused_until = 0.0
        self._stopping = False

    async def run(self) -> None:
        while request := await self._next():
            packed = await self._spool.contents(request.rows)
            body = await asyncio.to_thread(packing.unpack, packed)
            try:
                reply = await self._transport.send(body)
            except OtlpError:  # A log record or metric that cannot be put into JSON.
                reply = Reply(Disposition.REFUSED, "it does not decode")
            except Exception as error:
                reply = Reply(Disposition.HOLD, locate(error))
            await self._settle(request, body, reply)
            del packed, body

    def stop(self) -> None:
        """Ends `run` once the request under way, if any, is answered and recorded."""
        self._stopping = True
        self._spool.arrivals[self.backend, self.signal].set()

    async def _next(self) -> _Request | None:
        arrival = self._spool.arrivals[self.backend, self.signal]
        while not self._stopping:
            arrival.clear()
            now = time.monotonic()
            wait: float | None = self._paused_until - now
            if now >= self._paused_until:
                wait = self._set_aside[0].not_before - now if self._set_aside else None
                retry_is_due = wait is not None and wait <= 0
                # After a failure, something new tells a bad batch from a bad backend.
                if self.streak or not retry_is_due:
                    rows = await self._spool.queued(self.backend, self.signal, self._cursor, self._max_bytes)
                    if rows:
                        self._cursor = rows[-1].id
                        return _Request(now, rows)
                if retry_is_due:
                    return heapq.heappop(self._set_aside)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await arrival.wait()
        return None

    async def _settle(self, request: _Request, body: bytes, reply: Reply) -> None:
        items = sum(row.items for row in request.rows)
        if reply.verdict is Disposition.DELIVERED:
            if self.streak:
                log.info("%s takes %s again.", self.backend, self.signal)
            self.streak = 0
            self._deliveries += 1
            if self._deliveries % _REGROW_EVERY == 0:
                self._max_bytes = min(2 * self._max_bytes, self._settings.batch_bytes)
            await self._record(request, reply, "refused", min(max(reply.rejected, 0), items))
        elif reply.verdict is Disposition.TOO_LARGE:
            self._shrink(body)
            if not await self._split(request, body):
                await self._record(request, reply, "too_large", items)
        elif reply.verdict is Disposition.PERHAPS_TOO_LARGE and len(body) > _SMALL_BYTES:
            self._shrink(body)
            if not await self._split(request, body):
                await self._postpone(request, body, reply)
        elif reply.verdict is Disposition.REFUSED:
            if not await self._split(request, body):
                await self._record(request, reply, "refused", items)
        elif reason := await self._reason_to_give_up(reply):
            await self._record(request, reply, reason, items)
        else:
            await self._postpone(request, body, reply)

    async def _record(self, request: _Request, reply: Reply, reason: str, dropped: int) -> None:
        outcomes = Counter({"exported": sum(row.items for row in request.rows) - dropped, reason: dropped})
        await self._spool.dequeue(self.backend, self.signal, request.rows, outcomes)
        if dropped and reason == "unsupported":
            self._notices.warning(reason, "%s takes no %s, so they are dropped.", self.backend, self.signal)
        elif dropped:
            message = "Dropped %d of the %s for %s: %s (%s)."
            self._notices.error(reason, message, dropped, self.signal, self.backend, reason, reply.status)

    def _shrink(self, body: bytes) -> None:
        self._max_bytes = min(self._max_bytes, max(len(body) // 2, _SMALL_BYTES))

    async def _split(self, request: _Request, body: bytes) -> bool:
        if middle := len(request.rows) // 2:
            for rows in (request.rows[:middle], request.rows[middle:]):
                heapq.heappush(self._set_aside, request._replace(rows=rows))
            return True
        halves = await asyncio.to_thread(packing.split_by_trace, body) if self._spans_lane is None else []
        if not halves:
            halves = await asyncio.to_thread(packing.split_in_half, self.signal, body)
        if halves:
            await self._spool.dequeue(self.backend, self.signal, request.rows, {}, instead=halves)
        return bool(halves)

    async def _reason_to_give_up(self, reply: Reply) -> str | None:
        """Logs and metrics must not pile up for a backend that wants only spans."""
        if self._spans_lane is None or self._spans_lane.streak:
            return None
        ledger = await self._spool.ledger()
        known_to_work = ledger[self.backend, Signal.TRACES, "exported"]
        ever_taken = ledger[self.backend, self.signal, "exported"]
        if reply.verdict is Disposition.NO_SUCH_SERVICE and known_to_work and not ever_taken:
            return "unsupported"
        held = sum(ledger[self.backend, signal, "bytes"] for signal in (Signal.LOGS, Signal.METRICS))
        return "overflow" if held > _CROWDED * FORWARDED_SHARE * self._settings.max_spool_bytes else None

    async def _postpone(self, request: _Request, body: bytes, reply: Reply) -> None:
        self.failures += 1
        passing = reply.verdict in (Disposition.RETRY, Disposition.PERHAPS_TOO_LARGE)
        say = self._notices.warning if passing or self._spans_lane else self._notices.error
        advice = "Retrying." if passing else "Check its address and credentials."
        message = "Cannot export %s to %s: %s. They are kept in the spool. %s"
        say(reply.status, message, self.signal, self.backend, reply.status, advice)

        if not request.failures:
            request = request._replace(deliveries_before=self._deliveries)
        request = request._replace(failures=request.failures + 1)
        suspect = self._deliveries > request.deliveries_before and reply.retry_after is None
        self.streak += not suspect
        longest = _LONGEST_PAUSE if passing else _LONGEST_PROBE_PAUSE
        doublings = min(request.failures if suspect else self.streak - 1, 10)
        pause = min(_FIRST_PAUSE * 2**doublings, longest) * random.uniform(0.8, 1.2)
        until = time.monotonic() + max(pause, min(reply.retry_after or 0, _LONGEST_RETRY_AFTER))
        request = request._replace(not_before=until)
        if not suspect:
            self._paused_until = until
        if not (suspect and await self._split(request, body)):
            heapq.heappush(self._set_aside, request)
