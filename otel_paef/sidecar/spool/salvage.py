"""Builds a sound spool from a damaged one.

Each item that SQL can still read is believed by its checksum. The tables, as far as they can be read,
say who is owed what. Where they cannot, a backend gets every item: a repeat is better than a loss.
"""

import itertools
import logging
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple

from otel_paef.common.folders import damaged_name
from otel_paef.common.text import counted
from otel_paef.otlp import wire
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar import clock
from otel_paef.sidecar.spool import (
    chunk_table,
    chunks,
    kept_table,
    packing,
    schema,
    tables,
    tally,
    trace_table,
)
from otel_paef.sidecar.spool.backend_table import FILES, Member
from otel_paef.sidecar.spool.copies import have_left
from otel_paef.sidecar.spool.database import SIGNS_OF_DAMAGE, DamageError
from otel_paef.sidecar.spool.items import ItemKind, StoredItem, row_checksum
from otel_paef.sidecar.spool.records import Top

log = logging.getLogger(__name__)

_LARGEST_ID = 1 << 56
MOST_REMEMBERED = 200_000
"""How many released traces, and how many turns, are copied. Millions would take minutes."""


class _Place(NamedTuple):
    """A row of a queue."""

    id: int
    backend: str
    signal: str
    content: int
    items: int
    size: int
    origin: int
    taken: int


class _Records:
    """What the damaged spool's tables still say."""

    def __init__(self, db: sqlite3.Connection, named: Sequence[str]) -> None:
        self.db = db
        self.ledger: tables.Ledger = Counter(
            {
                row[:3]: row[3]
                for row in self.rows("SELECT * FROM ledger ORDER BY 1 {0}, 2 {0}, 3 {0}", str, str, str, int)
                if row[3] >= 0
            }
        )
        query = (
            "SELECT id, backend, signal, content, items, size, ifnull(origin, content), taken IS 1 "
            "FROM queue ORDER BY id {}"
        )
        self.places = set(map(_Place._make, self.rows(query, *_Place.__annotations__.values())))
        query = "SELECT content, waiting, spans, checksum FROM chunks ORDER BY content {}"
        self.waiting: dict[int, int] = {
            row[0]: row[1]
            for row in self.rows(query, int, int, int, int)
            if row[3] == chunk_table.checksum(*row[:3])
        }
        """For each bundle whose row is sound, the bits of the chunks that have not left."""
        counted_for = {key[0] for key in self.ledger if key[2] == "accepted"}
        queued_for = {place.backend for place in self.places}
        listed = {
            row[1]: Member(row[1], row[2] or None, None if row[3] < 0 else min(row[3], _LARGEST_ID))
            for row in sorted(
                self.rows(
                    "SELECT position, name, ifnull(address, ''), ifnull(left_at, -1) FROM backends "
                    "ORDER BY position {}",
                    *(int, str, str, int),
                )
            )
        }
        # A name is believed if two sources have it.
        votes = Counter([*listed, *counted_for, *queued_for, *named])
        names = [name for name, number in votes.items() if number > 1] or named or list(votes) or [FILES]
        self.members = [listed.get(name, Member(name, None, None if name in named else 0)) for name in names]

    def rows(self, query: str, *types: type | UnionType) -> Iterator[Any]:
        """The rows of these types. After a broken page, the table is read again from its other end."""
        for direction in ("ASC", "DESC"):
            with suppress(*SIGNS_OF_DAMAGE, MemoryError):
                for row in self.db.execute(query.format(direction)):
                    if len(row) == len(types) and all(map(isinstance, row, types)):
                        yield row
                return

    def latest(self, columns: str, table: str, *types: type | UnionType) -> Iterator[Any]:
        """Like `rows`, but only the table's last `MOST_REMEMBERED`, if it can be read that far back."""
        after = 0
        with suppress(*SIGNS_OF_DAMAGE, MemoryError):
            query = f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT 1 OFFSET {MOST_REMEMBERED}"
            (after,) = self.db.execute(query).fetchone() or (0,)
        return self.rows(f"SELECT {columns} FROM {table} WHERE rowid > {after} ORDER BY rowid {{}}", *types)

    def doubtful_queues(self) -> set[tuple[str, str]]:
        """The queues whose rows do not add up to the ledger's count."""
        found: Counter[tuple[str, str]] = Counter()
        for place in self.places:
            found[place.backend, place.signal] += place.items
        queues = {(member.name, str(signal)) for member in self.members for signal in Signal}
        return {queue for queue in queues if found[queue] < self.held(*queue) - self.open_spans(*queue)}

    def open_spans(self, backend: str, signal: str) -> int:
        """How many of the held items were in open traces."""
        if signal != Signal.TRACES:
            return 0
        if any(member.name == backend and member.left_at is None for member in self.members):
            return self.ledger["", signal, "open"]
        return max(0, tables.unexplained(self.ledger, backend, signal))

    def held(self, backend: str, signal: str) -> int:
        """How many items the spool held.

        The ledger says it in two ways, of which damage may have raised one.
        """
        queued = self.ledger[backend, signal, "queued"]
        unfinished = queued + tables.unexplained(self.ledger, backend, signal)
        return min(queued + self.open_spans(backend, signal), unfinished)


