"""The one query layer under every view of the history, and the few changes that a user can make to it.

    with open_history(Path("paef-data")) as history:
        for group in history.groups():
            print(group.group.title, group.runs)

Each `History` is one snapshot on a connection of its own, so it never holds up the sidecar. Its methods
block: call them from a thread, and open a new one for each request.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.measures.readings import Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import Unwatched
from otel_paef.store import database, measure_queries, run_queries
from otel_paef.store.census import Census
from otel_paef.store.dimensions import dimensions
from otel_paef.store.group_queries import GroupQuery
from otel_paef.store.report import (
    ALWAYS,
    AlertSpell,
    Dimension,
    FailureGroup,
    Grade,
    HistoryReport,
    Period,
    RunPage,
    StoredRun,
    Totals,
    Turns,
)
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.store import Store

GROUPS = 200
PAGE = 50
LISTED_RUNS = 5
_MAX_NAMES = 2000
_RUNS_NAMING_TOOLS = 50_000
_EVERY_RUN = RunFilter()


class NotFoundError(InputError):
    """The history has no such trace or group."""


class History:
    """Reads one snapshot of the history. `muted` has the groups that the reader's own settings mute."""

    def __init__(self, db: sqlite3.Connection, muted: Iterable[str] = ()) -> None:
        self._db, self._muted_here = db, frozenset(muted)
        self._censuses: dict[Period, Census] = {}

    def totals(self, period: Period = ALWAYS) -> Totals:
        return self._census(period).totals

    def groups(self, period: Period = ALWAYS, limit: int = GROUPS, offset: int = 0) -> list[FailureGroup]:
        """Most runs first, and muted groups last."""
        query = self._group_query(period)
        return query.describe(query.ranked()[offset : offset + limit])

    def group(self, group: str, period: Period = ALWAYS) -> FailureGroup:
        for found in self._group_query(period).describe([group]):
            return found
        raise NotFoundError(_no_such_group(group))

    def muted(self) -> frozenset[str]:
        return self._muted_here | Store(self._db).muted()

    def runs(self, wanted: RunFilter = _EVERY_RUN, limit: int = PAGE, cursor: str | None = None) -> RunPage:
        """Newest first. Runs that arrive in the meantime do not shift the pages that follow a cursor."""
        return run_queries.page(self._db, wanted, limit, cursor)

    def names(self) -> dict[str, list[str]]:
        """The services, releases, models and tools that runs can be filtered by."""
        queries = {kind: f"SELECT {kind} AS name FROM cohorts" for kind in ("service", "release", "model")}
        queries["tool"] = f"""SELECT tool AS name FROM monitors UNION SELECT value FROM (
            SELECT DISTINCT tools FROM (SELECT tools FROM runs ORDER BY id DESC LIMIT {_RUNS_NAMING_TOOLS})
        ), json_each(tools)"""
        listing = f"SELECT DISTINCT name FROM ({{}}) WHERE name != '' ORDER BY name LIMIT {_MAX_NAMES}"
        return {
            kind: [name for (name,) in self._db.execute(listing.format(query))]
            for kind, query in queries.items()
        }

    def count(self, wanted: RunFilter = _EVERY_RUN) -> int:
        return run_queries.count(self._db, wanted)

    def trace(self, trace_id: str) -> list[StoredRun]:
        """A trace's runs, oldest first. Nearly every trace has one."""
        if runs := self.runs(RunFilter(trace_id=trace_id)).runs:
            return list(runs[::-1])
        raise NotFoundError(_no_such_trace(trace_id))

    def turns(self, service: str, conversation: str) -> Turns:
        """The latest page of a conversation's runs, by its keyed hash."""
        runs = self.runs(RunFilter(service=service, conversation=conversation)).runs
        return tuple(sorted((run.evaluation for run in runs), key=lambda run: run.start_ns))

    def troubled(self, period: Period = ALWAYS, limit: int = LISTED_RUNS) -> tuple[int, tuple[Turns, ...]]:
        """How many conversations show a sign of trouble, and the latest of them."""
        found = run_queries.troubled(self._db, period)
        return len(found), tuple(self.turns(*each) for each in found[:limit])

    def riskiest(self, period: Period = ALWAYS, limit: int = LISTED_RUNS) -> tuple[StoredRun, ...]:
        """Runs that have no grade and did not fail: by risk where they have one, and then by lowest score."""
        return run_queries.riskiest(self._db, period, limit)

    def alerts(self, period: Period = ALWAYS) -> tuple[AlertSpell, ...]:
        """The alerts that were up at some time in the period, oldest first."""
        return measure_queries.spells(self._db, period)

    def dimensions(self, measures: MeasureSettings, period: Period = ALWAYS) -> tuple[Dimension, ...]:
        series = measure_queries.series(self._db, period, measures, self.alerts(period))
        return dimensions(series, measures, period)

    def unwatched(self, period: Period = ALWAYS) -> tuple[Unwatched, ...]:
        """Agents and tools that were left out of the windows, and still are, busiest first."""
        rows = self._db.execute(
            """SELECT service, agent, tool, observations, last_ns FROM unwatched
                WHERE last_ns >= ? AND first_ns <= ?
                    AND (service, agent, tool) NOT IN (SELECT service, agent, tool FROM monitors)
                ORDER BY observations DESC, service, agent, tool""",
            period,
        )
        return tuple(Unwatched(Subject(*row[:3]), *row[3:]) for row in rows)

    def report(
        self, measures: MeasureSettings, period: Period = ALWAYS, evaluations: int = 0
    ) -> HistoryReport:
        """All that `otel-paef report` shows, with that many of the latest runs."""
        missed = RunFilter(period, grade="bad", failed=False)
        troubled_count, troubled = self.troubled(period)
        return HistoryReport(
            *self.totals(period),
            failures=tuple(self.groups(period)),
            dimensions=self.dimensions(measures, period),
            spells=self.alerts(period),
            listed=self._failed_first(period, evaluations),
            missed_count=self.count(missed),
            missed=self.runs(missed, LISTED_RUNS).runs,
            to_review=self.riskiest(period),
            unwatched=self.unwatched(period),
            troubled_count=troubled_count,
            troubled=troubled,
            releases=self._census(period).releases,
        )

    def _failed_first(self, period: Period, limit: int) -> tuple[StoredRun, ...]:
        runs: list[StoredRun] = []
        for failed in (True, False):
            if len(runs) < limit:
                runs += self.runs(RunFilter(period, failed=failed), limit - len(runs)).runs
        return tuple(runs)

    def _census(self, period: Period) -> Census:
        if period not in self._censuses:
            self._censuses[period] = Census(self._db, period)
        return self._censuses[period]

    def _group_query(self, period: Period) -> GroupQuery:
        up = (spell.rise.regression for spell in self.alerts(period) if not spell.clearing)
        alerting = {regression.group: regression for regression in up if regression}
        return GroupQuery(self._db, period, self._census(period), self.muted(), alerting)


