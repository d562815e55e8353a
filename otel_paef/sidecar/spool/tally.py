"""Two counts in a small file beside the spool, by which a loss is known that the spool cannot show.

A spool without its write-ahead log looks sound, and merely older. The tally is written after each commit
and never synced, so it may be behind the spool and is never ahead of it.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from otel_paef.common.text import counted
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.spool import tables

log = logging.getLogger(__name__)


class Tally(NamedTuple):
    received: int = 0
    """Spans that were ever acknowledged."""
    held: int = 0
    """Spans that some backend has yet to get."""


def path_for(spool: Path) -> Path:
    return spool.with_suffix(".tally")


def read(spool: Path) -> Tally:
    with suppress(OSError, ValueError, TypeError):
        return Tally(*map(int, path_for(spool).read_bytes().split()))
    return Tally()


def of(db: Connection) -> Tally:
    row = db.execute(
        "SELECT total(count) FILTER (WHERE entry = 'received'), total(count) FILTER (WHERE entry = 'open') "
        "+ ifnull(max(count) FILTER (WHERE entry = 'queued'), 0) FROM ledger WHERE signal = 'traces'"
    ).fetchone()
    return Tally(*map(int, row))


def write(descriptor: int, db: Connection) -> None:
    os.pwrite(descriptor, b"%20d %20d\n" % of(db), 0)


def count_loss(db: Connection, spool: Path, backends: list[str]) -> None:
    """Counts as damaged the spans that were acknowledged after the spool's last surviving commit."""
    written = read(spool)
    missing = max(0, written.received - of(db).received)
    tables.count(db, [""], Signal.TRACES, "received", missing)
    if lost := min(missing, written.held):
        for entry in ("accepted", "damaged"):
            tables.count(db, backends, Signal.TRACES, entry, lost)
        log.error(
            "The write-ahead log %s-wal was lost or damaged, and with it up to %s that had been "
            "acknowledged. They are counted as damaged. Keep or copy the data folder only as a whole.",
            spool,
            counted(lost, "span"),
        )
