"""What the queries return. The terminal, JSON and HTML views all draw these values."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from otel_paef.judge.fitted_threshold import FittedThreshold
from otel_paef.measures.cohorts import StandOut
from otel_paef.measures.rates import Rate
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.measures.stream import Unwatched
from otel_paef.model.group import Group
from otel_paef.model.prices import Cost, Spending
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict

LAST_NS = 2**63 - 1
"""Span times are unsigned, and the databases' integers are not."""

Status = Literal["alert", "flagged", "errors", "ok", "learning", "not measured"]
GroupState = Literal["new", "ongoing", "regressed", "resolved", "muted"]
Grade = Literal["good", "bad"]
Turns = tuple[Evaluation, ...]
"""The runs of one conversation, oldest first."""


class Period(NamedTuple):
    """A stretch of time. Runs belong to it by the time at which they ended. Both ends are included."""

    since_ns: int = 0
    until_ns: int = LAST_NS


ALWAYS = Period()


@dataclass(frozen=True, slots=True)
class Series:
    """One measure's readings for one agent or tool."""

    subject: Subject
    readings: tuple[Reading, ...]
    """Oldest first, never empty."""
    alerting: bool
    learning: bool = False
    """It has no full window or no baseline yet."""

    @property
    def status(self) -> Status:
        latest = self.readings[-1]
        if self.alerting or latest.flagged:
            return "alert" if self.alerting else "flagged"
        if latest.values.get("failed_rate"):
            return "errors"  # PAEF's tool score ignores calls that fail outright.
        return "learning" if self.learning else "ok"


@dataclass(frozen=True, slots=True)
class Measure:
    """One failure mode, for every subject that has its input."""

    mode: Mode
    question: str
    """What it asks, in plain words."""
    statistic: str
    """What `Reading.score` is here."""
    scale: tuple[float, float]
    threshold: float | None
    """The line to draw across the scores. None where a learned baseline takes its place."""
    rule: str
    """When a window is flagged, in words."""
    needs: str
    """What would supply the input. Shown when there is no series."""
    learns_from: str
    """How much it must see before it calls a series healthy."""
    series: tuple[Series, ...]
    """Worst first."""

    @property
    def status(self) -> Status:
        return self.series[0].status if self.series else "not measured"


@dataclass(frozen=True, slots=True)
class Dimension:
    """One of PAEF's dimensions, with its measures."""

    name: str
    measures: tuple[Measure, ...]


class Slice(NamedTuple):
    """A group within one release, or with one model."""

    name: str | None
    """None where the runs name none."""
    runs: int
    """Those that the group's check looked at, of the agents in which it occurs."""
    failed: int
    users: int | None
    tokens: int | None
    rate: float
    """The group's share of the runs. Judged runs are weighted by their chance of being judged."""


class TrendPoint(NamedTuple):
    """The runs, and a group's failures, in one stretch of a period."""

    start_ns: int
    runs: int
    failed: int
    rate: float


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """A group's failures in a period. `users` and `tokens` are None where no run records them."""

    id: str
    """As stored. The database may have changed a character of the names that it was made from."""
    group: Group
    """With the evidence of its latest run."""
    state: GroupState
    first_ns: int
    """When it was first seen, in the period or before it. Likewise `last_ns`."""
    last_ns: int
    runs: int
    agent_runs: int
    """The runs that its check looked at, of the agents in which it occurs."""
    rate: Rate | None
    """Its share of those, weighted as in a `Slice`. None if the period holds none of its runs."""
    users: int | None
    tokens: int | None
    releases: tuple[Slice, ...]
    """In the order in which they appeared. Only those that its check looked at. Likewise `models`."""
    models: tuple[Slice, ...]
    trend: tuple[TrendPoint, ...]
    """Over equal stretches of the period's runs."""
    trace_ids: tuple[str, ...]
    """The latest three, newest first."""
    cost: Cost
    """Of its `tokens`."""
    stands_out: tuple[StandOut, ...]
    """The cohorts in which it is more frequent than chance explains. Each lies within those before it."""
    fixed_in: str | None = None
    """The release in which a user has marked it as fixed."""
    is_of_judged_runs: bool = False
    """Whether `agent_runs` counts only those that the judge read."""


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A run from the history, with what was later said about it."""

    evaluation: Evaluation
    label: Grade | None = None
    """What a person said."""
    correctness: float | None = None
    """What the application reported."""
    grade: Grade | None = None
    """The label, or else the correctness: good from 0.5."""
    labelled_root_causes: tuple[str, ...] = ()
    """The span ids of the steps that the label blames."""
    note: str | None = None
    """The label's note."""


