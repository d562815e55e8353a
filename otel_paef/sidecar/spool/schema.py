"""The spool's tables: how they are made and checked."""

import sqlite3
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.sidecar.spool.database import DamageError
from otel_paef.sidecar.spool.migrations import upgrade_script
from otel_paef.sidecar.spool.tables import PAGE_BYTES

FORMAT = 3
_APPLICATION_ID = int.from_bytes(b"pae") << 8 | FORMAT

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

# A row of `chunks` is for the content of the same id. Only a bundle's has `waiting` and `checksum`.
# A batch's `origin` is its content's id, which its halves keep. `taken` is 1 once any backend has it.
# A backend that is no longer named has a `left_at`, and is owed the chunks with lower ids.
_TABLES = """
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, padding BLOB, packed BLOB);
CREATE TABLE IF NOT EXISTS chunks (
    content INTEGER PRIMARY KEY, attempts INTEGER,
    trace_id BLOB, spans INTEGER, size INTEGER, top INTEGER, span_ids BLOB, parent_ids BLOB, turn BLOB,
    waiting INTEGER, checksum INTEGER, at REAL
);
CREATE TABLE IF NOT EXISTS released (
    trace_id BLOB UNIQUE, at REAL, top INTEGER, seen BLOB, state BLOB, checksum INTEGER, kept_bytes INTEGER
);
CREATE TABLE IF NOT EXISTS queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    backend TEXT, signal TEXT, content INTEGER, items INTEGER, size INTEGER, stored INTEGER,
    origin INTEGER, taken INTEGER
);
CREATE INDEX IF NOT EXISTS queue_by_lane ON queue (backend, signal);
CREATE INDEX IF NOT EXISTS queue_by_origin ON queue (origin);
CREATE TABLE IF NOT EXISTS backends (position INTEGER PRIMARY KEY, name TEXT, address TEXT, left_at INTEGER);
CREATE TABLE IF NOT EXISTS ledger (
    backend TEXT, signal TEXT, entry TEXT, count INTEGER, PRIMARY KEY (backend, signal, entry)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS turns (
    conversation BLOB, trace_id BLOB UNIQUE, at REAL, start BLOB, record BLOB, checksum INTEGER
);
CREATE INDEX IF NOT EXISTS turns_in_order ON turns (conversation, start);
CREATE TABLE forgotten (conversation BLOB UNIQUE);
CREATE TABLE kept_runs (
    trace_id BLOB UNIQUE, since REAL, last REAL, top INTEGER, turn BLOB, state BLOB, size INTEGER,
    answers INTEGER DEFAULT 0, due_at REAL, ticket BLOB, offered_at REAL, waits_until REAL,
    is_concluded INTEGER DEFAULT 0
);
CREATE INDEX kept_runs_when_due ON kept_runs (due_at);
CREATE TABLE kept_items (content INTEGER PRIMARY KEY, trace_id BLOB, kind INTEGER, stored INTEGER);
CREATE INDEX kept_items_by_trace ON kept_items (trace_id);
INSERT OR IGNORE INTO ledger
VALUES ('', 'traces', 'open', 0), ('', '', 'remembered_bytes', 0), ('', '', 'kept_bytes', 0);
"""

# Triggers keep the held counts, so the ledger's identity tests the rows and not our own sums.
_TRIGGERS = """
CREATE TRIGGER chunk_added AFTER INSERT ON chunks BEGIN
    UPDATE ledger SET count = count + new.spans WHERE (backend, signal, entry) = ('', 'traces', 'open');
END;
CREATE TRIGGER chunk_removed AFTER DELETE ON chunks BEGIN
    UPDATE ledger SET count = count - old.spans WHERE (backend, signal, entry) = ('', 'traces', 'open');
    DELETE FROM contents WHERE id = old.content;
END;
CREATE TRIGGER bundle_thinned AFTER UPDATE OF spans ON chunks BEGIN
    UPDATE ledger SET count = count + new.spans - old.spans
    WHERE (backend, signal, entry) = ('', 'traces', 'open');
END;
CREATE TRIGGER batch_added AFTER INSERT ON queue BEGIN
    INSERT INTO ledger
    VALUES (new.backend, new.signal, 'queued', new.items), (new.backend, new.signal, 'bytes', new.stored)
    ON CONFLICT (backend, signal, entry) DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER batch_removed AFTER DELETE ON queue BEGIN
    UPDATE ledger SET count = count - CASE entry WHEN 'queued' THEN old.items ELSE old.stored END
    WHERE backend = old.backend AND signal = old.signal AND entry IN ('queued', 'bytes');
    DELETE FROM contents WHERE id = old.content
    AND NOT EXISTS (SELECT 1 FROM queue WHERE origin = old.origin AND content = old.content);
END;
CREATE TRIGGER trace_remembered AFTER INSERT ON released BEGIN
    UPDATE ledger SET count = count + 80 + length(new.seen) + ifnull(length(new.state), 0)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER trace_forgotten AFTER DELETE ON released BEGIN
    UPDATE ledger SET count = count - 80 - length(old.seen) - ifnull(length(old.state), 0)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER turn_remembered AFTER INSERT ON turns BEGIN
    UPDATE ledger SET count = count + 120 + length(new.record)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER turn_forgotten AFTER DELETE ON turns BEGIN
    UPDATE ledger SET count = count - 120 - length(old.record)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER run_dropped AFTER DELETE ON kept_runs BEGIN
    DELETE FROM kept_items WHERE trace_id = old.trace_id;
END;
CREATE TRIGGER item_kept AFTER INSERT ON kept_items BEGIN
    UPDATE ledger SET count = count + new.stored WHERE (backend, signal, entry) = ('', '', 'kept_bytes');
END;
CREATE TRIGGER item_dropped AFTER DELETE ON kept_items BEGIN
    UPDATE ledger SET count = count - old.stored WHERE (backend, signal, entry) = ('', '', 'kept_bytes');
    DELETE FROM contents WHERE id = old.content;
END;
"""
_STAMP = f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {_APPLICATION_ID};"

