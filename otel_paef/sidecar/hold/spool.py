"""The spool: all that is acknowledged and not yet exported. Each method is one atomic step.

Spans are in pieces while their trace is open, and then in batches, queued for each backend.
"""

import asyncio
import logging
import shutil
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, TypeVar

from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.hold.database import Database, StorageError
from otel_paef.sidecar.hold.packing import Batch, HeldPart, Piece
from otel_paef.sidecar.hold.release import Outline, Release, Top
from otel_paef.sidecar.hold.schema import PAGE_BYTES, open_spool, padding_for
from otel_paef.sidecar.settings import MIB, ServeSettings

log = logging.getLogger(__name__)
T = TypeVar("T")

Ledger = Counter[tuple[str, str, str]]
"""Counts by backend, signal and entry."""

FORWARDED_SHARE = 1 / 4
REMEMBERED_SHARE = 1 / 8
_DISK_RESERVE = 256 * MIB
_MAX_ROWS = 500
_FORGET_AT_ONCE = 100


class Queued(NamedTuple):
    id: int
    content: int
    items: int
    size: int


class Memory(NamedTuple):
    """What a released part leaves behind."""

    seen: bytes
    carry: bytes | None
    duplicates: int


class Spool:
    def __init__(self, path: Path, backends: Sequence[str], settings: ServeSettings) -> None:
        self._path = path
        self._backends = backends
        self._settings = settings
        self._connection = open_spool(path, backends)
        self._database = Database(self._connection)
        self._notices = Notices(log)
        self._has_erased = True
        self.arrivals = {(backend, signal): asyncio.Event() for backend in backends for signal in Signal}
        """Set when a batch joins that queue."""

    def open_pieces(self) -> Iterator[tuple[int, Outline, Top]]:
        """What the last run left open. Call it before anything else."""
        rows = self._connection.execute(
            "SELECT content, trace_id, spans, size, pieces.top, span_ids, parent_ids, released.top "
            "FROM pieces LEFT JOIN released USING (trace_id) ORDER BY content"
        )
        for piece, trace_id, spans, size, top, span_ids, parent_ids, gone in rows:
            yield piece, Outline(trace_id, spans, size, Top(top), span_ids, parent_ids), Top(gone or 0)

    async def accept(self, pieces: Sequence[Piece], batch: Batch | None = None) -> list[tuple[int, Top]]:
        """For each piece, its id and the top of what its trace has released. StorageError if full."""

        def store(db: Connection) -> list[tuple[int, Top]] | str:
            if reason := self._why_full(db, batch is not None):
                return reason
            stored = []
            for outline, packed in pieces:
                piece = _insert_content(db, packed)
                db.execute("INSERT INTO pieces VALUES (?, 0, ?, ?, ?, ?, ?, ?)", (piece, *outline))
                gone = db.execute("SELECT top FROM released WHERE trace_id = ?", outline[:1]).fetchone()
                stored.append((piece, Top(gone[0]) if gone else Top.NONE))
            _count(db, self._backends, Signal.TRACES, "accepted", sum(p.outline.spans for p in pieces))
            if batch:
                _enqueue(db, self._backends, batch)
                _count(db, self._backends, batch.signal, "accepted", batch.items)
            return stored

        result = await self._database.write(store)
        if isinstance(result, str):
            raise StorageError(result)
        if batch:
            self._announce(batch.signal)
        return result

    async def load(self, releases: Sequence[Release]) -> list[HeldPart]:
        """Also notes the attempt, so that a trace that takes the process down is known afterwards."""

        def load_part(db: Connection, release: Release) -> HeldPart:
            rows = [
                db.execute(
                    "SELECT spans, attempts, packed FROM pieces JOIN contents ON id = content WHERE id = ?",
                    (piece,),
                ).fetchone()
                for piece in release.pieces
            ]
            db.execute("UPDATE pieces SET attempts = attempts + 1 WHERE content = ?", release.pieces[:1])
            before = db.execute("SELECT seen, carry FROM released WHERE trace_id = ?", release[:1])
            seen, carry = before.fetchone() or (b"", None)
            spans = [packed for count, _, packed in rows if count]
            logs = [packed for count, _, packed in rows if not count]
            return HeldPart(release.trace_id, release.more_expected, spans, logs, seen, carry, rows[0][1])

        return await self._insist(self._database.write, lambda db: [load_part(db, r) for r in releases])

    async def release(
        self, releases: Sequence[Release], memories: Mapping[bytes, Memory], batches: Sequence[Batch]
    ) -> None:
        """Turns the pieces into batches and stores each trace's carry, in one transaction."""

        def commit(db: Connection) -> None:
            self._has_erased = True
            pieces = [(piece,) for release in releases for piece in release.pieces]
            db.executemany("DELETE FROM pieces WHERE content = ?", pieces)
            now = time.time()
            db.executemany(
                "INSERT OR REPLACE INTO released VALUES (?, ?, ?, ?, ?)",
                [
                    (r.trace_id, now, r.top, m.seen, m.carry)
                    for r in releases
                    if (m := memories[r.trace_id]).seen
                ],
            )
            _count(
                db, self._backends, Signal.TRACES, "duplicate", sum(m.duplicates for m in memories.values())
            )
            for batch in batches:
                _enqueue(db, self._backends, batch)

        await self._insist(self._database.write, commit)
        self._announce(Signal.TRACES)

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

        return await self._insist(self._database.read, select)

    async def contents(self, rows: Sequence[Queued]) -> list[bytes]:
        query = "SELECT packed FROM contents WHERE id = ?"
        return await self._insist(
            self._database.read, lambda db: [db.execute(query, (row.content,)).fetchone()[0] for row in rows]
        )

    async def dequeue(
        self,
        backend: str,
        signal: Signal,
        rows: Sequence[Queued],
        outcomes: Mapping[str, int],
        instead: Sequence[Batch] = (),
    ) -> None:
        """Records what became of the batches' items, or queues the same items as other batches."""

        def commit(db: Connection) -> None:
            self._has_erased = True
            db.executemany("DELETE FROM queue WHERE id = ?", [(row.id,) for row in rows])
            for entry, count in outcomes.items():
                _count(db, [backend], signal, entry, count)
            for batch in instead:
                _enqueue(db, [backend], batch)

        await self._insist(self._database.write, commit)

    async def ledger(self) -> Ledger:
        def read(db: Connection) -> Ledger:
            ledger = Counter({row[:3]: row[3] for row in db.execute("SELECT * FROM ledger")})
            ledger["", "", "bytes"] = _sizes(db)[0]
            return ledger

        return await self._insist(self._database.read, read)

    async def has_room(self) -> bool:
        return await self._database.read(lambda db: self._why_full(db, False)) is None

    async def tidy(self) -> None:
        """Forgets old traces, and empties the write-ahead log, which still holds erased content."""

        def forget(db: Connection) -> int:
            (size,) = db.execute("SELECT count FROM ledger WHERE entry = 'remembered_bytes'").fetchone()
            crowded = size > REMEMBERED_SHARE * self._settings.max_spool_bytes
            return db.execute(
                "DELETE FROM released WHERE rowid IN (SELECT rowid FROM released ORDER BY rowid LIMIT ?) "
                "AND (? OR at < ?)",
                (_FORGET_AT_ONCE, crowded, time.time() - self._settings.remember),
            ).rowcount

        def truncate(db: Connection) -> None:
            if self._has_erased:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                self._has_erased = False

        try:
            await self._database.read(truncate)
            while await self._database.write(forget) == _FORGET_AT_ONCE:
                pass
        except StorageError as error:
            self._report(error)

    async def close(self) -> None:
        await self._database.close()

    def _why_full(self, db: Connection, forwarding: bool) -> str | None:
        used, reusable = _sizes(db)
        if used >= self._settings.max_spool_bytes:
            return "the spool is full"
        # Releasing and erasing need room too, so stop before the disk is full.
        disk = shutil.disk_usage(self._path)
        reserve = min(_DISK_RESERVE, disk.total // 4)
        if disk.free + reusable < reserve or disk.free < reserve // 4:
            return "the disk is nearly full"
        if forwarding:
            (held,) = db.execute(
                "SELECT ifnull(max(held), 0) FROM (SELECT sum(count) AS held FROM ledger "
                "WHERE entry = 'bytes' AND signal != 'traces' GROUP BY backend)"
            ).fetchone()
            if held >= FORWARDED_SHARE * self._settings.max_spool_bytes:
                return "the spool's share for logs and metrics is full"
        return None

    def _announce(self, signal: Signal) -> None:
        for backend in self._backends:
            self.arrivals[backend, signal].set()

    async def _insist(
        self, run: Callable[[Callable[[Connection], T]], Awaitable[T]], step: Callable[[Connection], T]
    ) -> T:
        while True:
            try:
                return await run(step)
            except StorageError as error:
                self._report(error)
                await asyncio.sleep(0.5)

    def _report(self, error: StorageError) -> None:
        self._notices.error("disk", "The spool cannot be written (%s). Its spans are safe; retrying.", error)


def _sizes(db: Connection) -> tuple[int, int]:
    """Bytes of the file that are in use, and bytes that can be used again."""
    (pages,) = db.execute("PRAGMA page_count").fetchone()
    (free,) = db.execute("PRAGMA freelist_count").fetchone()
    return (pages - free) * PAGE_BYTES, free * PAGE_BYTES


def _insert_content(db: Connection, packed: bytes) -> int:
    cursor = db.execute(
        "INSERT INTO contents VALUES (NULL, zeroblob(?), ?)", (padding_for(len(packed)), packed)
    )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def _enqueue(db: Connection, backends: Sequence[str], batch: Batch) -> None:
    content = _insert_content(db, batch.packed)
    stored = len(batch.packed) + padding_for(len(batch.packed))
    db.executemany(
        "INSERT INTO queue VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        [(backend, batch.signal, content, batch.items, batch.size, stored) for backend in backends],
    )


def _count(db: Connection, backends: Sequence[str], signal: Signal, entry: str, count: int) -> None:
    if count:
        db.executemany(
            "INSERT INTO ledger VALUES (?, ?, ?, ?) "
            "ON CONFLICT (backend, signal, entry) DO UPDATE SET count = count + excluded.count",
            [(backend, signal, entry, count) for backend in backends],
        )
