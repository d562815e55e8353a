"""Upgrades a spool of an earlier format. `schema.py` then adds the new tables and all triggers."""

import sqlite3

from otel_paef.common.compression import zstd
from otel_paef.sidecar import clock
from otel_paef.sidecar.spool.items import MARK, ItemKind, StoredItem, row_checksum, seal
from otel_paef.sidecar.spool.tables import padding_for

_SEALED_AT_ONCE = 64

_FROM_FORMAT_1 = """
ALTER TABLE pieces ADD COLUMN turn BLOB;
ALTER TABLE pieces ADD COLUMN waiting INTEGER;
ALTER TABLE pieces ADD COLUMN checksum INTEGER;
ALTER TABLE released ADD COLUMN checksum INTEGER;
ALTER TABLE queue ADD COLUMN origin INTEGER;
ALTER TABLE queue ADD COLUMN taken INTEGER;
ALTER TABLE backends ADD COLUMN address TEXT;
ALTER TABLE backends ADD COLUMN left_at INTEGER;
UPDATE released SET checksum = row_checksum(seen, carry);
UPDATE backends SET address = substr(name, -8) WHERE name LIKE '%#________';
UPDATE queue SET origin = content, taken = EXISTS (
    SELECT 1 FROM ledger WHERE ledger.signal = queue.signal AND entry = 'exported' AND count >= queue.items
    AND backend IN (SELECT name FROM backends)
    AND backend NOT IN (SELECT backend FROM queue AS copies WHERE copies.content = queue.content)
);
INSERT INTO backends (name) SELECT backend FROM queue EXCEPT SELECT name FROM backends;
DROP INDEX queue_by_content;
"""

# A run's state has a version of its own, and `core.run_state` reads those that were carries.
_FROM_FORMAT_2 = """
ALTER TABLE pieces RENAME TO chunks;
ALTER TABLE chunks ADD COLUMN at REAL;
UPDATE chunks SET at = now(), attempts = 0;
ALTER TABLE released RENAME COLUMN carry TO state;
ALTER TABLE released ADD COLUMN kept_bytes INTEGER DEFAULT 0;
"""


def upgrade_script(db: sqlite3.Connection, found: int) -> str:
    """The statements to run in one transaction. Items of format 1 are sealed first."""
    if found == 1:
        _seal_format_1(db)
    db.create_function("row_checksum", 2, row_checksum)
    db.create_function("now", 0, clock.now)
    triggers = db.execute("SELECT name FROM sqlite_schema WHERE type = 'trigger'").fetchall()
    drops = "".join(f"DROP TRIGGER {name};" for (name,) in triggers)
    return drops + (_FROM_FORMAT_1 if found == 1 else "") + _FROM_FORMAT_2


def _seal_format_1(db: sqlite3.Connection) -> None:
    """Seals format 1's items, in small transactions that need little disk and resume after a kill."""
    rows = db.execute(
        "SELECT content, 'chunk', spans FROM pieces UNION SELECT content, signal, items FROM queue"
    ).fetchall()
    for start in range(0, len(rows), _SEALED_AT_ONCE):
        db.execute("BEGIN")
        for content, kind, items in rows[start : start + _SEALED_AT_ONCE]:
            (packed,) = db.execute("SELECT packed FROM contents WHERE id = ?", (content,)).fetchone()
            if packed[-len(MARK) :] == MARK:
                continue
            try:
                sealed = seal(
                    StoredItem(content, ItemKind[kind.upper()], items, len(zstd.decompress(packed)), packed)
                )
            except (zstd.ZstdError, KeyError):
                continue  # Reading it will show the damage.
            db.execute(
                "UPDATE contents SET padding = zeroblob(?), packed = ? WHERE id = ?",
                (padding_for(len(sealed)), sealed, content),
            )
        db.commit()