# Each query finds a row only in a damaged file. Remembered traces and turns are tested when they are read,
# since comparing millions of them with their indexes would delay the start by half a minute.
_PAGE_CHECK = {"its pages are out of order": "SELECT 1 FROM pragma_quick_check WHERE quick_check != 'ok'"}
_CHECKS = {
    "an index disagrees with its table": """
        SELECT 1 FROM pragma_integrity_check('queue') WHERE integrity_check != 'ok'
        UNION SELECT 1 FROM pragma_integrity_check('ledger') WHERE integrity_check != 'ok'""",
    "an open trace's record is garbled": """
        SELECT 1 FROM chunks WHERE top NOT IN (0, 1, 2) OR content NOT IN (SELECT id FROM contents)
        OR typeof(trace_id) || typeof(span_ids) || typeof(parent_ids) != 'blobblobblob'
        OR typeof(size) || typeof(attempts) || typeof(at) != 'integerintegerreal' OR size < 0
        OR length(trace_id) AND length(span_ids) != 8 * spans OR length(parent_ids) % 8""",
    "a queue's record is garbled": """
        SELECT 1 FROM queue WHERE content NOT IN (SELECT id FROM contents)
        OR content < origin OR backend NOT IN (SELECT name FROM backends)
        OR typeof(size) || typeof(stored) != 'integerinteger'""",
    "an item belongs to no trace or queue": """
        SELECT id FROM contents EXCEPT SELECT content FROM chunks EXCEPT SELECT content FROM queue
        EXCEPT SELECT content FROM kept_items""",
    "the ledger disagrees with the rows": """
        SELECT 1 FROM (
            SELECT backend, signal, count FROM ledger WHERE entry IN ('queued', 'open')
            UNION ALL SELECT backend, signal, -items FROM queue
            UNION ALL SELECT '', 'traces', -spans FROM chunks
        ) GROUP BY backend, signal HAVING total(count) != 0""",
    "the ledger is garbled": """
        SELECT 1 FROM ledger WHERE typeof(count) != 'integer' OR count < 0
        OR typeof(backend) || typeof(signal) || typeof(entry) != 'texttexttext'""",
    "a bundle's record is garbled": """
        SELECT 1 FROM chunks WHERE (waiting IS NULL) = (trace_id = x'')
        OR waiting IS NOT NULL AND checksum IS NOT content + waiting + spans""",
}


def connect(path: Path) -> sqlite3.Connection:
    """Opens the spool in the current format, making or upgrading it. Damage raises one of its signs."""
    path.touch(mode=0o600)
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        db.executescript(_PRAGMAS)
        found = _format(db, path)
        _check(db, _PAGE_CHECK)
        if found < FORMAT:
            upgrade = upgrade_script(db, found) if found else ""
            db.executescript(f"BEGIN; {upgrade} {_TABLES} {_TRIGGERS} {_STAMP} COMMIT;")
        _check(db, _CHECKS)
    except BaseException:
        db.close()
        raise
    return db


def _check(db: sqlite3.Connection, checks: dict[str, str]) -> None:
    for fault, query in checks.items():
        if db.execute(query).fetchall():
            raise DamageError(fault)


def _format(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    (application,) = db.execute("PRAGMA application_id").fetchone()
    # The application id repeats the format, which tells a changed bit from a later release.
    if application == _APPLICATION_ID and (found ^ FORMAT).bit_count() == 1:
        raise DamageError("its format number has changed")
    if not 0 <= found <= FORMAT:
        raise InputError(
            f"{path} has format {found}, and this version reads formats up to {FORMAT}. "
            "Let the version that wrote it export what it holds, or choose another --data-dir."
        )
    return found
