"""The one query layer under every view of the history.

    with open_history(Path("paef-data")) as history:
        for group in history.groups():
            print(group.group.title, group.runs)

Each `History` is one snapshot on a connection of its own, so it never holds up the sidecar. Its methods
block: call them from a thread, and open a new one for each request.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Self

import sqlalchemy as sa

from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import Teaching
from otel_paef.measures.readings import Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import Unwatched
from otel_paef.model.prices import LIST_PRICES, PriceSettings
from otel_paef.model.problem import StoredProblems
from otel_paef.store import (
    cohort_queries,
    measure_queries,
    mutes,
    opening,
    problems,
    run_queries,
    tables,
    teaching,
)
from otel_paef.store.census import Census
from otel_paef.store.dimensions import dimensions
from otel_paef.store.errors import no_such_group, no_such_trace
from otel_paef.store.former_ids import look_up_id
from otel_paef.store.group_queries import GroupQuery
from otel_paef.store.group_states import GroupStates
from otel_paef.store.label import Label
from otel_paef.store.report import (
    ALWAYS,
    AgentThreshold,
    AlertSpell,
    CohortComparison,
    Dimension,
    FailureGroup,
    HistoryReport,
    Period,
    RunPage,
    Spent,
    StoredRun,
    Totals,
    Turns,
    TurnSummary,
)
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.settings import Location
from otel_paef.store.sidecar_notes import SidecarNotes, read_notes
from otel_paef.store.spending import Spendings
from otel_paef.store.watch_state import WatchState

GROUPS = 200
PAGE = 50
LISTED_RUNS = 5
SAVED_SERVICES = 30
_EVERY_RUN = RunFilter()


class History:
    """Reads one snapshot of the history. `muted` has the groups that the reader's own settings mute."""

    def __init__(
        self, db: sa.Connection, muted: Iterable[str] = (), prices: PriceSettings = LIST_PRICES
    ) -> None:
        self._db, self._muted_here, self._prices = db, frozenset(muted), prices
        self._service: str | None = None
        self._censuses: dict[tuple[Period, str | None], Census] = {}
        self._spent: dict[Period, Spendings] = {}

    def of_service(self, service: str | None) -> Self:
        """The same snapshot, whose report and its parts cover only this service. None is every service."""
        narrowed = copy(self)
        narrowed._service = service
        return narrowed

    def totals(self, period: Period = ALWAYS) -> Totals:
        census, spendings = self._census(period), self._spendings(period)
        if self._service is not None:  # The judge's tokens are not kept by service.
            return census.totals._replace(spent=Spent(spendings.of_failed_runs_in(census.cohorts)))
        return census.totals._replace(spent=Spent(spendings.of_failed_runs(), spendings.of_the_judge()))

    def compare(self, key: str, period: Period = ALWAYS) -> CohortComparison:
        """The failure rate for each release, model or value of a kept attribute."""
        return cohort_queries.compare(self._db, self._census(period), self._spendings(period), key)

    def groups(self, period: Period = ALWAYS, limit: int = GROUPS, offset: int = 0) -> list[FailureGroup]:
        """The groups of a period.

        Most runs first. Unfinished and unknown runs come after the failures, and muted groups last.
        """
        query = self._group_query(period)
        return query.describe(query.ranked()[offset : offset + limit])

    def group(self, group: str, period: Period = ALWAYS) -> FailureGroup:
        """One group, with all its releases and models.

        If the period has none of its runs, its state is today's.
        """
        for found in self._group_query(period).describe([look_up_id(self._db, group)], most_slices=None):
            return found if found.runs or period == ALWAYS else replace(found, state=self.group(group).state)
        raise no_such_group(group)

    def problems(self) -> StoredProblems:
        return problems.stored_problems(self._db)

    def teaching(self, judge: JudgeSettings) -> Teaching:
        return teaching.teaching(self._db, judge)

    def muted(self) -> frozenset[str]:
        return mutes.muted(self._db, self._muted_here)

    def runs(self, wanted: RunFilter = _EVERY_RUN, limit: int = PAGE, cursor: str | None = None) -> RunPage:
        """One page of the runs that match.

        Newest first. Runs that arrive in the meantime do not shift the pages that follow a cursor.
        """
        return run_queries.page(self._db, wanted, limit, cursor)

    def names(self) -> dict[str, list[str]]:
        """The services, releases, models and tools that runs can be filtered by."""
        return run_queries.names(self._db)

    def count(self, wanted: RunFilter = _EVERY_RUN) -> int:
        return run_queries.count(self._db, wanted)

    def trace(self, trace_id: str) -> list[StoredRun]:
        """A trace's runs, oldest first. Nearly every trace has one."""
        if runs := self.runs(RunFilter(trace_id=trace_id)).runs:
            return list(runs[::-1])
        raise no_such_trace(trace_id)

    def labels(self) -> dict[str, Label]:
        """Every label, by its trace's id, oldest first."""
        query = sa.select(tables.labels.c.label).order_by(tables.labels.c.stored_at)
        return {label.trace_id: label for label in map(Label.model_validate_json, self._db.scalars(query))}

    def turns(self, service: str, conversation: str) -> Turns:
        """The latest page of a conversation's runs, by its keyed hash."""
        runs = self.runs(RunFilter(service=service, conversation=conversation)).runs
        return tuple(sorted((run.evaluation for run in runs), key=lambda run: run.start_ns))

    def turn_summaries(self, service: str, conversation: str) -> list[TurnSummary]:
        return run_queries.turn_summaries(self._db, service, conversation)

    def sidecar_notes(self) -> SidecarNotes:
        return read_notes(self._db)

    def troubled(self, period: Period = ALWAYS, limit: int = LISTED_RUNS) -> tuple[int, tuple[Turns, ...]]:
        """How many conversations show a sign of trouble, and the latest of them."""
        found = run_queries.troubled(self._db, period, self._service)
        return len(found), tuple(self.turns(*each) for each in found[:limit])

    def riskiest(self, period: Period = ALWAYS, limit: int = LISTED_RUNS) -> tuple[StoredRun, ...]:
        """Runs with no grade that did not fail: by the judge's doubt, then by risk, then by lowest score."""
        return run_queries.riskiest(self._db, period, limit, self._service)

    def alerts(self, period: Period = ALWAYS) -> tuple[AlertSpell, ...]:
        """The alerts that were up at some time in the period, oldest first."""
        spells = measure_queries.spells(self._db, period)
        return tuple(spell for spell in spells if self._service in (None, spell.rise.subject.service))

    def dimensions(self, measures: MeasureSettings, period: Period = ALWAYS) -> tuple[Dimension, ...]:
        series = measure_queries.series(self._db, period, measures, self.alerts(period), self._service)
        return dimensions(series, measures)

    def unwatched(self, period: Period = ALWAYS) -> tuple[Unwatched, ...]:
        """Agents and tools that were left out of the windows, and still are, busiest first."""
        c, watched = tables.unwatched.c, tables.monitors.c
        is_watched = sa.exists().where(
            watched.service == c.service, watched.agent == c.agent, watched.tool == c.tool
        )
        query = sa.select(c.service, c.agent, c.tool, c.observations, c.last_ns).where(
            c.last_ns >= period.since_ns, c.first_ns <= period.until_ns, ~is_watched
        )
        rows = sorted(self._db.execute(query), key=lambda row: (-row.observations, *row))
        return tuple(
            Unwatched(Subject(*row[:3]), *row[3:]) for row in rows if self._service in (None, row.service)
        )

    def report(
        self, measures: MeasureSettings, period: Period = ALWAYS, evaluations: int = 0
    ) -> HistoryReport:
        """All that `otel-paef report` shows, with that many of the latest runs."""
        missed = RunFilter(period, service=self._service, grade="bad", failed=False)
        false_alarms = RunFilter(period, service=self._service, label="good", failed=True)
        troubled_count, troubled = self.troubled(period)
        return HistoryReport(
            *self.totals(period),
            failures=tuple(self.groups(period)),
            dimensions=self.dimensions(measures, period),
            spells=self.alerts(period),
            listed=self._failed_first(period, evaluations),
            missed_count=self.count(missed),
            missed=self.runs(missed, LISTED_RUNS).runs,
            false_alarm_count=self.count(false_alarms),
            false_alarms=self.runs(false_alarms, LISTED_RUNS).runs,
            to_review=self.riskiest(period),
            unwatched=self.unwatched(period),
            troubled_count=troubled_count,
            troubled=troubled,
            releases=self._census(period).releases,
            cohort_keys=cohort_queries.cohort_keys(self._db),
            fitted_thresholds=self._fitted_thresholds(period),
        )

    def _fitted_thresholds(self, period: Period) -> tuple[AgentThreshold, ...]:
        used = teaching.thresholds_in_use(self._db) if self._census(period).totals.judged else ()
        return tuple(each for each in used if self._service in (None, each.service))

    def page_report(
        self, measures: MeasureSettings, period: Period = ALWAYS, evaluations: int = 0, *, saved: bool = False
    ) -> HistoryReport:
        """The report with its comparisons. A `saved` page cannot ask again, so it gets each service's too."""
        report, runs = self.report(measures, period, evaluations), Counter[str]()
        for cohort in self._census(period).cohorts.values():
            runs[cohort.service] += cohort.verdicts.total()
        busiest = runs.most_common(SAVED_SERVICES) if saved and len(runs) > 1 else []
        return replace(
            report,
            comparisons=tuple(self.compare(key, period) for key in report.cohort_keys),
            services={name: self.of_service(name).page_report(measures, period) for name, _ in busiest},
        )

    def _failed_first(self, period: Period, limit: int) -> tuple[StoredRun, ...]:
        runs: list[StoredRun] = []
        for failed in (True, False):
            if len(runs) < limit:
                runs += self.runs(
                    RunFilter(period, service=self._service, failed=failed), limit - len(runs)
                ).runs
        return tuple(runs)

    def _census(self, period: Period) -> Census:
        if (key := (period, self._service)) not in self._censuses:
            self._censuses[key] = Census(self._db, *key)
        return self._censuses[key]

    def _spendings(self, period: Period) -> Spendings:
        return self._spent.setdefault(period, Spendings(self._db, period, self._prices))

    def _group_query(self, period: Period) -> GroupQuery:
        up = (spell.rise.regression for spell in self.alerts(period) if not spell.clearing)
        alerting = {regression.group: regression for regression in up if regression}
        census, muted = self._census(period), self.muted()
        settled_ns = time.time_ns() - WatchState(self._db).patience() * 10**9
        states = GroupStates(census, muted, alerting, settled_ns)
        return GroupQuery(self._db, census, muted, states, self._spendings(period))


@contextmanager
def open_history(
    location: Location, muted: Iterable[str] = (), prices: PriceSettings = LIST_PRICES
) -> Iterator[History]:
    with opening.opened(location) as db:
        yield History(db, muted, prices)
