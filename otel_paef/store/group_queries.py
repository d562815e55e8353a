"""The failure groups of a period, each with its impact, its rates and its state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import sqlalchemy as sa

from otel_paef.measures.readings import Regression
from otel_paef.measures.shares import Share
from otel_paef.model.group import Group
from otel_paef.store import sql
from otel_paef.store.census import Agent, Census
from otel_paef.store.report import LAST_NS, FailureGroup, GroupState, Period, Slice, TrendPoint
from otel_paef.store.tables import failures, groups, runs

EXAMPLES = 3
TREND_POINTS = 24
RECENT_NS = 86_400 * 10**9
"""A group counts as new, or as regressed, for this long after it appeared or came back."""
_RATE_FAILURES = 10
"""Whether a group has stopped is judged by the rate of this many of its latest failures."""
_IN_PERIOD = failures.c.end_ns.between(sa.bindparam("since_ns"), sa.bindparam("until_ns"))
_OF_GROUP = failures.c.group_id == sa.bindparam("group")
_RANKED = sa.select(
    groups.c.id,
    groups.c.last_ns,
    sa.select(sa.func.count()).where(failures.c.group_id == groups.c.id, _IN_PERIOD).scalar_subquery(),
).where(groups.c.last_ns >= sa.bindparam("since_ns"), groups.c.first_ns <= sa.bindparam("until_ns"))
_GROUP = sa.select(
    *(groups.c[name] for name in (*Group._fields, "first_ns", "last_ns", "returned_ns"))
).where(groups.c.id == sa.bindparam("group"))
_BY_COHORT = (
    sa.select(failures.c.cohort, sa.func.count(), sql.joined(failures.c.user), sql.total(failures.c.tokens))
    .where(_OF_GROUP, failures.c.cohort >= 0, _IN_PERIOD)
    .group_by(failures.c.cohort)
)
_LATEST = (
    sa.select(
        failures.c.end_ns, sa.select(runs.c.trace_id).where(runs.c.id == failures.c.run).scalar_subquery()
    )
    .where(_OF_GROUP, _IN_PERIOD)
    .order_by(failures.c.end_ns.desc(), failures.c.run.desc())
    .limit(_RATE_FAILURES)
)


class _InCohort(NamedTuple):
    cohort: int
    failed: int
    users: str | None
    """Their keyed hashes, joined by commas."""
    tokens: int | None


@dataclass(slots=True)
class _Found:
    group: Group
    first_ns: int
    last_ns: int
    returned_ns: int | None
    cohorts: list[_InCohort] = field(default_factory=list)
    agents: list[Agent] = field(default_factory=list)
    latest: list[tuple[int, str]] = field(default_factory=list)
    """The times and traces of its latest failures in the period, newest first."""


class GroupQuery:
    """Ranks and describes the failure groups of one period.

    `alerting` has the regressions that are up at the end of the period, by group.
    """

    def __init__(
        self,
        db: sa.Connection,
        period: Period,
        census: Census,
        muted: Set[str],
        alerting: Mapping[str, Regression],
    ) -> None:
        self._db, self._period, self._census = db, period, census
        self._muted, self._alerting = muted, alerting
        self._edges = _trend_edges(census.totals.start_ns, census.totals.end_ns)
        self._before: dict[Agent, dict[int, int]] = {}

    def ranked(self) -> list[str]:
        """The ids of the groups seen in the period, whether or not their runs are still stored."""
        rows = self._db.execute(_RANKED, self._period._asdict())
        return [
            group
            for group, last_ns, runs in sorted(rows, key=lambda row: (row[0] in self._muted, -row[2], row[0]))
            if runs or last_ns <= self._period.until_ns
        ]

    def describe(self, groups: Iterable[str]) -> list[FailureGroup]:
        """Unknown ids are passed over."""
        found = [each for group in groups if (each := self._find(group))]
        times = defaultdict[Agent, list[int]](lambda: list(self._edges))
        for each in found:
            for agent in each.agents:
                times[agent] += _latest_stretch(each)
        self._before = {agent: self._census.runs_before(agent, times[agent]) for agent in times}
        return [self._describe(each) for each in found]

    def _find(self, group: str) -> _Found | None:
        wanted = {"group": group, **self._period._asdict()}
        row = self._db.execute(_GROUP, wanted).first()
        if row is None:
            return None
        found = _Found(Group(*row[:-3]), *row[-3:])
        rows = self._db.execute(_BY_COHORT, wanted)
        found.cohorts = [_InCohort(*row) for row in rows]
        tallies = (self._census.cohorts[each.cohort] for each in found.cohorts)
        found.agents = sorted({(tally.service, tally.agent) for tally in tallies})
        found.latest = list(map(tuple, self._db.execute(_LATEST, wanted)))
        return found

    def _describe(self, found: _Found) -> FailureGroup:
        releases = self._slices(found, "release")
        whole = _slice("", sum(release.runs for release in releases), found.cohorts)
        return FailureGroup(
            group=found.group,
            state=self._state(found, whole.runs),
            first_ns=found.first_ns,
            last_ns=found.last_ns,
            runs=whole.failed,
            agent_runs=whole.runs,
            users=whole.users,
            tokens=whole.tokens,
            releases=releases,
            models=self._slices(found, "model"),
            trend=self._trend(found),
            trace_ids=tuple(dict.fromkeys(trace for _, trace in found.latest))[:EXAMPLES],
        )

    def _slices(self, found: _Found, by: Literal["release", "model"]) -> tuple[Slice, ...]:
        runs, failures = Counter[str](), defaultdict[str, list[_InCohort]](list)
        tallies = [tally for agent in found.agents for tally in self._census.of_agent[agent]]
        for tally in sorted(tallies, key=lambda tally: tally.first_ns):
            runs[getattr(tally, by)] += tally.runs
        for each in found.cohorts:
            failures[getattr(self._census.cohorts[each.cohort], by)].append(each)
        return tuple(_slice(name, count, failures[name]) for name, count in runs.items())

    def _trend(self, found: _Found) -> tuple[TrendPoint, ...]:
        stretches = list(pairwise(self._edges)) if found.agents else []
        each = sql.json_rows(stretches, start=sa.BigInteger, end=sa.BigInteger)
        count = sa.select(sa.func.count()).where(
            failures.c.group_id == found.group.id,
            failures.c.end_ns >= each.c.start,
            failures.c.end_ns < each.c.end,
        )
        failed: dict[int, int] = dict(
            map(tuple, self._db.execute(sa.select(each.c.start, count.scalar_subquery())))
        )
        return tuple(
            TrendPoint(start, self._runs_before(found, end) - self._runs_before(found, start), failed[start])
            for start, end in stretches
        )

    def _runs_before(self, found: _Found, time_ns: int) -> int:
        return sum(self._before[agent][time_ns] for agent in found.agents)

    def _state(self, found: _Found, agent_runs: int) -> GroupState:
        if found.group.id in self._muted:
            return "muted"
        if regression := self._alerting.get(found.group.id):
            return "new" if regression.is_new and found.returned_ns is None else "regressed"
        if not found.latest:
            return "resolved"  # Its last run is older than all that are stored.
        start, end = (self._runs_before(found, time_ns) for time_ns in _latest_stretch(found))
        # The stretch begins with a failure by construction, so that one is no evidence of the rate.
        lately = Share(len(found.latest) - 1, end - start - 1) if found.latest[1:] else Share(1, end)
        if lately.has_stopped(agent_runs - end):
            return "resolved"
        now = self._census.totals.end_ns or 0
        if found.returned_ns is not None and 0 <= now - found.returned_ns <= RECENT_NS:
            return "regressed"
        return "new" if now - found.first_ns <= RECENT_NS else "ongoing"


def _latest_stretch(found: _Found) -> tuple[int, int]:
    return found.latest[-1][0], min(found.latest[0][0] + 1, LAST_NS)


def _trend_edges(start_ns: int | None, end_ns: int | None) -> list[int]:
    if start_ns is None or end_ns is None:
        return []
    length = min(end_ns + 1, LAST_NS) - start_ns
    return sorted({start_ns + length * point // TREND_POINTS for point in range(TREND_POINTS + 1)})


def _slice(name: str, runs: int, failures: Sequence[_InCohort]) -> Slice:
    users = {user for each in failures if each.users for user in each.users.split(",")}
    tokens = [each.tokens for each in failures if each.tokens is not None]
    failed = sum(each.failed for each in failures)
    return Slice(name or None, runs, failed, len(users) or None, sum(tokens) if tokens else None)