class Editor:
    """Labels runs, mutes groups and discards baselines.

    A running sidecar takes up these changes within about a second.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._store = Store(db)

    def label(self, trace_id: str, grade: Grade | None) -> None:
        """None removes the label."""
        if not self._store.label(trace_id, grade):
            raise NotFoundError(_no_such_trace(trace_id))

    def mute(self, group: str) -> str:
        """Returns the group's title."""
        if (title := self._store.title_of(group)) is None:
            raise NotFoundError(_no_such_group(group))
        self._store.mute(group)
        return title

    def unmute(self, group: str) -> bool:
        """Returns False if the group stays muted, as the sidecar's settings list it too."""
        was_muted = self._store.unmute(group)
        if group in self._store.muted():
            return False
        if not was_muted:
            raise NotFoundError(f"the group {group} is not muted")
        return True

    def relearn(self, service: str | None, agent: str | None, tool: str | None) -> list[Subject]:
        """Discards the baselines that match, and returns whose they were. None matches any name."""
        return self._store.ask_to_relearn(service, agent, tool)


@contextmanager
def open_history(data_dir: Path, muted: Iterable[str] = ()) -> Iterator[History]:
    with database.opened(data_dir) as db:
        yield History(db, muted)


@contextmanager
def edit_history(data_dir: Path) -> Iterator[Editor]:
    """Commits on leaving. The sidecar's own writes wait meanwhile, so leave soon."""
    with database.opened(data_dir, to_change=True) as db:
        yield Editor(db)


def _no_such_group(group: str) -> str:
    return f"there is no group {group} in the history; `otel-paef report` lists the groups"


def _no_such_trace(trace_id: str) -> str:
    is_short = trace_id.startswith("0" * 16)
    hint = "Is that a span's id?" if is_short else "A run appears a few seconds after its last span."
    return f"no run of trace {trace_id} is in the history. {hint}"
