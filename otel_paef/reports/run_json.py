"""One run's evaluation as a JSON object."""

from typing import Any

from otel_paef.common.times import timestamp
from otel_paef.model.finding import Finding
from otel_paef.model.grouping import failure_groups, root_cause_groups
from otel_paef.model.results import Evaluation, StepResult


def run_json(run: Evaluation) -> dict[str, Any]:
    groups = {span_id: group.id for span_id, group in root_cause_groups(run).items()}
    return _measured(
        trace_id=run.trace_id,
        top_span_id=run.top_span_id,
        service=run.service,
        agent=run.agent,
        release=run.release,
        case=run.case,
        start=timestamp(run.start_ns),
        end=timestamp(run.end_ns),
        complete=run.complete,
        verdict=run.verdict,
        basis=run.basis,
        summary=run.summary,
        root_cause=run.root_cause,
        suspect=run.suspect,
        score=run.score,
        judge_chance=run.judge_chance,
        judge_inclusion=run.judge_inclusion,
        risk=run.risk,
        tokens=run.tokens,
        conversation=run.conversation,
        signals=signs_json(run) or None,
        turns_missing=run.turns_missing or None,
        groups=list(failure_groups(run)) or None,
        muted_groups=[group.id for group in run.muted] or None,
        cascade=run.cascade._asdict() if run.cascade else None,
        departure=run.departure,
        rule_errors=list(run.rule_errors) or None,
        steps=[_step_json(step, groups.get(step.span_id)) for step in run.steps],
    )


def signs_json(run: Evaluation) -> list[dict[str, Any]]:
    return [_measured(**sign._asdict()) for sign in run.signals]


def _step_json(step: StepResult, group: str | None) -> dict[str, Any]:
    return _measured(
        span_id=step.span_id,
        type=step.type,
        name=step.name,
        agent=step.agent,
        verdict=step.verdict,
        depends_on=[{"span_id": edge.source, "evidence": edge.evidence} for edge in step.depends_on],
        iteration=step.iteration,
        score=step.score,
        confidence=step.confidence,
        confidence_source=step.confidence_source,
        tool_state=step.tool_state,
        category=step.category,
        evidence=step.evidence,
        source=step.source,
        root=step.root,
        group=group,
        check=step.failure.rule if step.failure else None,
        findings=[_finding_json(finding) for finding in step.findings] or None,
    )


def _finding_json(finding: Finding) -> dict[str, Any]:
    return _measured(
        rule=finding.rule,
        score=finding.score,
        category=finding.category,
        impact=finding.impact,
        title=finding.title or None,
        evidence=finding.evidence,
        tool=finding.tool or None,
        argument=finding.argument or None,
        rests_on=list(finding.rests_on),
    )


def _measured(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
