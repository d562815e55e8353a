"""The tables of history format 3, for SQLite and PostgreSQL.

`migration.py` gives an older history the tables, columns and indexes that it lacks. So a new column must
allow NULL or have a `server_default`.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, LargeBinary, Table, Text

from otel_paef.model.checks import UNRECORDED
from otel_paef.model.group import Group
from otel_paef.model.problem import NamedProblem

VERSION = 3
metadata = sa.MetaData()


class Name(sa.TypeDecorator[str]):
    """Text from a span or a user. It may hold NUL, which PostgreSQL's text cannot."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd")


Int64 = BigInteger().with_variant(sa.Integer(), "sqlite")
"""SQLite makes a key the row's own id only if its type is spelled INTEGER."""


def required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=default)


def partial_index(name: str, *columns: Any, where: str) -> Index:
    """An index of some rows. SQLite uses it only for a query that has the same condition, unbound.

    PostgreSQL gets the condition when its tables are created, since its dialect is slow to import.
    """
    return Index(name, *columns, sqlite_where=sa.text(where))


def _serial_id() -> Column[int]:
    return Column("id", Int64, primary_key=True)


def _subject(*, primary_key: bool = False) -> list[Column[str]]:
    return [Column(n, Name, nullable=False, primary_key=primary_key) for n in ("service", "agent", "tool")]


# One row, in PostgreSQL, where writers also take turns by locking it. SQLite has `user_version`.
history_format = Table("history_format", metadata, required("version", sa.Integer))
hash_key = Table("hash_key", metadata, required("fingerprint", Text))
counters = Table("counters", metadata, Column("name", Text, primary_key=True), required("value", Int64))
documents = Table("documents", metadata, Column("name", Text, primary_key=True), required("value", Text))
leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    required("holder", Text),
    required("until", Double),
)

# Runs are counted by cohort, so that a million of them are one pass over a small index.
cohorts = Table(
    "cohorts",
    metadata,
    _serial_id(),
    Column("key", Text, index=True),  # a hash of the other columns, which may be too long for an index
    *(required(name, Name) for name in ("service", "agent", "release", "model")),
    required("checks", Name, UNRECORDED),
    required("dimensions", Text, ""),
)

TO_LEARN_FROM = "(grade IS NOT NULL OR judged)"
TO_REVIEW = "grade IS NULL AND verdict != 'failed' AND (coalesce(doubt, risk) IS NOT NULL OR score < 5)"
GOOD_FROM = 0.5
"""The least correctness of a good run."""
_GRADE = (
    f"coalesce(label, CASE WHEN correctness >= {GOOD_FROM} THEN 'good' "
    f"WHEN correctness < {GOOD_FROM} THEN 'bad' END)"
)

# Only what runs are searched and counted by. All else is in the record.
runs = Table(
    "runs",
    metadata,
    Column("id", Int64, primary_key=True, autoincrement=False),  # in the order of their commits
    required("stored_at", Double),
    required("trace_id", Text),
    required("cohort", Int64),
    required("end_ns", Int64),
    required("verdict", Text),  # as its label leaves it
    required("tools", Text),  # a JSON list
    Column("conversation", Text),
    Column("signals", Text),  # a JSON list, or NULL with none
    Column("score", Double),
    Column("risk", Double),
    Column("doubt", Double),  # the judge's chance, unless it was sure that the run is good
    required("judged", Boolean),
    Column("weight", Double),  # how many runs a judged one stands for
    Column("in_sample", Boolean),
    Column("for_risk", Boolean),
    Column("label", Text),  # a person's: good or bad
    Column("overruled", Text),  # the checks' own verdict, where the label has changed it
    Column("imported", Boolean),  # Another sidecar has watched it already.
    Column("correctness", Double),  # the reported outcome's
    Column("grade", Text, sa.Computed(_GRADE, persisted=True)),
    Index("runs_of_trace", "trace_id"),
    Index("runs_in_time", "end_ns", "cohort", "verdict"),
    Index("runs_by_cohort", "cohort", "verdict", "end_ns", "weight", "in_sample", "for_risk"),
    partial_index("runs_of_conversation", "conversation", "end_ns", where="conversation IS NOT NULL"),
    partial_index("runs_with_signals", "end_ns", where="signals IS NOT NULL"),
    partial_index("runs_of_grade", "grade", "end_ns", "verdict", where="grade IS NOT NULL"),
    partial_index("runs_of_label", "label", "end_ns", where="label IS NOT NULL"),
    partial_index("runs_to_learn_from", "cohort", "grade", "judged", where=TO_LEARN_FROM),
)
RISKIEST_FIRST = (
    *(sa.func.coalesce(each, sa.literal_column("-1")).desc() for each in (runs.c.doubt, runs.c.risk)),
    runs.c.score,
    runs.c.end_ns.desc(),
)
partial_index("runs_by_risk", *RISKIEST_FIRST, where=TO_REVIEW)

