"""The spool's table of what released traces leave for their late spans."""

import time
from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any

from otel_paef.sidecar.spool.items import memory_checksum
from otel_paef.sidecar.spool.loaded import Remainder
from otel_paef.sidecar.spool.records import DueTrace, Top

_IDS_PER_QUERY = 32
"""Few enough that a statement for each length stays in the connection's cache."""


def save(db: Connection, releases: Iterable[DueTrace], remainders: Mapping[bytes, Remainder]) -> None:
    now, rows = time.time(), []
    for release in releases:
        seen, carry, _, _, _ = remainders[release.trace_id]
        if seen:
            rows.append((release.trace_id, now, int(release.top), seen, carry, memory_checksum(seen, carry)))
    db.executemany("INSERT OR REPLACE INTO released VALUES (?, ?, ?, ?, ?, ?)", rows)


def tops(db: Connection, trace_ids: Sequence[bytes]) -> dict[bytes, Top]:
    """For each of the traces that has released a part, the highest span that has left."""
    return {trace_id: Top(top) for trace_id, top in _rows(db, "top", trace_ids)}


def memories(db: Connection, trace_ids: Sequence[bytes]) -> dict[bytes, tuple[bytes, bytes | None]]:
    """Likewise, its fingerprints and its carry. A part can do without, so damaged ones are left out."""
    rows = _rows(db, "seen, carry, checksum", trace_ids)
    return {trace: (seen, carry) for trace, seen, carry, sum_ in rows if sum_ == memory_checksum(seen, carry)}


def _rows(db: Connection, columns: str, trace_ids: Sequence[bytes]) -> list[Any]:
    rows: list[Any] = []
    for start in range(0, len(trace_ids), _IDS_PER_QUERY):
        some = trace_ids[start : start + _IDS_PER_QUERY]
        marks = ",".join("?" * len(some))
        rows += db.execute(f"SELECT trace_id, {columns} FROM released WHERE trace_id IN ({marks})", some)
    return rows
