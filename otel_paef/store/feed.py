"""What has been written to the history since a cursor, in order, for the one watcher that reads it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.measures.readings import Subject
from otel_paef.model.digest import Digest, digest_of
from otel_paef.store import shared
from otel_paef.store.records import decode_if_valid
from otel_paef.store.report import Grade
from otel_paef.store.rows import as_labelled
from otel_paef.store.tables import outcomes, records, revisions, runs

_CURSOR = "cursor"
_AFTER: sa.BindParameter[int] = sa.bindparam("after")
_RUNS = sa.select(runs.c.id, runs.c.stored_at, records.c.record, runs.c.label, runs.c.imported).join(
    records, records.c.run == runs.c.id
)
_NEW_RUNS = (
    _RUNS.where(runs.c.id > _AFTER, records.c.run > _AFTER).order_by(runs.c.id).limit(sa.bindparam("limit"))
)
_REVISIONS = (
    sa.select(revisions.c.id, revisions.c.run).where(revisions.c.id > _AFTER).order_by(revisions.c.id)
)
_NEW_OUTCOMES = sa.select(outcomes.c.service, outcomes.c.agent, outcomes.c.change).where(
    outcomes.c.change > _AFTER
)


class Cursor(NamedTuple):
    """The last new run, revision and outcome that have been read."""

    run: int = 0
    revision: int = 0
    outcome: int = 0


class RunChange(NamedTuple):
    """A run that was stored, replaced or labelled. Its verdict and groups are as its label leaves them."""

    run_id: int
    stored_at: float
    """When the run was first stored."""
    digest: Digest
    earlier: Digest | None
    """What the run's previous change gave as its digest. None for a new run."""


def changes(
    db: sa.Connection, cursor: Cursor, limit: int, decoded: Mapping[bytes, Digest] = {}
) -> tuple[list[RunChange], Cursor]:
    """Up to `limit` new runs, then up to as many revisions. The cursor stays once all has been read.

    `decoded` has the digests of any records that the caller knows already.
    """
    new = db.execute(_NEW_RUNS, {"after": cursor.run, "limit": limit}).all()
    last_run = new[-1].id if new else cursor.run
    pending = db.execute(_REVISIONS, {"after": cursor.revision}).all()
    due = []
    for revision in pending[:limit]:
        if revision.run > last_run:
            break
        due.append(revision)
    revised = {each.run for each in pending} & {*(row.id for row in new), *(each.run for each in due)}
    versions = _versions(db, revised, cursor)
    found = []
    for row in new:
        if not row.imported:
            if row.id in revised:
                digest = versions[row.id][0][1]
            else:
                known = decoded.get(row.record)
                digest = as_labelled(known, row.label) if known else _digest(row.record, row.label)
            found += [RunChange(row.id, row.stored_at, digest, None)] if digest else []
    for revision in due:
        (_, earlier), (stored_at, digest) = versions[revision.run].pop(0), versions[revision.run][0]
        found += [RunChange(revision.run, stored_at, digest, earlier)] if digest else []
    return found, cursor._replace(run=last_run, revision=due[-1].id if due else cursor.revision)


def new_outcomes(db: sa.Connection, cursor: Cursor) -> tuple[Counter[Subject], Cursor]:
    """For each agent, how many outcomes have been joined to its runs, or have changed since."""
    found = db.execute(_NEW_OUTCOMES, {"after": cursor.outcome}).all()
    last = max((row.change for row in found), default=cursor.outcome)
    return Counter(Subject(row.service, row.agent) for row in found), cursor._replace(outcome=last)


def load_cursor(db: sa.Connection) -> Cursor:
    return Cursor(*map(int, (shared.get_value(db, _CURSOR) or "").split()))


def save_cursor(db: sa.Connection, cursor: Cursor) -> None:
    """Saves the cursor, and deletes the revisions that it has passed."""
    shared.set_value(db, _CURSOR, " ".join(map(str, cursor)))
    db.execute(revisions.delete().where(revisions.c.id <= cursor.revision))


def end(db: sa.Connection) -> Cursor:
    """The cursor after all that has been written."""
    return Cursor(*(shared.get_counter(db, table.name) for table in (runs, revisions, outcomes)))


def _versions(
    db: sa.Connection, ids: set[int], cursor: Cursor
) -> dict[int, list[tuple[float, Digest | None]]]:
    """Each run as it was at the cursor, after each later revision, and so as it is now."""
    versions = defaultdict[int, list[tuple[float, Digest | None]]](list)
    if ids:
        current = {row.id: row for row in db.execute(_RUNS.where(runs.c.id.in_(ids)))}
        unread = sa.select(revisions).where(revisions.c.run.in_(ids), revisions.c.id > cursor.revision)
        for row in db.execute(unread.order_by(revisions.c.id)):
            versions[row.run].append((current[row.run].stored_at, _digest(row.record, row.label)))
        for row in current.values():
            versions[row.id].append((row.stored_at, _digest(row.record, row.label)))
    return versions


def _digest(record: bytes, label: Grade | None) -> Digest | None:
    run = decode_if_valid(record)
    return as_labelled(digest_of(run), label) if run else None
