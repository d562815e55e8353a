"""The spool: all that is acknowledged and not yet exported. Each method is one atomic step.

Spans are in pieces while their trace is open, and then in batches, queued for each backend. A piece or
batch may be gone by the time that its id is used: dropped for room, discarded, or lost to damage.
"""

import asyncio
import itertools
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, TypeVar

from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.hold import room, roster, tables, turn_table
from otel_paef.sidecar.hold.database import Database, StorageError
from otel_paef.sidecar.hold.items import memory_checksum
from otel_paef.sidecar.hold.opening import open_spool, reopen_damaged
from otel_paef.sidecar.hold.packing import Batch, Bundle, HeldPart, Piece, outlines_of
from otel_paef.sidecar.hold.release import Outline, Release, Top
from otel_paef.sidecar.hold.tables import Ledger, Queued
from otel_paef.sidecar.settings import ServeSettings

log = logging.getLogger(__name__)
T = TypeVar("T")

REMEMBERED_SHARE = 1 / 8
_MAX_ROWS = 500
_FORGET_AT_ONCE = 100
_DEAD_AFTER_SECONDS = 1.0
_TRIAL_SHARE = 1 / 16


class Remainder(NamedTuple):
    """What a released part leaves behind."""

    seen: bytes
    carry: bytes | None
    duplicates: int
    held: Sequence[Piece] = ()
    turn: bytes | None = None


