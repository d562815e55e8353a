"""The spool: all that is acknowledged and not yet exported. Each method is one atomic step.

Spans are in chunks while they wait, and then in batches, queued for each backend. A run that may go on,
or waits for the judge, is also kept as it came. A chunk or batch may be gone by the time that its id is
used: dropped for room, discarded, or lost to damage.
"""

import asyncio
import itertools
import logging
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar import clock
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool import (
    backend_table,
    chunk_table,
    kept_table,
    loading,
    room,
    tables,
    tally,
    trace_table,
    turn_table,
)
from otel_paef.sidecar.spool.chunks import Bundle
from otel_paef.sidecar.spool.database import SpoolDatabase, StorageError
from otel_paef.sidecar.spool.loaded import LoadedTrace, PlainTraces
from otel_paef.sidecar.spool.opening import open_spool, reopen_damaged
from otel_paef.sidecar.spool.packing import Batch
from otel_paef.sidecar.spool.records import NO_PAST, Arrival, Chunk, DueTrace, Remainder, Reminder, Top
from otel_paef.sidecar.spool.tables import Ledger, Queued

log = logging.getLogger(__name__)
T = TypeVar("T")

_MAX_ROWS = 500
_DEAD_AFTER_SECONDS = 1.0
_TRIAL_SHARE = 1 / 16


