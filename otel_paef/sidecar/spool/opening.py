"""Opens the spool, rebuilds it if it is damaged, and fits its queues to the backends."""

import itertools
import logging
import sqlite3
from collections.abc import Mapping
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.common.text import counted
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.spool import backend_table, salvage, schema, tables, tally
from otel_paef.sidecar.spool.database import SIGNS_OF_DAMAGE, is_disk_fault

log = logging.getLogger(__name__)


def open_spool(path: Path, backends: Mapping[str, str] | None) -> sqlite3.Connection:
    """Opens the spool for these backends, each with a digest of its address. With None, no queue changes."""
    salvage.finish_rebuild(path)
    if not path.exists():
        tally.path_for(path).unlink(missing_ok=True)
    try:
        try:
            db = _open(path, backends, 1)
        except SIGNS_OF_DAMAGE as error:
            if is_disk_fault(error):
                raise
            db = reopen_damaged(path, backends, 1, error)
    except sqlite3.Error as error:
        raise InputError(f"cannot open the spool {path}: {error}") from None
    if backends:
        _report_waiting(db)
    return db


def reopen_damaged(
    path: Path, backends: Mapping[str, str] | None, first_id: int, cause: Exception
) -> sqlite3.Connection:
    salvage.rebuild(path, list(backends or ()), first_id, cause)
    return _open(path, backends, first_id)


def _open(path: Path, backends: Mapping[str, str] | None, first_id: int) -> sqlite3.Connection:
    db = schema.connect(path)
    if backends is None:
        return db
    try:
        db.execute("BEGIN")
        backend_table.adopt(db, itertools.count(max(first_id, tables.first_free_id(db))), backends)
        tally.count_loss(db, path, list(backends))
        db.commit()
    except BaseException:
        db.close()
        raise
    return db


def _report_waiting(db: sqlite3.Connection) -> None:
    ledger = tables.read_ledger(db)
    for name in backend_table.absent(db):
        held = backend_table.held(ledger, name)
        if any(held.values()):
            log.warning(
                "%s is no longer named. Its queue (%s, %d log records and metrics) waits for its return. "
                "To give it up: otel-paef queues --discard %s",
                name,
                counted(held[Signal.TRACES], "span"),
                held[Signal.LOGS] + held[Signal.METRICS],
                name,
            )
