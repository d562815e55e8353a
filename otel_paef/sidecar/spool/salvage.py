"""Builds a sound spool from a damaged one.

Items are found in the file's pages and believed by their checksums. The tables, as far as they can be
read, say who is owed what. Where they cannot, a backend gets every item: a repeat is better than a loss.
"""

import itertools
import logging
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from otel_paef.common.folders import damaged_name
from otel_paef.common.text import counted
from otel_paef.otlp import wire
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.folder import private
from otel_paef.sidecar.spool import (
    chunk_table,
    chunks,
    packing,
    pages,
    released_table,
    schema,
    tables,
    unsealed_items,
)
from otel_paef.sidecar.spool.backend_table import FILES, Member
from otel_paef.sidecar.spool.copies import have_left
from otel_paef.sidecar.spool.database import SIGNS_OF_DAMAGE, DamageError
from otel_paef.sidecar.spool.items import Item, memory_checksum, unseal
from otel_paef.sidecar.spool.records import Top

log = logging.getLogger(__name__)

_PAGE_COUNT_FIELD = slice(28, 32)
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
        query = "SELECT content, waiting, spans, checksum FROM pieces ORDER BY content {}"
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

    def rows(self, query: str, *types: type) -> Iterator[Any]:
        """The rows of these types. After a broken page, the table is read again from its other end."""
        for direction in ("ASC", "DESC"):
            with suppress(*SIGNS_OF_DAMAGE, MemoryError):
                for row in self.db.execute(query.format(direction)):
                    if tuple(map(type, row)) == types:
                        yield row
                return

    def latest(self, columns: str, table: str, *types: type) -> Iterator[Any]:
        """Likewise, but only the table's last `MOST_REMEMBERED`, if it can be read that far back."""
        after = 0
        with suppress(*SIGNS_OF_DAMAGE, MemoryError):
            query = f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT 1 OFFSET {MOST_REMEMBERED}"
            (after,) = self.db.execute(query).fetchone() or (0,)
        return self.rows(f"SELECT {columns} FROM {table} WHERE rowid > {after} ORDER BY rowid {{}}", *types)

    def doubtful_exporters(self) -> set[tuple[str, str]]:
        """The queues whose rows do not add up to the ledger's count."""
        found: Counter[tuple[str, str]] = Counter()
        for place in self.places:
            found[place.backend, place.signal] += place.items
        exporters = {(member.name, str(signal)) for member in self.members for signal in Signal}
        return {
            exporter
            for exporter in exporters
            if found[exporter] < self.held(*exporter) - self.open_spans(*exporter)
        }

    def open_spans(self, backend: str, signal: str) -> int:
        """How many of the held items were in open traces."""
        if signal != Signal.TRACES:
            return 0
        if any(member.name == backend and member.left_at is None for member in self.members):
            return self.ledger["", signal, "open"]
        return max(0, tables.unexplained(self.ledger, backend, signal))

    def held(self, backend: str, signal: str) -> int:
        """The ledger says it in two ways, of which damage may have raised one."""
        queued = self.ledger[backend, signal, "queued"]
        unfinished = queued + tables.unexplained(self.ledger, backend, signal)
        return min(queued + self.open_spans(backend, signal), unfinished)


def rebuild(path: Path, named: Sequence[str], first_id: int, cause: Exception) -> None:
    """Replaces the spool. Chunks keep their ids, and places in queues get new ones from `first_id` up."""
    draft = path.with_name("spool.new")
    with open(path, "r+b", buffering=0) as file:
        pages.apply_log(path, file)
        os.pwrite(file.fileno(), _sound_first_page(), 0)
        os.fsync(file.fileno())
        try:
            saved, lost = _copy(path, file, draft, named, first_id)
            aside = _set_aside(file, saved, damaged_name(path))
            pages.log_of(path).unlink(missing_ok=True)
            draft.replace(path)
            _sync(path.parent)
        finally:
            _remove(draft)
        for number in saved:  # Content is overwritten wherever it is no longer needed.
            with suppress(OSError):
                os.pwrite(file.fileno(), bytes(pages.PAGE_BYTES), (number - 1) * pages.PAGE_BYTES)
    log.error(
        "The spool was damaged (%s) and has been rebuilt. Lost: %s and %s. The pages that were not "
        "copied are in %s, which may hold prompts and can be deleted.",
        cause if isinstance(cause, DamageError) else "a table cannot be read",
        counted(lost[Signal.TRACES], "span"),
        f"{lost[Signal.LOGS] + lost[Signal.METRICS]:,} log records or metrics",
        aside,
    )


def _copy(
    path: Path, file: BinaryIO, draft: Path, named: Sequence[str], first_id: int
) -> tuple[set[int], Counter[Signal]]:
    """Returns the pages whose items were saved, and the most that one backend lost of each signal."""
    _remove(draft)
    with (
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as old,
        closing(schema.connect(draft)) as new,
    ):
        old.text_factory = lambda text: text.decode(errors="replace")
        old.execute("PRAGMA writable_schema = ON")  # Without it, SQLite reads nothing of a file cut short.
        records = _Records(old, named)
        new.execute("PRAGMA journal_mode = OFF")  # A draft needs none, and a log would double its size.
        new.execute("BEGIN")
        _remember(new, records)
        saved: set[int] = set()
        batches: dict[int, tuple[Item, int]] = {}
        for item in _sound_items(file, records, saved):
            if item.signal is None:
                with suppress(wire.OtlpError, IndexError):  # Format 1 has no checksums.
                    _reopen(new, records, item)
            else:
                batches[item.id] = item._replace(packed=b""), tables.insert_item(new, item)
        new.executemany("INSERT INTO backends VALUES (NULL, ?, ?, ?)", records.members)
        _requeue(new, records, batches, itertools.count(max(first_id, tables.first_free_id(new))))
        lost = _recount(new, records)
        new.commit()
    return saved, lost


