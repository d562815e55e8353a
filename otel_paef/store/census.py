"""Counts the runs of a period: the totals of a report, and the denominators of every rate."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from otel_paef.measures.cohorts import Trait
from otel_paef.measures.rates import Counts, Rate, Sample, failure_rate
from otel_paef.model.checks import FROM_VERDICT_SPAN, read_checks
from otel_paef.model.finding import JUDGE
from otel_paef.model.results import Agent
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.store import sql
from otel_paef.store.report import Period, ReleaseStart, Totals
from otel_paef.store.tables import cohorts, runs

_VERDICTS = [verdict.value for verdict in TraceVerdict]


class Amount(NamedTuple):
    """Some runs, and how many they stand for where the judge read only a sample."""

    runs: int = 0
    weights: float = 0.0

    @classmethod
    def of(cls, parts: Iterable["Amount"]) -> "Amount":
        return cls(*map(sum, zip(*parts, strict=True)))

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.runs + other.runs, self.weights + other.weights)

    def without(self, part: "Amount") -> "Amount":
        return Amount(self.runs - part.runs, self.weights - part.weights)


@dataclass(slots=True)
class Cohort:
    """The runs of a period that have all of these names in common."""

    id: int
    service: str
    agent: str
    release: str
    model: str
    checks: str
    dimensions: str
    first_ns: int
    last_ns: int
    verdicts: Counter[str] = field(default_factory=Counter)
    weights: float = 0.0
    """The sum of its runs' weights, if they are judged. Likewise `squared_weights`."""
    squared_weights: float = 0.0
    sample: Sample = field(default_factory=Sample)

    @property
    def is_judged(self) -> bool:
        return JUDGE in read_checks(self.checks)

    @property
    def hides_passes(self) -> bool:
        """Whether its runs are known to be judged only because that changed their verdicts."""
        return read_checks(self.checks).get(JUDGE) == FROM_VERDICT_SPAN

    @property
    def traits(self) -> tuple[Trait, ...]:
        """Its release, model and kept attributes, where it has them."""
        named = (
            ("release", self.release),
            ("model", self.model),
            *orjson.loads(self.dimensions or "{}").items(),
        )
        return tuple(trait for trait in named if trait[1])

    @property
    def amount(self) -> Amount:
        return Amount(self.verdicts.total(), self.weights)

    @property
    def counts(self) -> Counts:
        total, failed = self.verdicts.total(), self.verdicts[TraceVerdict.FAILED]
        if self.is_judged:
            return Counts(total, failed, total, 0, self.sample)
        # A run that is still unknown is most often one that the judge cannot read.
        return Counts(total, failed, 0, total - failed - self.verdicts[TraceVerdict.UNKNOWN])


RunsBefore = dict[Agent, dict[str, dict[int, Amount]]]
"""By agent, then by the checks that looked at the runs, and then by time."""


def rate_of(some: Iterable[Cohort]) -> Rate | None:
    """The failure rate of these cohorts' runs."""
    agents = defaultdict[Agent, Counts](Counts)
    without_sample = set[Agent]()
    for cohort in some:
        agent = cohort.service, cohort.agent
        agents[agent] = agents[agent].plus(cohort.counts)
        if cohort.hides_passes:
            without_sample.add(agent)
    for agent in without_sample:
        agents[agent] = agents[agent]._replace(sample=Sample())
    return failure_rate(agents.values())