records = Table(
    "records",
    metadata,
    Column("run", Int64, primary_key=True, autoincrement=False),
    required("record", LargeBinary),
)
# One row for each run and group.
failures = Table(
    "failures",
    metadata,
    Column("group_id", Text, primary_key=True),
    Column("end_ns", Int64, primary_key=True),
    Column("run", Int64, primary_key=True),
    required("cohort", Int64),
    Column("user", Text),
    Column("tokens", Int64),
    Column("weight", Double),
    Index("failures_by_cohort", "group_id", "cohort", "end_ns", "user", "tokens", "weight"),
    Index("failures_of_run", "run"),
    sqlite_with_rowid=False,
)


def _token_use() -> list[Column[Any]]:
    """The fields of a `TokenUse`."""
    counts = (required(name, Int64) for name in ("input", "output", "cache_read", "cache_write"))
    return [Column("model", Name, primary_key=True), Column("context", Int64, primary_key=True), *counts]


# Only for the runs that failed or are in a group.
run_tokens = Table(
    "run_tokens",
    metadata,
    Column("run", Int64, primary_key=True),
    *_token_use(),
    required("end_ns", Int64),
    required("cohort", Int64),
    required("failed", Boolean),
    sqlite_with_rowid=False,
)
# For each minute, by the replicas' clocks.
judge_tokens = Table("judge_tokens", metadata, Column("end_ns", Int64, primary_key=True), *_token_use())
dimension_values = Table(
    "dimension_values",
    metadata,
    Column("key", Name, primary_key=True),
    Column("value", Name, primary_key=True),
    required("stored_at", Double),
)
OF_A_RUN = (records, failures, run_tokens)
"""The tables whose rows are replaced and deleted with the run that their `run` column names."""

# What a run was before it was replaced or labelled, until the watcher has read the change.
revisions = Table(
    "revisions",
    metadata,
    Column("id", Int64, primary_key=True, autoincrement=False),
    Column("run", Int64, nullable=False, index=True),
    required("record", LargeBinary),
    Column("label", Text),
)
labels = Table(
    "labels",
    metadata,
    Column("trace_id", Text, primary_key=True),
    required("stored_at", Double),
    required("label", Text),  # a `Label` in JSON, as in a file of labels
)
# For each label, what the judge can learn from it.
corrections = Table(
    "corrections",
    metadata,
    Column("trace_id", Text, primary_key=True),
    *(required(name, Name) for name in ("service", "agent")),
    required("stored_at", Double),  # the label's
    required("has_note", Boolean),
    required("correction", Text),  # a `Correction` in JSON
    Index("corrections_of_agent", "service", "agent", "stored_at", "trace_id"),
)
# Those that a person has written. One with a trace replaces what that label taught, or removes it if empty.
guidelines = Table(
    "guidelines",
    metadata,
    Column("id", Text, primary_key=True),
    *(required(name, Name) for name in ("service", "agent", "text")),
    required("stored_at", Double),
    Column("trace_id", Text),
)
# A group outlives its runs. Its fields are those of the latest.
groups = Table(
    "groups",
    metadata,
    Column("id", Text, primary_key=True),
    *(required(name, Name, "") for name in Group._fields),
    Column("former_id", Text),
    required("first_ns", Int64),
    required("last_ns", Int64),
    Column("returned_ns", Int64),  # when it last came back after it had stopped
    required("stored_at", Double),
    Index("groups_by_age", "stored_at"),
)
# For each named problem that a person has renamed or merged, the `NamedProblem` that it is now.
problem_edits = Table(
    "problem_edits",
    metadata,
    Column("edited_id", Text, primary_key=True),
    *(required(name, Name) for name in NamedProblem._fields),
)
mutes = Table(
    "mutes",
    metadata,
    Column("group_id", Text, primary_key=True),
    Column("in_settings", Boolean, primary_key=True),
)
fixes = Table(
    "fixes",
    metadata,
    Column("group_id", Text, primary_key=True),
    Column("release", Name),  # NULL once the mark is taken off
    Column("first_cohort", Int64),  # that release's, once it has been seen
    Column("reviewed", Name),  # what the watcher last looked at
    Column("alert", Text),  # the one that is up
)

