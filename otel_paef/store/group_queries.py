"""The groups of a period, each with its impact, its rates and its state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.model.finding import JUDGE
from otel_paef.model.group import UNFINISHED, UNKNOWN, Group
from otel_paef.model.prices import Cost, Spending
from otel_paef.store import fixes, sql
from otel_paef.store.census import Amount, Census, RunsBefore
from otel_paef.store.checked_runs import By, CheckedRuns, CheckScope
from otel_paef.store.group_states import RATE_FAILURES, GroupStates, Sightings
from otel_paef.store.report import LAST_NS, FailureGroup, GroupState, Slice, TrendPoint
from otel_paef.store.spending import Spendings
from otel_paef.store.tables import failures, groups, runs

EXAMPLES = 3
TREND_POINTS = 24
LISTED_SLICES = 20
"""In a list of groups, each has at most this many releases, and as many models."""
_LATEST_SLICES = 6

_SINCE, _UNTIL = sa.bindparam("since", type_=sa.BigInteger), sa.bindparam("until", type_=sa.BigInteger)
_IN_PERIOD = failures.c.end_ns.between(_SINCE, _UNTIL)
_OWN = failures.c.group_id == sa.bindparam("group"), _IN_PERIOD
_SEEN = sa.select(
    groups.c.id,
    groups.c.service,
    groups.c.rule,
    groups.c.last_ns,
    sa.select(sa.func.count()).where(failures.c.group_id == groups.c.id, _IN_PERIOD).scalar_subquery(),
).where(groups.c.last_ns >= _SINCE, groups.c.first_ns <= _UNTIL)
_BY_COHORT = (
    sa.select(
        failures.c.cohort,
        sa.func.count(),
        sa.func.sum(failures.c.weight),
        sql.joined(failures.c.user),
        sql.total(failures.c.tokens),
    )
    .where(*_OWN, failures.c.cohort >= 0)  # Naming the cohort makes SQLite use its index.
    .group_by(failures.c.cohort)
)
_LATEST = (
    sa.select(
        failures.c.end_ns, sa.select(runs.c.trace_id).where(runs.c.id == failures.c.run).scalar_subquery()
    )
    .where(*_OWN)
    .order_by(failures.c.end_ns.desc(), failures.c.run.desc())
    .limit(RATE_FAILURES)
)


class InCohort(NamedTuple):
    """A group's runs in one cohort."""

    cohort: int
    failed: int
    weights: float | None
    users: str | None
    """Their keyed hashes, joined by commas."""
    tokens: int | None


@dataclass(slots=True)
class _Found:
    seen: Sightings
    cohorts: list[InCohort]
    checked: CheckedRuns
    trace_ids: tuple[str, ...]
    trend: list[Amount] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)


