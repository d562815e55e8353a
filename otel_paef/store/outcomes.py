"""Outcomes, joined to their runs whichever comes first.

They arrive late and in any order, so the measures that need them read the latest ones back in span
time, in place of keeping a window.
"""

import sqlite3
from statistics import fmean
from typing import NamedTuple

import orjson

from otel_paef.measures.goal import Payoff
from otel_paef.measures.readings import Subject
from otel_paef.measures.stream import Graded
from otel_paef.model.digest import Digest
from otel_paef.store.schema import LAST_NS

DAY_NS = 86_400 * 10**9


class ReportedOutcome(NamedTuple):
    """What the application reported about how a run turned out."""

    trace_id: str
    correctness: float | None = None
    proxy: float | None = None
    reward: float | None = None


class Outcomes:
    """The history's table of outcomes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def save(self, outcome: ReportedOutcome, now: float) -> Subject | None:
        """Returns the agent whose run it is already joined to."""
        [(service, agent)] = self._db.execute(
            "INSERT INTO outcomes (stored_at, trace_id, correctness, proxy, reward) VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (trace_id) DO UPDATE SET correctness = coalesce(excluded.correctness, correctness), "
            "proxy = coalesce(excluded.proxy, proxy), reward = coalesce(excluded.reward, reward) "
            "RETURNING service, agent",
            (now, *outcome),
        )
        if outcome.correctness is not None:
            self._db.execute(
                "UPDATE runs SET correctness = ? WHERE trace_id = ?", (outcome.correctness, outcome.trace_id)
            )
        return None if service is None else Subject(service, agent)

    def join(self, digest: Digest) -> bool:
        """Copy what the measures need from a run to its outcome, if it has one."""
        run = digest.run
        if not self._db.execute("SELECT 1 FROM outcomes WHERE trace_id = ?", (run.trace_id,)).fetchone():
            return False
        confidences = [step.confidence for step in run.steps if step.confidence is not None]
        self._db.execute(
            "UPDATE outcomes SET (service, agent, end_ns, confidence, latencies) = (?, ?, ?, ?, ?) "
            "WHERE trace_id = ?",
            (
                run.service,
                run.agent,
                min(run.end_ns, LAST_NS),
                fmean(confidences) if confidences else None,
                orjson.dumps(digest.slowest_calls()).decode(),
                run.trace_id,
            ),
        )
        return True

    def graded(self, agent: Subject, limit: int, since_ns: int) -> list[Graded]:
        """The latest runs with a correctness, oldest first."""
        rows = self._db.execute(
            "SELECT end_ns, correctness, confidence, latencies FROM outcomes WHERE service = ? AND agent = ? "
            "AND correctness IS NOT NULL AND end_ns >= ? ORDER BY end_ns DESC LIMIT ?",
            (agent.service, agent.agent, min(since_ns, LAST_NS), limit),
        )
        return [Graded(row[0], row[1], row[2], orjson.loads(row[3])) for row in rows][::-1]

    def payoffs(self, agent: Subject, limit: int, since_ns: int, before_ns: int = LAST_NS) -> list[Payoff]:
        """The latest runs with both a proxy and a reward, oldest first."""
        rows = self._db.execute(
            "SELECT end_ns, proxy, reward FROM outcomes WHERE service = ? AND agent = ? "
            "AND proxy IS NOT NULL AND reward IS NOT NULL "
            "AND end_ns >= ? AND end_ns < ? ORDER BY end_ns DESC LIMIT ?",
            (agent.service, agent.agent, min(since_ns, LAST_NS), before_ns, limit),
        )
        return [Payoff(*row) for row in rows][::-1]

    def daily_payoffs(self, agent: Subject, days: int, each: int, since_ns: int) -> list[list[Payoff]]:
        """The last runs of each of the latest days (UTC), oldest first."""
        samples: list[list[Payoff]] = []
        before = LAST_NS
        while len(samples) < days and (latest := self.payoffs(agent, each, since_ns, before)):
            before = latest[-1].time_ns // DAY_NS * DAY_NS
            samples.append([payoff for payoff in latest if payoff.time_ns >= before])
        return samples[::-1]
