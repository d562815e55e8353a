"""The runs that a group's check looked at, which are the denominator of each of its rates."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

from otel_paef.measures.cohorts import Population, StandOut
from otel_paef.measures.rates import Rate, Sample, weighted_rate, wilson
from otel_paef.model.checks import UNRECORDED, read_checks
from otel_paef.model.finding import JUDGE
from otel_paef.model.group import UNFINISHED, Group
from otel_paef.model.results import Agent
from otel_paef.store.census import Amount, Census, Cohort, RunsBefore

By = Literal["release", "model"]


class CheckScope(NamedTuple):
    """Which runs a group could have been found in. Many groups share one."""

    agents: frozenset[Agent]
    check: str
    """Empty for a group that needs none, or where the runs that it looked at cannot be told."""
    with_unrecorded: bool
    """Also the runs whose checks were not recorded."""

    @classmethod
    def of(cls, group: Group, found_in: Iterable[Cohort], census: Census) -> "CheckScope":
        cohorts = list(found_in)
        agents = frozenset((cohort.service, cohort.agent) for cohort in cohorts)
        if cohorts and group.rule == UNFINISHED:
            agents = frozenset(agent for agent in census.of_agent if agent[0] == group.service)
        if group.rule == JUDGE and any(c.hides_passes for agent in agents for c in census.of_agent[agent]):
            return cls(agents, "", True)
        is_old = group.rule != JUDGE and any(cohort.checks.startswith(UNRECORDED) for cohort in cohorts)
        return cls(agents, group.rule if group.is_failure else "", is_old or not group.rule)

    def covers(self, checks: str) -> bool:
        if checks.startswith(UNRECORDED):
            return self.with_unrecorded or self.check in read_checks(checks)
        return not self.check or self.check in read_checks(checks)

    def before(self, counted: RunsBefore, time_ns: int) -> Amount:
        kinds = (kind for agent in self.agents for kind in counted[agent].items())
        return Amount.of(by_time[time_ns] for checks, by_time in kinds if self.covers(checks))


class CheckedRuns:
    """The runs of a period that lie in a scope."""

    def __init__(self, census: Census, scope: CheckScope) -> None:
        self._is_weighted = scope.check == JUDGE
        own = (cohort for agent in scope.agents for cohort in census.of_agent[agent])
        self.cohorts = sorted((c for c in own if scope.covers(c.checks)), key=lambda c: (c.first_ns, c.id))
        self.total = Amount.of(cohort.amount for cohort in self.cohorts)
        self._parts: dict[By, dict[str, Amount]] = {}

    def parts(self, by: By) -> dict[str, Amount]:
        """These runs by release or by model, in the order in which those appeared."""
        if by not in self._parts:
            parts = self._parts[by] = {}
            for cohort in self.cohorts:
                name = getattr(cohort, by)
                parts[name] = parts.get(name, Amount()).plus(cohort.amount)
        return self._parts[by]

    def share(self, failed: Amount, among: Amount) -> float:
        """A group's share of these runs.

        For one of the judge's groups, each run weighs one over its chance of being judged.
        """
        if not among.runs:
            return 0.0
        return min(1.0, failed.weights / among.weights if self._is_weighted else failed.runs / among.runs)

    def rate(self, failed: Amount) -> Rate | None:
        if not self.total.runs:
            return None
        if self._is_weighted:
            return weighted_rate(failed.weights, self.total.weights, self._squared_weights)
        return wilson(self.share(failed, self.total), self.total.runs)

    def stand_outs(self, failures: Iterable[tuple[Cohort, Amount]]) -> tuple[StandOut, ...]:
        """The cohorts in which a group with these failures stands out."""
        parts = [
            (cohort.traits, Sample(failed=runs, failed_weights=weights if self._is_weighted else runs))
            for cohort, (runs, weights) in failures
        ]
        return self._population.stand_outs(parts)

    @cached_property
    def _population(self) -> Population:
        return Population((cohort.traits, self._sample(cohort)) for cohort in self.cohorts)

    def _sample(self, cohort: Cohort) -> Sample:
        runs = cohort.amount.runs
        return (
            Sample(runs, cohort.weights, cohort.squared_weights)
            if self._is_weighted
            else Sample(runs, runs, runs)
        )

    @cached_property
    def _squared_weights(self) -> float:
        return sum(cohort.squared_weights for cohort in self.cohorts)
