"""Whether the spool has room, and the one way in which it makes some."""

import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from enum import StrEnum
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.settings import MIB
from otel_paef.sidecar.spool import tables

FORWARDED_SHARE = 1 / 4
"""The part of the spool that one backend's logs and metrics may fill."""
_DISK_RESERVE = 256 * MIB
_CANDIDATES = 16
"""How many of a dead backend's oldest batches are looked at. A live one may be stuck on a few of them."""

QueueName = tuple[str, Signal]


class Failing(NamedTuple):
    """The state of an exporter whose last request failed."""

    since: float
    """On the monotonic clock."""
    is_outage: bool
    """False if the answer may be about the payload alone."""


class Shortage(StrEnum):
    """Why there is no room, in words for a log or a refusal."""

    SPOOL = "the spool is full"
    DISK = "the disk is nearly full"
    DISK_RESERVE = "the disk is full"
    SHARE = "the spool's share for logs and metrics is full"


def find_shortage(
    db: Connection, path: Path, max_bytes: int, forwarding_to: Sequence[str]
) -> Shortage | None:
    used, reusable = tables.sizes(db)
    # Releasing and erasing need room too, so stop before the disk is full.
    disk = shutil.disk_usage(path)
    reserve = min(_DISK_RESERVE, disk.total // 4)
    if disk.free < reserve // 4:
        return Shortage.DISK_RESERVE
    if used >= max_bytes:
        return Shortage.SPOOL
    if disk.free + reusable < reserve:
        return Shortage.DISK
    return Shortage.SHARE if _over_their_share(db, max_bytes, forwarding_to) else None


def expendable(db: Connection, shortage: Shortage, max_bytes: int, dead: Collection[QueueName]) -> list[int]:
    """The places of the oldest batch that some backend has taken and only dead ones wait for, if any."""
    if shortage is Shortage.DISK_RESERVE:  # Erasing gives nothing back to the disk.
        return []
    if shortage is Shortage.SHARE:
        crowded = _over_their_share(db, max_bytes, [backend for backend, _ in dead])
        dead = [exporter for exporter in dead if exporter[0] in crowded and exporter[1] is not Signal.TRACES]
    oldest = (
        "SELECT origin, content FROM queue WHERE backend = ? AND signal = ? AND taken ORDER BY id LIMIT ?"
    )
    sharers = "SELECT id, backend, signal FROM queue WHERE origin = ? AND content = ?"
    batches = {row for exporter in dead for row in db.execute(oldest, (*exporter, _CANDIDATES)).fetchall()}
    for batch in sorted(batches):
        places = db.execute(sharers, batch).fetchall()
        doomed = [place[0] for place in places if place[1:] in dead]
        if len(doomed) == len(places) or shortage is Shortage.SHARE:
            return doomed
    return []


def drop(db: Connection, places: Sequence[int]) -> Counter[tuple[str, str]]:
    """Counts the batches' items as `overflow`, and returns their number by backend and signal."""
    dropped: Counter[tuple[str, str]] = Counter()
    for place in places:
        ((backend, signal, items),) = db.execute(
            "DELETE FROM queue WHERE id = ? RETURNING backend, signal, items", (place,)
        )
        tables.count(db, [backend], signal, "overflow", items)
        dropped[backend, signal] += items
    return dropped


def _over_their_share(db: Connection, max_bytes: int, backends: Sequence[str]) -> list[str]:
    held = "SELECT total(count) FROM ledger WHERE backend = ? AND entry = 'bytes' AND signal != 'traces'"
    return [b for b in backends if db.execute(held, (b,)).fetchone()[0] >= FORWARDED_SHARE * max_bytes]
