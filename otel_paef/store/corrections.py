"""Keeps beside each label what the judge can learn from it, so that nobody need read the runs again."""

from collections.abc import Iterable

import orjson
import sqlalchemy as sa

from otel_paef.judge.corrections import correction_of
from otel_paef.model.digest import Digest
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import shared, sql
from otel_paef.store.label import Label
from otel_paef.store.tables import corrections, guidelines, labels

_CHANGES = "changes to the teaching"


def record(db: sa.Connection, labelled: Iterable[Digest]) -> None:
    """Stores what labelled runs teach.

    Takes runs whose label or evaluation is new. Of a trace's several, one that failed counts.
    """
    failed_last = sorted(labelled, key=lambda digest: digest.run.verdict is TraceVerdict.FAILED)
    if not (digests := {digest.run.trace_id: digest for digest in failed_last}):
        return
    rows = []
    for trace_id, stored_at, text in db.execute(sa.select(labels).where(labels.c.trace_id.in_(digests))):
        label, digest = Label.model_validate_json(text), digests[trace_id]
        correction = correction_of(digest, bool(label.failed), label.root_cause_span_ids)
        rows.append(
            {
                "trace_id": trace_id,
                "service": digest.run.service,
                "agent": digest.run.agent,
                "stored_at": stored_at,
                "has_note": bool(label.note),
                "correction": orjson.dumps(correction._replace(note=label.note or "")._asdict()).decode(),
            }
        )
    sql.upsert(db, corrections, rows)
    note_change(db)


def forget(db: sa.Connection, trace_id: str) -> None:
    """Removes what a label taught, with any edit of its guideline."""
    for table in (corrections, guidelines):
        db.execute(table.delete().where(table.c.trace_id == trace_id))
    note_change(db)


def note_change(db: sa.Connection) -> None:
    shared.draw(db, _CHANGES, 1)


def changes(db: sa.Connection) -> int:
    """A counter that rises whenever a label or a guideline changes."""
    return shared.get_counter(db, _CHANGES)
