"""The statements on the spool's tables that several modules share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from sqlite3 import Connection
from typing import Any, NamedTuple
from zlib import crc32

from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.hold.database import DamageError
from otel_paef.sidecar.hold.items import Item, seal, unseal
from otel_paef.sidecar.hold.packing import Batch, Bundle, Piece
from otel_paef.sidecar.hold.pages import PAGE_BYTES, padding_for

Ledger = Counter[tuple[str, str, str]]
"""Counts by backend, signal and entry. What belongs to no one backend stands under the empty name."""

OUTCOMES = (
    "exported",
    "duplicate",
    "refused",
    "too_large",
    "unsupported",
    "overflow",
    "discarded",
    "damaged",
)
"""The entries that say what became of accepted items. Those still held are `open` or `queued`."""


_IDS_PER_QUERY = 32
"""Few enough that a statement for each length stays in the connection's cache."""
_INSERT_PIECE = "INSERT INTO pieces VALUES (?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
"""Takes its id, its outline but for the last field, its bundle and its checksum."""


class StoredPiece(NamedTuple):
    """A piece as it is read back from the spool."""

    spans: int
    """0 for log records."""
    attempts: int
    packed: bytes


class Queued(NamedTuple):
    """A batch's place in one backend's queue."""

    id: int
    content: int
    items: int
    size: int


def first_free_id(db: Connection) -> int:
    """Contents and places in queues draw their ids from one rising series."""
    highest: int = db.execute(
        "SELECT ifnull(max(id), 0) FROM (SELECT max(id) AS id FROM contents UNION SELECT max(id) FROM queue "
        "UNION SELECT max(left_at) FROM backends)"
    ).fetchone()[0]
    return highest + 1


def insert_item(db: Connection, item: Item) -> int:
    """Returns the bytes that it takes in the file."""
    sealed = seal(item)
    padding = padding_for(len(sealed))
    db.execute("INSERT INTO contents VALUES (?, zeroblob(?), ?)", (item.id, padding, sealed))
    return padding + len(sealed)


def read_item(db: Connection, content: int, items: int, size: int) -> bytes:
    """The packed bytes. DamageError unless they are sound, and are what the caller's row describes."""
    item = _sound_item(db, content)
    if (item.items, item.size) != (items, size):
        raise DamageError("a stored item is not the one on record")
    return item.packed


def _sound_item(db: Connection, content: int) -> Item:
    (sealed,) = db.execute("SELECT packed FROM contents WHERE id = ?", (content,)).fetchone() or (b"",)
    if (item := unseal(sealed)).id != content:
        raise DamageError("a stored item is not the one on record")
    return item


def insert_piece(db: Connection, content: int, piece: Piece) -> None:
    insert_item(db, Item(content, None, piece.outline.spans, piece.outline.size, piece.packed))
    db.execute(_INSERT_PIECE, (content, *piece.outline[:-1], None, None))


def insert_bundle(db: Connection, ids: Iterator[int], bundle: Bundle) -> list[int]:
    """Returns the ids of its pieces. They are those just below its own, where a rebuild finds them."""
    *pieces, content = islice(ids, len(bundle.outlines) + 1)
    insert_item(db, Item(content, None, sum([o.spans for o in bundle.outlines]), bundle.size, bundle.packed))
    rows = [
        (piece, *outline[:-1], content, _bundled_checksum(outline.trace_id, content))
        for piece, outline in zip(pieces, bundle.outlines, strict=True)
    ]
    db.executemany(_INSERT_PIECE, rows)
    return pieces


def read_piece(db: Connection, piece: int, trace_id: bytes, bundles: dict[int, bytes]) -> StoredPiece | None:
    """None if it is gone. `bundles` keeps those that have been read, by id."""
    query = "SELECT spans, size, attempts, bundle, checksum FROM pieces WHERE content = ?"
    if not (row := db.execute(query, (piece,)).fetchone()):
        return None
    spans, size, attempts, bundle, checksum = row
    if bundle is None:
        return StoredPiece(spans, attempts, read_item(db, piece, spans, size))
    if checksum != _bundled_checksum(trace_id, bundle) or not spans:
        raise DamageError("an open trace's record is garbled")
    if bundle not in bundles:
        bundles[bundle] = _sound_item(db, bundle).packed
    return StoredPiece(spans, attempts, bundles[bundle])


def _bundled_checksum(trace_id: bytes, bundle: int) -> int:
    """These two say which spans the piece has, and the bundle's own checksum covers neither."""
    return crc32(trace_id) ^ bundle


def released_rows(db: Connection, columns: str, trace_ids: Sequence[bytes]) -> Iterator[Any]:
    """The trace id and these columns, for each of the traces that has released a part."""
    for start in range(0, len(trace_ids), _IDS_PER_QUERY):
        some = trace_ids[start : start + _IDS_PER_QUERY]
        marks = ",".join("?" * len(some))
        yield from db.execute(f"SELECT trace_id, {columns} FROM released WHERE trace_id IN ({marks})", some)


def enqueue(
    db: Connection,
    ids: Iterator[int],
    backends: Iterable[str],
    batch: Batch,
    origin: int | None = None,
    taken: bool = False,
) -> list[Queued]:
    """Stores the batch once, with a place in each backend's queue."""
    content = next(ids)
    stored = insert_item(db, Item(content, *batch))
    places = {backend: Queued(next(ids), content, batch.items, batch.size) for backend in backends}
    db.executemany(
        "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(p.id, name, batch.signal, *p[1:], stored, origin or content, taken) for name, p in places.items()],
    )
    return list(places.values())


def count(db: Connection, backends: Iterable[str], signal: str, entry: str, number: int) -> None:
    if number:
        db.executemany(
            "INSERT INTO ledger VALUES (?, ?, ?, ?) "
            "ON CONFLICT (backend, signal, entry) DO UPDATE SET count = count + excluded.count",
            [(backend, signal, entry, number) for backend in backends],
        )


def read_ledger(db: Connection) -> Ledger:
    """The stored counts, with the file's size and the open spans that each backend is owed."""
    ledger = Counter({row[:3]: row[3] for row in db.execute("SELECT * FROM ledger")})
    ledger["", "", "bytes"] = sizes(db)[0]
    for name, left_at in db.execute("SELECT name, left_at FROM backends").fetchall():
        owed = ledger["", Signal.TRACES, "open"] if left_at is None else spans_below(db, left_at)
        ledger[name, Signal.TRACES, "open"] = owed
    return ledger


def spans_below(db: Connection, content: int) -> int:
    return int(db.execute("SELECT total(spans) FROM pieces WHERE content < ?", (content,)).fetchone()[0])


def unexplained(ledger: Ledger, backend: str, signal: str) -> int:
    """Items that were accepted for the backend and are not exported, held or dropped. It should be 0."""
    entries = {key[2]: number for key, number in ledger.items() if key[:2] == (backend, signal)}
    accepted = entries.pop("accepted", 0)
    entries.pop("bytes", None)
    return accepted - sum(entries.values())


def rebalance(db: Connection) -> None:
    """Counts as accepted what a backend has come to be owed by other means than a sender's request."""
    ledger = read_ledger(db)
    for backend, signal in {key[:2] for key in ledger if key[0]}:
        count(db, [backend], signal, "accepted", -unexplained(ledger, backend, signal))


def sizes(db: Connection) -> tuple[int, int]:
    """Bytes of the file that are in use, and bytes that can be used again."""
    (pages,) = db.execute("PRAGMA page_count").fetchone()
    (free,) = db.execute("PRAGMA freelist_count").fetchone()
    return (pages - free) * PAGE_BYTES, free * PAGE_BYTES
