"""The spool's tables of kept runs: those that may go on, and those that have a ticket for the judge.

A kept run's spans have left, so the ledger does not count them, and dropping one loses no span.
"""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from otel_paef.sidecar import clock
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool import tables
from otel_paef.sidecar.spool.items import ItemKind, StoredItem
from otel_paef.sidecar.spool.loaded import LoadedTrace, SpooledRun
from otel_paef.sidecar.spool.records import DueTrace, Keep, Past, Reminder, Top

KEPT_SHARE = 1 / 4
"""The part of the spool that kept runs may fill."""
_AT_ONCE = 1024


class StoredTicket(NamedTuple):
    """A run's place in the judge's queue."""

    trace_id: bytes
    data: bytes | None
    """None if it has been answered, and the run's spans have yet to leave."""
    offered_at: float
    waits_until: float | None
    """How long the run's spans may wait for the answer. None once they have left."""


def among(db: Connection, trace_ids: Sequence[bytes]) -> dict[bytes, bool]:
    """Those of the traces that are kept, each with whether nothing but more spans could change it."""
    is_done = "is_concluded AND due_at > 0 AND ticket IS NULL AND waits_until IS NULL"
    return dict(tables.rows_of_traces(db, f"({is_done}) IS TRUE", "kept_runs", trace_ids))


def join(db: Connection, trace: LoadedTrace) -> LoadedTrace:
    """The trace with its kept run."""
    due = trace.due
    since, top, turn, state, has_ticket, answers = db.execute(
        "SELECT since, top, turn, state, ticket IS NOT NULL, answers FROM kept_runs WHERE trace_id = ?",
        (due.trace_id,),
    ).fetchone()
    packed: dict[ItemKind, list[bytes]] = {kind: [] for kind in ItemKind}
    query = "SELECT content FROM kept_items WHERE trace_id = ? ORDER BY content"
    for (content,) in db.execute(query, (due.trace_id,)).fetchall():
        item = tables.sound_item(db, content)
        packed[item.kind].append(item.packed)
    judgement = next(iter(packed[ItemKind.JUDGEMENT]), None)
    kept = SpooledRun(
        since, packed[ItemKind.KEPT_SPANS], packed[ItemKind.KEPT_LOGS], judgement, has_ticket, answers
    )
    mark = min(filter(None, (turn, due.turn)), default=b"")
    due = due._replace(top=max(due.top, Top(top)), turn=mark, is_plain=False)
    return trace._replace(due=due, state=state, kept=kept)


def save(
    db: Connection, ids: Iterator[int], due: DueTrace, keep: Keep | None, waits_until: float | None = None
) -> None:
    trace_id, now = due.trace_id, clock.now()
    if keep is None:
        db.execute("DELETE FROM kept_runs WHERE trace_id = ?", (trace_id,))
        return
    if keep.answers is None:
        db.execute("INSERT OR IGNORE INTO kept_runs (trace_id, since) VALUES (?, ?)", (trace_id, now))
    # An answer that came during the evaluation leaves the run due. A run that was dropped meanwhile stays so.
    if not db.execute(
        "UPDATE kept_runs SET last = ?, top = ?, turn = ?, state = ?, size = ?, waits_until = ?, "
        "is_concluded = ?, due_at = iif(answers = ?, ?, 0) WHERE trace_id = ?",
        (
            *(due.last, int(due.top), due.turn, keep.state, keep.size, waits_until),
            *(keep.is_concluded, keep.answers or 0, keep.due_at, trace_id),
        ),
    ).rowcount:
        return
    for summary, packed in keep.chunks:
        kind = ItemKind.KEPT_SPANS if summary.spans else ItemKind.KEPT_LOGS
        insert_item(db, trace_id, StoredItem(next(ids), kind, summary.spans, summary.size, packed))
    if keep.ticket is not None:
        _forget_judgement(db, trace_id)
        update = "UPDATE kept_runs SET ticket = ?, offered_at = ? WHERE trace_id = ?"
        db.execute(update, (keep.ticket, now, trace_id))


def answer(
    db: Connection, ids: Iterator[int], trace_id: bytes, judgement: bytes | None, ticket: bytes | None
) -> None:
    """Stores the judge's answer, if the run has a ticket, and makes the run due."""
    update = "UPDATE kept_runs SET ticket = ? WHERE trace_id = ? AND ticket IS NOT NULL"
    if not db.execute(update, (ticket, trace_id)).rowcount:
        return
    if judgement is not None:
        _forget_judgement(db, trace_id)
        insert_item(db, trace_id, StoredItem(next(ids), ItemKind.JUDGEMENT, 0, len(judgement), judgement))
    elif ticket is not None:
        return
    else:  # Nothing is left to say of a run that stayed only for the judge.
        db.execute(
            "DELETE FROM kept_runs WHERE trace_id = ? AND due_at IS NULL AND waits_until IS NULL", (trace_id,)
        )
    db.execute("UPDATE kept_runs SET answers = answers + 1, due_at = 0 WHERE trace_id = ?", (trace_id,))


def tickets(db: Connection) -> list[StoredTicket]:
    rows = db.execute(
        "SELECT trace_id, ticket, offered_at, waits_until FROM kept_runs "
        "WHERE ticket IS NOT NULL OR waits_until IS NOT NULL ORDER BY offered_at"
    )
    return list(map(StoredTicket._make, rows))


def reminders(db: Connection, settings: ServeSettings, due_by: float) -> list[Reminder]:
    """The runs that are due, after the oldest ones that must leave the spool."""
    columns = "trace_id, top, size, last"
    (used,) = db.execute("SELECT count FROM ledger WHERE entry = 'kept_bytes'").fetchone()
    excess = used - KEPT_SHARE * settings.max_spool_bytes
    too_old = clock.now() - max(settings.remember, settings.hold_seconds)
    found = []
    oldest = db.execute(
        f"SELECT {columns}, since, (SELECT total(stored) FROM kept_items WHERE trace_id = run.trace_id) "
        f"FROM kept_runs AS run ORDER BY rowid LIMIT {_AT_ONCE}"
    )
    for trace_id, top, size, last, since, stored in oldest:
        if excess <= 0 and since > too_old:
            break
        excess -= stored
        found.append(Reminder(trace_id, Past(Top(top), size), last, is_evicted=True))
    oldest.close()
    due = db.execute(
        f"SELECT {columns} FROM kept_runs WHERE due_at <= ? ORDER BY due_at LIMIT ?",
        (due_by, _AT_ONCE if due_by < float("inf") else -1),
    )
    return found + [Reminder(trace, Past(Top(top), size), last, False) for trace, top, size, last in due]


def insert_item(db: Connection, trace_id: bytes, item: StoredItem) -> None:
    stored = tables.insert_item(db, item)
    db.execute("INSERT INTO kept_items VALUES (?, ?, ?, ?)", (item.id, trace_id, item.kind, stored))


def _forget_judgement(db: Connection, trace_id: bytes) -> None:
    db.execute("DELETE FROM kept_items WHERE trace_id = ? AND kind = ?", (trace_id, ItemKind.JUDGEMENT))
