"""The history as JSON: the whole report, and the parts that commands and the API give by themselves."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from otel_paef.common.times import timestamp
from otel_paef.measures.readings import Subject
from otel_paef.reports.conversations import conversation_json
from otel_paef.reports.risk import risk_json
from otel_paef.reports.run_json import run_json
from otel_paef.risk.model import RiskModel
from otel_paef.store.report import AlertSpell, FailureGroup, HistoryReport, Measure, Slice, StoredRun, Turns

VERSION = 1


def report_json(report: HistoryReport, risk_models: Iterable[RiskModel]) -> dict[str, Any]:
    return {
        "version": VERSION,
        **totals_json(report.verdicts, report.start_ns, report.end_ns),
        "failures": [group_json(group) for group in report.failures],
        "alerts": _rises_and_clearings(report),
        "missed": {"runs": report.missed_count, "latest": [run_summary_json(run) for run in report.missed]},
        "to_review": [run_summary_json(run) for run in report.to_review],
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


def totals_json(verdicts: dict[str, int], start_ns: int | None, end_ns: int | None) -> dict[str, Any]:
    return {
        "runs": sum(verdicts.values()),
        "verdicts": verdicts,
        "first_run": None if start_ns is None else timestamp(start_ns),
        "last_run": None if end_ns is None else timestamp(end_ns),
    }


def group_json(found: FailureGroup) -> dict[str, Any]:
    group = found.group
    return {
        "group": found.id,
        "title": group.title,
        "state": found.state,
        "runs": found.runs,
        "agent_runs": found.agent_runs,
        "users": found.users,
        "tokens": found.tokens,
        "first_seen": timestamp(found.first_ns),
        "last_seen": timestamp(found.last_ns),
        "last_ns": found.last_ns,
        "service": group.service,
        "agent": group.agent,
        "rule": group.rule,
        "category": group.category,
        "step_type": group.step_type,
        "step_name": group.tool,
        "argument": group.argument,
        "evidence": group.evidence,
        "trace_ids": found.trace_ids,
        "releases": [_rate("release", each) for each in found.releases],
        "models": [_rate("model", each) for each in found.models],
        "release_impact": [
            {"release": each.name, "users": each.users, "tokens": each.tokens}
            for each in found.releases
            if each.failed
        ],
        "trend": [{"start": timestamp(p.start_ns), "runs": p.runs, "failed": p.failed} for p in found.trend],
    }


def _rate(kind: str, part: Slice) -> dict[str, Any]:
    return {kind: part.name, "runs": part.runs, "failed": part.failed}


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
    said = {"label": stored.label, "correctness": stored.correctness}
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
