"""A report as the page reads it, without its runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from otel_paef.measures.readings import Subject
from otel_paef.measures.stream import Unwatched
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepVerdict, TraceVerdict
from otel_paef.reports.html.plots import LINES, Plot, plot
from otel_paef.risk.kinds import in_words
from otel_paef.risk.model import Accuracy, AgentModel, RiskModel, agents_in_use
from otel_paef.store.report import (
    AlertSpell,
    CohortRate,
    FailureGroup,
    HistoryReport,
    Measure,
    ReleaseStart,
    Status,
    Totals,
)

MAX_ALERTS = 200
MAX_COHORTS = 200
_MAX_UNWATCHED = 50
_SHOWN_WEIGHTS = 3


class AlertView(NamedTuple):
    """One alert, from its rise to its clearing."""

    title: str
    service: str
    group: str | None
    release: str | None
    model: str | None
    rose_ns: int
    rise_detail: str
    cleared_ns: int | None
    cleared_in: str | None
    clearing_detail: str | None


class SeriesView(NamedTuple):
    """One agent's or tool's latest reading of a measure."""

    subject: Subject
    status: Status
    score: float
    detail: str
    is_drawn: bool


class MeasureView(NamedTuple):
    """A `Measure`, with a plot in place of its readings."""

    name: str
    question: str
    status: Status
    statistic: str
    threshold: float | None
    rule: str
    needs: str
    learns_from: str
    plot: Plot | None
    series: list[SeriesView]


class DimensionView(NamedTuple):
    """One of PAEF's dimensions."""

    name: str
    measures: list[MeasureView]


class ComparisonView(NamedTuple):
    """The first cohorts of a `CohortComparison`, and how many it has."""

    key: str
    cohorts: tuple[CohortRate, ...]
    total: int
    has_judged_runs: bool


class RiskView(NamedTuple):
    """How well one agent's runs are ranked."""

    service: str
    agent: str
    failed: int
    good: int
    accuracy: Accuracy | None
    withheld: str | None
    goes_with_failure: list[str]


class GuidelineView(NamedTuple):
    """One of the judge's guidelines for an agent."""

    id: str
    service: str
    agent: str
    text: str


class Spread(NamedTuple):
    """The failing steps of some failed runs."""

    runs: int
    causes: int
    propagated: int


class Overview(NamedTuple):
    """All that the page shows of a period, but for the runs."""

    runs: int
    totals: Totals
    groups: tuple[FailureGroup, ...]
    alerts: list[AlertView]
    releases: tuple[ReleaseStart, ...]
    comparisons: list[ComparisonView]
    spread: Spread
    missed: int
    false_alarms: int
    troubled: int
    dimensions: list[DimensionView]
    unwatched: tuple[Unwatched, ...]
    risk: list[RiskView]


def overview(
    report: HistoryReport, runs: Sequence[Evaluation], models: Iterable[RiskModel], service: str | None = None
) -> Overview:
    """The overview of a report. `runs` are those in which the share of propagated failures is counted."""
    failed = [run for run in runs if run.verdict is TraceVerdict.FAILED and service in (None, run.service)]
    steps = Counter(step.verdict for run in failed for step in run.steps)
    spells = sorted(report.spells, key=lambda spell: (bool(spell.clearing), -spell.rise.reading.end_ns))
    titles = {each.id: each.group.title for each in report.failures}
    return Overview(
        runs=report.runs,
        totals=report.totals,
        groups=report.failures,
        alerts=[_alert(spell, titles) for spell in spells[:MAX_ALERTS]],
        releases=report.releases,
        comparisons=[
            ComparisonView(each.key, each.cohorts[:MAX_COHORTS], len(each.cohorts), each.has_judged_runs)
            for each in report.comparisons
        ],
        spread=Spread(len(failed), steps[StepVerdict.ROOT_CAUSE], steps[StepVerdict.PROPAGATED]),
        missed=report.missed_count,
        false_alarms=report.false_alarm_count,
        troubled=report.troubled_count,
        dimensions=[
            DimensionView(dimension.name, [_measure(each, report) for each in dimension.measures])
            for dimension in report.dimensions
        ],
        unwatched=report.unwatched[:_MAX_UNWATCHED],
        risk=[_risk(entry) for entry in agents_in_use(models) if service in (None, entry.service)],
    )


def _alert(spell: AlertSpell, titles: Mapping[str, str]) -> AlertView:
    """An alert as the page shows it. A problem may have been renamed since its alert rose."""
    rise, clearing = spell
    found, where = rise.regression, rise.subject._replace(service="")
    return AlertView(
        title=titles.get(found.group, found.title)
        if found
        else f"{rise.mode.label.capitalize()} in {str(where) or rise.subject}",
        service=rise.subject.service,
        group=found.group if found else None,
        release=found.release if found else None,
        model=found.model if found else None,
        rose_ns=rise.reading.end_ns,
        rise_detail=rise.reading.detail,
        cleared_ns=clearing.reading.end_ns if clearing else None,
        cleared_in=clearing.regression.cleared_in if clearing and clearing.regression else None,
        clearing_detail=clearing.reading.detail if clearing else None,
    )


def _measure(measure: Measure, report: HistoryReport) -> MeasureView:
    return MeasureView(
        name=f"{measure.mode} {measure.mode.label}",
        question=measure.question,
        status=measure.status,
        statistic=measure.statistic,
        threshold=measure.threshold,
        rule=measure.rule,
        needs=measure.needs,
        learns_from=measure.learns_from,
        plot=plot(measure, report.start_ns, report.end_ns) if measure.series else None,
        series=[
            SeriesView(
                each.subject, each.status, each.readings[-1].score, each.readings[-1].detail, n < LINES
            )
            for n, each in enumerate(measure.series)
        ],
    )


def _risk(entry: AgentModel) -> RiskView:
    raising = [in_words(feature) for feature, weight in entry.heaviest.items() if weight > 0]
    return RiskView(
        *(entry.service, entry.agent, entry.failed, entry.good, entry.accuracy, entry.withheld),
        raising[:_SHOWN_WEIGHTS],
    )
