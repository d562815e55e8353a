"""Stores, replaces, labels and deletes runs, a batch at a time, in the caller's write transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from otel_paef.common.hashing import keyed_hash
from otel_paef.model.digest import Digest, digest_of
from otel_paef.model.group import Group
from otel_paef.store import corrections, dimension_values, former_ids, problems, rows, shared, sql, tables
from otel_paef.store.label import Label
from otel_paef.store.outcomes import Outcomes
from otel_paef.store.records import PreparedRun, decode_if_valid
from otel_paef.store.report import Grade
from otel_paef.store.tables import cohorts, failures, groups, labels, records, revisions, runs

BATCH = 500
"""The most runs that one call should be given."""
RUNS_OF_A_TRACE = 8
"""How many of a trace's latest runs a new evaluation is compared with."""

_AMONG: sa.BindParameter[Any] = sa.bindparam("among", expanding=True)
_IDS_OF_TRACES = sa.select(runs.c.trace_id, runs.c.id).where(runs.c.trace_id.in_(_AMONG))
_STORED = (
    sa.select(runs.c.id, runs.c.stored_at, runs.c.label, records.c.record)
    .join(records, records.c.run == runs.c.id)
    .where(runs.c.id.in_(_AMONG))
    .order_by(runs.c.id)
)
_COHORTS = sa.select(cohorts.c.key, cohorts.c.id).where(cohorts.c.key.in_(_AMONG))


@dataclass(slots=True)
class RunToStore:
    """A run as it is to be stored."""

    entry: PreparedRun
    stored_at: float
    label: Grade | None = None
    id: int | None = None
    earlier: tuple[bytes, Grade | None] | None = None
    """The record and the label that the history has now."""

    @property
    def has_changed(self) -> bool:
        return self.earlier != (self.entry.record, self.label)


def save_runs(
    db: sa.Connection, arrivals: Sequence[tuple[PreparedRun, float]], *, imported: bool = False
) -> list[Digest]:
    """Stores each run with the time given, or replaces its earlier evaluation. Returns those that changed."""
    traces = _runs_of(db, {entry.digest.run.trace_id for entry, _ in arrivals}, RUNS_OF_A_TRACE)
    touched: dict[int, RunToStore] = {}
    entries = problems.as_edited(db, [entry for entry, _ in arrivals])
    for entry, (_, stored_at) in zip(entries, arrivals, strict=True):
        new = entry.digest.run
        known = traces[new.trace_id]
        for run in known[: -RUNS_OF_A_TRACE - 1 : -1]:
            if new.is_same_run(stored := run.entry.digest.run):
                if new.replaces(stored):
                    run.entry = entry
                break
        else:
            known.append(run := RunToStore(entry, stored_at, known[-1].label if known else None))
        touched[id(run)] = run
    changed = [run for run in touched.values() if run.has_changed]
    write(db, changed, imported=imported)
    return [run.entry.digest for run in changed]


def runs_of(db: sa.Connection, trace_id: str) -> list[RunToStore]:
    """The stored runs of a trace, oldest first."""
    return _runs_of(db, [trace_id], BATCH)[trace_id]


def stored_runs(db: sa.Connection, ids: Sequence[int]) -> list[RunToStore]:
    """The stored runs with these ids, in the order of their ids."""
    found = db.execute(_STORED, {"among": ids}).all() if ids else ()
    return [
        RunToStore(PreparedRun(digest_of(run), record), stored_at, label, row, (record, label))
        for row, stored_at, label, record in found
        if (run := decode_if_valid(record))
    ]


def save_label(db: sa.Connection, stored: Sequence[RunToStore], label: Label, now: float) -> None:
    """Labels the stored runs of a trace. A label without a grade removes theirs."""
    earlier = db.scalar(sa.select(labels.c.label).where(labels.c.trace_id == label.trace_id))
    if earlier and Label.model_validate_json(earlier) != label:
        corrections.forget(db, label.trace_id)
    if label.grade:
        text = label.model_dump_json(exclude_defaults=True)
        sql.upsert(db, labels, [{"trace_id": label.trace_id, "stored_at": now, "label": text}])
    else:
        db.execute(labels.delete().where(labels.c.trace_id == label.trace_id))
    for run in stored:
        run.label = label.grade
    rewrite(db, stored)
    corrections.record(db, (run.entry.digest for run in stored))  # A new note alone changes no run.


def rewrite(db: sa.Connection, stored: Sequence[RunToStore]) -> None:
    """Writes those of the stored runs that have a new label, or whose problem has been edited."""
    for run, entry in zip(stored, problems.as_edited(db, [run.entry for run in stored]), strict=True):
        run.entry = entry
    write(db, [run for run in stored if run.has_changed])


def delete_runs(db: sa.Connection, condition: sa.ColumnElement[bool]) -> None:
    for table in (*tables.OF_A_RUN, revisions):
        db.execute(table.delete().where(table.c.run.in_(sa.select(runs.c.id).where(condition))))
    emptied = set(db.scalars(runs.delete().where(condition).returning(runs.c.cohort)))
    is_used = sa.exists().where(runs.c.cohort == cohorts.c.id)
    db.execute(cohorts.delete().where(cohorts.c.id.in_(emptied), ~is_used))


