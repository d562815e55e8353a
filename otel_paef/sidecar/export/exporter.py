"""Empties one backend's queue of one signal. Exporters do not wait for each other.

A cursor moves over the queue. A request that fails is set aside and the cursor moves on, so one bad
batch blocks no other. If it fails again after others got through, it is halved to find the culprit.
A refused item is dropped only when the backend has taken others since it was first refused.
"""

import asyncio
import heapq
import logging
import random
import time
from typing import NamedTuple

from otel_paef.common.errors import locate
from otel_paef.common.events import wait_up_to
from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import OtlpError, Signal
from otel_paef.sidecar.delivery import BackendReply, Disposition, Transport
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool import packing
from otel_paef.sidecar.spool.room import FORWARDED_SHARE, Failing
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.spool.tables import Queued

log = logging.getLogger(__name__)

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5.0
_LONGEST_PROBE_PAUSE = 15.0
_LONGEST_RETRY_AFTER = 300.0
_SILENT_SECONDS = 4.0
"""A backend that hangs must give way before senders give up, which is long before its request times out."""
_CROWDED = 0.8
_SMALL_BYTES = 64 << 10
_REGROW_EVERY = 32
_UNPAUSED_REFUSALS = 64
_MAX_SET_ASIDE = 512
_PASSING = (Disposition.RETRY, Disposition.PERHAPS_TOO_LARGE)


class _Request(NamedTuple):
    not_before: float
    rows: list[Queued]
    failures: int = 0
    deliveries_before: int = -1
    """The exporter's deliveries when these items first failed, or -1 if they have not."""

    @property
    def items(self) -> int:
        return sum(row.items for row in self.rows)


