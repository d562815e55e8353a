"""Keeps the history within its limits of age, rows and bytes. Each call deletes a bounded amount."""

import shutil
import sqlite3
from math import ceil
from pathlib import Path

from otel_paef.store.settings import HistorySettings

MAX_READINGS = 500_000
MAX_ALERTS = 100_000
MAX_GROUPS = 10_000
BATCH = 10_000
LOW_DISK_BYTES = 512 << 20
"""With less free space the file stops growing, so that the spool can have the rest."""
_ALWAYS_ALLOWED_BYTES = 32 << 20
_HEADROOM = 0.02


def prune(db: sqlite3.Connection, settings: HistorySettings, data_dir: Path | None, now: float) -> None:
    """Age counts from when a row was stored, so that replayed traces and wrong span clocks delete nothing."""
    cutoff, excess = settings.cutoff(now), _share_too_large(db, settings, data_dir)
    for table, most in (
        ("runs", settings.max_runs),
        ("outcomes", settings.max_runs),
        ("readings", MAX_READINGS),
    ):
        oldest = db.execute(f"SELECT id, stored_at FROM {table} ORDER BY id LIMIT 1").fetchone()
        if oldest is None:
            continue
        (newest,) = db.execute(f"SELECT max(id) FROM {table}").fetchone()
        rows = newest - oldest[0] + 1
        if (surplus := min(max(rows - most, ceil(excess * rows)), BATCH)) > 0:
            db.execute(f"DELETE FROM {table} WHERE id < ?", (oldest[0] + surplus,))
        if oldest[1] < cutoff:
            db.execute(f"DELETE FROM {table} WHERE id < ? AND stored_at < ?", (oldest[0] + BATCH, cutoff))
    # The rise of an alert that is still up stays, however old.
    db.execute(
        """DELETE FROM alerts WHERE (stored_at < ? OR id <= (SELECT max(id) FROM alerts) - ?)
            AND id < (SELECT min(id) FROM alerts) + ?
            AND NOT (raised AND id = (SELECT max(id) FROM alerts AS later WHERE later.key = alerts.key))""",
        (cutoff, MAX_ALERTS, MAX_ALERTS + BATCH),
    )
    db.execute(
        """DELETE FROM groups
            WHERE rowid IN (SELECT rowid FROM groups ORDER BY stored_at DESC LIMIT ? OFFSET ?)""",
        (BATCH, MAX_GROUPS),
    )
    db.execute("DELETE FROM unwatched WHERE stored_at < ?", (cutoff,))


def _share_too_large(db: sqlite3.Connection, settings: HistorySettings, data_dir: Path | None) -> float:
    pages, free, size = db.execute(
        "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    limit = settings.max_bytes
    if data_dir and shutil.disk_usage(data_dir).free < LOW_DISK_BYTES:
        limit = min(limit, max(pages * size, _ALWAYS_ALLOWED_BYTES))
    return float(max(0, 1 - (1 - _HEADROOM) * limit / ((pages - free) * size)))