def write(db: sa.Connection, batch: Sequence[RunToStore], *, imported: bool = False) -> None:
    """Writes all the rows of these runs, in place of any that they have."""
    if not batch:
        return
    left = _retire(db, [run for run in batch if run.earlier])
    new_ids = iter(shared.draw(db, runs.name, sum(run.id is None for run in batch)))
    traits = (trait for run in batch for trait in run.entry.digest.run.dimensions.items())
    admitted = dimension_values.admit(db, traits, batch[-1].stored_at)
    cohort_of_each = [rows.cohort_of(run.entry.digest, admitted) for run in batch]
    cohort_ids = _cohort_ids(db, cohort_of_each)
    added, replaced, seen_groups = [], [], dict[str, rows.Row]()
    others = defaultdict[sa.Table, list[rows.Row]](list)
    for run, cohort in zip(batch, cohort_of_each, strict=True):
        digest, found = rows.as_labelled(run.entry.digest, run.label), run.entry.digest.run.verdict
        row = rows.run_row(digest) | {
            "id": next(new_ids) if run.id is None else run.id,
            "stored_at": run.stored_at,
            "cohort": cohort_ids[cohort],
            "label": run.label,
            "overruled": None if digest.run.verdict is found else str(found),
        }
        if run.earlier:
            replaced.append(row)
        else:
            added.append(row | {"imported": True} if imported else row)
        others[records].append({"run": row["id"], "record": run.entry.record})
        for table, more in rows.other_rows(digest, row).items():
            others[table] += more
        for key, group in digest.counted_groups.items():
            seen_groups[key] = _joined(seen_groups.get(key), rows.group_row(key, group, row))
    sql.insert(db, runs, added)
    sql.upsert(db, runs, replaced)
    for table, more in others.items():
        sql.insert(db, table, more)
    sql.upsert(db, groups, list(seen_groups.values()), merge_groups)
    former_ids.adopt(db, seen_groups.values())
    for key, end_ns in left:
        _leave_group(db, key, end_ns)
    corrections.record(db, (run.entry.digest for run in batch if run.label))
    Outcomes(db).join([run.entry.digest for run in batch])


def merge_groups(stored: Any, new: Any) -> sql.Row:
    is_later = new.last_ns >= stored.last_ns
    return {name: sa.case((is_later, new[name]), else_=stored[name]) for name in Group._fields} | {
        "first_ns": sql.least(stored.first_ns, new.first_ns),
        "last_ns": sql.greatest(stored.last_ns, new.last_ns),
        "stored_at": sql.greatest(stored.stored_at, new.stored_at),
    }


def _runs_of(db: sa.Connection, trace_ids: Collection[str], most: int) -> defaultdict[str, list[RunToStore]]:
    ids, found = defaultdict[str, list[int]](list), defaultdict[str, list[RunToStore]](list)
    for trace_id, row in db.execute(_IDS_OF_TRACES, {"among": list(trace_ids)}):
        ids[trace_id].append(row)
    for run in stored_runs(db, [row for each in ids.values() for row in sorted(each)[-most:]]):
        found[run.entry.digest.run.trace_id].append(run)
    return found


def _retire(db: sa.Connection, changed: Sequence[RunToStore]) -> list[tuple[str, int]]:
    """Notes what these runs were, and deletes their rows. Returns each group and time that they had."""
    if not changed:
        return []
    numbers = shared.draw(db, revisions.name, len(changed))
    notes = [
        {"id": number, "run": run.id, "record": run.earlier[0], "label": run.earlier[1]}
        for number, run in zip(numbers, changed, strict=True)
        if run.earlier
    ]
    sql.insert(db, revisions, notes)
    ids = [run.id for run in changed]
    left = db.execute(sa.select(failures.c.group_id, failures.c.end_ns).where(failures.c.run.in_(ids))).all()
    for table in tables.OF_A_RUN:
        db.execute(table.delete().where(table.c.run.in_(ids)))
    return sorted(map(tuple, left), reverse=True)


def _leave_group(db: sa.Connection, key: str, end_ns: int) -> None:
    """Corrects a group that runs have left.

    A run that has left a group is no longer its first or its last. A group of that run alone goes too.
    """
    this = groups.c.id == key
    times = db.execute(sa.select(groups.c.first_ns, groups.c.last_ns).where(this)).first()
    if times is None or end_ns not in times:
        return
    first, last = (
        db.scalar(sa.select(end(failures.c.end_ns)).where(failures.c.group_id == key))
        for end in (sa.func.min, sa.func.max)
    )
    first = first if times.first_ns == end_ns else times.first_ns
    if first is None:
        db.execute(groups.delete().where(this))
    else:
        db.execute(groups.update().where(this).values(first_ns=first, last_ns=last or first))


def _joined(earlier: rows.Row | None, row: rows.Row) -> rows.Row:
    if earlier is None:
        return row
    latest = row if row["last_ns"] >= earlier["last_ns"] else earlier
    return latest | {"first_ns": min(earlier["first_ns"], row["first_ns"])}


def _cohort_ids(db: sa.Connection, wanted: Iterable[rows.CohortKey]) -> dict[rows.CohortKey, int]:
    by_key = {keyed_hash(b"", "\0".join(cohort)): cohort for cohort in dict.fromkeys(wanted)}
    ids: dict[str, int] = dict(map(tuple, db.execute(_COHORTS, {"among": list(by_key)})))
    if missing := [{"key": key, **cohort._asdict()} for key, cohort in by_key.items() if key not in ids]:
        sql.insert(db, cohorts, missing)
        ids = dict(map(tuple, db.execute(_COHORTS, {"among": list(by_key)})))
    return {cohort: ids[key] for key, cohort in by_key.items()}
