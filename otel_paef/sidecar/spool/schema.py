"""The spool's tables: how they are made, upgraded from format 1, and checked."""

import sqlite3
from pathlib import Path

from otel_paef.common.compression import zstd
from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.spool.database import DamageError
from otel_paef.sidecar.spool.items import MARK, Item, memory_checksum, seal
from otel_paef.sidecar.spool.pages import PAGE_BYTES, log_is_damaged, padding_for

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"pae") << 8 | FORMAT
_SEALED_AT_ONCE = 64

_PRAGMAS = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
PRAGMA temp_store = MEMORY;
PRAGMA recursive_triggers = ON;
PRAGMA cache_size = -8192;
"""

_TURNS = """
CREATE TABLE turns (
    conversation BLOB, trace_id BLOB UNIQUE, at REAL, start BLOB, record BLOB, checksum INTEGER
);
CREATE INDEX turns_in_order ON turns (conversation, start);
"""

# The order fixes each table's first page, by which a spool is read when its own first page is damaged.
# A row of `chunks` is for the content of the same id. Only a bundle's has `waiting` and `checksum`.
# A batch's `origin` is its content's id, which its halves keep. `taken` is 1 once any backend has it.
# A backend that is no longer named has a `left_at`, and is owed the chunks with lower ids.
TABLES = f"""
CREATE TABLE contents (id INTEGER PRIMARY KEY, padding BLOB, packed BLOB);
CREATE TABLE pieces (
    content INTEGER PRIMARY KEY, attempts INTEGER,
    trace_id BLOB, spans INTEGER, size INTEGER, top INTEGER, span_ids BLOB, parent_ids BLOB, turn BLOB,
    waiting INTEGER, checksum INTEGER
);
CREATE TABLE released (trace_id BLOB UNIQUE, at REAL, top INTEGER, seen BLOB, carry BLOB, checksum INTEGER);
CREATE TABLE queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    backend TEXT, signal TEXT, content INTEGER, items INTEGER, size INTEGER, stored INTEGER,
    origin INTEGER, taken INTEGER
);
CREATE INDEX queue_by_lane ON queue (backend, signal);
CREATE INDEX queue_by_origin ON queue (origin);
CREATE TABLE backends (position INTEGER PRIMARY KEY, name TEXT, address TEXT, left_at INTEGER);
CREATE TABLE ledger (
    backend TEXT, signal TEXT, entry TEXT, count INTEGER, PRIMARY KEY (backend, signal, entry)
) WITHOUT ROWID;
{_TURNS}
"""
_FIRST_ROWS = "INSERT INTO ledger VALUES ('', 'traces', 'open', 0), ('', '', 'remembered_bytes', 0);"

# Triggers keep the held counts, so the ledger's identity tests the rows and not our own sums.
_TRIGGERS = """
CREATE TRIGGER IF NOT EXISTS piece_added AFTER INSERT ON pieces BEGIN
    UPDATE ledger SET count = count + new.spans WHERE (backend, signal, entry) = ('', 'traces', 'open');
END;
CREATE TRIGGER IF NOT EXISTS piece_removed AFTER DELETE ON pieces BEGIN
    UPDATE ledger SET count = count - old.spans WHERE (backend, signal, entry) = ('', 'traces', 'open');
    DELETE FROM contents WHERE id = old.content;
END;
CREATE TRIGGER IF NOT EXISTS bundle_thinned AFTER UPDATE OF spans ON pieces BEGIN
    UPDATE ledger SET count = count + new.spans - old.spans
    WHERE (backend, signal, entry) = ('', 'traces', 'open');
END;
CREATE TRIGGER IF NOT EXISTS batch_added AFTER INSERT ON queue BEGIN
    INSERT INTO ledger
    VALUES (new.backend, new.signal, 'queued', new.items), (new.backend, new.signal, 'bytes', new.stored)
    ON CONFLICT (backend, signal, entry) DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER IF NOT EXISTS batch_removed AFTER DELETE ON queue BEGIN
    UPDATE ledger SET count = count - CASE entry WHEN 'queued' THEN old.items ELSE old.stored END
    WHERE backend = old.backend AND signal = old.signal AND entry IN ('queued', 'bytes');
    DELETE FROM contents WHERE id = old.content
    AND NOT EXISTS (SELECT 1 FROM queue WHERE origin = old.origin AND content = old.content);
