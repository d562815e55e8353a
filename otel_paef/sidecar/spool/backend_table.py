"""Which backends the spool has queues for, and what becomes of a queue when the backends change.

No change deletes a queue. That of a backend which is no longer named waits for its return.
"""

import logging
from collections.abc import Iterator, Mapping
from sqlite3 import Connection
from typing import NamedTuple

from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.spool import tables

log = logging.getLogger(__name__)

FILES = "files"
"""The name of the backend that stands in when the user names none."""


class Member(NamedTuple):
    """A backend that the spool has queues for."""

    name: str
    address: str | None
    """A digest of its URL."""
    left_at: int | None
    """The first id drawn after it ceased to be named. None while it is named."""


def members(db: Connection) -> list[Member]:
    return [
        Member(*row) for row in db.execute("SELECT name, address, left_at FROM backends ORDER BY position")
    ]


def absent(db: Connection) -> list[str]:
    """The backends of earlier starts that the latest one did not name."""
    return [member.name for member in members(db) if member.left_at is not None]


def held(ledger: tables.Ledger, name: str) -> dict[Signal, int]:
    return {signal: ledger[name, signal, "open"] + ledger[name, signal, "queued"] for signal in Signal}


def adopt(db: Connection, ids: Iterator[int], named: Mapping[str, str]) -> None:
    """Fits the queues to the backends named now, which come with their addresses."""
    known = _follow_renames(db, members(db), named)
    left_at = {member.name: member.left_at for member in known}
    unnamed = [member for member in known if member.name not in named]
    if FILES not in named:
        # A start with no backend is passed over: those that left at it are the ones being replaced.
        last = max((m.left_at or 0 for m in known), default=0) if left_at.get(FILES, 0) is None else None
        gone = [member.name for member in unnamed if member.left_at in (None, last) and member.name != FILES]
        new = [name for name in named if name not in left_at or left_at[name] not in (None, last)]
        for index, name in enumerate(gone):
            # By position where the counts agree. Otherwise each gets all: a repeat is better than a loss.
            for heir in [new[index]] if len(new) == len(gone) else new:
                _copy_queue(db, ids, name, heir, since=left_at.get(heir) or 0)
        for heir in new or list(named)[:1]:
            _copy_queue(db, ids, FILES, heir, since=0)
        db.execute("DELETE FROM queue WHERE backend = ?", (FILES,))
        db.execute("DELETE FROM ledger WHERE backend = ?", (FILES,))
    now = next(ids)
    backend_table = [Member(name, address, None) for name, address in named.items()]
    backend_table += [
        m._replace(left_at=now if m.left_at is None else m.left_at) for m in unnamed if m.name != FILES
    ]
    db.execute("DELETE FROM backends")
    db.executemany("INSERT INTO backends VALUES (NULL, ?, ?, ?)", backend_table)
    tables.rebalance(db)


def discard(db: Connection, name: str) -> None:
    """Drops what is queued for the backend and, if it is no longer named, its claim on open traces."""
    ledger = tables.read_ledger(db)
    for signal in Signal:
        tables.count(db, [name], signal, "discarded", ledger[name, signal, "queued"])
    db.execute("DELETE FROM queue WHERE backend = ?", (name,))
    if db.execute("UPDATE backends SET left_at = 0 WHERE name = ? AND left_at > 0", (name,)).rowcount:
        tables.count(db, [name], Signal.TRACES, "discarded", ledger[name, Signal.TRACES, "open"])


def _follow_renames(db: Connection, known: list[Member], named: Mapping[str, str]) -> list[Member]:
    """The known backends under today's names. One is recognised by its address, or else by its name."""
    renames: dict[str, str] = {}
    for by_name, by_address in ((True, True), (False, True), (True, False)):
        for name, address in named.items():
            for member in known:
                alike = (not by_name or member.name == name) and (not by_address or member.address == address)
                if alike and member.name not in renames and name not in renames.values():
                    renames[member.name] = name
    for member in known:
        if member.name in named and member.name not in renames:  # Another has taken its name.
            renames[member.name] = f"{member.name}#{member.address}"
    changed = [(old, new) for old, new in renames.items() if old != new]
    for table in ("queue", "ledger"):
        # In two steps, since two backends may have swapped names.
        db.executemany(f"UPDATE {table} SET backend = ' ' || ?2 WHERE backend = ?1", changed)
        db.executemany(
            f"UPDATE OR REPLACE {table} SET backend = ?1 WHERE backend = ' ' || ?1", [c[1:] for c in changed]
        )
    return [member._replace(name=renames.get(member.name, member.name)) for member in known]


def _copy_queue(db: Connection, ids: Iterator[int], name: str, heir: str, since: int) -> None:
    """Gives one backend a copy of another's queue.

    `since` leaves out the batches from the heir's own earlier time.
    """
    rows = db.execute(
        "SELECT signal, content, items, size, stored, origin FROM queue WHERE backend = ? AND origin >= ? "
        "AND content NOT IN (SELECT content FROM queue WHERE backend = ?) ORDER BY id",
        (name, since, heir),
    ).fetchall()
    db.executemany(
        "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)", [(next(ids), heir, *row) for row in rows]
    )
    if rows:
        log.warning("%s takes the place of %s, so it gets what was queued for that one.", heir, name)
