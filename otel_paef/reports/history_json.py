"""A report on the history as one JSON object."""

from dataclasses import asdict
from typing import Any

from otel_paef.measures.readings import timestamp
from otel_paef.store.report import Measure, Report

VERSION = 1


def report_json(report: Report) -> dict[str, Any]:
    return {
        "version": VERSION,
        "runs": report.runs,
        "verdicts": report.verdicts,
        "first_run": None if report.start_ns is None else timestamp(report.start_ns),
        "last_run": None if report.end_ns is None else timestamp(report.end_ns),
        "failures": [asdict(group) for group in report.failures],
        "alerts": [alert.to_json() for alert in report.alerts],
        "dimensions": dimensions_json(report),
    }


def dimensions_json(report: Report) -> list[dict[str, Any]]:
    return [{"name": d.name, "measures": [_measure(m) for m in d.measures]} for d in report.dimensions]


def _measure(measure: Measure) -> dict[str, Any]:
    return {
        "mode": measure.mode.value,
        "name": measure.mode.label,
        "status": measure.status,
        "statistic": measure.statistic,
        "threshold": measure.threshold,
        "flagged_when": measure.rule,
        **({} if measure.series else {"needs": measure.needs}),
        "series": [
            {
                **{name: value for name, value in series.subject._asdict().items() if value},
                "status": series.status,
                "readings": [asdict(reading) for reading in series.readings],
            }
            for series in measure.series
        ],
    }
