"""The history as JSON: the whole report, and the parts that commands and the API give by themselves."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from otel_paef.common.times import timestamp
from otel_paef.measures.rates import Rate
from otel_paef.measures.readings import Subject
from otel_paef.model.finding import JUDGE
from otel_paef.model.group import UNFINISHED, UNKNOWN
from otel_paef.reports.cohorts import stand_out_json
from otel_paef.reports.conversations import conversation_json
from otel_paef.reports.risk import risk_json
from otel_paef.reports.run_json import run_json
from otel_paef.reports.teaching import thresholds_json
from otel_paef.risk.model import RiskModel
from otel_paef.store.report import (
    AlertSpell,
    FailureGroup,
    HistoryReport,
    Measure,
    Slice,
    StoredRun,
    Totals,
    TrendPoint,
    Turns,
)

VERSION = 1
_KINDS = {UNFINISHED: "unfinished", UNKNOWN: "unknown"}


def report_json(report: HistoryReport, risk_models: Iterable[RiskModel]) -> dict[str, Any]:
    return {
        "version": VERSION,
        **totals_json(report.totals),
        "failures": [group_json(group) for group in report.failures],
        "cohort_keys": report.cohort_keys,
        "alerts": _rises_and_clearings(report),
        "missed": {"runs": report.missed_count, "latest": [run_summary_json(run) for run in report.missed]},
        "false_alarms": {
            "runs": report.false_alarm_count,
            "latest": [run_summary_json(run) for run in report.false_alarms],
        },
        "to_review": [run_summary_json(run) for run in report.to_review],
        "fitted_thresholds": thresholds_json(report.fitted_thresholds),
        "troubled": {
            "conversations": report.troubled_count,
            "latest": list(map(conversation_json, report.troubled)),
        },
        "unwatched": unwatched_json(report),
        "dimensions": [
            {"name": dimension.name, "measures": list(map(_measure, dimension.measures))}
            for dimension in report.dimensions
        ],
        "risk": risk_json(risk_models),
    }


def totals_json(totals: Totals) -> dict[str, Any]:
    return {
        "runs": sum(totals.verdicts.values()),
        "verdicts": totals.verdicts,
        "judged": totals.judged,
        "failure_rate": rate_json(totals.failure_rate),
        "spent": {name: each.as_json() for name, each in totals.spent._asdict().items() if each.tokens},
        "first_run": None if totals.start_ns is None else timestamp(totals.start_ns),
        "last_run": None if totals.end_ns is None else timestamp(totals.end_ns),
    }


def rate_json(rate: Rate | None) -> dict[str, float] | None:
    return rate and rate._asdict()


def group_json(found: FailureGroup) -> dict[str, Any]:
    group = found.group
    return {
        "group": found.id,
        "title": group.title,
        "named": group.is_named,
        "remedy": group.remedy or None,
        "kind": _KINDS.get(group.rule, "failed"),
        "state": found.state,
        "fixed_in": found.fixed_in,
        "runs": found.runs,
        "agent_runs": found.agent_runs,
        "rate": rate_json(found.rate),
        "users": found.users,
        "tokens": found.tokens,
        **found.cost.as_json(),
        "stands_out": list(map(stand_out_json, found.stands_out)),
        "first_seen": timestamp(found.first_ns),
        "last_seen": timestamp(found.last_ns),
        "last_ns": found.last_ns,
        "service": group.service,
        "agent": group.agent,
        "rule": group.rule if group.is_failure else "",
        "category": group.category,
        "step_type": group.step_type,
        "step_name": group.tool,
        "argument": group.argument,
        "evidence": group.evidence,
        "trace_ids": found.trace_ids,
        "releases": [{"release": each.name, **_counts(each, found)} for each in found.releases],
        "models": [{"model": each.name, **_counts(each, found)} for each in found.models],
        "release_impact": [
            {"release": each.name, "users": each.users, "tokens": each.tokens}
            for each in found.releases
            if each.failed
        ],
        "trend": [{"start": timestamp(point.start_ns), **_counts(point, found)} for point in found.trend],
    }


def _counts(part: Slice | TrendPoint, found: FailureGroup) -> dict[str, Any]:
    """Failed and checked runs, with their rate.

    Judged runs are weighted, so their rate does not follow from the counts.
    """
    return {"runs": part.runs, "failed": part.failed} | (
        {"rate": part.rate} if found.group.rule == JUDGE else {}
    )


def spell_json(spell: AlertSpell) -> dict[str, Any]:
    """The alert's rise, with `cleared`: the time at which it cleared, or null while it is up."""
    rise, clearing = spell
    ending = {"cleared": timestamp(clearing.reading.end_ns) if clearing else None}
    if clearing and clearing.regression:
        ending["cleared_in"] = clearing.regression.cleared_in
    return rise.to_json() | ending


def _rises_and_clearings(report: HistoryReport) -> list[dict[str, Any]]:
    rises = [spell_json(spell) for spell in report.spells]
    clearings = [spell.clearing.to_json() for spell in report.spells if spell.clearing]
    return sorted(rises + clearings, key=lambda change: change["time"])


def trace_json(runs: Iterable[StoredRun], turns: Turns) -> dict[str, Any]:
    return {
        "runs": list(map(_stored_run, runs)),
        "conversation": conversation_json(turns) if turns else None,
    }


def _stored_run(stored: StoredRun) -> dict[str, Any]:
    said = {
        "label": stored.label,
        "label_root_causes": list(stored.labelled_root_causes) or None,
        "label_note": stored.note,
        "correctness": stored.correctness,
    }
    return run_json(stored.evaluation) | {name: value for name, value in said.items() if value is not None}


def run_summary_json(stored: StoredRun) -> dict[str, Any]:
    """A run without its steps."""
    return {name: value for name, value in _stored_run(stored).items() if name != "steps"}


def unwatched_json(report: HistoryReport) -> list[dict[str, Any]]:
    return [
        {**_names(subject), "observations": observations, "last_seen": timestamp(last_ns)}
        for subject, observations, last_ns in report.unwatched
    ]


def _names(subject: Subject) -> dict[str, str]:
    return {name: value for name, value in subject._asdict().items() if value}


def _measure(measure: Measure) -> dict[str, Any]:
    return {
        "mode": measure.mode.value,
        "name": measure.mode.label,
        "question": measure.question,
        "status": measure.status,
        "statistic": measure.statistic,
        "threshold": measure.threshold,
        "flagged_when": measure.rule,
        **({} if measure.series else {"needs": measure.needs}),
        "series": [
            {
                **_names(series.subject),
                "status": series.status,
                "readings": [asdict(reading) for reading in series.readings],
            }
            for series in measure.series
        ],
    }
