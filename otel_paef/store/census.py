"""Counts the runs of a period: the totals of a report, and the denominators of every rate."""

import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from otel_paef.store.report import Period, ReleaseStart, Totals

_COUNT = "SELECT count(*) FROM runs WHERE cohort = ? AND verdict = ? AND end_ns >= ? AND end_ns < ?"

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
    def __init__(self, db: sqlite3.Connection, period: Period) -> None:
        self._db = db
        # For each cohort and verdict, this counts a range of the index and reads its two ends.
        runs = (
            "FROM runs WHERE cohort = cohorts.id AND verdict = column1 AND end_ns BETWEEN :since AND :until"
        )
        rows = db.execute(
            f"""SELECT id, column1, (SELECT count(*) {runs}), (SELECT min(end_ns) {runs}),
                    (SELECT max(end_ns) {runs}), service, agent, release, model
                FROM cohorts, (VALUES ('failed'), ('ok'), ('recovered'), ('unknown'))
                WHERE EXISTS (SELECT 1 {runs}) ORDER BY 4, 1""",
            {"since": period.since_ns, "until": period.until_ns},
        )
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
        for tally in self.of_agent[agent]:
            first, last = bisect_right(edges, tally.first_ns), bisect_right(edges, tally.last_ns)
            counts = [
                self._db.execute(_COUNT, (tally.cohort, tally.verdict, start, end)).fetchone()[0]
                for start, end in pairwise((tally.first_ns, *edges[first:last]))
            ]
            for index, runs in enumerate((*counts, tally.runs - sum(counts)), first):
                between[index] += runs
        return dict(zip(edges, accumulate(between), strict=False))
