"""The third stage: from a graph and its findings to the evaluation of the run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.common.hashing import keyed_hash
from otel_paef.common.text import counted
from otel_paef.measures.cascade import cascade
from otel_paef.measures.explanation import explanation
from otel_paef.model.finding import JUDGE, SOUND, Finding
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Cascade, Decision, Evaluation, StepResult
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import Basis, StepVerdict, TraceVerdict
from otel_paef.rules.workflows import departure
from otel_paef.verdicts.blame import Blame, StepScore, assign_blame, main_root_cause, score_step
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.judgement import judges_findings
from otel_paef.verdicts.policy import Ruling
from otel_paef.verdicts.scores import confidence, workflow_score
from otel_paef.verdicts.settings import Context
from otel_paef.verdicts.suspect import likeliest_culprit

_DIGITS = 4
_STARTS_NO_CASCADE = (StepVerdict.RECOVERED, StepVerdict.UNKNOWN)


def decide(inspection: Inspection, context: Context, judgement: Judgement | None = None) -> Evaluation:
    graph, settings = inspection.graph, context.settings
    judged = judges_findings(judgement, graph)
    findings: dict[str, list[Finding]] = {}
    for finding in (*inspection.findings, *judged):
        findings.setdefault(finding.span_id, []).append(finding)
    scores = {s: score_step(s, findings.get(s.span_id, ()), inspection, settings) for s in graph.steps}
    origin = graph.step(judged[0].span_id) if judgement and judgement.fails_run else None
    blame = assign_blame(graph, scores, origin)
    steps = tuple(
        _step_result(step, inspection, scores[step], blame[step], findings.get(step.span_id, ()), context)
        for step in graph.steps
        if not step.earlier
    )
    root = (origin and blame[origin].root) or main_root_cause(blame)
    verdict = _trace_verdict(root, blame, scores, graph.complete and not inspection.lacks_what_left)
    score = workflow_score(graph, {step: found.score for step, found in scores.items()})
    hints = inspection.hints.values()

    def hashed(text: str | None) -> str | None:
        return keyed_hash(context.key, text) if text else None

    return Evaluation(
        trace_id=graph.trace_id,
        top_span_id=inspection.top_span_id,
        service=graph.service,
        agent=graph.agent,
        start_ns=inspection.start_ns,
        end_ns=inspection.end_ns,
        complete=graph.complete,
        verdict=verdict,
        basis=Basis.JUDGE if judgement else Basis.CONTENT if graph.has_content else Basis.STRUCTURE,
        summary=_summary(verdict, root, scores, blame, graph.complete),
        steps=steps,
        root_cause=root.span_id if root else None,
        suspect=(root or likeliest_culprit(inspection, scores)).span_id,
        score=score and round(score, _DIGITS),
        cascade=_cascade(graph, steps, settings.cascade_threshold),
        departure=departure(graph, settings),
        case=next((hint.case for hint in hints if hint.case), None),
        category=hashed(next((hint.category for hint in hints if hint.category), None)),
        request=hashed(" ".join((graph.request or "").casefold().split())),
        answer_shape=hashed(inspection.answer_wording),
        decisions=tuple(_decisions(inspection, context.key)),
        rule_errors=inspection.rule_errors,
        rule_audit=inspection.rule_audit,
        broken_context=inspection.broken_context,
        judge_chance=judgement.chance if judgement else None,
        judge_inclusion=judgement.inclusion if judgement else None,
        judged_for_risk=bool(judgement and judgement.for_risk),
        features=inspection.features,
        risk=inspection.risk,
        release=inspection.identity.release,
        user=hashed(inspection.identity.user),
        conversation=hashed(inspection.identity.conversation),
        signals=inspection.signals,
        turns_missing=inspection.turns_missing,
    )


def _step_result(
    step: Step,
    inspection: Inspection,
    found: StepScore,
    blame: Blame,
    findings: Sequence[Finding],
    context: Context,
) -> StepResult:
    tool = inspection.tools.get(step.span_id)
    sure = confidence(step, found, findings, context.settings.cascade_threshold)
    return StepResult(
        span_id=step.span_id,
        type=found.type,
        name=tool.name if tool else step.name if step.kind is not Kind.OTHER else "",
        agent=step.agent,
        start_ns=step.start_ns,
        end_ns=step.end_ns,
        verdict=blame.verdict,
        depends_on=inspection.graph.edges_into(step),
        iteration=inspection.graph.iterations[step],
        score=found.score,
        confidence=round(sure[0], _DIGITS) if sure else None,
        confidence_source=sure[1] if sure else None,
        tool_state=tool.state if tool else None,
        category=found.failure.category if found.failure else None,
        evidence=found.failure.evidence if found.failure else None,
        source=blame.source.span_id if blame.source else None,
        root=blame.root.span_id if blame.source and blame.root else None,
        checks=tuple({f.rule: None for f in findings if f.rule != JUDGE or f.score < SOUND})
        if findings
        else (),
        findings=_stored_findings(findings, found.failure) if findings else (),
        filled_fields=tool.filled_fields if tool else None,
        model=step.model,
        input_tokens=step.input_tokens,
        output_tokens=step.output_tokens,
    )


def _stored_findings(findings: Sequence[Finding], failure: Finding | None) -> tuple[Finding, ...]:
    faults = sorted(
        (f for f in findings if f.rule != JUDGE or f.score < SOUND),
        key=lambda finding: finding is not failure,
    )
    return tuple(dict.fromkeys(replace(f, reasoning=None) if f.reasoning else f for f in faults))


def _cascade(graph: StepGraph, steps: Sequence[StepResult], threshold: float) -> Cascade | None:
    confidences = {step.span_id: step.confidence for step in steps if step.confidence is not None}
    harmless = {s.span_id for s in steps if s.verdict in _STARTS_NO_CASCADE}
    return cascade(confidences, graph.children, threshold, harmless)


def _trace_verdict(
    root: Step | None, blame: Mapping[Step, Blame], scores: Mapping[Step, StepScore], complete: bool
) -> TraceVerdict:
    verdicts = {found.verdict for found in blame.values()}
    if root:
        return TraceVerdict.FAILED
    if not complete or verdicts == {StepVerdict.UNKNOWN} or _unclear_step(scores):
        return TraceVerdict.UNKNOWN
    return TraceVerdict.RECOVERED if StepVerdict.RECOVERED in verdicts else TraceVerdict.OK


def _unclear_step(scores: Mapping[Step, StepScore]) -> Step | None:
    return next((step for step, found in scores.items() if found.ruling is Ruling.UNKNOWN), None)


def _summary(
    verdict: TraceVerdict,
    root: Step | None,
    scores: Mapping[Step, StepScore],
    blame: Mapping[Step, Blame],
    whole: bool,
) -> str:
    steps = counted(len(blame), "step")
    if root and (failure := scores[root].failure):
        followers = sum(found.root is root for found in blame.values()) - 1
        spread = f" and {counted(followers, 'later step')} inherited it" if followers else ""
        cause = failure.evidence[0].lower() + failure.evidence[1:]
        return f"Step {root.span_id} ({scores[root].type}) failed{spread}: {cause}"
    if verdict is TraceVerdict.RECOVERED:
        recovered = sum(found.verdict is StepVerdict.RECOVERED for found in blame.values())
        return f"{recovered} of {steps} went wrong, and the run carried on."
    if verdict is TraceVerdict.OK:
        return f"No fault was found in {steps}."
    if whole and (unclear := _unclear_step(scores)):
        return f"Step {unclear.span_id} went wrong, and nothing shows whether the reply allows for that."
    return (
        "The telemetry does not say how the run ended."
        if whole
        else f"Only {steps} of the run could be seen."
    )


def _decisions(inspection: Inspection, key: bytes) -> Iterator[Decision]:
    for span_id, hints in inspection.hints.items():
        explained = (
            explanation(hints.attributions, hints.impacts) if hints.attributions and hints.impacts else None
        )
        if explained or hints.surface or hints.intent or hints.decision:
            intent, decision = (text and keyed_hash(key, text) for text in (hints.intent, hints.decision))
            yield Decision(span_id, hints.surface, intent, decision, explained)