class Spool:
    def __init__(
        self, path: Path, backends: Mapping[str, str], settings: ServeSettings, key: bytes = b""
    ) -> None:
        """Opens the spool.

        `backends` are the names in use, each with a digest of its address. `key` is the hash key.
        """
        self._key = key
        self._path = path
        self._addresses = backends
        self._backends = list(backends)
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        connection = open_spool(path, backends)
        self._note_state(connection)
        self._tally = os.open(tally.path_for(path), os.O_WRONLY | os.O_CREAT, 0o600)
        self._database = SpoolDatabase(connection, self._rebuild, partial(tally.write, self._tally))
        self._notices = Notices(log)
        self._tidied_changes = -1
        self.arrivals = {(backend, signal): asyncio.Event() for backend in backends for signal in Signal}
        """Set when a batch joins that queue."""
        self.failing: dict[room.QueueName, room.Failing | None] = dict.fromkeys(self.arrivals)
        """Kept by the exporters. None while an exporter works."""

    async def open_chunks(self) -> AsyncIterator[list[Arrival]]:
        """The chunks that were waiting when the sidecar last stopped, some at a time."""
        after = 0

        def read(db: Connection) -> list[Arrival]:
            return _arrivals(db, chunk_table.some_after(db, after))

        while arrivals := await self._database.read(read):
            after = arrivals[-1][0].bundle or arrivals[-1][0].id
            yield arrivals

    async def accept(
        self,
        chunks: Sequence[Chunk],
        batch: Batch | None = None,
        bundles: Sequence[Bundle] = (),
        on_stored: Callable[[list[Arrival]], None] | None = None,
    ) -> list[Arrival]:
        """Stores a request's chunks and batches.

        Raises StorageError if the spool is full. `on_stored` is called even if the caller is cancelled.
        """

        def store(db: Connection) -> list[Arrival] | str:
            if shortage := self._make_room(db, self._backends if batch else ()):
                return shortage
            now = clock.now()
            stored = [chunk_table.insert_chunk(db, next(self._ids), chunk, now) for chunk in chunks]
            for bundle in bundles:
                stored += chunk_table.insert_bundle(db, self._ids, bundle, now)
            spans = sum([chunk.spans for chunk, _ in stored])
            tables.count(db, self._backends, Signal.TRACES, "accepted", spans)
            tables.count(db, [""], Signal.TRACES, "received", spans)
            if batch:
                tables.enqueue(db, self._ids, self._backends, batch)
                tables.count(db, self._backends, batch.signal, "accepted", batch.items)
            return _arrivals(db, [(each, now) for each in stored])

        def announce(result: list[Arrival] | str) -> None:
            if not isinstance(result, str):
                if on_stored:
                    on_stored(result)
                if batch:
                    self._announce(batch.signal)

        result = await self._database.write(store, announce)
        if isinstance(result, str):
            raise StorageError(result)
        return result

    async def load(self, traces: Sequence[DueTrace]) -> tuple[PlainTraces, list[LoadedTrace]]:
        """The traces that need no evaluation, and those that do."""
        return await self._write(lambda db: loading.load(db, traces, self._key))

    async def note_last_attempt(self, due: DueTrace) -> None:
        await self._write(lambda db: chunk_table.note_attempt(db, due.chunks, chunk_table.MAX_ATTEMPTS))

    async def load_runs(self, traces: Sequence[DueTrace]) -> list[LoadedTrace]:
        """Those of the traces that are kept, for reading only."""
        return await self._read(lambda db: loading.load_runs(db, traces, self._key))

    async def release(
        self, traces: Sequence[DueTrace], remainders: Mapping[bytes, Remainder], batches: Sequence[Batch]
    ) -> None:
        """Turns the traces' chunks into batches and stores what each leaves behind, in one transaction."""

        def commit(db: Connection) -> None:
            chunks = [chunk for due in traces for chunk in due.chunks]
            oldest = min(chunks).id if chunks else None
            absent = db.execute("SELECT name FROM backends WHERE left_at > ?", (oldest,)).fetchall()
            owed = [*self._backends, *(name for (name,) in absent)]
            erased = chunk_table.remove(db, chunks)
            duplicates = verdict_spans = 0
            for due in traces:
                remainder = remainders[due.trace_id]
                duplicates += remainder.duplicates
                verdict_spans += remainder.verdict_spans
                if not due.is_plain:
                    self._save_run(db, due, remainder)
            trace_table.save(db, traces, remainders)
            tables.count(db, owed, Signal.TRACES, "duplicate", duplicates)
            tables.count(db, owed, Signal.TRACES, "accepted", verdict_spans)
            for batch in batches:
                tables.enqueue(db, self._ids, owed, batch)
                if batch.signal is not Signal.TRACES:
                    tables.count(db, owed, batch.signal, "accepted", batch.items)
            # An absent backend also gets the newer spans in these batches, and a chunk that was
            # counted as damaged may have been read before the damage.
            if absent or erased < len(chunks):
                tables.rebalance(db)

        await self._write(commit)
        for signal in {batch.signal for batch in batches}:
            self._announce(signal)

    async def hold_for_judge(self, traces: Sequence[tuple[DueTrace, Remainder, float]]) -> None:
        """Stores the tickets and turns of runs whose spans go on waiting, each until its time."""

        def commit(db: Connection) -> None:
            for due, remainder, until in traces:
                chunk_table.note_attempt(db, due.chunks, most=0)
                self._save_run(db, due, remainder, until)

        await self._write(commit)

    async def answer(self, trace_id: bytes, judgement: bytes | None, ticket: bytes | None) -> None:
        await self._write(lambda db: kept_table.answer(db, self._ids, trace_id, judgement, ticket))

    async def tickets(self) -> list[kept_table.StoredTicket]:
        return await self._read(kept_table.tickets)

    async def reminders(self, due_by: float) -> list[Reminder]:
        find = partial(kept_table.reminders, settings=self._settings, due_by=due_by)
        return await self._read(find)

    async def queued(self, backend: str, signal: Signal, cursor: int, max_bytes: int) -> list[Queued]:
        """The batches after `cursor` that fit in one request, and at least one if there is any."""

        def select(db: Connection) -> list[Queued]:
            rows = db.execute(
                "SELECT id, content, items, size FROM queue WHERE backend = ? AND signal = ? AND id > ? "
                "ORDER BY id LIMIT ?",
                (backend, signal, cursor, _MAX_ROWS),
            )
            chosen: list[Queued] = []
            room = max_bytes
            for row in map(Queued._make, rows):
                room -= row.size
                if chosen and room < 0:
                    break
                chosen.append(row)
            rows.close()
            return chosen

        return await self._read(select)

    async def contents(self, rows: Sequence[Queued]) -> dict[Queued, bytes]:
        """The packed bytes of those batches that are still queued."""

        def read(db: Connection) -> dict[Queued, bytes]:
            present = [r for r in rows if db.execute("SELECT 1 FROM queue WHERE id = ?", r[:1]).fetchone()]
            return {row: tables.read_item(db, row.content, row.items, row.size) for row in present}

        return await self._read(read)

    async def dequeue(
        self, backend: str, signal: Signal, rows: Sequence[Queued], dropped: int = 0, reason: str = "refused"
    ) -> None:
        """Records the batches' items as exported, but for `dropped` of them."""

        def commit(db: Connection) -> None:
            delete = "DELETE FROM queue WHERE id = ? RETURNING origin, content, items"
            gone = [found for row in rows for found in db.execute(delete, row[:1])]
            items = sum(count for _, _, count in gone)
            tables.count(db, [backend], signal, reason, min(dropped, items))
            tables.count(db, [backend], signal, "exported", max(items - dropped, 0))
            if backend != backend_table.FILES:
                # A batch that was halved is taken once its last part is settled, even by a refusal.
                db.executemany(
                    "UPDATE queue SET taken = 1 WHERE origin = ?1 AND NOT EXISTS "
                    "(SELECT 1 FROM queue INDEXED BY queue_by_origin WHERE origin = ?1 AND backend = ?2)",
                    [
                        (origin, backend)
                        for origin, content, _ in gone
                        if dropped < items or origin != content
                    ],
                )

        await self._write(commit)

    async def divide(self, backend: str, row: Queued, halves: Sequence[Batch]) -> list[Queued]:
        """Queues a batch's items as other batches, for this backend alone."""

        def commit(db: Connection) -> list[Queued]:
            gone = db.execute("DELETE FROM queue WHERE id = ? RETURNING origin, taken", row[:1]).fetchall()
            return [
                tables.enqueue(db, self._ids, [backend], half, *was)[0] for was in gone for half in halves
            ]

        return await self._write(commit)

    async def discard(self, backend: str) -> None:
        await self._write(lambda db: backend_table.discard(db, backend))

    async def ledger(self) -> Ledger:
        return await self._read(tables.read_ledger)

    async def has_room(self) -> bool:
        """Whether spans can be accepted, if need be in the place of some that a dead backend waits for."""

        def check(db: Connection) -> bool:
            shortage = room.find_shortage(db, self._path, self._settings.max_spool_bytes, ())
            return not shortage or bool(self._expendable(db, shortage))

        return await self._database.read(check)

    async def tidy(self) -> None:
        """Forgets old traces and turns, and empties the write-ahead log, which still holds erased content."""

        def truncate(db: Connection) -> None:
            if db.total_changes != self._tidied_changes:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                self._tidied_changes = db.total_changes

        try:
            await self._database.read(truncate)
            while await self._database.write(lambda db: trace_table.forget_some(db, self._settings)):
                pass
        except StorageError as error:
            self._report(error)

    async def close(self) -> None:
        await self._database.close()
        os.close(self._tally)

    def _save_run(self, db: Connection, due: DueTrace, left: Remainder, until: float | None = None) -> None:
        kept_table.save(db, self._ids, due, left.keep, until)
        if left.turn:
            turn_table.save(db, due.trace_id, left.turn)

    def _make_room(self, db: Connection, forwarding_to: Sequence[str]) -> room.Shortage | None:
        """Makes room, and returns the shortage that remains, if any."""
        dropped: Counter[tuple[str, str]] = Counter()
        while shortage := room.find_shortage(db, self._path, self._settings.max_spool_bytes, forwarding_to):
            if not (places := self._expendable(db, shortage)):
                break
            dropped += room.drop(db, places)
        for backend, signal in dropped:
            message = (
                "For lack of room, the oldest %s that wait for %s are being dropped, and counted as "
                "overflow. Another backend has taken them."
            )
            self._notices.error((backend, signal), message, signal, backend)
        return shortage

    def _expendable(self, db: Connection, shortage: room.Shortage) -> list[int]:
        if not any(self._may_be_working(db, name) for name in self._backends):
            return []
        long_enough = time.monotonic() - _DEAD_AFTER_SECONDS
        dead = [
            exporter for exporter, failing in self.failing.items() if failing and failing.since <= long_enough
        ]
        dead += itertools.product(self.absent, Signal)
        return room.expendable(db, shortage, self._settings.max_spool_bytes, dead)

    def _may_be_working(self, db: Connection, backend: str) -> bool:
        """A backend that is stuck on a few bad spans needs new ones to show that it works."""
        if (failing := self.failing[backend, Signal.TRACES]) is None:
            return True
        query = "SELECT total(count) FROM ledger WHERE (backend, signal, entry) = (?, 'traces', 'bytes')"
        held: float = db.execute(query, (backend,)).fetchone()[0]
        return not failing.is_outage and held < _TRIAL_SHARE * self._settings.max_spool_bytes

    def _note_state(self, db: Connection, first_id: int = 1) -> None:
        self._ids = itertools.count(max(first_id, tables.first_free_id(db)))
        self.absent = backend_table.absent(db)
        """The backends of earlier starts that are not named now."""

    def _rebuild(self, cause: Exception) -> Connection:
        first_id = next(self._ids)
        db = reopen_damaged(self._path, self._addresses, first_id, cause)
        self._note_state(db, first_id)
        for signal in Signal:
            self._loop.call_soon_threadsafe(self._announce, signal)
        return db

    def _announce(self, signal: Signal) -> None:
        for backend in self._backends:
            self.arrivals[backend, signal].set()

    async def _write(self, step: Callable[[Connection], T]) -> T:
        return await self._insist(partial(self._database.write, step))

    async def _read(self, step: Callable[[Connection], T]) -> T:
        return await self._insist(partial(self._database.read, step))

    async def _insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            try:
                return await attempt()
            except StorageError as error:
                self._report(error)
                await asyncio.sleep(0.5)

    def _report(self, error: StorageError) -> None:
        self._notices.error("disk", "The spool cannot be written (%s). Its spans are safe; retrying.", error)


def _arrivals(db: Connection, stored: Sequence[tuple[chunk_table.Stored, float]]) -> list[Arrival]:
    # A bundled chunk that has the root, as most do, waits no differently for what has gone before it.
    asked = [each.trace_id for (chunk, each), _ in stored if not chunk.bundle or each.top is not Top.ROOT]
    pasts = trace_table.pasts(db, asked)
    return [(chunk, each, pasts.get(each.trace_id, NO_PAST), at) for (chunk, each), at in stored]
