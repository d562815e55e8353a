"""The spool's tables, and how a spool is opened."""

import logging
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from otel_paef.common.errors import InputError

log = logging.getLogger(__name__)

FORMAT = 1
PAGE_BYTES = 4096
FILES = "files"
"""The name of the backend that stands in when the user names none."""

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

# Triggers keep the held counts, so the ledger's identity tests the rows and not our own sums.
_TABLES = f"""
BEGIN;
CREATE TABLE contents (id INTEGER PRIMARY KEY, padding BLOB, packed BLOB);
CREATE TABLE pieces (
    content INTEGER PRIMARY KEY, attempts INTEGER,
    trace_id BLOB, spans INTEGER, size INTEGER, top INTEGER, span_ids BLOB, parent_ids BLOB
);
CREATE TABLE released (trace_id BLOB UNIQUE, at REAL, top INTEGER, seen BLOB, carry BLOB);
CREATE TABLE queue (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    backend TEXT, signal TEXT, content INTEGER, items INTEGER, size INTEGER, stored INTEGER
);
CREATE INDEX queue_by_lane ON queue (backend, signal);
CREATE INDEX queue_by_content ON queue (content);
CREATE TABLE backends (position INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE ledger (
    backend TEXT, signal TEXT, entry TEXT, count INTEGER, PRIMARY KEY (backend, signal, entry)
) WITHOUT ROWID;
INSERT INTO ledger VALUES ('', 'traces', 'open', 0), ('', '', 'remembered_bytes', 0);

CREATE TRIGGER piece_added AFTER INSERT ON pieces BEGIN
    UPDATE ledger SET count = count + new.spans WHERE (backend, signal, entry) = ('', 'traces', 'open');
END;
CREATE TRIGGER piece_removed AFTER DELETE ON pieces BEGIN
    UPDATE ledger SET count = count - old.spans WHERE (backend, signal, entry) = ('', 'traces', 'open');
    DELETE FROM contents WHERE id = old.content;
END;
CREATE TRIGGER batch_added AFTER INSERT ON queue BEGIN
    INSERT INTO ledger
    VALUES (new.backend, new.signal, 'queued', new.items), (new.backend, new.signal, 'bytes', new.stored)
    ON CONFLICT (backend, signal, entry) DO UPDATE SET count = count + excluded.count;
END;
CREATE TRIGGER batch_removed AFTER DELETE ON queue BEGIN
    UPDATE ledger SET count = count - CASE entry WHEN 'queued' THEN old.items ELSE old.stored END
    WHERE backend = old.backend AND signal = old.signal AND entry IN ('queued', 'bytes');
    DELETE FROM contents
    WHERE id = old.content AND NOT EXISTS (SELECT 1 FROM queue WHERE content = old.content);
END;
CREATE TRIGGER trace_remembered AFTER INSERT ON released BEGIN
    UPDATE ledger SET count = count + 80 + length(new.seen) + ifnull(length(new.carry), 0)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
CREATE TRIGGER trace_forgotten AFTER DELETE ON released BEGIN
    UPDATE ledger SET count = count - 80 - length(old.seen) - ifnull(length(old.carry), 0)
    WHERE (backend, signal, entry) = ('', '', 'remembered_bytes');
END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def padding_for(size: int) -> int:
    """Zeros that push `size` bytes wholly into overflow pages.

    When SQLite moves a row between pages it can leave a copy behind, which `secure_delete` misses.
    Overflow pages never move. By the file format, a row keeps on its own page what is left over
    after filling whole overflow pages, if that is above about an eighth of a page.
    """
    return PAGE_BYTES // 8 + -size % (PAGE_BYTES - 4)


def open_spool(path: Path, backends: Sequence[str]) -> sqlite3.Connection:
    path.touch(mode=0o600)
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript(_PRAGMAS)
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found == 0:
            connection.executescript(_TABLES)
        elif found != FORMAT:
            raise InputError(
                f"{path} has format {found}, and this version reads format {FORMAT}. "
                "Let the version that wrote it export what it holds, or choose another --data-dir."
            )
        connection.execute("BEGIN")
        _adopt(connection, backends)
        connection.commit()
    except BaseException as error:
        connection.close()
        if isinstance(error, sqlite3.Error):
            raise InputError(f"cannot open the spool {path}: {error}") from None
        raise
    return connection


def _heirs(gone: list[str], new: list[str], first: str) -> dict[str, list[str]]:
    """By position where the counts agree. Otherwise each gets all: a repeat is better than a loss."""
    real = [name for name in gone if name != FILES]
    heirs = {name: [new[index]] if len(new) == len(real) else new for index, name in enumerate(real)}
    return heirs | {FILES: new or [first]}


def _hand_over(connection: sqlite3.Connection, name: str, heirs: list[str]) -> None:
    for heir in heirs:
        log.warning("What was queued for %s now goes to %s.", name, heir)
        connection.execute(
            "INSERT INTO queue SELECT NULL, ?1, signal, content, items, size, stored FROM queue "
            "WHERE backend = ?2 AND content NOT IN (SELECT content FROM queue WHERE backend = ?1) "
            "ORDER BY id",
            (heir, name),
        )
    if not heirs:
        log.warning("%s is no longer named, so what was queued for it is discarded.", name)
    connection.execute("DELETE FROM queue WHERE backend = ?", (name,))


def _adopt(connection: sqlite3.Connection, backends: Sequence[str]) -> None:
    """Fits the queues to the backends named now. New names take over from those that have gone."""
    known = {name for (name,) in connection.execute("SELECT backend FROM ledger WHERE entry = 'accepted'")}
    queued = {name for (name,) in connection.execute("SELECT DISTINCT backend FROM queue")}
    before = [name for (name,) in connection.execute("SELECT name FROM backends ORDER BY position")]
    if list(backends) == [FILES]:
        for name in sorted(queued - {FILES}):
            log.warning("What is queued for %s stays in the spool until a backend is named.", name)
    else:
        gone = [name for name in dict.fromkeys([*before, *sorted(queued)]) if name not in backends]
        heirs = _heirs(gone, [name for name in backends if name not in before], backends[0])
        for name in filter(queued.__contains__, gone):
            _hand_over(connection, name, heirs[name])
            known.difference_update(heirs[name])
        connection.execute("DELETE FROM backends")
        connection.executemany("INSERT INTO backends VALUES (?, ?)", enumerate(backends))
    for name in known.symmetric_difference(backends) | (queued - known):
        connection.execute(
            "DELETE FROM ledger WHERE backend = ? AND entry NOT IN ('queued', 'bytes')", (name,)
        )
        if name in backends:
            connection.execute(
                "INSERT INTO ledger SELECT ?1, signal, 'accepted', sum(count) FROM ledger "
                "WHERE entry = 'open' OR (backend = ?1 AND entry = 'queued') GROUP BY signal",
                (name,),
            )