def _sound_items(file: BinaryIO, records: _Records, saved: set[int]) -> Iterator[Item]:
    found = set()
    for chain in pages.find_chains(file):
        with suppress(DamageError):
            item = unseal(pages.read_chain(file, chain))
            saved.update(chain)
            if item.id not in found:
                found.add(item.id)
                yield item
    alone = records.rows(
        "SELECT content, '', spans, size FROM pieces WHERE waiting IS NULL ORDER BY content {}",
        int,
        str,
        int,
        int,
    )
    rows = {*alone, *((p.content, p.signal, p.items, p.size) for p in records.places)}
    unsealed = sorted(unsealed_items.Row(*row) for row in rows if row[0] not in found)
    ids = [number for number in (*found, *(row.content for row in unsealed)) if number < _LARGEST_ID]
    spare_ids = itertools.count(max(ids, default=0) + 1)
    yield from unsealed_items.recover(records.db, file, unsealed, saved, spare_ids)


def _reopen(db: sqlite3.Connection, records: _Records, item: Item) -> None:
    """Stores a chunk again, or a bundle without the chunks that are known to have left."""
    if not item.items:
        logs = wire.split_logs(packing.unpack([item.packed]))
        chunk_table.insert_chunk(db, item.id, chunks.log_chunk(logs))
        return
    spans = packing.unpack_spans(item.packed)
    traces = chunks.by_trace(spans)
    if len(traces) < 2:
        chunk_table.insert_chunk(db, item.id, chunks.held_chunks(spans, ())[0])
        return
    chunk_table.insert_packed_bundle(db, item, len(traces))
    bundled = chunk_table.chunks_of(item.id, chunks.bundled_summaries(item.packed))
    if waiting := records.waiting.get(item.id):
        gone = [chunk for chunk, _ in bundled if not waiting & chunk_table.bit_of(chunk)]
    else:
        seen = {trace_id: memory[0] for trace_id, memory in released_table.memories(db, list(traces)).items()}
        gone = [chunk for chunk, o in bundled if have_left(seen.get(o.trace_id, b""), traces[o.trace_id])]
    chunk_table.remove(db, gone)


def _requeue(
    db: sqlite3.Connection, records: _Records, batches: dict[int, tuple[Item, int]], ids: Iterator[int]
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
    doubtful = records.doubtful_exporters()
    for content, (item, stored) in sorted(batches.items()):
        backends = [name for name in names if name in owed[content] or (name, item.signal) in doubtful]
        row = item.signal, content, item.items, item.size, stored, content, content in taken
        db.executemany(
            "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(next(ids), name, *row) for name in backends or names],
        )


def _remember(db: sqlite3.Connection, records: _Records) -> None:
    columns = "trace_id, at, top, seen, ifnull(carry, x''), ifnull(checksum, -1)"
    released = records.latest(columns, "released", bytes, float, int, bytes, bytes, int)
    for trace_id, at, top, seen, carry, stored in released:
        checksum = memory_checksum(seen, carry)
        if stored in (checksum, -1) and top in tuple(Top):  # Format 1 has no checksums.
            row = trace_id, at, top, seen, carry or None, checksum
            db.execute("INSERT OR IGNORE INTO released VALUES (?, ?, ?, ?, ?, ?)", row)
    # A turn's checksum is tested whenever it is read.
    for turn in records.latest("*", "turns", bytes, bytes, float, bytes, bytes, int):
        db.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?, ?, ?)", turn)


def _recount(db: sqlite3.Connection, records: _Records) -> Counter[Signal]:
    """Carries the counts over, with what was held and is not any more as `damaged`."""
    now = tables.read_ledger(db)
    lost: Counter[Signal] = Counter()
    for (name, _, _), signal in itertools.product(records.members, Signal):
        for key, number in records.ledger.items():
            if key[:2] == (name, signal) and key[2] in tables.OUTCOMES:
                tables.count(db, [name], signal, key[2], number)
        missing = max(0, records.held(name, signal) - now[name, signal, "open"] - now[name, signal, "queued"])
        tables.count(db, [name], signal, "damaged", missing)
        lost[signal] = max(lost[signal], missing)
    tables.count(db, [""], "", "rebuilds", records.ledger["", "", "rebuilds"] + 1)
    tables.rebalance(db)
    return lost


def _sound_first_page() -> bytes:
    """The header and the list of tables. With no format number, a spool that has it counts as damaged."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"PRAGMA page_size = {pages.PAGE_BYTES}; {schema.TABLES}")
        page = bytearray(db.serialize()[: pages.PAGE_BYTES])
    page[_PAGE_COUNT_FIELD] = bytes(4)  # SQLite then goes by the file's size.
    return bytes(page)


def _set_aside(file: BinaryIO, saved: set[int], path: Path) -> Path:
    with open(path, "wb", opener=private) as aside:
        for number in range(1, file.seek(0, os.SEEK_END) // pages.PAGE_BYTES + 1):
            if number not in saved and (page := pages.read_page(file, number)).strip(b"\0"):
                aside.write(page)
    return path


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(draft: Path) -> None:
    draft.unlink(missing_ok=True)
    pages.log_of(draft).unlink(missing_ok=True)
