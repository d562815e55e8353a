"""Copies a data folder's history into the one that replicas share. Doing it again changes nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import SecretStr

from otel_paef.model.digest import digest_of
from otel_paef.risk.model_file import LEARNED, read_model
from otel_paef.store import corrections, opening, risk_models, saving, shared, sql, tables
from otel_paef.store.database import Database
from otel_paef.store.examples import LabelCounts
from otel_paef.store.label import Label
from otel_paef.store.records import PreparedRun, decode_if_valid
from otel_paef.store.tables import groups, hash_key, labels, monitors, records, runs
from otel_paef.store.writer import REPLICAS_KEY

_BASELINES = (hash_key, monitors, tables.readings, tables.alerts, tables.unwatched)
"""What a watcher has worked out. That of two sidecars cannot be added up."""


class Imported(NamedTuple):
    """What an import found, and what it did."""

    runs: int
    new_runs: int
    labels: int
    baselines_left_out: str | None
    """Why they were, if they were."""


def import_history(data_dir: Path, url: SecretStr) -> Imported:
    """Copies one history into another.

    It writes a batch at a time, so replicas may be running. Where both have a value, theirs stays.
    """
    with opening.opened(data_dir) as source, opening.server(url) as target:
        with target.write() as db:
            left_out = _copy_baselines(source, db)
            if (model := data_dir / LEARNED).exists() and risk_models.fitted_to(db) is None:
                risk_models.share_learned(db, read_model(model), LabelCounts())
        # Outcomes come first, since a run that is saved is joined to its own.
        _copy(source, target, tables.outcomes, "trace_id")
        _copy(source, target, tables.conversation_outcomes, "conversation")
        _copy(source, target, tables.mutes)
        _copy(source, target, tables.problem_edits)
        _copy_fixes(source, target)
        _copy(source, target, tables.judge_tokens)
        for rows in _batches(source, sa.select(groups)):
            with target.write() as db:
                sql.upsert(db, groups, rows, saving.merge_groups)
        found, new = _copy_runs(source, target)
        labelled = _copy_labels(source, target)
        _copy(source, target, tables.guidelines)
        with target.write() as db:
            corrections.note_change(db)
        return Imported(found, new, labelled, left_out)


def _copy_baselines(source: sa.Connection, db: sa.Connection) -> str | None:
    if db.scalar(sa.select(sa.exists().select_from(monitors))):
        return "the shared history has its own"
    if shared.get_value(db, REPLICAS_KEY) not in (None, source.scalar(sa.select(hash_key))):
        return "they were made with another hash key"
    db.execute(hash_key.delete())
    for table in _BASELINES:
        for rows in _batches(source, _without_ids(table)):
            sql.upsert(db, table, rows, sql.keep_stored)
    return None


def _copy(source: sa.Connection, target: Database, table: sa.Table, key: str | None = None) -> None:
    for rows in _batches(source, _without_ids(table)):
        with target.write() as db:
            sql.upsert(db, table, rows, sql.keep_stored, key)


def _copy_fixes(source: sa.Connection, target: Database) -> None:
    marks = sa.select(tables.fixes.c.group_id, tables.fixes.c.release)
    for rows in _batches(source, marks):
        with target.write() as db:
            sql.upsert(db, tables.fixes, rows, sql.keep_stored)


def _copy_runs(source: sa.Connection, target: Database) -> tuple[int, int]:
    found = new = 0
    query = sa.select(records.c.record, runs.c.stored_at).join(runs, runs.c.id == records.c.run)
    for rows in _batches(source, query.order_by(runs.c.id)):
        arrivals = [
            (PreparedRun(digest_of(run), row["record"]), row["stored_at"])
            for row in rows
            if (run := decode_if_valid(row["record"]))
        ]
        with target.write() as db:
            new += len(saving.save_runs(db, arrivals, imported=True))
        found += len(arrivals)
    return found, new


def _copy_labels(source: sa.Connection, target: Database) -> int:
    count = 0
    for rows in _batches(source, sa.select(labels)):
        with target.write() as db:
            for row in rows:
                stored = saving.runs_of(db, row["trace_id"])
                if not any(run.label for run in stored):
                    saving.save_label(db, stored, Label.model_validate_json(row["label"]), row["stored_at"])
        count += len(rows)
    return count


def _without_ids(table: sa.Table) -> Any:
    """A table's rows without their ids: the target numbers them itself, in the same order."""
    columns = (c for c in table.columns if c.name != "change" and not (c.name == "id" and c.primary_key))
    return sa.select(*columns).order_by(*table.primary_key)


def _batches(source: sa.Connection, query: Any) -> Iterator[list[dict[str, Any]]]:
    return ([*map(dict, rows)] for rows in source.execute(query).mappings().partitions(saving.BATCH))