def rebuild(path: Path, named: Sequence[str], first_id: int, cause: Exception) -> None:
    """Replaces the spool. Chunks keep their ids, and places in queues get new ones from `first_id` up."""
    draft = _draft_of(path)
    for file in path.parent.glob(f"{draft.name}*"):
        file.unlink()
    lost = _copy(path, draft, named, first_id)
    aside = damaged_name(path)
    with suppress(FileNotFoundError):
        os.replace(f"{path}-wal", f"{aside}-wal")
    path.replace(aside)
    finish_rebuild(path)
    log.error(
        "The spool was damaged (%s) and has been rebuilt. Lost: %s and %s. The damaged file is kept as %s; "
        "it holds prompts, and can be deleted.",
        cause if isinstance(cause, DamageError) else "a table cannot be read",
        counted(lost[Signal.TRACES], "span"),
        f"{lost[Signal.LOGS] + lost[Signal.METRICS]:,} log records or metrics",
        aside,
    )


def finish_rebuild(path: Path) -> None:
    """Puts the draft in the place of a spool that has been set aside."""
    if not path.exists() and _draft_of(path).exists():
        _draft_of(path).replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)


def _draft_of(path: Path) -> Path:
    return path.with_suffix(".new")


def _copy(path: Path, draft: Path, named: Sequence[str], first_id: int) -> Counter[Signal]:
    """Copies what is sound, and returns the most that one backend lost of each signal."""
    with closing(sqlite3.connect(path)) as old, closing(schema.connect(draft)) as new:
        old.text_factory = lambda text: text.decode(errors="replace")
        # Without `writable_schema`, SQLite reads nothing of a file that is cut short.
        old.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON")
        records = _Records(old, named)
        new.execute("PRAGMA journal_mode = OFF")  # A draft needs none, and a log would double its size.
        new.execute("BEGIN")
        _remember(new, records)
        batches: dict[int, tuple[StoredItem, int]] = {}
        for item in _sound_items(records):
            if item.kind is ItemKind.CHUNK:
                _reopen(new, records, item)
            elif item.kind.name in Signal.__members__:
                batches[item.id] = item._replace(packed=b""), tables.insert_item(new, item)
        _keep_runs(new, records)
        new.executemany("INSERT INTO backends VALUES (NULL, ?, ?, ?)", records.members)
        _requeue(new, records, batches, itertools.count(max(first_id, tables.first_free_id(new))))
        lost = _recount(new, records, tally.read(path))
        new.commit()
    return lost


def _sound_items(records: _Records) -> Iterator[StoredItem]:
    """The items that are undamaged.

    Each is asked for by its id, which other tables may know when a scan of its own stops short.
    """
    ids = {place.content for place in records.places}
    for query in ("SELECT id FROM contents ORDER BY 1 {}", "SELECT content FROM chunks ORDER BY 1 {}"):
        ids.update(row[0] for row in records.rows(query, int))
    for content in sorted(ids):
        with suppress(*SIGNS_OF_DAMAGE, MemoryError):
            yield tables.sound_item(records.db, content)


