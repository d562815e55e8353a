"""Finds stored runs."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from otel_paef.common.errors import InputError
from otel_paef.measures.cohorts import Trait
from otel_paef.model.digest import Digest
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import sql, tables
from otel_paef.store.former_ids import current_id
from otel_paef.store.label import Label
from otel_paef.store.records import decode_if_valid
from otel_paef.store.report import ALWAYS, LAST_NS, Grade, Period, RunPage, StoredRun, TurnSummary
from otel_paef.store.tables import cohorts, failures, labels, monitors, records, runs

MAX_PAGE = 5000
_MAX_NAMES = 2000
_RUNS_NAMING_TOOLS = 50_000
_CURSOR = re.compile(r"([0-9]{1,19})-([0-9]{1,18})")


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Which runs to list. A run must match every field that is given."""

    period: Period = ALWAYS
    trace_id: str | None = None
    """Whole, or its first digits."""
    group: str | None = None
    service: str | None = None
    agent: str | None = None
    """The agent at the top of the run."""
    release: str | None = None
    model: str | None = None
    dimension: Trait | None = None
    """A kept attribute, and its value."""
    tool: str | None = None
    """One that it called, asked for in vain or has a finding about."""
    verdict: str | None = None
    """As it counts in the totals, where a person's label overrules the checks."""
    conversation: str | None = None
    """Its keyed hash, as in `Evaluation.conversation`."""
    signal: str | None = None
    """A `ConversationSignal` that it shows, or `any`."""
    grade: Grade | None = None
    label: Grade | None = None
    failed: bool | None = None
    """By the checks alone: False with `grade="bad"` finds misses, True with `label="good"` false alarms."""


def _lists(column: sa.Column[str], name: str) -> Any:
    return sql.position(column, orjson.dumps(name).decode()) > 0


def _in_cohorts(name: str) -> Callable[[str], Any]:
    return lambda value: sql.unindexed(runs.c.cohort).in_(
        sa.select(cohorts.c.id).where(cohorts.c[name] == value)
    )


def _with_dimension(trait: Trait) -> Any:
    member = orjson.dumps(dict([trait])).decode()[1:-1]
    having = sa.select(cohorts.c.id).where(
        sql.position(cohorts.c.dimensions, sa.literal(member, tables.Name)) > 0
    )
    return sql.unindexed(runs.c.cohort).in_(having)


def _of_trace(digits: str) -> Any:
    """The condition that finds a trace by the start of its id.

    An id of 64 bits is stored behind 16 zeros, which a list leaves out.
    """
    if len(digits) == 32:
        return runs.c.trace_id == digits
    starts = digits, "0" * 16 + digits
    return sa.or_(*(runs.c.trace_id.between(start.ljust(32, "0"), start.ljust(32, "f")) for start in starts))


class _Filter(NamedTuple):
    """One way to choose runs: in the database, and among the runs that a saved page holds."""

    condition: Callable[[Any], Any]
    values: Callable[[StoredRun, Digest], Iterable[str | None]]
    """Those that a run passes for. The digest is as its label leaves it."""


_FILTERS = {
    "trace_id": _Filter(_of_trace, lambda _, digest: ()),  # The page has the id itself.
    "group": _Filter(
        lambda value: failures.c.group_id == current_id(value), lambda _, digest: digest.counted_groups
    ),
    "service": _Filter(_in_cohorts("service"), lambda _, digest: [digest.run.service]),
    "agent": _Filter(_in_cohorts("agent"), lambda _, digest: [digest.run.agent]),
    "release": _Filter(_in_cohorts("release"), lambda _, digest: [digest.run.release]),
    "model": _Filter(_in_cohorts("model"), lambda _, digest: [digest.model]),
    "tool": _Filter(lambda value: _lists(runs.c.tools, value), lambda _, digest: digest.named_tools),
    "dimension": _Filter(_with_dimension, lambda _, digest: map("=".join, digest.run.dimensions.items())),
    "verdict": _Filter(
        lambda value: sql.unindexed(runs.c.verdict) == str(value), lambda _, digest: [digest.run.verdict]
    ),
    "conversation": _Filter(
        lambda value: runs.c.conversation == sa.literal(value, tables.Name),
        lambda _, digest: [digest.run.conversation],
    ),
    "signal": _Filter(
        lambda value: runs.c.signals.is_not(None) & (value == "any" or _lists(runs.c.signals, value)),
        lambda _, digest: [name for sign in digest.run.signals for name in (sign.signal, "any")],
    ),
    "grade": _Filter(lambda value: runs.c.grade == value, lambda stored, _: [stored.grade]),
    "label": _Filter(lambda value: runs.c.label == value, lambda stored, _: [stored.label]),
    "failed": _Filter(
        lambda value: (sa.func.coalesce(runs.c.overruled, runs.c.verdict) == "failed") == value,
        lambda stored, _: ["true" if stored.evaluation.verdict == "failed" else "false"],
    ),
}
_STORED = (
    sa.select(runs.c.id, records.c.record, runs.c.label, runs.c.correctness, runs.c.grade, labels.c.label)
    .outerjoin_from(runs, records, records.c.run == runs.c.id)
    .outerjoin(labels, labels.c.trace_id == runs.c.trace_id)
    .where(runs.c.id.in_(sa.bindparam("among", expanding=True)))
)


