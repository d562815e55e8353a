"""Outcomes, joined to their runs whichever comes first.

They arrive late and in any order, so the measures that need them read the latest ones back in span
time, in place of keeping a window.

A conversation's outcome holds for one turn, unless that turn has its own: a bad one for the latest turn that
failed, and otherwise for the latest of all.
"""

from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from otel_paef.common.times import DAY_NS
from otel_paef.measures.goal import Payoff
from otel_paef.measures.occasions import MAX_NAME
from otel_paef.measures.readings import Subject
from otel_paef.measures.stream import Graded
from otel_paef.model.digest import Digest, digest_of
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import shared, sql
from otel_paef.store.records import decode_if_valid
from otel_paef.store.report import LAST_NS
from otel_paef.store.tables import GOOD_FROM, conversation_outcomes, outcomes, records, runs

_VALUES = ("correctness", "proxy", "reward")
_AMONG: sa.BindParameter[Any] = sa.bindparam("among", expanding=True)
_WITH_OUTCOMES = sa.select(outcomes.c.trace_id).where(outcomes.c.trace_id.in_(_AMONG))
_OF_CONVERSATIONS = sa.select(conversation_outcomes).where(conversation_outcomes.c.conversation.in_(_AMONG))
_OF_TRACE = outcomes.c.trace_id == sa.bindparam("trace")
_GRADE_RUNS = (
    runs.update()
    .where(runs.c.trace_id.in_(_AMONG))
    .values(
        correctness=sa.select(outcomes.c.correctness)
        .where(outcomes.c.trace_id == runs.c.trace_id)
        .scalar_subquery()
    )
)
_A_TURN = sa.select(runs.c.trace_id).where(runs.c.conversation == sa.bindparam("conversation")).limit(1)
_LATEST_TURN = _A_TURN.order_by(runs.c.end_ns.desc())
_TURN_TO_BLAME = _A_TURN.order_by((runs.c.verdict == TraceVerdict.FAILED.value).desc(), runs.c.end_ns.desc())


class ReportedOutcome(NamedTuple):
    """What the application reported about how a run, or else a conversation, turned out."""

    trace_id: str
    correctness: float | None = None
    proxy: float | None = None
    reward: float | None = None
    conversation: str | None = None
    """The keyed hash of its id, when `trace_id` is empty."""


