"""The spool's table of what released traces leave for their late spans, and the forgetting of the oldest."""

from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection

from otel_paef.sidecar import clock
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.items import row_checksum
from otel_paef.sidecar.spool.records import DueTrace, Past, Remainder, Top
from otel_paef.sidecar.spool.tables import replace_rows, rows_of_traces

REMEMBERED_SHARE = 1 / 8
"""The part of the spool that released traces and turns may fill."""
_FORGOTTEN_AT_ONCE = 100
_SPOOL_BYTES_PER_FORGOTTEN = 4096
"""A forgotten conversation leaves some 60 bytes, and the spool keeps one for each so many of its own."""

# The two tables make one line by age. Otherwise many plain traces would push out every turn with them.
_OLDEST = """
SELECT name, max(id), count(*) FROM (
    SELECT * FROM (
        SELECT * FROM (SELECT 'released' AS name, rowid AS id, at FROM released ORDER BY rowid LIMIT :most)
        UNION ALL SELECT * FROM (SELECT 'turns', rowid, at FROM turns ORDER BY rowid LIMIT :most)
    ) WHERE :crowded OR at < :expired ORDER BY at LIMIT :most
) GROUP BY name"""


def save(db: Connection, traces: Iterable[DueTrace], remainders: Mapping[bytes, Remainder]) -> None:
    now, rows = clock.now(), []
    for due in traces:
        seen, state, _, _, _, keep = remainders[due.trace_id]
        if seen:
            checksum = row_checksum(seen, state)
            rows.append((due.trace_id, now, int(due.top), seen, state, checksum, keep.size if keep else 0))
    replace_rows(db, "released", rows)


def pasts(db: Connection, trace_ids: Sequence[bytes]) -> dict[bytes, Past]:
    """The `Past` of each of these traces of which something has left."""
    rows = rows_of_traces(db, "top, kept_bytes", "released", trace_ids)
    return {trace_id: Past(Top(top), int(kept_bytes)) for trace_id, top, kept_bytes in rows}


def memories(db: Connection, trace_ids: Sequence[bytes]) -> dict[bytes, tuple[bytes, bytes | None]]:
    """The traces' fingerprints and states. A trace can do without, so damaged ones are left out."""
    rows = rows_of_traces(db, "seen, state, checksum", "released", trace_ids)
    return {trace: (seen, state) for trace, seen, state, sum_ in rows if sum_ == row_checksum(seen, state)}


def forget_some(db: Connection, settings: ServeSettings) -> bool:
    """Removes the oldest traces and turns, and returns whether more may be due."""
    (size,) = db.execute("SELECT count FROM ledger WHERE entry = 'remembered_bytes'").fetchone()
    crowded = size > REMEMBERED_SHARE * settings.max_spool_bytes
    limits = {"most": _FORGOTTEN_AT_ONCE, "crowded": crowded, "expired": clock.now() - settings.remember}
    forgotten = 0
    for table, last, rows in db.execute(_OLDEST, limits).fetchall():
        if table == "turns":
            _note_forgotten(db, last, settings.max_spool_bytes // _SPOOL_BYTES_PER_FORGOTTEN)
        db.execute(f"DELETE FROM {table} WHERE rowid <= ?", (last,))
        forgotten += rows
    return forgotten == _FORGOTTEN_AT_ONCE


def _note_forgotten(db: Connection, last_turn: int, most: int) -> None:
    """Keeps the keys of these turns' conversations, so that their next turn is not taken for the first."""
    db.execute(
        "INSERT OR REPLACE INTO forgotten SELECT conversation FROM turns WHERE rowid <= ?", (last_turn,)
    )
    db.execute("DELETE FROM forgotten WHERE rowid <= (SELECT max(rowid) FROM forgotten) - ?", (most,))