END;
CREATE TRIGGER IF NOT EXISTS trace_remembered AFTER INSERT ON released BEGIN
    UPDATE ledger SET count = count + 80 + length(new.seen) + ifnull(length(new.carry), 0)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER IF NOT EXISTS trace_forgotten AFTER DELETE ON released BEGIN
    UPDATE ledger SET count = count - 80 - length(old.seen) - ifnull(length(old.carry), 0)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER IF NOT EXISTS turn_remembered AFTER INSERT ON turns BEGIN
    UPDATE ledger SET count = count + 120 + length(new.record)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER IF NOT EXISTS turn_forgotten AFTER DELETE ON turns BEGIN
    UPDATE ledger SET count = count - 120 - length(old.record)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
"""
_STAMP = f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {_APPLICATION_ID};"

_FROM_FORMAT_1 = f"""
{_TURNS}
ALTER TABLE pieces ADD COLUMN turn BLOB;
ALTER TABLE pieces ADD COLUMN waiting INTEGER;
ALTER TABLE pieces ADD COLUMN checksum INTEGER;
ALTER TABLE released ADD COLUMN checksum INTEGER;
ALTER TABLE queue ADD COLUMN origin INTEGER;
ALTER TABLE queue ADD COLUMN taken INTEGER;
ALTER TABLE backends ADD COLUMN address TEXT;
ALTER TABLE backends ADD COLUMN left_at INTEGER;
UPDATE released SET checksum = memory_checksum(seen, carry);
UPDATE backends SET address = substr(name, -8) WHERE name LIKE '%#________';
UPDATE queue SET origin = content, taken = EXISTS (
    SELECT 1 FROM ledger WHERE ledger.signal = queue.signal AND entry = 'exported' AND count >= queue.items
    AND backend IN (SELECT name FROM backends)
    AND backend NOT IN (SELECT backend FROM queue AS copies WHERE copies.content = queue.content)
);
INSERT INTO backends (name) SELECT backend FROM queue EXCEPT SELECT name FROM backends;
DROP INDEX queue_by_content;
CREATE INDEX queue_by_origin ON queue (origin);
DROP TRIGGER batch_removed;
"""

# Each query finds a row only in a damaged file. Remembered traces and turns are tested when they are read,
# since comparing millions of them with their indexes would delay the start by half a minute.
_CHECKS = {
    "its pages are out of order": "SELECT 1 FROM pragma_quick_check WHERE quick_check != 'ok'",
    "an index disagrees with its table": """
        SELECT 1 FROM pragma_integrity_check('queue') WHERE integrity_check != 'ok'
        UNION SELECT 1 FROM pragma_integrity_check('ledger') WHERE integrity_check != 'ok'""",
    "an open trace's record is garbled": """
        SELECT 1 FROM pieces WHERE top NOT IN (0, 1, 2) OR content NOT IN (SELECT id FROM contents)
        OR typeof(trace_id) || typeof(span_ids) || typeof(parent_ids) != 'blobblobblob'
        OR typeof(size) || typeof(attempts) || typeof(top) != 'integerintegerinteger' OR size < 0
        OR length(trace_id) AND length(span_ids) != 8 * spans OR length(parent_ids) % 8""",
    "a queue's record is garbled": """
        SELECT 1 FROM queue WHERE content NOT IN (SELECT id FROM contents)
        OR typeof(size) || typeof(stored) != 'integerinteger'""",
    "an item belongs to no trace or queue": """
        SELECT id FROM contents EXCEPT SELECT content FROM pieces EXCEPT SELECT content FROM queue""",
    "the ledger disagrees with the rows": """
        SELECT 1 FROM (
            SELECT backend, signal, count FROM ledger WHERE entry IN ('queued', 'open')
            UNION ALL SELECT backend, signal, -items FROM queue
            UNION ALL SELECT '', 'traces', -spans FROM pieces
        ) GROUP BY backend, signal HAVING total(count) != 0""",
    "the ledger is garbled": """
        SELECT 1 FROM ledger WHERE typeof(count) != 'integer' OR count < 0
        OR typeof(backend) || typeof(signal) || typeof(entry) != 'texttexttext'""",
}
_CHECKS_SINCE_FORMAT_1 = {
    "a queue's record is garbled": """
        SELECT 1 FROM queue WHERE content < origin OR backend NOT IN (SELECT name FROM backends)""",
    "a bundle's record is garbled": """
        SELECT 1 FROM pieces WHERE (waiting IS NULL) = (trace_id = x'')
        OR waiting IS NOT NULL AND checksum IS NOT content + waiting + spans""",
}


def connect(path: Path) -> sqlite3.Connection:
    """Opens the spool in the current format, making or upgrading it. Damage raises one of its signs."""
    path.touch(mode=0o600)
    if log_is_damaged(path):
        raise DamageError("its write-ahead log fails a checksum")
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        db.executescript(_PRAGMAS)
        found = _format(db, path)
        if found == 0:
            db.executescript(f"BEGIN; {TABLES} {_FIRST_ROWS} {_TRIGGERS} {_STAMP} COMMIT;")
        _check(db, _CHECKS)
        if found == 1:
            _seal_format_1(db)
            db.create_function("memory_checksum", 2, memory_checksum)
            db.executescript(f"BEGIN; {_FROM_FORMAT_1} {_TRIGGERS} {_STAMP} COMMIT;")
        _check(db, _CHECKS_SINCE_FORMAT_1)
    except BaseException:
        db.close()
        raise
    return db


def format_1_item(db: sqlite3.Connection, content: int, signal: str | None, items: int) -> Item:
    """An item that format 1 stored with no checksum. DamageError if it does not decompress."""
    (packed,) = db.execute("SELECT packed FROM contents WHERE id = ?", (content,)).fetchone()
    try:
        size = len(zstd.decompress(packed))
    except zstd.ZstdError:
        raise DamageError("a stored item does not decompress") from None
    return Item(content, Signal(signal) if signal else None, items, size, packed)


def _check(db: sqlite3.Connection, checks: dict[str, str]) -> None:
    for fault, query in checks.items():
        if db.execute(query).fetchall():
            raise DamageError(fault)


def _format(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    (application,) = db.execute("PRAGMA application_id").fetchone()
    # The application id repeats the format, which tells a changed bit from a later release.
    if application == _APPLICATION_ID and (found ^ FORMAT).bit_count() == 1 and found != FORMAT + 1:
        raise DamageError("its format number has changed")
    if not 0 <= found <= FORMAT:
        raise InputError(
            f"{path} has format {found}, and this version reads formats up to {FORMAT}. "
            "Let the version that wrote it export what it holds, or choose another --data-dir."
        )
    return found


def _seal_format_1(db: sqlite3.Connection) -> None:
    """In small transactions, so that it needs little disk and resumes after a kill."""
    rows = db.execute(
        "SELECT content, NULL, spans FROM pieces UNION SELECT content, signal, items FROM queue"
    ).fetchall()
    is_sealed = f"SELECT substr(packed, -{len(MARK)}) = ? FROM contents WHERE id = ?"
    for start in range(0, len(rows), _SEALED_AT_ONCE):
        db.execute("BEGIN")
        for content, signal, items in rows[start : start + _SEALED_AT_ONCE]:
            if not db.execute(is_sealed, (MARK, content)).fetchone()[0]:
                sealed = seal(format_1_item(db, content, signal, items))
                db.execute(
                    "UPDATE contents SET padding = zeroblob(?), packed = ? WHERE id = ?",
                    (padding_for(len(sealed)), sealed, content),
                )
        db.commit()
