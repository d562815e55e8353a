"""Compares the failure rates of releases, of models, or of the values of a kept attribute."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import sqlalchemy as sa

from otel_paef.common.errors import InputError
from otel_paef.common.text import printable
from otel_paef.measures.rates import Counts
from otel_paef.store.census import Census, Cohort, rate_of
from otel_paef.store.report import CohortComparison, CohortRate
from otel_paef.store.spending import Spendings
from otel_paef.store.tables import dimension_values


def cohort_keys(db: sa.Connection) -> tuple[str, ...]:
    """All that runs can be compared by."""
    return "release", "model", *sorted(db.scalars(sa.select(dimension_values.c.key).distinct()))


def compare(db: sa.Connection, census: Census, spendings: Spendings, key: str) -> CohortComparison:
    if key not in (keys := cohort_keys(db)):
        raise InputError(
            f"no stored run has a value for {printable(key, 100)}. Choose from {', '.join(keys)}, "
            "or list the attribute in history.dimensions and restart `otel-paef serve`."
        )
    by_value = defaultdict[str | None, list[Cohort]](list)
    for cohort in census.cohorts.values():
        by_value[dict(cohort.traits).get(key)].append(cohort)
    rates = [_cohort_rate(value, cohorts, spendings) for value, cohorts in by_value.items()]
    if key == "release":
        return CohortComparison(key, tuple(rates[::-1]))
    return CohortComparison(key, tuple(sorted(rates, key=lambda each: (-each.failure_rate.low, -each.runs))))


def _cohort_rate(value: str | None, cohorts: Sequence[Cohort], spendings: Spendings) -> CohortRate:
    counts, rate = reduce(Counts.plus, (cohort.counts for cohort in cohorts)), rate_of(cohorts)
    assert rate, "a census has no cohort without runs"
    spending = spendings.of_failed_runs_in(cohort.id for cohort in cohorts)
    return CohortRate(value, counts.runs, counts.failed, counts.judged, rate, spending)
