"""Removes the oldest of the released traces and turns that the spool remembers."""

import time
from sqlite3 import Connection

from otel_paef.sidecar.settings import ServeSettings

REMEMBERED_SHARE = 1 / 8
"""The part of the spool that they may fill."""
_AT_ONCE = 100

# The two tables make one line by age. Otherwise many plain traces would push out every turn with them.
_OLDEST = """
SELECT name, max(id), count(*) FROM (
    SELECT * FROM (
        SELECT * FROM (SELECT 'released' AS name, rowid AS id, at FROM released ORDER BY rowid LIMIT :most)
        UNION ALL SELECT * FROM (SELECT 'turns', rowid, at FROM turns ORDER BY rowid LIMIT :most)
    ) WHERE :crowded OR at < :expired ORDER BY at LIMIT :most
) GROUP BY name"""


def forget_some(db: Connection, settings: ServeSettings) -> bool:
    """Returns whether more may be due."""
    (size,) = db.execute("SELECT count FROM ledger WHERE entry = 'remembered_bytes'").fetchone()
    crowded = size > REMEMBERED_SHARE * settings.max_spool_bytes
    limits = {"most": _AT_ONCE, "crowded": crowded, "expired": time.time() - settings.remember}
    forgotten = 0
    for table, last, rows in db.execute(_OLDEST, limits).fetchall():
        db.execute(f"DELETE FROM {table} WHERE rowid <= ?", (last,))
        forgotten += rows
    return forgotten == _AT_ONCE
