"""The statements on the spool's tables that several modules share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from sqlite3 import Connection
from typing import Any, NamedTuple

from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.spool.database import DamageError
from otel_paef.sidecar.spool.items import ItemKind, StoredItem, seal, unseal
from otel_paef.sidecar.spool.packing import Batch

PAGE_BYTES = 4096
_LINK_BYTES = 4
_ROWS_PER_STATEMENT = 32
"""Few enough that a statement for each length stays in the connection's cache."""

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


class Queued(NamedTuple):
    """A batch's place in one backend's queue."""

    id: int
    content: int
    items: int
    size: int


def first_free_id(db: Connection) -> int:
    """The lowest id above all that are in use.

    Contents and places in queues draw their ids from one rising series.
    """
    highest: int = db.execute(
        "SELECT ifnull(max(id), 0) FROM (SELECT max(id) AS id FROM contents UNION SELECT max(id) FROM queue "
        "UNION SELECT max(left_at) FROM backends)"
    ).fetchone()[0]
    return highest + 1


def rows_of_traces(db: Connection, columns: str, table: str, trace_ids: Sequence[bytes]) -> list[Any]:
    """A table's rows for these traces. Each has its trace's id, and then the columns."""
    rows: list[Any] = []
    for start in range(0, len(trace_ids), _ROWS_PER_STATEMENT):
        some = trace_ids[start : start + _ROWS_PER_STATEMENT]
        marks = ",".join("?" * len(some))
        rows += db.execute(f"SELECT trace_id, {columns} FROM {table} WHERE trace_id IN ({marks})", some)
    return rows


def replace_rows(db: Connection, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Inserts or replaces rows.

    Many to a statement. `executemany` gives up the interpreter's lock, and waits for it, at every row.
    """
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        marks = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        db.execute(f"INSERT OR REPLACE INTO {table} VALUES {marks}", list(chain.from_iterable(some)))


def padding_for(size: int) -> int:
    """How many zeros push `size` bytes wholly into overflow pages.

    When SQLite moves a row between pages it can leave a copy behind, which `secure_delete` misses.
    Overflow pages never move. By the file format, a row keeps on its own page what is left over
    after filling whole overflow pages, if that is above about an eighth of a page.
    """
    return PAGE_BYTES // 8 + -size % (PAGE_BYTES - _LINK_BYTES)


def insert_item(db: Connection, item: StoredItem) -> int:
    """Stores an item, and returns the bytes that it takes in the file."""
    sealed = seal(item)
    padding = padding_for(len(sealed))
    db.execute("INSERT INTO contents VALUES (?, zeroblob(?), ?)", (item.id, padding, sealed))
    return padding + len(sealed)


def read_item(db: Connection, content: int, items: int, size: int) -> bytes:
    """The packed bytes. DamageError unless they are sound, and are what the caller's row describes."""
    item = sound_item(db, content)
    if (item.items, item.size) != (items, size):
        raise DamageError("a stored item is not the one on record")
    return item.packed


def sound_item(db: Connection, content: int) -> StoredItem:
    """Reads an item. Raises DamageError if it is missing or has changed."""
    (sealed,) = db.execute("SELECT packed FROM contents WHERE id = ?", (content,)).fetchone() or (b"",)
    if (item := unseal(sealed)).id != content:
        raise DamageError("a stored item is not the one on record")
    return item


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
    stored = insert_item(db, StoredItem(content, ItemKind[batch.signal.name], *batch[1:]))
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
    return int(db.execute("SELECT total(spans) FROM chunks WHERE content < ?", (content,)).fetchone()[0])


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