def _keep_runs(db: sqlite3.Connection, records: _Records) -> None:
    """Copies the kept runs that are whole. The spans of the others have left, so none is lost with them."""
    types = bytes, float, float, int, bytes, bytes, int, int, float | None, bytes | None, *[float | None] * 2
    for run in records.rows("SELECT * FROM kept_runs ORDER BY rowid {}", *types, int):
        with suppress(*SIGNS_OF_DAMAGE, MemoryError):
            rows = records.db.execute("SELECT content FROM kept_items WHERE trace_id = ?", run[:1]).fetchall()
            items = [tables.sound_item(records.db, content) for (content,) in rows]
            run = (*run[:3], int(Top(run[3])), *run[4:])
            db.execute(f"INSERT INTO kept_runs VALUES ({', '.join('?' * len(run))})", run)
            for item in items:
                kept_table.insert_item(db, run[0], item)


def _reopen(db: sqlite3.Connection, records: _Records, item: StoredItem) -> None:
    """Stores a chunk again, or a bundle without the chunks that are known to have left."""
    now = clock.now()
    if not item.items:
        logs = wire.split_logs(packing.unpack([item.packed]))
        chunk_table.insert_chunk(db, item.id, chunks.log_chunk(logs), now)
        return
    spans = packing.unpack_spans(item.packed)
    traces = chunks.by_trace(spans)
    if len(traces) < 2:
        chunk_table.insert_chunk(db, item.id, chunks.whole_chunks(spans, ())[0], now)
        return
    chunk_table.insert_packed_bundle(db, item, len(traces), now)
    bundled = chunk_table.chunks_of(item.id, chunks.bundled_summaries(item.packed))
    if waiting := records.waiting.get(item.id):
        gone = [chunk for chunk, _ in bundled if not waiting & chunk_table.bit_of(chunk)]
    else:
        seen = {trace_id: memory[0] for trace_id, memory in trace_table.memories(db, list(traces)).items()}
        gone = [chunk for chunk, o in bundled if have_left(seen.get(o.trace_id, b""), traces[o.trace_id])]
    chunk_table.remove(db, gone)


def _requeue(
    db: sqlite3.Connection, records: _Records, batches: dict[int, tuple[StoredItem, int]], ids: Iterator[int]
) -> None:
    names = [member.name for member in records.members]
    owed: defaultdict[int, set[str]] = defaultdict(set)
    taken = set()
    for place in records.places:
        # The two ids are equal unless the batch is a half, or one of them is damaged.
        alike = [
            n for n in (place.content, place.origin) if n in batches and batches[n][0].size == place.size
        ]
        for content in alike or [place.content]:
            owed[content].add(place.backend)
            if place.taken:
                taken.add(content)
    doubtful = records.doubtful_queues()
    for content, (item, stored) in sorted(batches.items()):
        signal = Signal[item.kind.name]
        backends = [name for name in names if name in owed[content] or (name, signal) in doubtful]
        row = signal, content, item.items, item.size, stored, content, content in taken
        db.executemany(
            "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(next(ids), name, *row) for name in backends or names],
        )


def _remember(db: sqlite3.Connection, records: _Records) -> None:
    for row in records.latest("*", "released", bytes, float, int, bytes, bytes | None, int, int):
        _, _, top, seen, state, checksum, _ = row
        if checksum == row_checksum(seen, state) and top in tuple(Top):
            db.execute("INSERT OR IGNORE INTO released VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    # A turn's checksum is tested whenever it is read.
    for turn in records.latest("*", "turns", bytes, bytes, float, bytes, bytes, int):
        db.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?, ?, ?)", turn)
    db.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", records.latest("*", "forgotten", bytes))


def _recount(db: sqlite3.Connection, records: _Records, written: tally.Tally) -> Counter[Signal]:
    """Carries the counts over, with what was held and is not any more as `damaged`."""
    now = tables.read_ledger(db)
    lost: Counter[Signal] = Counter()
    for (name, _, _), signal in itertools.product(records.members, Signal):
        for key, number in records.ledger.items():
            if key[:2] == (name, signal) and key[2] in tables.OUTCOMES:
                tables.count(db, [name], signal, key[2], number)
        held = records.held(name, signal) if records.ledger or signal is not Signal.TRACES else written.held
        missing = max(0, held - now[name, signal, "open"] - now[name, signal, "queued"])
        tables.count(db, [name], signal, "damaged", missing)
        lost[signal] = max(lost[signal], missing)
    tables.count(db, [""], "", "rebuilds", records.ledger["", "", "rebuilds"] + 1)
    received = records.ledger["", Signal.TRACES, "received"] or written.received
    tables.count(db, [""], Signal.TRACES, "received", received)
    tables.rebalance(db)
    return lost
