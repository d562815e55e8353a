"""Writes an evaluation as its protobuf message. Field by field is twice as quick as by the descriptor."""

from typing import Any

from otel_paef.model.finding import Finding
from otel_paef.model.results import Decision, Evaluation, StepResult
from otel_paef.v1 import evaluation_pb2


def to_protobuf(run: Evaluation) -> bytes:
    message: Any = evaluation_pb2.Evaluation(
        trace_id=run.trace_id,
        top_span_id=run.top_span_id,
        service=run.service,
        agent=run.agent,
        start_ns=run.start_ns,
        end_ns=run.end_ns,
        complete=run.complete,
        verdict=run.verdict,
        basis=run.basis,
        summary=run.summary,
        root_cause=run.root_cause,
        suspect=run.suspect,
        score=run.score,
        cascade=run.cascade._asdict() if run.cascade else None,
        departure=run.departure,
        case=run.case,
        category=run.category,
        request=run.request,
        answer_shape=run.answer_shape,
        broken_context=run.broken_context,
        rule_errors=run.rule_errors or None,
        judge_chance=run.judge_chance,
        release=run.release,
        user=run.user,
        conversation=run.conversation,
        risk=run.risk,
        features=run.features._asdict() if run.features else None,
        judge_inclusion=run.judge_inclusion,
        judged_for_risk=run.judged_for_risk,
        turns_missing=run.turns_missing,
    )
    steps = message.steps
    for step in run.steps:
        _write_step(steps.add(), step)
    for decision in run.decisions:
        _add_decision(message.decisions, decision)
    for group in run.muted:
        message.muted.add(**dict(zip(group._fields[:9], group, strict=False)))
    for sign in run.signals:
        message.signals.add(**sign._asdict())
    data: bytes = message.SerializeToString()
    return data


def _write_step(message: Any, step: StepResult) -> None:
    message.span_id = step.span_id
    message.type = step.type
    message.name = step.name
    message.agent = step.agent
    message.start_ns = step.start_ns
    message.end_ns = step.end_ns
    message.verdict = step.verdict
    message.iteration = step.iteration
    message.model = step.model
    if step.score is not None:
        message.score = step.score
    if step.confidence is not None:
        message.confidence = step.confidence
    if step.confidence_source is not None:
        message.confidence_source = step.confidence_source
    if step.tool_state is not None:
        message.tool_state = step.tool_state
    if step.category is not None:
        message.category = step.category
    if step.evidence is not None:
        message.evidence = step.evidence
    if step.source is not None:
        message.source = step.source
    if step.root is not None:
        message.root = step.root
    if step.input_tokens is not None:
        message.input_tokens = step.input_tokens
    if step.output_tokens is not None:
        message.output_tokens = step.output_tokens
    if step.checks:
        message.checks.extend(step.checks)
    for source, evidence in step.depends_on:
        message.depends_on.add(source=source, evidence=evidence)
    for finding in step.findings:
        _add_finding(message.findings, finding)


def _add_finding(findings: Any, finding: Finding) -> None:
    findings.add(
        span_id=finding.span_id,
        rule=finding.rule,
        score=finding.score,
        category=finding.category,
        evidence=finding.evidence,
        title=finding.title,
        tool=finding.tool,
        argument=finding.argument,
        rests_on=finding.rests_on or None,
        impact=finding.impact,
        scored_as=finding.scored_as,
    )


def _add_decision(decisions: Any, decision: Decision) -> None:
    decisions.add(
        span_id=decision.span_id,
        surface=decision.surface,
        intent=decision.intent,
        decision=decision.decision,
        explanation=decision.explanation._asdict() if decision.explanation else None,
    )
