"""From history format 1 to 2.

The tables change at once. Runs then move a batch at a time, newest first, so that a large history neither
keeps the sidecar from starting nor needs twice the disk. It can be interrupted at any point.
"""

import fcntl
import sqlite3
from pathlib import Path

from otel_paef.store import records, schema
from otel_paef.store.errors import HistoryError
from otel_paef.store.store import Store

BATCH = 500


def begin(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA user_version").fetchone() != (1,):
            return  # Another process got here first.
        db.execute("ALTER TABLE runs RENAME TO runs_1")
        db.execute("ALTER TABLE alerts RENAME TO alerts_1")
        for statement in schema.NEW_IN_2:
            db.execute(statement)
        for stored_at, alert in db.execute("SELECT stored_at, alert FROM alerts_1 ORDER BY id").fetchall():
            Store(db).save_alerts([records.parse(records.ALERT, alert)], stored_at)
        db.execute("DROP TABLE alerts_1")
        db.execute(f"PRAGMA user_version = {schema.VERSION}")
        # Runs keep their ids. With the newest in place, new runs get higher ones.
        _move_batch(db)


def is_under_way(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs_1'").fetchone() is not None


def move_runs(db: sqlite3.Connection) -> bool:
    """Moves one batch, in a transaction of its own. Returns False if there was nothing left to do."""
    if not is_under_way(db):
        return False
    with db:
        db.execute("BEGIN IMMEDIATE")
        if is_under_way(db):
            _move_batch(db)
    return True


def refuse_if_in_use(data_dir: Path) -> None:
    """A sidecar that runs on format 1 is of an earlier release, and could not write to format 2."""
    with open(data_dir / "lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HistoryError(
                f"an earlier otel-paef is serving from {data_dir}. Restart it first."
            ) from None


def _move_batch(db: sqlite3.Connection) -> None:
    rows = db.execute(
        "SELECT id, stored_at, record FROM runs_1 ORDER BY id DESC LIMIT ?", (BATCH,)
    ).fetchall()
    for row, stored_at, record in rows:
        run = records.with_plausible_time(records.from_protobuf(record), stored_at)
        Store(db).save_run(records.Entry.of(run), row, stored_at)
    if len(rows) < BATCH:
        db.execute("DROP TABLE runs_1")
    else:
        db.execute("DELETE FROM runs_1 WHERE id >= ?", (rows[-1][0],))
