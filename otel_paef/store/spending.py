"""What failed runs and the judge have cost.

The history keeps tokens, and they are priced when they are read. So a price that is added later, by the user
or by a newer list, also applies to the runs before it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, reduce
from typing import Any

import sqlalchemy as sa

from otel_paef.common.times import DAY_NS
from otel_paef.model.prices import PriceSettings, Spending, cost
from otel_paef.model.token_use import TokenUse
from otel_paef.store import sql
from otel_paef.store.report import Period
from otel_paef.store.tables import failures, judge_tokens, run_tokens

_MINUTE_NS = 60 * 10**9
_COUNTS = "input", "output", "cache_read", "cache_write"


class Spendings:
    """The queries of what was spent in one period."""

    def __init__(self, db: sa.Connection, period: Period, prices: PriceSettings) -> None:
        self._db, self._period, self._prices = db, period, prices

    def of_failed_runs(self) -> Spending:
        return self._sum(run_tokens, run_tokens, [run_tokens.c.failed])[()]

    def of_the_judge(self) -> Spending:
        return self._sum(judge_tokens, judge_tokens, [])[()]

    @cached_property
    def of_failed_runs_by_cohort(self) -> dict[int, Spending]:
        found = self._sum(run_tokens, run_tokens, [run_tokens.c.failed], run_tokens.c.cohort)
        return {cohort: spending for (cohort,), spending in found.items()}

    def of_failed_runs_in(self, cohorts: Iterable[int]) -> Spending:
        spent = self.of_failed_runs_by_cohort
        return reduce(Spending.plus, (spent[cohort] for cohort in cohorts if cohort in spent), Spending())

    def of_groups(self, groups: Collection[str]) -> dict[str, Spending]:
        source = failures.join(run_tokens, run_tokens.c.run == failures.c.run)
        wanted = [failures.c.group_id.in_(groups), failures.c.end_ns.between(*self._period)]
        found = self._sum(run_tokens, source, wanted, failures.c.group_id)
        return {group: spending for (group,), spending in found.items()}

    def _sum(self, table: sa.Table, source: Any, conditions: list[Any], *keys: Any) -> dict[Any, Spending]:
        day = table.c.end_ns // sa.literal_column(str(DAY_NS), sa.BigInteger)
        priced_alike = day, table.c.model, table.c.context
        query = (
            sa.select(*keys, *priced_alike, *(sql.total(table.c[name]) for name in _COUNTS))
            .select_from(source)
            .where(table.c.end_ns.between(*self._period), *conditions)
            .group_by(*keys, *priced_alike)
        )
        sums = defaultdict[Any, Spending](Spending)
        for *key, days, model, context, read, written, cache_read, cache_write in self._db.execute(query):
            use = TokenUse(model, read, written, cache_read, cache_write, context)
            spent = Spending(read + written, cost([use], self._prices, days * DAY_NS))
            sums[tuple(key)] = sums[tuple(key)].plus(spent)
        return sums


def add_judges_tokens(db: sa.Connection, uses: Iterable[TokenUse], now: float) -> None:
    minute = int(now * 1e9) // _MINUTE_NS * _MINUTE_NS
    sql.upsert(db, judge_tokens, [use._asdict() | {"end_ns": minute} for use in uses], _added)


def _added(stored: Any, new: Any) -> sql.Row:
    return {name: stored[name] + new[name] for name in _COUNTS}
