"""The spool's table of the chunks of open traces.

A chunk that is stored by itself has a row. A bundle has one row for all its chunks, whose ids are those just
below its own. The row counts the spans that still wait, and has a bit for each chunk that does.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from sqlite3 import Connection
from typing import NamedTuple

from otel_paef.sidecar.spool import tables
from otel_paef.sidecar.spool.chunks import Bundle, bundled_summaries
from otel_paef.sidecar.spool.database import DamageError
from otel_paef.sidecar.spool.items import ItemKind, StoredItem
from otel_paef.sidecar.spool.records import Chunk, ChunkRef, Summary, Top

Stored = tuple[ChunkRef, Summary]
_ROWS_AT_ONCE = 100
MAX_ATTEMPTS = 3
"""A trace goes out bare once the sidecar has ended this often while evaluating it, the last time alone."""


class LoadedChunk(NamedTuple):
    """A chunk as it is read back from the spool."""

    spans: int
    """0 for log records."""
    attempts: int
    packed: bytes


class ChunkReader:
    """Reads chunks within one transaction, and each bundle only once."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._bundles: dict[int, tuple[int, LoadedChunk]] = {}

    def read(self, chunk: ChunkRef) -> LoadedChunk | None:
        """Reads a chunk, or None if it is gone. One that is in a bundle comes as that whole bundle."""
        if not chunk.bundle:
            query = "SELECT spans, attempts, size FROM chunks WHERE content = ?"
            if not (row := self._db.execute(query, (chunk.id,)).fetchone()):
                return None
            spans, attempts, size = row
            return LoadedChunk(spans, attempts, tables.read_item(self._db, chunk.id, spans, size))
        if chunk.bundle not in self._bundles:
            waiting, spans = _bundle_state(self._db, chunk.bundle)
            packed = tables.sound_item(self._db, chunk.bundle).packed if waiting else b""
            self._bundles[chunk.bundle] = waiting, LoadedChunk(spans, 0, packed)
        waiting, loaded = self._bundles[chunk.bundle]
        return loaded if waiting & bit_of(chunk) else None


def insert_chunk(db: Connection, content: int, chunk: Chunk, at: float) -> Stored:
    """Stores a chunk. Whether it is plain is not stored, so after a restart a worker looks again."""
    summary = chunk.summary
    tables.insert_item(db, StoredItem(content, ItemKind.CHUNK, summary.spans, summary.size, chunk.packed))
    db.execute(
        "INSERT INTO chunks VALUES (?, 0, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)", (content, *summary[:-1], at)
    )
    return ChunkRef(content, summary.spans, summary.size), summary


def insert_bundle(db: Connection, ids: Iterator[int], bundle: Bundle, at: float) -> list[Stored]:
    content = next(islice(ids, len(bundle.summaries), None))
    spans = sum([summary.spans for summary in bundle.summaries])
    insert_packed_bundle(
        db, StoredItem(content, ItemKind.CHUNK, spans, bundle.size, bundle.packed), len(bundle.summaries), at
    )
    return chunks_of(content, bundle.summaries)


def insert_packed_bundle(db: Connection, item: StoredItem, traces: int, at: float) -> None:
    tables.insert_item(db, item)
    waiting = (1 << traces) - 1
    db.execute(
        "INSERT INTO chunks VALUES (?, 0, x'', ?, ?, 0, x'', x'', x'', ?, ?, ?)",
        (item.id, item.items, item.size, waiting, checksum(item.id, waiting, item.items), at),
    )


def chunks_of(bundle: int, summaries: list[Summary]) -> list[Stored]:
    numbered = enumerate(summaries, bundle - len(summaries))
    return [(ChunkRef(chunk, summary.spans, summary.size, bundle), summary) for chunk, summary in numbered]


def bit_of(chunk: ChunkRef) -> int:
    return 1 << (chunk.bundle - 1 - chunk.id)


def checksum(bundle: int, waiting: int, spans: int) -> int:
    """The checksum of what changes in a bundle's row, which that of its bytes cannot cover."""
    return bundle + waiting + spans


def note_attempt(db: Connection, chunks: Iterable[ChunkRef], most: int) -> None:
    """Counts an evaluation that begins, up to `most`, on the first chunk that has a row to itself."""
    if chunk := next((chunk for chunk in chunks if not chunk.bundle), None):
        db.execute("UPDATE chunks SET attempts = min(attempts + 1, ?) WHERE content = ?", (most, chunk.id))


def remove(db: Connection, chunks: Iterable[ChunkRef]) -> int:
    """Removes chunks, and returns how many were there. A bundle is erased with the last of its chunks."""
    own: list[tuple[int]] = []
    bundled: dict[int, list[ChunkRef]] = {}
    for chunk in chunks:
        if chunk.bundle:
            bundled.setdefault(chunk.bundle, []).append(chunk)
        else:
            own.append((chunk.id,))
    removed = db.executemany("DELETE FROM chunks WHERE content = ?", own).rowcount if own else 0
    for bundle, its in bundled.items():
        waiting, spans = _bundle_state(db, bundle)
        for chunk in its:
            if waiting & (bit := bit_of(chunk)):
                waiting, spans, removed = waiting ^ bit, spans - chunk.spans, removed + 1
        if waiting:
            update = "UPDATE chunks SET waiting = ?, spans = ?, checksum = ? WHERE content = ?"
            db.execute(update, (waiting, spans, checksum(bundle, waiting, spans), bundle))
        else:
            db.execute("DELETE FROM chunks WHERE content = ?", (bundle,))
    return removed


def some_after(db: Connection, after: int) -> list[tuple[Stored, float]]:
    """The chunks of the next few rows, each with the time at which it came. Empty past the last."""
    rows = db.execute(
        "SELECT content, at, waiting, trace_id, spans, size, top, span_ids, parent_ids, "
        "ifnull(CAST(turn AS BLOB), x'') FROM chunks WHERE content > ? ORDER BY content LIMIT ?",
        (after, _ROWS_AT_ONCE),
    ).fetchall()
    found = []
    for content, at, waiting, trace_id, spans, size, top, *ids in rows:
        if waiting is None:
            found.append(
                ((ChunkRef(content, spans, size), Summary(trace_id, spans, size, Top(top), *ids)), at)
            )
        else:
            summaries = bundled_summaries(tables.sound_item(db, content).packed)
            found += [(each, at) for each in chunks_of(content, summaries) if waiting & bit_of(each[0])]
    return found


def _bundle_state(db: Connection, bundle: int) -> tuple[int, int]:
    """The bits of its chunks that wait, and how many spans these have. Both are 0 if it is gone."""
    row = db.execute("SELECT waiting, spans, checksum FROM chunks WHERE content = ?", (bundle,)).fetchone()
    if row and row[2] != checksum(bundle, *row[:2]):
        raise DamageError("an open trace's record is garbled")
    return row[:2] if row else (0, 0)
