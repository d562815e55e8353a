"""The third stage: from a graph and its findings to the evaluation of the run."""

from collections.abc import Iterator, Mapping, Sequence

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.common.hashing import keyed_hash
from otel_paef.common.text import counted, folded
from otel_paef.measures.cascade import cascade
from otel_paef.measures.explanation import explanation
from otel_paef.model.finding import JUDGE, SOUND, Finding
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Cascade, Decision, Evaluation, StepResult
from otel_paef.model.step import Hints, Kind, Step
from otel_paef.model.vocabulary import Basis, StepVerdict, TraceVerdict
from otel_paef.rules.workflows import departure
from otel_paef.verdicts.blame import Blame, StepScore, assign_blame, main_root_cause, score_steps
from otel_paef.verdicts.checks import checks_of
from otel_paef.verdicts.inspection import Inspection, Progress
from otel_paef.verdicts.judgement import judges_findings
from otel_paef.verdicts.policy import Ruling
from otel_paef.verdicts.scores import confidence, workflow_score
from otel_paef.verdicts.settings import Context
from otel_paef.verdicts.suspect import likeliest_culprit

_STARTS_NO_CASCADE = (StepVerdict.RECOVERED, StepVerdict.UNKNOWN)


def decide(inspection: Inspection, context: Context, judgement: Judgement | None = None) -> Evaluation:
    graph, settings = inspection.graph, context.settings
    judged = judges_findings(judgement, graph)
    findings: dict[str, list[Finding]] = {}
    for finding in (*inspection.findings, *judged):
        findings.setdefault(finding.span_id, []).append(finding)
    scores = score_steps(findings, inspection, settings)
    origin = graph.step(judged[0].span_id) if judgement and judgement.fails_run else None
    blame = assign_blame(graph, scores, origin)
    steps = [
        _step_result(step, inspection, found, blame[step], findings.get(step.span_id, ()), context)
        for step, found in scores.items()
    ]
    root = (origin and blame[origin].root) or main_root_cause(blame)
    verdict = TraceVerdict.FAILED if root else _verdict_without_root_cause(blame, scores, graph.complete)
    evaluation = Evaluation(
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
        steps=tuple(steps),
    )
    evaluation.root_cause = root.span_id if root else None
    evaluation.suspect = (root or likeliest_culprit(inspection, scores)).span_id
    evaluation.score = workflow_score(graph, scores)
    evaluation.cascade = _cascade(graph, steps, settings.cascade_threshold)
    evaluation.departure = departure(graph, settings)
    _add_inspected(evaluation, inspection, context.key)
    if inspection.hints:
        _add_hinted(evaluation, inspection.hints, context.key)
    if judgement:
        evaluation.judge_chance, evaluation.judge_inclusion = judgement.chance, judgement.inclusion
        evaluation.judged_for_risk, evaluation.judged_as_suspect = judgement.for_risk, judgement.as_suspect
    evaluation.checks = checks_of(inspection, settings, judgement)
    return evaluation


def _add_inspected(evaluation: Evaluation, inspection: Inspection, key: bytes) -> None:
    """Adds to the evaluation what needs no deciding. Content is hashed."""
    evaluation.release, user, conversation, dimensions = inspection.identity
    evaluation.dimensions = dict(dimensions)
    evaluation.user, evaluation.conversation = _hashed(key, user), _hashed(key, conversation)
    evaluation.request = _hashed(key, folded(inspection.graph.request or ""))
    evaluation.answer_shape = _hashed(key, inspection.answer_wording)
    evaluation.rule_errors, evaluation.rule_audit = tuple(inspection.rule_errors), inspection.rule_audit
    evaluation.unfinished = inspection.progress is Progress.OPEN
    evaluation.broken_context = inspection.broken_context
    evaluation.features, evaluation.risk = inspection.features, inspection.risk
    evaluation.signals, evaluation.turns_missing = inspection.signals, inspection.turns_missing


def _add_hinted(evaluation: Evaluation, hints: Mapping[str, Hints], key: bytes) -> None:
    evaluation.case = next((hint.case for hint in hints.values() if hint.case), None)
    category = next((hint.category for hint in hints.values() if hint.category), None)
    evaluation.category = _hashed(key, category)
    evaluation.decisions = tuple(_decisions(hints, key))


def _hashed(key: bytes, text: str | None) -> str | None:
    return keyed_hash(key, text) if text else None


def _step_result(
    step: Step,
    inspection: Inspection,
    found: StepScore,
    blame: Blame,
    findings: Sequence[Finding],
    context: Context,
) -> StepResult:
    graph = inspection.graph
    name = step.name if step.kind is not Kind.OTHER else ""
    result = StepResult(step.span_id, found.type, name, step.agent, step.start_ns, step.end_ns, blame.verdict)
    result.depends_on, result.iteration = graph.edges_into(step), graph.iterations[step]
    result.score, result.model = found.score, step.model
    result.input_tokens, result.output_tokens = step.input_tokens, step.output_tokens
    result.cache_read_tokens, result.cache_write_tokens = step.cache_read_tokens, step.cache_write_tokens
    threshold = context.settings.cascade_threshold
    result.confidence, result.confidence_source = confidence(step, found, findings, threshold)
    if tool := inspection.tools.get(step.span_id):
        result.name, result.tool_state, result.filled_fields = tool
    else:
        result.spanless_tools = inspection.spanless_tools.get(step.span_id, ())
    if findings:
        faults = [finding for finding in findings if finding.rule != JUDGE or finding.score < SOUND]
        result.checks = tuple({finding.rule: None for finding in faults})
        result.findings = _stored_findings(faults, found.failure)
        if found.failure:
            result.category, result.evidence = found.failure.category, found.failure.evidence
        if blame.source:
            result.source, result.root = blame.source.span_id, blame.root.span_id if blame.root else None
    return result


def _stored_findings(faults: Sequence[Finding], failure: Finding | None) -> tuple[Finding, ...]:
    """A step's findings to store: the failure first, and each only once."""
    ordered = [failure, *faults] if failure else faults
    return tuple({f._replace(reasoning=None) if f.reasoning else f: None for f in ordered})


def _cascade(graph: StepGraph, steps: Sequence[StepResult], threshold: float) -> Cascade | None:
    confidences, harmless = {}, set()
    for step in steps:
        if step.confidence is not None:
            confidences[step.span_id] = step.confidence
        if step.verdict in _STARTS_NO_CASCADE:
            harmless.add(step.span_id)
    return cascade(confidences, graph.children, threshold, harmless)


def _verdict_without_root_cause(
    blame: Mapping[Step, Blame], scores: Mapping[Step, StepScore], is_whole: bool
) -> TraceVerdict:
    verdicts = {found.verdict for found in blame.values()}
    if not is_whole or (StepVerdict.UNKNOWN in verdicts and (len(verdicts) == 1 or _unclear_step(scores))):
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
        return f"Step {unclear.span_id} went wrong, and it is unclear whether that affected the reply."
    return (
        "The telemetry does not say how the run ended."
        if whole
        else f"Only {steps} of the run could be seen."
    )


def _decisions(by_span: Mapping[str, Hints], key: bytes) -> Iterator[Decision]:
    for span_id, hints in by_span.items():
        explained = (
            explanation(hints.attributions, hints.impacts) if hints.attributions and hints.impacts else None
        )
        if explained or hints.surface or hints.intent or hints.decision:
            intent, decision = (text and keyed_hash(key, text) for text in (hints.intent, hints.decision))
            yield Decision(span_id, hints.surface, intent, decision, explained)
