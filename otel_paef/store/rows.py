"""The rows that stand for a run. New runs, replacements, labels and imports all get theirs from here."""

from collections.abc import Container
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from otel_paef.measures.cohorts import OTHER, Trait
from otel_paef.model.digest import Digest
from otel_paef.model.group import Group
from otel_paef.model.token_use import token_use
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import tables
from otel_paef.store.report import LAST_NS, Grade
from otel_paef.store.review import doubt_of

Row = dict[str, Any]
_MAX_TOKENS = 2**32
"""Keeps a sum over every run within 64 bits, whatever a span claims."""


class CohortKey(NamedTuple):
    """What the runs that are counted together have in common."""

    service: str
    agent: str
    release: str
    model: str
    checks: str
    dimensions: str


def as_labelled(digest: Digest, label: Grade | None) -> Digest:
    """The run as it counts. A person's label overrules the checks, and a good run is in no group."""
    run = digest.run
    if label is None:
        return digest
    if label == "bad":
        return replace(digest, run=replace(run, verdict=TraceVerdict.FAILED))
    verdict = run.verdict if run.verdict is TraceVerdict.RECOVERED else TraceVerdict.OK
    return replace(digest, run=replace(run, verdict=verdict, muted=(), unfinished=False), groups={})


def cohort_of(digest: Digest, admitted: Container[Trait]) -> CohortKey:
    run = digest.run
    values = {key: value if (key, value) in admitted else OTHER for key, value in run.dimensions.items()}
    dimensions = orjson.dumps(values, option=orjson.OPT_SORT_KEYS).decode() if values else ""
    return CohortKey(run.service, run.agent, run.release or "", digest.model, digest.checks, dimensions)


def run_row(digest: Digest) -> Row:
    run = digest.run
    return {
        "trace_id": run.trace_id,
        "end_ns": min(run.end_ns, LAST_NS),
        "verdict": str(run.verdict),
        "tools": orjson.dumps(digest.named_tools).decode(),
        "conversation": run.conversation,
        "signals": orjson.dumps([sign.signal for sign in run.signals]).decode() if run.signals else None,
        "score": run.score,
        "risk": run.risk,
        "doubt": doubt_of(run),
        "judged": digest.is_judged,
        "weight": digest.weight,
        "in_sample": digest.is_in_sample,
        "for_risk": run.judged_for_risk,
    }


def other_rows(digest: Digest, row: Row) -> dict[sa.Table, list[Row]]:
    """The rows of each table in `tables.OF_A_RUN` but the records. `row` is the run's own."""
    groups, failed = digest.counted_groups, digest.run.verdict is TraceVerdict.FAILED
    if not (groups or failed):
        return {}
    tokens = digest.run.tokens
    run = {"end_ns": row["end_ns"], "run": row["id"], "cohort": row["cohort"]}
    failure = run | {
        "weight": row["weight"],
        "user": digest.run.user,
        "tokens": tokens and min(tokens, _MAX_TOKENS),
    }
    return {
        tables.failures: [failure | {"group_id": group} for group in groups],
        tables.run_tokens: [run | use._asdict() | {"failed": failed} for use in token_use(digest.run.steps)],
    }


def group_row(key: str, group: Group, row: Row) -> Row:
    times = {"first_ns": row["end_ns"], "last_ns": row["end_ns"], "stored_at": row["stored_at"]}
    fields = {name: str(value) for name, value in group._asdict().items()}
    return {"id": key, "former_id": group.former_id, **fields, **times}