def filters_passed(stored: StoredRun, digest: Digest) -> list[str]:
    """Each filter that finds this run, as `name=value`. The digest is as its label leaves it."""
    return [
        f"{name}={value}" for name, each in _FILTERS.items() for value in each.values(stored, digest) if value
    ]


def page(db: sa.Connection, wanted: RunFilter, limit: int, cursor: str | None) -> RunPage:
    if not 1 <= limit <= MAX_PAGE:
        raise InputError(f"a page has 1 to {MAX_PAGE} runs, not {limit}")
    end_ns, row = _place(cursor) if cursor else (LAST_NS, LAST_NS)
    query = _matching(wanted, end_ns)
    time, order = query.selected_columns
    query = query.where((time < end_ns) | (order < row)).order_by(time.desc(), order.desc())
    rows = db.execute(query.limit(limit + 1)).all()
    following = "{}-{}".format(*rows[limit - 1]) if rows[limit:] else None
    return RunPage(_load(db, [row for _, row in rows[:limit]]), following)


def count(db: sa.Connection, wanted: RunFilter) -> int:
    counting = _matching(wanted).with_only_columns(sa.func.count(), maintain_column_froms=True)
    return int(db.execute(counting).scalar_one())


def riskiest(db: sa.Connection, period: Period, limit: int, service: str | None) -> tuple[StoredRun, ...]:
    # With `+`, SQLite reads the runs in the order of their risk, and can stop early.
    query = sa.select(runs.c.id).where(
        sa.text(tables.TO_REVIEW), _within(sql.unindexed(runs.c.end_ns), period), _of_service(service)
    )
    query = query.order_by(*tables.RISKIEST_FIRST).limit(limit)
    return _load(db, db.scalars(query).all())


def troubled(db: sa.Connection, period: Period, service: str | None) -> list[tuple[str, str]]:
    """The service and the hash of each conversation that shows a sign of trouble, the latest first."""
    owner = sa.select(cohorts.c.service).where(cohorts.c.id == runs.c.cohort).scalar_subquery()
    query = sa.select(owner, runs.c.conversation).where(
        runs.c.signals.is_not(None), _within(runs.c.end_ns, period), _of_service(service)
    )
    return list(dict.fromkeys(map(tuple, db.execute(query.order_by(runs.c.end_ns.desc())))))


def turn_summaries(db: sa.Connection, service: str, conversation: str) -> list[TurnSummary]:
    """Every turn of a conversation, oldest first."""
    query = sa.select(runs.c.trace_id, runs.c.verdict, runs.c.signals).order_by(runs.c.end_ns, runs.c.id)
    rows = db.execute(query.where(_FILTERS["conversation"].condition(conversation), _of_service(service)))
    return [TurnSummary(trace_id, TraceVerdict(verdict), bool(signs)) for trace_id, verdict, signs in rows]


def names(db: sa.Connection) -> dict[str, list[str]]:
    """The services, releases, models and tools that runs can be filtered by."""
    kinds = ("service", "release", "model")
    found = {kind: set(db.scalars(sa.select(cohorts.c[kind]).distinct())) for kind in kinds}
    latest = sa.select(runs.c.tools).order_by(runs.c.id.desc()).limit(_RUNS_NAMING_TOOLS).subquery()
    lists = map(orjson.loads, db.scalars(sa.select(latest).distinct()))
    found["tool"] = set(db.scalars(sa.select(monitors.c.tool))).union(*lists)
    return {kind: sorted(each - {""})[:_MAX_NAMES] for kind, each in found.items()}


def _of_service(service: str | None) -> Any:
    return sa.true() if service is None else _FILTERS["service"].condition(service)


def _within(time: Any, period: Period) -> Any:
    return time.between(*(sa.literal(end, sa.BigInteger) for end in period))


def _matching(wanted: RunFilter, until_ns: int = LAST_NS) -> Any:
    """Selects the time and the id of each run."""
    given = {f.name: value for f in fields(wanted) if (value := getattr(wanted, f.name)) is not None}
    period = given.pop("period")._replace(until_ns=min(wanted.period.until_ns, until_ns))
    if wanted.group is not None:
        query = sa.select(failures.c.end_ns, failures.c.run).where(_within(failures.c.end_ns, period))
        of_runs = [_FILTERS[name].condition(value) for name, value in given.items() if name != "group"]
        query = query.where(_FILTERS["group"].condition(wanted.group))
        return query.where(sa.exists().where(runs.c.id == failures.c.run, *of_runs)) if of_runs else query
    time = sql.unindexed(runs.c.end_ns) if wanted.trace_id else runs.c.end_ns
    conditions = [_FILTERS[name].condition(value) for name, value in given.items()]
    return sa.select(runs.c.end_ns, runs.c.id).where(_within(time, period), *conditions)


def _place(cursor: str) -> tuple[int, int]:
    if not (match := _CURSOR.fullmatch(cursor)) or int(match[1]) > LAST_NS:
        raise InputError("the cursor is not one that an earlier page gave")
    return int(match[1]), int(match[2])


def _load(db: sa.Connection, ids: Sequence[int]) -> tuple[StoredRun, ...]:
    found = {}
    for row, record, given, correctness, grade, text in db.execute(_STORED, {"among": ids}) if ids else ():
        label = Label.model_validate_json(text) if text else None
        said = (tuple(sorted(label.root_cause_span_ids)), label.note) if label else ((), None)
        if run := decode_if_valid(record):
            found[row] = StoredRun(run, given, correctness, grade, *said)
    return tuple(found[row] for row in ids if row in found)