class Exporter:
    def __init__(
        self,
        backend: str,
        signal: Signal,
        transport: Transport,
        spool: Spool,
        settings: ServeSettings,
        spans_exporter: "Exporter | None" = None,
    ) -> None:
        self.backend = backend
        self.signal = signal
        self.failures = 0
        self.streak = 0
        """Failures since the backend last took a payload."""
        self._transport = transport
        self._spool = spool
        self._settings = settings
        self._spans_exporter = spans_exporter
        self._notices = Notices(log)
        self._cursor = 0
        self._max_bytes = settings.batch_bytes
        self._set_aside: list[_Request] = []
        self._halves_ahead: set[int] = set()
        """The ids of batches that are set aside already, though the cursor has yet to reach them."""
        self._deliveries = 0
        self._refusals_in_a_row = 0
        self._drops_in_a_row = 0
        self._paused_until = 0.0
        self._stopping = False

    async def run(self) -> None:
        while request := await self._next():
            packed = await self._spool.contents(request.rows)
            if not packed:
                continue
            request = request._replace(rows=list(packed))
            body = await asyncio.to_thread(packing.unpack, packed.values())
            await self._settle(request, body, await self._send(body))
            del packed, body
            if min(self.streak, len(self._set_aside)) > _MAX_SET_ASIDE:  # A long outage must not fill memory.
                self._cursor, self._set_aside, self._halves_ahead = 0, [], set()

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
                        fresh = [row for row in rows if row.id not in self._halves_ahead]
                        self._halves_ahead.difference_update(row.id for row in rows)
                        if fresh:
                            return _Request(now, fresh)
                        continue
                if retry_is_due:
                    return heapq.heappop(self._set_aside)
            await wait_up_to(wait, arrival)
        return None

    async def _send(self, body: bytes) -> BackendReply:
        silence = asyncio.get_running_loop().call_later(_SILENT_SECONDS, self._mark_failing)
        try:
            return await self._transport.send(body)
        except OtlpError:  # A log record or metric that cannot be put into JSON.
            return BackendReply(Disposition.UNSENDABLE, "it does not decode")
        except Exception as error:
            return BackendReply(Disposition.HOLD, locate(error))
        finally:
            silence.cancel()

    async def _settle(self, request: _Request, body: bytes, reply: BackendReply) -> None:
        if reply.disposition is Disposition.DELIVERED and reply.rejected >= request.items:
            reply = BackendReply(Disposition.REFUSED, "a partial success in which nothing succeeded")
        if reply.disposition in (Disposition.TOO_LARGE, Disposition.PERHAPS_TOO_LARGE):
            self._max_bytes = min(self._max_bytes, max(len(body) // 2, _SMALL_BYTES))
        is_large = len(body) > _SMALL_BYTES
        if reply.disposition is Disposition.DELIVERED:
            self._note_delivery()
            await self._record(request, reply, "refused", max(reply.rejected, 0))
        elif reply.disposition is Disposition.UNSENDABLE:
            if not await self._split(request, body):
                await self._record(request, reply, "refused", request.items)
        elif reply.disposition is Disposition.TOO_LARGE and is_large:
            if not await self._split(request, body):
                await self._record(request, reply, "too_large", request.items)
        elif reply.disposition is Disposition.PERHAPS_TOO_LARGE and is_large:
            if not await self._split(request, body):
                await self._postpone(request, body, reply)
        elif reason := await self._reason_to_give_up(reply):
            await self._record(request, reply, reason, request.items)
        elif reply.disposition in (Disposition.REFUSED, Disposition.TOO_LARGE):
            await self._settle_refusal(request, body, reply)
        else:
            await self._postpone(request, body, reply)

    def _note_delivery(self) -> None:
        if self.streak:
            log.info("%s takes %s again.", self.backend, self.signal)
        self.streak = self._refusals_in_a_row = self._drops_in_a_row = 0
        self._spool.failing[self.backend, self.signal] = None
        self._deliveries += 1
        if self._deliveries % _REGROW_EVERY == 0:
            self._max_bytes = min(2 * self._max_bytes, self._settings.batch_bytes)

    async def _settle_refusal(self, request: _Request, body: bytes, reply: BackendReply) -> None:
        """Finds out whether these items are at fault, or the backend refuses everything."""
        self._refusals_in_a_row += 1
        # A batch that has waited out a fault is examined afresh: old deliveries say nothing of today.
        if request.deliveries_before < 0 or (request.failures and request.items > 1):
            request = request._replace(deliveries_before=self._deliveries, failures=0)
        # Each drop in a row needs a delivery of its own, in case the backend has begun to refuse all.
        if request.items == 1 and self._deliveries - request.deliveries_before > self._drops_in_a_row:
            self._drops_in_a_row += 1
            reason = "too_large" if reply.disposition is Disposition.TOO_LARGE else "refused"
            await self._record(request, reply, reason, 1)
            return
        may_hurry = self._refusals_in_a_row <= _UNPAUSED_REFUSALS
        # Halves wait behind those of other batches, so that one bad trace does not hide the good ones.
        request = request._replace(not_before=time.monotonic())
        if await self._split(request, body):
            if not may_hurry:
                self._note_failure(reply)
                self._pause(reply)
        elif may_hurry and any(not other.failures for other in self._set_aside):
            later = request.not_before + _FIRST_PAUSE  # By then the other halves may have got through.
            heapq.heappush(self._set_aside, request._replace(not_before=later, failures=request.failures + 1))
        else:
            await self._postpone(request, body, reply)

    async def _record(self, request: _Request, reply: BackendReply, reason: str, dropped: int) -> None:
        await self._spool.dequeue(self.backend, self.signal, request.rows, dropped, reason)
        if dropped and reason == "unsupported":
            self._notices.warning(reason, "%s takes no %s, so they are dropped.", self.backend, self.signal)
        elif dropped:
            message = "Dropped %d of the %s for %s: %s (%s)."
            self._notices.error(reason, message, dropped, self.signal, self.backend, reason, reply.status)

    async def _split(self, request: _Request, body: bytes) -> bool:
        if middle := len(request.rows) // 2:
            for rows in (request.rows[:middle], request.rows[middle:]):
                heapq.heappush(self._set_aside, request._replace(rows=rows))
            return True
        halves = await asyncio.to_thread(packing.split_by_trace, body) if self._spans_exporter is None else []
        if not halves:
            halves = await asyncio.to_thread(packing.split_in_half, self.signal, body)
        if halves:
            for row in await self._spool.divide(self.backend, request.rows[0], halves):
                self._halves_ahead.add(row.id)
                heapq.heappush(self._set_aside, request._replace(rows=[row]))
        return bool(halves)

    async def _reason_to_give_up(self, reply: BackendReply) -> str | None:
        """Why to drop what the backend does not take, if it should be dropped.

        Logs and metrics must not pile up for a backend that wants only spans.
        """
        if reply.disposition is Disposition.NO_ENDPOINT:
            return "unsupported"
        if self._spans_exporter is None or self._spans_exporter.streak:
            return None
        ledger = await self._spool.ledger()
        known_to_work = ledger[self.backend, Signal.TRACES, "exported"]
        ever_taken = ledger[self.backend, self.signal, "exported"]
        if reply.disposition is Disposition.NO_SUCH_SERVICE and known_to_work and not ever_taken:
            return "unsupported"
        held = sum(ledger[self.backend, signal, "bytes"] for signal in (Signal.LOGS, Signal.METRICS))
        return "overflow" if held > _CROWDED * FORWARDED_SHARE * self._settings.max_spool_bytes else None

    async def _postpone(self, request: _Request, body: bytes, reply: BackendReply) -> None:
        self._note_failure(reply)
        if request.deliveries_before < 0:
            request = request._replace(deliveries_before=self._deliveries)
        request = request._replace(failures=request.failures + 1)
        if self._deliveries > request.deliveries_before and reply.retry_after is None:
            request = request._replace(not_before=time.monotonic() + _back_off(request.failures, reply))
            if await self._split(request, body):
                return
        else:
            request = request._replace(not_before=self._pause(reply))
        heapq.heappush(self._set_aside, request)

    def _note_failure(self, reply: BackendReply) -> None:
        self.failures += 1
        passing = reply.disposition in _PASSING
        say = self._notices.warning if passing or self._spans_exporter else self._notices.error
        advice = "Retrying." if passing else "Check its address and credentials."
        if reply.disposition in (Disposition.REFUSED, Disposition.TOO_LARGE):
            advice = "Nothing is dropped until it takes others. Check its headers and protocol."
        message = "Cannot export %s to %s: %s. They are kept in the spool. %s"
        say(reply.status, message, self.signal, self.backend, reply.status, advice)

    def _pause(self, reply: BackendReply) -> float:
        """Treats the backend as failing, and sends it nothing until the time that is returned."""
        self._mark_failing(is_outage=reply.disposition in _PASSING)
        asked = min(reply.retry_after or 0, _LONGEST_RETRY_AFTER)
        self._paused_until = time.monotonic() + max(_back_off(self.streak, reply), asked)
        self.streak += 1
        return self._paused_until

    def _mark_failing(self, is_outage: bool = False) -> None:
        """Lets the spool take this exporter's room when it needs it."""
        before = self._spool.failing[self.backend, self.signal]
        since = before.since if before else time.monotonic()
        self._spool.failing[self.backend, self.signal] = Failing(since, is_outage)


def _back_off(failures: int, reply: BackendReply) -> float:
    longest = _LONGEST_PAUSE if reply.disposition in _PASSING else _LONGEST_PROBE_PAUSE
    return min(_FIRST_PAUSE * 2.0 ** min(failures, 10), longest) * random.uniform(0.8, 1.2)
