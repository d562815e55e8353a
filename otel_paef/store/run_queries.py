"""Finds stored runs."""

import re
import sqlite3
from dataclasses import dataclass, fields

from otel_paef.common.errors import InputError
from otel_paef.store import records
from otel_paef.store.report import ALWAYS, Grade, Period, RunPage, StoredRun
from otel_paef.store.schema import LAST_NS

MAX_PAGE = 5000
_CURSOR = re.compile(r"([0-9]{1,19})-([0-9]{1,18})")


@dataclass(frozen=True, slots=True)
class RunFilter:
    """A run must match every field that is given."""

    period: Period = ALWAYS
    trace_id: str | None = None
    group: str | None = None
    service: str | None = None
    agent: str | None = None
    """The agent at the top of the run."""
    release: str | None = None
    model: str | None = None
    tool: str | None = None
    verdict: str | None = None
    conversation: str | None = None
    """Its keyed hash, as in `Evaluation.conversation`."""
    signal: str | None = None
    """A `ConversationSignal` that it shows, or `any`."""
    grade: Grade | None = None
    failed: bool | None = None
    """With `grade="bad"`, False finds the failures that were missed."""


# A `+` keeps SQLite from using that column's index, where reading the runs in time order is quicker.
_CONDITIONS = {
    "trace_id": "trace_id = :trace_id",
    "group": "group_id = :group",
    "tool": "instr(tools, json_quote(:tool))",
    "verdict": "+verdict = :verdict",
    "conversation": "conversation = :conversation",
    "signal": "signals IS NOT NULL AND (:signal = 'any' OR instr(signals, json_quote(:signal)))",
    "grade": "grade = :grade",
    "failed": "(verdict = 'failed') = :failed",
} | {
    name: f"+runs.cohort IN (SELECT id FROM cohorts WHERE {name} = :{name})"
    for name in ("service", "agent", "release", "model")
}


def page(db: sqlite3.Connection, wanted: RunFilter, limit: int, cursor: str | None) -> RunPage:
    if not 1 <= limit <= MAX_PAGE:
        raise InputError(f"a page has 1 to {MAX_PAGE} runs, not {limit}")
    end_ns, row = _place(cursor) if cursor else (LAST_NS, LAST_NS)
    source, values = _source(wanted)
    values["until"] = min(wanted.period.until_ns, end_ns)
    time, order = ("failures.end_ns", "run") if wanted.group is not None else ("end_ns", "id")
    rows = db.execute(
        f"""SELECT {time}, id {source} AND ({time} < :end_ns OR id < :row)
            ORDER BY {time} DESC, {order} DESC LIMIT :limit""",
        values | {"end_ns": end_ns, "row": row, "limit": limit + 1},
    ).fetchall()
    following = "{}-{}".format(*rows[limit - 1]) if rows[limit:] else None
    return RunPage(tuple(_load(db, row) for _, row in rows[:limit]), following)


def count(db: sqlite3.Connection, wanted: RunFilter) -> int:
    source, values = _source(wanted)
    return int(db.execute(f"SELECT count(*) {source}", values).fetchone()[0])


def riskiest(db: sqlite3.Connection, period: Period, limit: int) -> tuple[StoredRun, ...]:
    rows = db.execute(
        """SELECT id FROM runs INDEXED BY runs_to_review
            WHERE grade IS NULL AND verdict != 'failed' AND (risk IS NOT NULL OR score < 5)
                AND end_ns BETWEEN ? AND ?
            ORDER BY risk DESC, score, end_ns DESC LIMIT ?""",
        (*period, limit),
    )
    return tuple(_load(db, row) for (row,) in rows.fetchall())


def troubled(db: sqlite3.Connection, period: Period) -> list[tuple[str, str]]:
    """The service and the hash of each conversation that shows a sign of trouble, the latest first."""
    return db.execute(
        """SELECT service, conversation
            FROM runs INDEXED BY runs_with_signals CROSS JOIN cohorts ON cohorts.id = cohort
            WHERE signals IS NOT NULL AND end_ns BETWEEN ? AND ?
            GROUP BY service, conversation ORDER BY max(end_ns) DESC""",
        period,
    ).fetchall()


def _source(wanted: RunFilter) -> tuple[str, dict[str, object]]:
    """The FROM and WHERE clauses, and their parameters."""
    given = {f.name: value for f in fields(wanted) if (value := getattr(wanted, f.name)) is not None}
    if wanted.group is not None:
        source = "FROM failures CROSS JOIN runs ON id = run WHERE failures.end_ns BETWEEN :since AND :until"
    else:
        source = f"FROM runs WHERE {'+' if wanted.trace_id else ''}end_ns BETWEEN :since AND :until"
    since, until = given.pop("period")
    return " AND ".join((source, *map(_CONDITIONS.__getitem__, given))), given | {
        "since": since,
        "until": until,
    }


def _place(cursor: str) -> tuple[int, int]:
    if not (match := _CURSOR.fullmatch(cursor)) or int(match[1]) > LAST_NS:
        raise InputError("the cursor is not one that an earlier page gave")
    return int(match[1]), int(match[2])


def _load(db: sqlite3.Connection, row: int) -> StoredRun:
    record, *grades = db.execute(
        "SELECT record, label, correctness, grade FROM runs LEFT JOIN records ON run = id WHERE id = ?",
        (row,),
    ).fetchone()
    return StoredRun(records.decode(record), *grades)