class RunPage(NamedTuple):
    """One page of a list of runs."""

    runs: tuple[StoredRun, ...]
    """Newest first."""
    next: str | None
    """The cursor of the following page, if there is one."""


class TurnSummary(NamedTuple):
    """What it takes to list one turn among the others of its conversation."""

    trace_id: str
    verdict: TraceVerdict
    is_troubled: bool


class AlertSpell(NamedTuple):
    """One alert, from its rise to its clearing."""

    rise: Alert
    clearing: Alert | None


class ReleaseStart(NamedTuple):
    """Where a service's release first appears in a period."""

    service: str
    name: str
    first_ns: int
    """When its first run of the period ended."""


class CohortRate(NamedTuple):
    """The runs that have one value of a key."""

    value: str | None
    """None for the runs that have none."""
    runs: int
    failed: int
    judged: int
    failure_rate: Rate
    spending: Spending
    """Of its failed runs."""


class CohortComparison(NamedTuple):
    """Failure rates by release, by model or by a kept attribute."""

    key: str
    cohorts: tuple[CohortRate, ...]
    """Releases newest first, and others by the lower end of their interval, highest first."""

    @property
    def has_judged_runs(self) -> bool:
        return any(cohort.judged for cohort in self.cohorts)


class AgentThreshold(NamedTuple):
    """A fitted threshold that `serve` uses."""

    service: str
    agent: str
    fitted: FittedThreshold


class Spent(NamedTuple):
    """What was spent in a period."""

    failed_runs: Spending = Spending()
    judge: Spending = Spending()


class Totals(NamedTuple):
    """The runs of a period, and the time that they span."""

    verdicts: dict[str, int]
    """Runs by trace verdict."""
    start_ns: int | None
    end_ns: int | None
    judged: int
    """The runs that the judge read."""
    failure_rate: Rate | None
    """The share of runs that fail, had the judge read them all. None with no runs."""
    spent: Spent = Spent()


@dataclass(frozen=True, slots=True)
class HistoryReport:
    """All that `otel-paef report` shows."""

    verdicts: dict[str, int]
    """Runs by trace verdict."""
    start_ns: int | None
    end_ns: int | None
    judged: int
    """The runs that the judge read."""
    failure_rate: Rate | None
    """The share of runs that fail, had the judge read them all. None with no runs."""
    spent: Spent
    failures: tuple[FailureGroup, ...]
    """The groups, in the order of `History.groups`."""
    dimensions: tuple[Dimension, ...]
    spells: tuple[AlertSpell, ...]
    """The alerts that were up at some time in the period, oldest first."""
    listed: tuple[StoredRun, ...]
    """The latest runs, failed ones before all others."""
    missed_count: int = 0
    """Runs that are graded bad, and that otel-paef did not fail."""
    missed: tuple[StoredRun, ...] = ()
    """The latest of them."""
    false_alarm_count: int = 0
    """Runs that otel-paef failed, and that a person labelled good."""
    false_alarms: tuple[StoredRun, ...] = ()
    """The latest of them."""
    to_review: tuple[StoredRun, ...] = ()
    """Runs that have no grade and did not fail: first those that the judge was unsure of, then by risk."""
    unwatched: tuple[Unwatched, ...] = ()
    """The agents and tools that the limits kept out of the windows, busiest first."""
    troubled_count: int = 0
    """Conversations in which a turn shows a sign of trouble."""
    troubled: tuple[Turns, ...] = ()
    """The latest of them."""
    releases: tuple[ReleaseStart, ...] = ()
    """In the order in which they appeared."""
    cohort_keys: tuple[str, ...] = ()
    """All that runs can be compared by."""
    fitted_thresholds: tuple[AgentThreshold, ...] = ()
    """Those that the judge uses."""
    comparisons: tuple[CohortComparison, ...] = ()
    """For a page, one for each of those."""
    services: dict[str, "HistoryReport"] = field(default_factory=dict)
    """For a saved page of several services, a report on each."""

    @property
    def totals(self) -> Totals:
        return Totals(self.verdicts, self.start_ns, self.end_ns, self.judged, self.failure_rate, self.spent)

    @property
    def runs(self) -> int:
        return sum(self.verdicts.values())