outcomes = Table(
    "outcomes",
    metadata,
    _serial_id(),
    required("stored_at", Double),
    Column("trace_id", Text, nullable=False, unique=True),
    *(Column(name, Double) for name in ("correctness", "proxy", "reward")),
    # These are NULL until the run is seen.
    Column("service", Name),
    Column("agent", Name),
    Column("end_ns", Int64),
    Column("confidence", Double),
    Column("latencies", Text),
    Column("change", Int64, index=True),  # rises whenever a joined outcome is written
    Column("conversation", Text),  # set if it is a copy of that conversation's outcome
    partial_index("outcomes_of_conversation", "conversation", where="conversation IS NOT NULL"),
    partial_index("graded", "service", "agent", "end_ns", where="correctness IS NOT NULL"),
    partial_index("payoffs", "service", "agent", "end_ns", where="proxy IS NOT NULL AND reward IS NOT NULL"),
)
# Each is copied to `outcomes`, for one turn of its conversation.
conversation_outcomes = Table(
    "conversation_outcomes",
    metadata,
    _serial_id(),
    required("stored_at", Double),
    Column("conversation", Text, nullable=False, unique=True),
    *(Column(name, Double) for name in ("correctness", "proxy", "reward")),
)

readings = Table(
    "readings",
    metadata,
    _serial_id(),
    required("stored_at", Double),
    required("mode", Text),
    *_subject(),
    required("signal", Name),
    required("end_ns", Int64),
    required("flagged", Boolean),
    required("reading", Text),
)
monitors = Table(
    "monitors",
    metadata,
    *_subject(primary_key=True),
    required("stored_at", Double),
    required("state", Text),
    Index("monitors_by_age", "stored_at"),
)
relearn = Table("relearn", metadata, *_subject())  # monitors that a user has asked to start afresh
unwatched = Table(
    "unwatched",
    metadata,
    *_subject(primary_key=True),
    *(required(name, Int64) for name in ("observations", "first_ns", "last_ns")),
    required("stored_at", Double),
)
# Each rise and each clearing. Ids are never reused, so that a reader can keep its place by them.
alerts = Table(
    "alerts",
    metadata,
    _serial_id(),
    required("stored_at", Double),
    required("end_ns", Int64),
    required("key", Name),
    required("raised", Boolean),
    required("alert", Text),
    Index("alerts_of_key", "key"),
    sqlite_autoincrement=True,
)
# What waits for a webhook or for a backend's API. `run` is set on a score, which a later one replaces.
outbox = Table(
    "outbox",
    metadata,
    _serial_id(),
    required("feed", Text),
    required("name", Text),
    Column("run", Text),
    required("stored_at", Double),
    required("due_at", Double),
    required("attempts", Int64),
    required("message", LargeBinary),
    sa.UniqueConstraint("run", "name"),
    Index("outbox_of_recipient", "feed", "name", "id"),
    sqlite_autoincrement=True,
)