class Census:
    """The cohorts of a period, with their runs counted. With `service`, only that service's."""

    def __init__(self, db: sa.Connection, period: Period, service: str | None = None) -> None:
        self._db, self.period, self.service = db, period, service
        self.cohorts = self._count()
        """By id, in the order in which they appeared."""
        self._weigh([cohort.id for cohort in self.cohorts.values() if cohort.is_judged])
        self.of_agent = defaultdict[Agent, list[Cohort]](list)
        verdicts = Counter[str]()
        starts: dict[tuple[str, str], int] = {}
        for cohort in (everyone := self.cohorts.values()):
            self.of_agent[cohort.service, cohort.agent].append(cohort)
            verdicts.update(cohort.verdicts)
            starts.setdefault((cohort.service, cohort.release), cohort.first_ns)
        self.releases = tuple(ReleaseStart(*names, start) for names, start in starts.items() if names[1])
        self.totals = Totals(
            dict(sorted(verdicts.items())),
            min((cohort.first_ns for cohort in everyone), default=None),
            max((cohort.last_ns for cohort in everyone), default=None),
            sum(cohort.verdicts.total() for cohort in everyone if cohort.is_judged),
            rate_of(everyone),
        )

    def runs_before(self, times: Mapping[Agent, Collection[int]]) -> RunsBefore:
        """Counts each agent's runs that ended before each of its times. That is one pass at most."""
        edges = {agent: sorted(set(each)) for agent, each in times.items()}
        between: dict[tuple[Agent, str], list[Amount]] = {}
        ranges: list[tuple[int, int, int]] = []
        places: list[tuple[list[Amount], int, int]] = []
        for agent, own in edges.items():
            for cohort in self.of_agent[agent]:
                if (agent, cohort.checks) not in between:
                    between[agent, cohort.checks] = [Amount()] * (len(own) + 1)
                amounts = between[agent, cohort.checks]
                first, last = bisect_right(own, cohort.first_ns), bisect_right(own, cohort.last_ns)
                # The first stretch, which is often the longest, gets what the others leave.
                amounts[first] = amounts[first].plus(cohort.amount)
                for index, (start, end) in enumerate(
                    pairwise((*own[first:last], cohort.last_ns + 1)), first + 1
                ):
                    ranges.append((cohort.id, start, end - 1))
                    places.append((amounts, first, index))
        for (amounts, first, index), amount in zip(places, self._amounts(ranges), strict=True):
            amounts[first], amounts[index] = amounts[first].without(amount), amounts[index].plus(amount)
        counted: RunsBefore = defaultdict(dict)
        for (agent, checks), amounts in between.items():
            counted[agent][checks] = dict(zip(edges[agent], accumulate(amounts, Amount.plus), strict=False))
        return counted

    def _count(self) -> dict[int, Cohort]:
        """Counts the runs of each cohort.

        For each cohort and verdict, this counts a range of the index and reads its two ends.
        """
        verdicts = sql.json_rows([(verdict,) for verdict in _VERDICTS], verdict=sa.Text)
        own = (
            runs.c.cohort == cohorts.c.id,
            runs.c.verdict == verdicts.c.verdict,
            runs.c.end_ns.between(*self.period),
        )
        figures = sa.func.min(runs.c.end_ns), sa.func.max(runs.c.end_ns), sa.func.count()
        names = cohorts.c["id", "service", "agent", "release", "model", "checks", "dimensions"]
        rows = self._db.execute(
            sa.select(*names, *(_of_runs(figure, *own) for figure in figures), verdicts.c.verdict)
            .select_from(cohorts.join(verdicts, sa.true()))
            .where(sa.true() if self.service is None else cohorts.c.service == self.service)
        )  # fmt: skip
        found: dict[int, Cohort] = {}
        for *fields, count, verdict in sorted(
            (row for row in rows if row[-2]), key=lambda row: (row[-4], row[0])
        ):
            cohort = found.setdefault(fields[0], Cohort(*fields))
            cohort.verdicts[verdict], cohort.last_ns = count, max(cohort.last_ns, fields[-1])
        return found

    def _weigh(self, judged: Sequence[int]) -> None:
        if not judged:
            return
        weight, sampled = runs.c.weight, runs.c.in_sample
        wanted = sql.json_rows([(cohort,) for cohort in judged], id=sa.BigInteger)
        rows = self._db.execute(
            sa.select(
                runs.c.cohort,
                runs.c.verdict,
                sa.func.sum(weight),
                sa.func.sum(weight * weight),
                sa.func.count().filter(sampled),
                sa.func.sum(weight).filter(sampled),
                sa.func.sum(weight * weight).filter(sampled),
                sa.func.count().filter(sampled & ~runs.c.for_risk),
            )
            .where(runs.c.cohort.in_(sa.select(wanted.c.id)), runs.c.verdict.in_(_VERDICTS))
            .where(runs.c.end_ns.between(*self.period))
            .group_by(runs.c.cohort, runs.c.verdict)
        )
        for key, verdict, all_weights, all_squares, count, weights, squares, at_random in rows:
            cohort, failed = self.cohorts[key], verdict == TraceVerdict.FAILED
            cohort.weights += all_weights
            cohort.squared_weights += all_squares
            if count:
                sample = Sample(count, weights, squares, count * failed, weights * failed, at_random)
                cohort.sample = cohort.sample.plus(sample)

    def _amounts(self, ranges: Sequence[tuple[int, int, int]]) -> list[Amount]:
        """Counts the runs in each range. Takes a cohort, and the first and last times."""
        if not ranges:
            return []
        rows = [(n, *each, int(self.cohorts[each[0]].is_judged)) for n, each in enumerate(ranges)]
        big = sa.BigInteger
        wanted = sql.json_rows(rows, place=big, cohort=big, first=big, last=big, judged=big)
        own = (
            runs.c.cohort == wanted.c.cohort,
            runs.c.verdict.in_(_VERDICTS),
            runs.c.end_ns.between(wanted.c.first, wanted.c.last),
        )
        weights = sa.case((wanted.c.judged == 1, _of_runs(sa.func.sum(runs.c.weight), *own)))
        query = (
            sa.select(_of_runs(sa.func.count(), *own), weights).select_from(wanted).order_by(wanted.c.place)
        )
        return [Amount(count, weights or 0.0) for count, weights in self._db.execute(query)]


def _of_runs(figure: sa.ColumnElement[Any], *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
    return sa.select(figure).select_from(runs).where(*conditions).correlate_except(runs).scalar_subquery()
