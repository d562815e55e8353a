"""A report as the page's script reads it, without its runs. Times are milliseconds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepVerdict, TraceVerdict
from otel_paef.reports.html.plots import LINES, plot
from otel_paef.reports.legible import legible
from otel_paef.reports.risk import risk_json
from otel_paef.risk.model import RiskModel
from otel_paef.store.report import AlertSpell, FailureGroup, HistoryReport, Measure

Json = dict[str, Any]
MAX_ALERTS = 200


def overview(report: HistoryReport, runs: Sequence[Evaluation], models: Iterable[RiskModel]) -> Json:
    """`runs` are those in which the share of propagated failures is counted."""
    failed = [run for run in runs if run.verdict is TraceVerdict.FAILED]
    steps = Counter(step.verdict for run in failed for step in run.steps)
    spells = sorted(report.spells, key=lambda spell: (bool(spell.clearing), -spell.rise.reading.end_ns))
    found: Json = _legible(
        {
            "runs": report.runs,
            "verdicts": report.verdicts,
            "judged": report.judged,
            "failureRate": report.failure_rate and report.failure_rate._asdict(),
            "start": _time(report.start_ns),
            "end": _time(report.end_ns),
            "spread": {
                "runs": len(failed),
                "causes": steps[StepVerdict.ROOT_CAUSE],
                "propagated": steps[StepVerdict.PROPAGATED],
            },
            "releases": [
                {"service": service, "name": name, "start": _time(first_ns)}
                for service, name, first_ns in report.releases
            ],
            "alerts": [_alert(spell) for spell in spells[:MAX_ALERTS]],
            "missed": report.missed_count,
            "troubled": report.troubled_count,
            "unwatched": [
                {"name": str(subject), "count": count, "unit": "call" if subject.tool else "run"}
                for subject, count, _ in report.unwatched
            ],
            "risk": risk_json(models),
            "dimensions": [
                {"name": dimension.name, "measures": [_measure(each, report) for each in dimension.measures]}
                for dimension in report.dimensions
            ],
        }
    )
    return found | {"groups": [group_view(group) for group in report.failures]}


def group_view(found: FailureGroup) -> Json:
    view: Json = _legible(
        {
            **found.group._asdict(),
            "id": found.id,
            "state": found.state,
            "first": _time(found.first_ns),
            "last": _time(found.last_ns),
            "runs": found.runs,
            "agentRuns": found.agent_runs,
            "rate": found.rate.value if found.rate else 0,
            "isFailure": found.group.is_failure,
            "users": found.users,
            "tokens": found.tokens,
            "releases": [each._asdict() for each in found.releases],
            "models": [each._asdict() for each in found.models],
            "trend": [(_time(point.start_ns), point.runs, point.failed, point.rate) for point in found.trend],
        }
    )
    return view


def _alert(spell: AlertSpell) -> Json:
    rise, clearing = spell
    regression = rise.regression
    return {
        "title": regression.title if regression else f"{rise.mode.label.capitalize()} in {rise.subject}",
        "group": regression and regression.group,
        "release": regression and regression.release,
        "model": regression and regression.model,
        "rose": _time(rise.reading.end_ns),
        "riseDetail": rise.reading.detail,
        "cleared": clearing and _time(clearing.reading.end_ns),
        "clearedIn": clearing and clearing.regression and clearing.regression.cleared_in,
        "clearingDetail": clearing and clearing.reading.detail,
    }


def _measure(measure: Measure, report: HistoryReport) -> Json:
    return {
        "name": f"{measure.mode} {measure.mode.label}",
        "question": measure.question,
        "status": measure.status,
        "statistic": measure.statistic,
        "threshold": measure.threshold,
        "rule": measure.rule,
        "needs": measure.needs,
        "learnsFrom": measure.learns_from,
        "plot": plot(measure, report.start_ns, report.end_ns)._asdict() if measure.series else None,
        "series": [
            {
                "name": str(series.subject),
                "status": series.status,
                "score": series.readings[-1].score,
                "detail": series.readings[-1].detail,
                "drawn": position < LINES,
            }
            for position, series in enumerate(measure.series)
        ],
    }


def _time(nanoseconds: int | None) -> int | None:
    return None if nanoseconds is None else nanoseconds // 10**6


def _legible(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _legible(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_legible, value))
    return legible(value) if isinstance(value, str) else value
