"""Counts the runs of a period: the totals of a report, and the denominators of every rate."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import sql
from otel_paef.store.report import Period, ReleaseStart, Totals
from otel_paef.store.tables import cohorts, runs

Agent = tuple[str, str]
"""A service, and the agent at the top of a run."""


class Tally(NamedTuple):
    """The runs of one cohort that have one verdict."""

    cohort: int
    verdict: str
    runs: int
    first_ns: int
    last_ns: int
    service: str
    agent: str
    release: str
    model: str


class Census:
    def __init__(self, db: sa.Connection, period: Period) -> None:
        self._db = db
        # For each cohort and verdict, this counts a range of the index and reads its two ends.
        kinds = sql.json_rows([[verdict] for verdict in TraceVerdict], verdict=sa.Text)
        these = (
            runs.c.cohort == cohorts.c.id,
            runs.c.verdict == kinds.c.verdict,
            runs.c.end_ns.between(*period),
        )
        count, first, last = (
            sa.select(figure).where(*these).scalar_subquery()
            for figure in (sa.func.count(), sa.func.min(runs.c.end_ns), sa.func.max(runs.c.end_ns))
        )
        names = (cohorts.c[name] for name in ("service", "agent", "release", "model"))
        query = sa.select(cohorts.c.id, kinds.c.verdict, count, first, last, *names).join(kinds, sa.true())
        rows = sorted((row for row in db.execute(query) if row[2]), key=lambda row: (row[3], row[0]))
        tallies = [Tally(*row) for row in rows]
        self.cohorts = {tally.cohort: tally for tally in tallies}
        self.of_agent = defaultdict[Agent, list[Tally]](list)
        """In the order in which they appeared."""
        verdicts = Counter[str]()
        starts: dict[tuple[str, str], int] = {}
        for tally in tallies:
            self.of_agent[tally.service, tally.agent].append(tally)
            verdicts[tally.verdict] += tally.runs
            starts.setdefault((tally.service, tally.release), tally.first_ns)
        self.releases = tuple(
            ReleaseStart(*names, first_ns) for names, first_ns in starts.items() if names[1]
        )
        self.totals = Totals(
            dict(sorted(verdicts.items())),
            min((tally.first_ns for tally in tallies), default=None),
            max((tally.last_ns for tally in tallies), default=None),
        )

    def runs_before(self, agent: Agent, times: Iterable[int]) -> dict[int, int]:
        """For each time, the agent's runs that ended earlier. All the times together cost one pass."""
        edges = sorted(set(times))
        between = [0] * (len(edges) + 1)
        stretches = []
        for tally in self.of_agent[agent]:
            first, last = bisect_right(edges, tally.first_ns), bisect_right(edges, tally.last_ns)
            between[last] += tally.runs
            for index, (start, end) in enumerate(pairwise((tally.first_ns, *edges[first:last])), first):
                stretches.append((index, last, tally.cohort, tally.verdict, start, end))
        number = sa.BigInteger
        each = sql.json_rows(
            stretches, at=number, rest=number, cohort=number, verdict=sa.Text, start=number, end=number
        )
        count = sa.select(sa.func.count()).where(
            runs.c.cohort == each.c.cohort,
            runs.c.verdict == each.c.verdict,
            runs.c.end_ns >= each.c.start,
            runs.c.end_ns < each.c.end,
        )
        for index, rest, counted in self._db.execute(
            sa.select(each.c.at, each.c.rest, count.scalar_subquery())
        ):
            between[index] += counted
            between[rest] -= counted
        return dict(zip(edges, accumulate(between), strict=False))