class GroupQuery:
    """Ranks and describes the groups of one period."""

    def __init__(
        self, db: sa.Connection, census: Census, muted: Set[str], states: GroupStates, spendings: Spendings
    ) -> None:
        self._spendings = spendings
        self._db, self._census, self._muted, self._states = db, census, muted, states
        self._period = {"since": census.period.since_ns, "until": census.period.until_ns}
        self._edges = _trend_edges(census.totals.start_ns, census.totals.end_ns)
        self._checked: dict[CheckScope, CheckedRuns] = {}

    def ranked(self) -> list[str]:
        """The ids of the groups seen in the period, whether or not their runs are still stored."""
        ranks = (
            (group in self._muted, rule in (UNFINISHED, UNKNOWN), -count, group)
            for group, service, rule, last_ns, count in self._db.execute(_SEEN, self._period)
            if self._census.service in (None, service) and (count or last_ns <= self._census.period.until_ns)
        )
        return [rank[-1] for rank in sorted(ranks)]

    def describe(self, ids: Sequence[str], most_slices: int | None = LISTED_SLICES) -> list[FailureGroup]:
        """Describes the groups with these ids. Unknown ids are passed over."""
        rows = {row.id: row for row in self._db.execute(sa.select(groups).where(groups.c.id.in_(ids)))}
        found = [self._find(rows[group]) for group in ids if group in rows]
        self._count_trends([each for each in found if each.cohorts])
        spent = self._spendings.of_groups(ids)
        for each in found:
            each.cost = spent.get(each.seen.id, Spending()).cost
        agents = {agent for each in found for agent in each.seen.scope.agents}
        before = self._census.runs_before(dict.fromkeys(agents, self._edges))
        fixed = fixes.fixed_in(self._db, ids)
        states = self._states.of([each.seen for each in found], fixed)
        described = (self._describe(*pair, before, most_slices) for pair in zip(found, states, strict=True))
        return [replace(each, fixed_in=fixed.get(each.id)) for each in described]

    def _find(self, row: sa.Row[tuple[object, ...]]) -> _Found:
        group, own = Group(*(getattr(row, name) for name in Group._fields)), {"group": row.id} | self._period
        cohorts = list(map(InCohort._make, self._db.execute(_BY_COHORT, own)))
        scope = CheckScope.of(group, (self._census.cohorts[each.cohort] for each in cohorts), self._census)
        if scope not in self._checked:
            self._checked[scope] = CheckedRuns(self._census, scope)
        latest = self._db.execute(_LATEST, own).all()
        times = [time_ns for time_ns, _ in latest]
        seen = Sightings(
            row.id, group, row.former_id, scope, row.first_ns, row.last_ns, row.returned_ns, times
        )
        return _Found(
            seen, cohorts, self._checked[scope], tuple(dict.fromkeys(t for _, t in latest))[:EXAMPLES]
        )

    def _count_trends(self, found: Sequence[_Found]) -> None:
        if not (found and self._edges[1:]):
            return
        last_ns = self._census.period.until_ns
        spans = [(start, min(end - 1, last_ns)) for start, end in pairwise(self._edges)]
        points = sql.json_rows(spans, first=sa.BigInteger, last=sa.BigInteger)
        own = _OWN[0], failures.c.end_ns.between(points.c.first, points.c.last)
        count, weights = (
            sa.select(figure).where(*own).correlate(points).scalar_subquery()
            for figure in (sa.func.count(), sa.func.coalesce(sa.func.sum(failures.c.weight), 0.0))
        )
        plain = sa.select(count).select_from(points).order_by(points.c.first)
        weighted = plain.add_columns(weights)
        for each in found:
            query = weighted if each.seen.group.rule == JUDGE else plain
            each.trend = [Amount(*row) for row in self._db.execute(query, {"group": each.seen.id})]

    def _describe(
        self, found: _Found, state: GroupState, before: RunsBefore, most_slices: int | None
    ) -> FailureGroup:
        checked = found.checked
        whole = _slice("", checked, checked.total, found.cohorts)
        totals = [found.seen.scope.before(before, edge) for edge in self._edges]
        stretches = (later.without(earlier) for earlier, later in pairwise(totals))
        return FailureGroup(
            id=found.seen.id,
            group=found.seen.group,
            state=state,
            first_ns=found.seen.first_ns,
            last_ns=found.seen.last_ns,
            runs=whole.failed,
            agent_runs=whole.runs,
            rate=checked.rate(_amount(found.cohorts)),
            users=whole.users,
            tokens=whole.tokens,
            releases=self._slices(found, "release", most_slices),
            models=self._slices(found, "model", most_slices),
            trend=tuple(
                TrendPoint(start_ns, among.runs, failed.runs, checked.share(failed, among))
                for start_ns, among, failed in zip(self._edges, stretches, found.trend, strict=False)
            ),
            trace_ids=found.trace_ids,
            cost=found.cost,
            is_of_judged_runs=found.seen.scope.check == JUDGE,
            stands_out=checked.stand_outs(
                (self._census.cohorts[each.cohort], _amount([each])) for each in found.cohorts
            ),
        )

    def _slices(self, found: _Found, by: By, most: int | None) -> tuple[Slice, ...]:
        parts, failing = found.checked.parts(by), defaultdict[str, list[InCohort]](list)
        for each in found.cohorts:
            failing[getattr(self._census.cohorts[each.cohort], by)].append(each)
        names = list(parts)
        if most and len(names) > most:
            first = next(index for index, name in enumerate(names) if name in failing)
            kept = {*names[max(0, first - 1) : first + 1], *names[-_LATEST_SLICES:]}
            others = sorted(failing.keys() - kept)
            kept.update(nlargest(most - len(kept), others, key=lambda name: _amount(failing[name])))
            names = [name for name in names if name in kept]
        return tuple(_slice(name, found.checked, parts[name], failing[name]) for name in names)


def _trend_edges(start_ns: int | None, end_ns: int | None) -> list[int]:
    if start_ns is None or end_ns is None:
        return []
    length = min(end_ns + 1, LAST_NS) - start_ns
    return sorted({start_ns + length * point // TREND_POINTS for point in range(TREND_POINTS + 1)})


def _amount(cohorts: Iterable[InCohort]) -> Amount:
    return Amount.of(Amount(each.failed, each.weights or 0.0) for each in cohorts)


def _slice(name: str, checked: CheckedRuns, among: Amount, cohorts: Sequence[InCohort]) -> Slice:
    users = {user for each in cohorts if each.users for user in each.users.split(",")}
    tokens = [each.tokens for each in cohorts if each.tokens is not None]
    failed = _amount(cohorts)
    impact = len(users) or None, sum(tokens) if tokens else None
    return Slice(name or None, among.runs, failed.runs, *impact, checked.share(failed, among))