class Outcomes:
    """The history's outcomes, in the caller's transaction."""

    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def save(self, reported: Sequence[ReportedOutcome], now: float) -> int:
        """Stores outcomes, and returns how many of them belong to a stored run."""
        own = [each for each in reported if each.trace_id]
        whole = [each for each in reported if not each.trace_id]
        rows = [_values(each, now) | {"trace_id": each.trace_id, "conversation": None} for each in own]
        sql.upsert(self._db, outcomes, rows, _merge_own, key="trace_id")
        rows = [_values(each, now) | {"conversation": each.conversation} for each in whole]
        sql.upsert(self._db, conversation_outcomes, rows, _merge, key="conversation")
        turns = self._copy_to_turns({each.conversation for each in whole if each.conversation})
        known = self._join_stored({*(each.trace_id for each in own), *turns.values()})
        return sum(each.trace_id in known or each.conversation in turns for each in reported)

    def join(self, digests: Sequence[Digest]) -> None:
        """Gives runs that were just stored the outcomes that wait for them."""
        by_trace = {digest.run.trace_id: digest for digest in digests}
        turns = self._copy_to_turns({c for digest in digests if (c := digest.run.conversation)})
        self._join_stored(set(turns.values()) - by_trace.keys())
        self._join([by_trace[each] for each in self._db.scalars(_WITH_OUTCOMES, {"among": list(by_trace)})])

    def graded(self, agent: Subject, limit: int, since_ns: int) -> list[Graded]:
        """The latest runs with a correctness, oldest first."""
        c = outcomes.c
        query = sa.select(c.end_ns, c.correctness, c.confidence, c.latencies).where(
            c.correctness.is_not(None)
        )
        rows = self._latest(query, agent, limit, since_ns)
        return [Graded(row[0], row[1], row[2], orjson.loads(row[3])) for row in rows]

    def payoffs(self, agent: Subject, limit: int, since_ns: int, before_ns: int = LAST_NS) -> list[Payoff]:
        """The latest runs with both a proxy and a reward, oldest first."""
        c = outcomes.c
        query = sa.select(c.end_ns, c.proxy, c.reward).where(
            c.proxy.is_not(None), c.reward.is_not(None), c.end_ns < before_ns
        )
        return [Payoff(*row) for row in self._latest(query, agent, limit, since_ns)]

    def daily_payoffs(self, agent: Subject, days: int, each: int, since_ns: int) -> list[list[Payoff]]:
        """The last runs of each of the latest days (UTC), oldest first."""
        samples: list[list[Payoff]] = []
        before = LAST_NS
        while len(samples) < days and (latest := self.payoffs(agent, each, since_ns, before)):
            before = latest[-1].time_ns // DAY_NS * DAY_NS
            samples.append([payoff for payoff in latest if payoff.time_ns >= before])
        return samples[::-1]

    def _latest(self, query: Any, agent: Subject, limit: int, since_ns: int) -> Sequence[Any]:
        c = outcomes.c
        query = query.where(
            c.service == agent.service, c.agent == agent.agent, c.end_ns >= min(since_ns, LAST_NS)
        )
        return self._db.execute(query.order_by(c.end_ns.desc(), c.id.desc()).limit(limit)).all()[::-1]

    def _copy_to_turns(self, conversations: Collection[str]) -> dict[str, str]:
        """Returns the trace that got the outcome, for each conversation that has a turn and an outcome."""
        db, turns = self._db, {}
        for found in (
            db.execute(_OF_CONVERSATIONS, {"among": list(conversations)}).all() if conversations else ()
        ):
            is_bad = found.correctness is not None and found.correctness < GOOD_FROM
            turn = _TURN_TO_BLAME if is_bad else _LATEST_TURN
            if trace_id := db.scalar(turn, {"conversation": found.conversation}):
                turns[found.conversation] = trace_id
                copies = outcomes.delete().where(outcomes.c.conversation == found.conversation)
                db.execute(_GRADE_RUNS, {"among": db.scalars(copies.returning(outcomes.c.trace_id)).all()})
                row = _values(found, found.stored_at) | {
                    "trace_id": trace_id,
                    "conversation": found.conversation,
                }
                sql.upsert(db, outcomes, [row], sql.keep_stored, key="trace_id")
        return turns

    def _join_stored(self, trace_ids: Collection[str]) -> set[str]:
        """Joins outcomes to their runs, and returns those of the traces that have a stored run."""
        if not trace_ids:
            return set()
        query = sa.select(records.c.record).join(runs, runs.c.id == records.c.run)
        found = self._db.scalars(query.where(runs.c.trace_id.in_(trace_ids)).order_by(runs.c.id))
        latest = {run.trace_id: digest_of(run) for run in map(decode_if_valid, found) if run}
        self._join(latest.values())
        return set(latest)

    def _join(self, digests: Collection[Digest]) -> None:
        """Copies what the measures need from runs to their outcomes, and the correctness back."""
        if digests:
            numbers = shared.draw(self._db, outcomes.name, len(digests))
            rows = [_of_run(digest) | {"change": n} for digest, n in zip(digests, numbers, strict=True)]
            self._db.execute(outcomes.update().where(_OF_TRACE), rows)
            self._db.execute(_GRADE_RUNS, {"among": [digest.run.trace_id for digest in digests]})


def _values(outcome: Any, now: float) -> dict[str, Any]:
    return {"stored_at": now, **{name: getattr(outcome, name) for name in _VALUES}}


def _merge(stored: Any, new: Any) -> dict[str, Any]:
    return {name: sa.func.coalesce(new[name], stored[name]) for name in _VALUES}


def _merge_own(stored: Any, new: Any) -> dict[str, Any]:
    return _merge(stored, new) | {"conversation": sa.null()}


def _of_run(digest: Digest) -> dict[str, Any]:
    run = digest.run
    return {
        "trace": run.trace_id,
        "service": run.service[: MAX_NAME + 1],  # A longer name is not watched, and may not fit an index.
        "agent": run.agent[: MAX_NAME + 1],
        "end_ns": min(run.end_ns, LAST_NS),
        "confidence": _mean(step.confidence for step in run.steps if step.confidence is not None),
        "latencies": orjson.dumps(digest.slowest_calls()).decode(),
    }


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None
