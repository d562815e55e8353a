"""Empties one recipient's outbox, oldest first. Nothing on the span path waits for it.

Replicas share the outbox, so a courier claims the recipient before each batch.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.errors import locate
from otel_paef.common.events import wait_up_to
from otel_paef.common.notices import Notices
from otel_paef.sidecar.delivery import BackendReply
from otel_paef.sidecar.export.http_client import Response
from otel_paef.sidecar.telemetry import Telemetry
from otel_paef.store.errors import UnavailableError
from otel_paef.store.outbox import Outbox, Recipient, Waiting
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
MAX_POSTPONEMENTS = 12
"""With pauses that double up to the longest, about 25 minutes."""
_LONGEST_RETRY_PAUSE = 60.0
_LONGEST_PAUSE = 300.0
_EXPIRY_SECONDS = 60.0
_CLAIM_SECONDS = 90.0
"""Longer than a request may take. After a replica dies while sending, the others wait this long."""
_REFUSALS = (400, 413, 422)
T = TypeVar("T")


class Receipt(NamedTuple):
    """What became of a batch that the recipient looked at."""

    refused: int = 0
    """How many items it will never take."""
    early: Collection[Waiting] = ()
    """Items whose traces it does not have yet. If there are any, it took none of the batch."""


class NotTakenError(Exception):
    """The recipient is down or set up wrongly. The message is in our own words, and holds no URL."""

    def __init__(self, status: str, retry_after: float | None = None) -> None:
        super().__init__(status)
        self.retry_after = min(retry_after or 0, _LONGEST_PAUSE)


class Destination(Protocol):
    """A webhook or a backend to which a courier sends."""

    name: str
    """What logs and metrics call it."""
    batch_size: int

    async def until_ready(self) -> None:
        """Returns when all that is in the outbox now may be sent."""

    async def send(self, batch: Sequence[Waiting]) -> Receipt: ...

    async def close(self) -> None: ...


def receipt_for(answer: Response | BackendReply, items: int) -> Receipt:
    """The receipt that a status stands for. Raises `NotTakenError` unless the items were taken or refused."""
    if isinstance(answer, BackendReply):
        raise NotTakenError(answer.status)
    if answer.status in _REFUSALS:
        return Receipt(refused=items)
    if not 200 <= answer.status < 300:
        raise NotTakenError(f"HTTP {answer.status}", answer.retry_after)
    return Receipt()


class Courier:
    def __init__(
        self,
        recipient: Recipient,
        destination: Destination,
        writer: HistoryWriter,
        thread: Executor,
        telemetry: Telemetry,
    ) -> None:
        self.recipient = recipient
        self.labels = recipient.feed, destination.name
        self.failures_in_a_row = 0
        self._destination = destination
        self._writer = writer
        self._sender = secrets.token_hex(8) if writer.is_shared else "the only sidecar"
        # History format 2 kept a webhook's alerts under its number.
        self._former_name = destination.name if destination.name != recipient.name else None
        self._unsettled: tuple[Sequence[Waiting], Receipt] | None = None
        """A batch that was sent, and that the history has not heard of yet."""
        self._thread = thread
        self._telemetry = telemetry
        self._notices = Notices(log)
        self._finishing = asyncio.Event()
        for outcome in ("delivered", "refused", "expired"):
            self._count(outcome, 0)

    async def run(self) -> None:
        """Sends until it is told to finish.

        After `finish`, it makes one last attempt, unless the recipient is failing.
        """
        while True:
            is_last = self._finishing.is_set()
            pause = await self._attempt()
            if is_last:
                return
            await wait_up_to(pause, self._finishing)
            if self.failures_in_a_row and self._finishing.is_set():
                return

    def finish(self) -> None:
        self._finishing.set()

    async def keep_within_limits(self) -> None:
        """Expires what has waited too long.

        Runs beside `run`, which can wait long for a dead backend's spans.
        """
        while True:
            with suppress(Exception):  # `run` reports a history that cannot be used.
                expired = await self._in_outbox(lambda outbox: outbox.expire(self.recipient, time.time()))
                self._give_up("expired", expired, "they waited too long")
            await asyncio.sleep(_EXPIRY_SECONDS)

    async def _attempt(self) -> float:
        """Tries to send one batch, and returns the seconds until the next attempt."""
        try:
            await self._send_all()
            return POLL_SECONDS
        except UnavailableError:  # The writer reports that, and it is no fault of the recipient.
            return POLL_SECONDS
        except NotTakenError as error:
            cause, asked = str(error), error.retry_after
        except Exception as error:
            cause, asked = locate(error), 0.0
        message = "Cannot send %s to %s: %s. They are kept, and retried."
        self._notices.warning(cause, message, *self.labels, cause)
        self.failures_in_a_row += 1
        return max(asked, _backoff(self.failures_in_a_row - 1, _LONGEST_RETRY_PAUSE))

    async def _send_all(self) -> None:
        if former := self._former_name:
            await self._in_outbox(lambda outbox: outbox.readdress(self.recipient, former))
            self._former_name = None
        await self._settle()
        now = time.time()
        if (last_id := await self._in_thread(lambda: self._newest(now))) is None:
            self.failures_in_a_row = 0  # Another replica may have got through.
            return
        await self._destination.until_ready()

        def next_batch(outbox: Outbox) -> list[Waiting]:
            batch = outbox.due(self.recipient, now, last_id, self._destination.batch_size)
            return batch if outbox.claim(self.recipient, self._sender, _CLAIM_SECONDS if batch else 0) else []

        while batch := await self._in_outbox(next_batch):
            try:
                self._unsettled = batch, await self._destination.send(batch)
            except NotTakenError:  # Another replica may be able to reach it.
                await self._in_outbox(lambda outbox: outbox.claim(self.recipient, self._sender, 0))
                raise
            self.failures_in_a_row = 0
            await self._settle()

    async def _settle(self) -> None:
        if not self._unsettled:
            return
        batch, receipt = self._unsettled
        if receipt.early:
            expired = await self._in_outbox(lambda outbox: _postpone(outbox, receipt.early))
            self._give_up("expired", expired, "their traces never appeared there")
        else:
            await self._in_outbox(lambda outbox: outbox.remove(batch))
            self._count("delivered", len(batch) - receipt.refused)
            self._give_up("refused", receipt.refused, "it refused them")
        self._unsettled = None

    def _newest(self, now: float) -> int | None:
        with self._writer.database.read() as db:
            return Outbox(db, ()).newest(self.recipient, now)

    async def _in_outbox(self, change: Callable[[Outbox], T]) -> T:
        return await self._in_thread(lambda: self._writer.write(lambda db: change(Outbox(db, ()))))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _give_up(self, outcome: str, items: int, why: str) -> None:
        if items:
            self._count(outcome, items)
            self._notices.error(why, "Gave up %d of the %s for %s: %s.", items, *self.labels, why)

    def _count(self, outcome: str, items: int) -> None:
        self._telemetry.count(metrics.OUTBOX_ITEMS, *self.labels, outcome, by=items)


def _postpone(outbox: Outbox, items: Collection[Waiting]) -> int:
    """Postpones items, and returns how many are removed for having been postponed too often."""
    for item in items:
        outbox.postpone(item, time.time() + _backoff(item.attempts, _LONGEST_PAUSE))
    outbox.remove(hopeless := [item for item in items if item.attempts >= MAX_POSTPONEMENTS])
    return len(hopeless)


def _backoff(times: int, longest: float) -> float:
    return min(POLL_SECONDS * 2.0 ** min(times, 20), longest)