class Spool:
    def __init__(
        self, path: Path, backends: Mapping[str, str], settings: ServeSettings, key: bytes = b""
    ) -> None:
        """`backends` are the names in use, each with a digest of its address. `key` is the hash key."""
        self._key = key
        self._path = path
        self._addresses = backends
        self._backends = list(backends)
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._connection = open_spool(path, backends)
        self._note_state(self._connection)
        self._database = Database(self._connection, self._rebuild)
        self._notices = Notices(log)
        self._has_erased = True
        self.arrivals = {(backend, signal): asyncio.Event() for backend in backends for signal in Signal}
        """Set when a batch joins that queue."""
        self.failing: dict[room.LaneName, room.Failing | None] = dict.fromkeys(self.arrivals)
        """Kept by the lanes. None while a lane works."""

    def open_pieces(self) -> Iterator[tuple[int, Outline, Top]]:
        """What the last run left open. Call it before anything else."""
        rows = self._connection.execute(
            "SELECT content, trace_id, spans, size, pieces.top, span_ids, parent_ids, "
            "ifnull(CAST(turn AS BLOB), x''), released.top "
            "FROM pieces LEFT JOIN released USING (trace_id) ORDER BY content"
        )
        for piece, trace_id, spans, size, top, *ids, gone in rows:
            yield piece, Outline(trace_id, spans, size, Top(top), *ids), Top(gone or 0)

    async def accept(
        self, pieces: Sequence[Piece], batch: Batch | None = None, bundles: Sequence[Bundle] = ()
    ) -> list[tuple[int, Top]]:
        """For each of `outlines_of` them, its id and the top of what its trace has released.

        StorageError if the spool is full.
        """
        outlines = outlines_of(pieces, bundles)

        def store(db: Connection) -> list[tuple[int, Top]] | str:
            if shortage := self._make_room(db, self._backends if batch else ()):
                return shortage
            ids = list(itertools.islice(self._ids, len(pieces)))
            for content, piece in zip(ids, pieces, strict=True):
                tables.insert_piece(db, content, piece)
            for bundle in bundles:
                ids += tables.insert_bundle(db, self._ids, bundle)
            gone = dict(tables.released_rows(db, "top", [outline.trace_id for outline in outlines]))
            stored = [(n, Top(gone.get(o.trace_id, 0))) for n, o in zip(ids, outlines, strict=True)]
            tables.count(db, self._backends, Signal.TRACES, "accepted", sum([o.spans for o in outlines]))
            if batch:
                tables.enqueue(db, self._ids, self._backends, batch)
                tables.count(db, self._backends, batch.signal, "accepted", batch.items)
            return stored

        result = await self._database.write(store)
        if isinstance(result, str):
            raise StorageError(result)
        if batch:
            self._announce(batch.signal)
        return result

    async def load(self, releases: Sequence[Release]) -> list[HeldPart]:
        """Also notes the attempt, so that a trace that takes the process down is known afterwards."""

        def load_part(db: Connection, release: Release, before: Any, bundles: dict[int, bytes]) -> HeldPart:
            spans: list[bytes] = []
            logs: list[bytes] = []
            tried = overdue = 0
            for piece in release.pieces:
                if stored := tables.read_piece(db, piece, release.trace_id, bundles):
                    (spans if stored.spans else logs).append(stored.packed)
                    tried = max(tried, stored.attempts)
                    overdue += bool(stored.spans) and release.overdue and piece in release.held.pieces
            seen, carry, checksum = before or (b"", None, 0)
            if checksum != memory_checksum(seen, carry):  # The part can do without, as after `remember`.
                seen, carry = b"", None
            plain = release.is_plain and carry is None
            part = HeldPart(release.trace_id, release.more_expected, spans, logs, seen, carry, tried, plain)
            if plain:
                return part
            db.execute("UPDATE pieces SET attempts = attempts + 1 WHERE content = ?", release.pieces[:1])
            if release.may_hold:
                part = part._replace(may_hold=release.may_hold, overdue_pieces=overdue)
            if release.turn:
                conversation = turn_table.conversation_key(self._key, release.turn)
                turns = turn_table.turns_before(db, conversation, release)
                part = part._replace(conversation=conversation, turns=turns)
            return part

        def load_all(db: Connection) -> list[HeldPart]:
            rows = tables.released_rows(db, "seen, carry, checksum", [r.trace_id for r in releases])
            before = {row[0]: row[1:] for row in rows}
            bundles: dict[int, bytes] = {}
            return [load_part(db, release, before.get(release.trace_id), bundles) for release in releases]

        return await self._insist(self._database.write, load_all)

    async def release(
        self, releases: Sequence[Release], remainders: Mapping[bytes, Remainder], batches: Sequence[Batch]
    ) -> dict[bytes, list[tuple[int, Outline]]]:
        """Turns the pieces into batches and stores what each part leaves behind, in one transaction.

        Returns, by trace id, the pieces that were held back.
        """

        def commit(db: Connection) -> dict[bytes, list[tuple[int, Outline]]]:
            self._has_erased = True
            pieces = [(piece,) for release in releases for piece in release.pieces]
            (oldest,) = min(pieces)
            absent = db.execute("SELECT name FROM backends WHERE left_at > ?", (oldest,)).fetchall()
            owed = [*self._backends, *(name for (name,) in absent)]
            erased = db.executemany("DELETE FROM pieces WHERE content = ?", pieces).rowcount
            held: dict[bytes, list[tuple[int, Outline]]] = {}
            for release in releases:
                remainder = remainders[release.trace_id]
                # The old ids keep held spans first in their trace, and owed to the same backends.
                for content, piece in zip(sorted(release.pieces), remainder.held, strict=False):
                    tables.insert_piece(db, content, piece)
                    held.setdefault(release.trace_id, []).append((content, piece.outline))
                if remainder.turn:
                    turn_table.save(db, self._key, release, remainder.turn)
            now = time.time()
            db.executemany(
                "INSERT OR REPLACE INTO released VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (r.trace_id, now, r.top, m.seen, m.carry, memory_checksum(m.seen, m.carry))
                    for r in releases
                    if (m := remainders[r.trace_id]).seen
                ],
            )
            tables.count(db, owed, Signal.TRACES, "duplicate", sum(m.duplicates for m in remainders.values()))
            for batch in batches:
                tables.enqueue(db, self._ids, owed, batch)
            # An absent backend also gets the newer spans in these batches, and a piece that was
            # counted as damaged may have been read before the damage.
            if absent or erased < len(pieces):
                tables.rebalance(db)
            return held

        held = await self._insist(self._database.write, commit)
        self._announce(Signal.TRACES)
        return held

    async def save_turns(self, turns: Sequence[tuple[Release, bytes]]) -> None:
        """Stores the turns of parts that have yet to wait for the judge."""

        def commit(db: Connection) -> None:
            for release, turn in turns:
                turn_table.save(db, self._key, release, turn)

        await self._insist(self._database.write, commit)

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

    async def contents(self, rows: Sequence[Queued]) -> dict[Queued, bytes]:
        """The packed bytes of those batches that are still queued."""

        def read(db: Connection) -> dict[Queued, bytes]:
            present = [r for r in rows if db.execute("SELECT 1 FROM queue WHERE id = ?", r[:1]).fetchone()]
            return {row: tables.read_item(db, row.content, row.items, row.size) for row in present}

        return await self._insist(self._database.read, read)

    async def dequeue(
        self, backend: str, signal: Signal, rows: Sequence[Queued], dropped: int = 0, reason: str = "refused"
    ) -> None:
        """Records the batches' items as exported, but for `dropped` of them."""

        def commit(db: Connection) -> None:
            self._has_erased = True
            delete = "DELETE FROM queue WHERE id = ? RETURNING origin, content, items"
            gone = [found for row in rows for found in db.execute(delete, row[:1])]
            items = sum(count for _, _, count in gone)
            tables.count(db, [backend], signal, reason, min(dropped, items))
            tables.count(db, [backend], signal, "exported", max(items - dropped, 0))
            if backend != roster.FILES:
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

        await self._insist(self._database.write, commit)

    async def divide(self, backend: str, row: Queued, halves: Sequence[Batch]) -> list[Queued]:
        """Queues a batch's items as other batches, for this backend alone."""

        def commit(db: Connection) -> list[Queued]:
            self._has_erased = True
            gone = db.execute("DELETE FROM queue WHERE id = ? RETURNING origin, taken", row[:1]).fetchall()
            return [
                tables.enqueue(db, self._ids, [backend], half, *was)[0] for was in gone for half in halves
            ]

        return await self._insist(self._database.write, commit)

    async def discard(self, backend: str) -> None:
        def commit(db: Connection) -> None:
            self._has_erased = True
            roster.discard(db, backend)

        await self._insist(self._database.write, commit)

    async def ledger(self) -> Ledger:
        return await self._insist(self._database.read, tables.read_ledger)

    async def has_room(self) -> bool:
        """Whether spans can be accepted, if need be in the place of some that a dead backend waits for."""

        def check(db: Connection) -> bool:
            shortage = room.find_shortage(db, self._path, self._settings.max_spool_bytes, ())
            return not shortage or bool(self._expendable(db, shortage))

        return await self._database.read(check)

    async def tidy(self) -> None:
        """Forgets old traces and turns, and empties the write-ahead log, which still holds erased content."""

        def forget(db: Connection) -> int:
            (size,) = db.execute("SELECT count FROM ledger WHERE entry = 'remembered_bytes'").fetchone()
            crowded = size > REMEMBERED_SHARE * self._settings.max_spool_bytes
            return max(
                db.execute(
                    f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} ORDER BY rowid LIMIT ?) "
                    "AND (? OR at < ?)",
                    (_FORGET_AT_ONCE, crowded, time.time() - self._settings.remember),
                ).rowcount
                for table in ("released", "turns")
            )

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

    def _make_room(self, db: Connection, forwarding_to: Sequence[str]) -> room.Shortage | None:
        """Returns the shortage that remains, if any."""
        dropped: Counter[tuple[str, str]] = Counter()
        while shortage := room.find_shortage(db, self._path, self._settings.max_spool_bytes, forwarding_to):
            if not (places := self._expendable(db, shortage)):
                break
            self._has_erased = True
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
        dead = [lane for lane, failing in self.failing.items() if failing and failing.since <= long_enough]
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
        self.absent = roster.absent(db)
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
