"""Keeps the history within its limits of age, rows and bytes. Each call deletes a bounded amount."""

import shutil
from collections.abc import Callable
from functools import cache, partial
from math import ceil
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from otel_paef.store.saving import delete_runs
from otel_paef.store.settings import HistorySettings
from otel_paef.store.tables import (
    alerts,
    conversation_outcomes,
    dimension_values,
    groups,
    judge_tokens,
    outcomes,
    readings,
    runs,
    unwatched,
)

MAX_READINGS = 500_000
MAX_ALERTS = 100_000
MAX_GROUPS = 10_000
BATCH = 10_000
LOW_DISK_BYTES = 512 << 20
"""With less free space the file stops growing, so that the spool can have the rest."""
_ALWAYS_ALLOWED_BYTES = 32 << 20
_HEADROOM = 0.02

_CUTOFF: sa.BindParameter[float] = sa.bindparam("cutoff")
_UNLABELLED = runs.c.label.is_(None)
_later, _any = alerts.alias(), alerts.alias()
_OLD_ALERTS = alerts.delete().where(
    (alerts.c.stored_at < _CUTOFF)
    | (alerts.c.id <= sa.select(sa.func.max(_any.c.id)).scalar_subquery() - MAX_ALERTS),
    # The rise of an alert that is still up stays, however old.
    ~alerts.c.raised | sa.exists().where(_later.c.key == alerts.c.key, _later.c.id > alerts.c.id),
)
_SURPLUS_GROUPS = groups.delete().where(
    groups.c.id.in_(
        sa.select(groups.c.id)
        .order_by(groups.c.stored_at.desc())
        .limit(BATCH)
        .offset(MAX_GROUPS)
        .correlate(None)
    )
)
_OLD_VALUES = dimension_values.delete().where(dimension_values.c.stored_at < _CUTOFF)
_OLD_JUDGE_TOKENS = judge_tokens.delete().where(judge_tokens.c.end_ns < sa.cast(_CUTOFF, sa.Double) * 1e9)
_OLD_UNWATCHED = unwatched.delete().where(unwatched.c.stored_at < _CUTOFF)


def prune(db: sa.Connection, settings: HistorySettings, excess: float, now: float) -> None:
    """Deletes what is too old or too many, and the share `excess` of the rest. Labelled runs stay.

    Age counts from when a row was stored, so that replayed traces and wrong span clocks delete nothing.
    """
    cutoff = settings.cutoff(now)
    for table, most in (
        (runs, settings.max_runs),
        (outcomes, settings.max_runs),
        (conversation_outcomes, settings.max_runs),
        (readings, MAX_READINGS),
    ):
        if ends := db.execute(_ends(table)).first():
            oldest, stored_at, newest = ends
            delete: Callable[[Any], None] = partial(_delete, db, table)
            rows = newest - oldest + 1
            if (surplus := min(max(rows - most, ceil(excess * rows)), BATCH)) > 0:
                delete(table.c.id < oldest + surplus)
            if stored_at < cutoff:
                delete((table.c.id < oldest + BATCH) & (table.c.stored_at < cutoff))
    for statement in (_OLD_ALERTS, _OLD_UNWATCHED, _OLD_VALUES, _OLD_JUDGE_TOKENS):
        db.execute(statement, {"cutoff": cutoff})
    db.execute(_SURPLUS_GROUPS)


class SizeLimit:
    """The bytes that an SQLite file may hold: `max_bytes`, or on a full disk what it had when that filled."""

    def __init__(self, max_bytes: int, folder: Path | None) -> None:
        self._max_bytes = self._limit = max_bytes
        self._folder = folder

    def excess(self, db: sa.Connection) -> float:
        """How much of the file must go, from 0 to 1."""
        pages, free, size = db.exec_driver_sql(
            "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).one()
        if self._folder and shutil.disk_usage(self._folder).free < LOW_DISK_BYTES:
            self._limit = min(self._limit, max(pages * size, _ALWAYS_ALLOWED_BYTES))
        else:
            self._limit = self._max_bytes
        return float(max(0, 1 - (1 - _HEADROOM) * self._limit / ((pages - free) * size)))


@cache
def _ends(table: sa.Table) -> Any:
    newest = sa.select(sa.func.max(table.c.id)).correlate(None).scalar_subquery()
    query = sa.select(table.c.id, table.c.stored_at, newest).order_by(table.c.id).limit(1)
    return query.where(_UNLABELLED) if table is runs else query


def _delete(db: sa.Connection, table: sa.Table, condition: sa.ColumnElement[bool]) -> None:
    if table is runs:
        delete_runs(db, condition & _UNLABELLED)
    else:
        db.execute(table.delete().where(condition))
