"""Brings an SQLite history of format 1 or 2 to today's.

The tables change at once, and in place. Runs follow a batch at a time, newest first, so that a large history
neither keeps the sidecar from starting nor needs twice the disk. Those of format 1 move to the new tables.
Those of format 2 can be read at once, and later get the columns that are new. It can be interrupted anywhere.
"""

import time

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn, CreateIndex

from otel_paef.store import feed, records, saving, shared, tables
from otel_paef.store.label import Label
from otel_paef.store.tables import runs
from otel_paef.store.watch_state import ALERT, WatchState

BATCH = 1000
_REBUILT = (tables.cohorts, tables.groups, tables.outbox)
"""Small tables whose constraints may have changed, which SQLite cannot do in place."""
_UNFILLED = "the last run of format 2 without the new columns"
_RUNS_1 = sa.table("runs_1", sa.column("id"), sa.column("stored_at"), sa.column("record"))


def upgrade(db: sa.Connection, version: int) -> None:
    """Upgrades the tables, in a write transaction. The caller sets the new version."""
    sql = db.exec_driver_sql
    old_alerts = []
    if version == 1:
        sql("ALTER TABLE runs RENAME TO runs_1")
        old_alerts = list(sql("SELECT stored_at, alert FROM alerts ORDER BY id"))
        sql("DROP TABLE alerts")
    sql("DROP TRIGGER IF EXISTS run_deleted")
    for index in ("runs_to_review", "runs_of_cohort", "failures_of_cohort"):
        sql(f"DROP INDEX IF EXISTS {index}")
    for table in tables.metadata.tables.values():
        _bring_up_to_date(db, table)
    for stored_at, alert in old_alerts:
        WatchState(db).save_alerts([records.parse(ALERT, alert)], stored_at)
    sources = (runs, _RUNS_1) if is_under_way(db) else (runs,)
    shared.set_counter(db, runs.name, max(db.scalar(sa.func.max(each.c.id)) or 0 for each in sources))
    shared.set_counter(db, _UNFILLED, db.scalar(sa.func.max(runs.c.id)) or 0)
    # A label of format 2 was a column alone, and changed no count.
    labelled = db.execute(
        sa.select(runs.c.trace_id, runs.c.label).where(runs.c.label.is_not(None)).distinct()
    )
    for trace_id, grade in labelled.all():
        db.execute(runs.update().where(runs.c.trace_id == trace_id).values(label=None))
        label = Label(trace_id=trace_id, failed=grade == "bad")
        saving.save_label(db, saving.runs_of(db, trace_id), label, time.time())
    feed.save_cursor(db, feed.end(db))  # The stored monitors have seen all of these runs.
    move_runs(db)


def is_under_way(db: sa.Connection) -> bool:
    return bool(columns(db, _RUNS_1.name))


def move_runs(db: sa.Connection) -> bool:
    """Moves one batch of format 1's runs. Returns whether any are left."""
    if not is_under_way(db):
        return False
    batch = []
    for row, stored_at, record in db.execute(
        sa.select(_RUNS_1).order_by(_RUNS_1.c.id.desc()).limit(BATCH)
    ).all():
        run = records.with_plausible_time(records.from_protobuf(record), stored_at)
        batch.append(saving.RunToStore(records.PreparedRun.of(run), stored_at, id=row))
    saving.write(db, batch)
    if len(batch) < BATCH:
        db.exec_driver_sql("DROP TABLE runs_1")
        return False
    db.execute(_RUNS_1.delete().where(_RUNS_1.c.id >= batch[-1].id))
    return True


def fill_runs(db: sa.Connection) -> bool:
    """Writes a batch of format 2's runs anew, from their records. Returns whether any are left."""
    if not (last := shared.get_counter(db, _UNFILLED)):
        return False
    ids = db.scalars(
        sa.select(runs.c.id).where(runs.c.id <= last).order_by(runs.c.id.desc()).limit(BATCH)
    ).all()
    before = feed.end(db).revision
    saving.write(db, saving.stored_runs(db, ids))
    db.execute(tables.revisions.delete().where(tables.revisions.c.id > before))  # No run has changed.
    shared.set_counter(db, _UNFILLED, last := ids[-1] - 1 if len(ids) == BATCH else 0)
    return last > 0


def columns(db: sa.Connection, table: str) -> list[str]:
    """The names of a table's columns. Empty if there is no such table."""
    return list(db.exec_driver_sql("SELECT name FROM pragma_table_xinfo(?)", (table,)).scalars())


def _bring_up_to_date(db: sa.Connection, table: sa.Table) -> None:
    sql, present = db.exec_driver_sql, columns(db, table.name)
    if not present:
        table.create(db)
    elif table in _REBUILT:
        sql(f"CREATE TEMPORARY TABLE earlier AS SELECT * FROM {table.name}")
        table.drop(db)
        table.create(db)
        kept = [name for name in present if name in table.c]
        db.execute(table.insert().from_select(kept, sa.table("earlier", *map(sa.column, kept)).select()))
        sql("DROP TABLE earlier")
    else:
        for column in table.columns:
            if column.name not in present:
                sql(f"ALTER TABLE {table.name} ADD COLUMN {CreateColumn(column).compile(db)}")
        for index in table.indexes:
            db.execute(CreateIndex(index, if_not_exists=True))
