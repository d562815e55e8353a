"""The history's SQLite file: its tables, its version and its retention."""

import sqlite3
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.store.settings import HistorySettings

FILE_NAME = "history.sqlite"
VERSION = 1
MAX_READINGS = 500_000
PRUNE_BATCH = 20_000
LAST_NS = 2**63 - 1
"""Span times are unsigned, and SQLite's integers are not."""

_SUBJECT = "service TEXT NOT NULL, agent TEXT NOT NULL, tool TEXT NOT NULL"
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, trace_id TEXT NOT NULL,
    service TEXT NOT NULL, agent TEXT NOT NULL, end_ns INTEGER NOT NULL, verdict TEXT NOT NULL,
    root_type TEXT NOT NULL, root_name TEXT NOT NULL, root_category TEXT NOT NULL,
    record BLOB NOT NULL  -- otel_paef.v1.Evaluation
);
CREATE INDEX runs_by_trace ON runs (trace_id);
CREATE INDEX runs_by_verdict ON runs (verdict, end_ns);
CREATE TABLE outcomes (
    id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, trace_id TEXT NOT NULL UNIQUE,
    correctness REAL, proxy REAL, reward REAL,
    service TEXT, agent TEXT, end_ns INTEGER, confidence REAL, latencies TEXT  -- NULL until the run is seen
);
CREATE INDEX graded ON outcomes (service, agent, end_ns) WHERE correctness IS NOT NULL;
CREATE INDEX payoffs ON outcomes (service, agent, end_ns) WHERE proxy IS NOT NULL AND reward IS NOT NULL;
CREATE TABLE readings (
    id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, mode TEXT NOT NULL, {_SUBJECT}, signal TEXT NOT NULL,
    end_ns INTEGER NOT NULL, flagged INTEGER NOT NULL, reading TEXT NOT NULL
);
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY, stored_at REAL NOT NULL, end_ns INTEGER NOT NULL, alert TEXT NOT NULL
);
CREATE TABLE monitors (
    {_SUBJECT}, stored_at REAL NOT NULL, state TEXT NOT NULL, PRIMARY KEY (service, agent, tool)
);
CREATE INDEX monitors_by_age ON monitors (stored_at);
CREATE TABLE hash_key (fingerprint TEXT NOT NULL);
CREATE TABLE relearn ({_SUBJECT});  -- monitors that a user has asked to start afresh
PRAGMA user_version = {VERSION};
COMMIT;
"""


class HistoryError(InputError):
    pass


def open_for_writing(data_dir: Path | None) -> sqlite3.Connection:
    """Without a folder the database is temporary: in memory while small, and deleted on closing."""
    path = data_dir / FILE_NAME if data_dir else ""
    try:
        if data_dir:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(path, check_same_thread=False)
        # WAL lets `report` read while the sidecar writes.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript(_SCHEMA)
        return _checked(connection, path)
    except sqlite3.Error as error:
        remedy = "If it is damaged, move it away: held spans are in another file."
        raise HistoryError(f"cannot use {path} as the history: {error}. {remedy}") from error


def open_existing(data_dir: Path) -> sqlite3.Connection:
    path = data_dir / FILE_NAME
    if not path.is_file():
        raise HistoryError(
            f"no history in {data_dir}. Give the data folder of `otel-paef serve` with --data-dir, "
            "or run `otel-paef analyze` on trace files."
        )
    try:
        return _checked(sqlite3.connect(path, timeout=30), path)
    except sqlite3.Error as error:
        raise HistoryError(f"cannot read the history {path}: {error}") from error


def _checked(connection: sqlite3.Connection, path: Path | str) -> sqlite3.Connection:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version != VERSION:
        connection.close()
        raise HistoryError(f"{path} has history format {version}, and this otel-paef reads format {VERSION}")
    return connection


def prune(connection: sqlite3.Connection, settings: HistorySettings, now: float) -> None:
    """Delete a bounded number of the oldest rows.

    Age counts from when a row was stored, so that replayed traces and wrong span clocks delete nothing.
    """
    cutoff = settings.cutoff(now)
    limits = {"runs": settings.max_runs, "outcomes": settings.max_runs}
    for table in ("runs", "outcomes", "readings", "alerts"):
        oldest = connection.execute(f"SELECT id, stored_at FROM {table} ORDER BY id LIMIT 1").fetchone()
        if oldest is None:
            continue
        (newest,) = connection.execute(f"SELECT max(id) FROM {table}").fetchone()
        surplus = newest - limits.get(table, MAX_READINGS)
        if oldest[0] <= surplus:
            connection.execute(f"DELETE FROM {table} WHERE id <= ?", (min(surplus, oldest[0] + PRUNE_BATCH),))
        if oldest[1] < cutoff:
            connection.execute(
                f"DELETE FROM {table} WHERE id < ? AND stored_at < ?", (oldest[0] + PRUNE_BATCH, cutoff)
            )
