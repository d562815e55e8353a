"""Recovers what a judge said earlier about a run, from its annotated spans or from the history.

The rules can be run again for nothing and the judge cannot, so its findings stand until it is asked again.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from otel_paef.annotation.attributes import Attribute
from otel_paef.annotation.verdict_spans import VERDICT_SPAN
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.judge.steps import offered_tools, tool_of
from otel_paef.judge.titles import title
from otel_paef.model.checks import FROM_VERDICT_SPAN, read_checks
from otel_paef.model.finding import BROKEN, DOUBTFUL, FAULTY, JUDGE, SOUND, Finding, Impact
from otel_paef.model.group import GROUP_ID
from otel_paef.model.judgement import Judgement
from otel_paef.model.problem import MAX_REMEDY_CHARS, MAX_TITLE_CHARS, NamedProblem
from otel_paef.model.results import Evaluation
from otel_paef.model.step import Step
from otel_paef.model.vocabulary import Basis, Category, ConfidenceSource, StepType, StepVerdict
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.span import Span, decode_span

_ON_ANY_STEP = Attribute.STEP_VERDICT.key.encode()
_ON_A_PROBLEM = Attribute.PROBLEM_TITLE.key.encode()
_VERDICTS = {Attribute.STEP_VERDICT.key, Attribute.TRACE_VERDICT.key}
_FAILS_RUN = (StepVerdict.ROOT_CAUSE, StepVerdict.PROPAGATED)


def judgement_in_history(run: Evaluation, graph: StepGraph) -> Judgement | None:
    if run.basis is not Basis.JUDGE:
        return None
    findings = [finding for step in run.steps for finding in step.findings if finding.rule == JUDGE]
    return replace(
        _judgement(findings, run.judge_chance, run.judge_inclusion, graph),
        for_risk=run.judged_for_risk,
        as_suspect=run.judged_as_suspect,
        version=read_checks(run.checks).get(JUDGE, ""),
    )


def judgement_on_spans(records: Sequence[SpanRecord], graph: StepGraph, threshold: float) -> Judgement | None:
    """The judgement that a run's annotated spans show.

    `threshold` is the judge's, for a step on which a rule's failure hides what the judge found.
    """
    if not any(_ON_ANY_STEP in record.data for record in records):
        return None
    spans, corrected = _with_late_verdicts(records)
    top = next((span for span in spans if span.text(Attribute.BASIS.key) == Basis.JUDGE), None)
    chance, inclusion = (
        _number(top, attribute, 0, 1) if top else None
        for attribute in (Attribute.JUDGE_CHANCE, Attribute.JUDGE_INCLUSION)
    )
    offered, seems_failed = offered_tools(graph.steps), chance is not None and chance > threshold
    findings = []
    for span in spans:
        if span.span_id in graph and (
            finding := _finding(span, graph.step(span.span_id), offered, seems_failed)
        ):
            findings.append(finding)
    findings.sort(key=lambda finding: graph.position[graph.step(finding.span_id)])
    if not (top or findings):
        return None
    judgement = _judgement(findings, chance, inclusion or None, graph)
    is_late = top is not None and top.span_id in corrected
    return replace(judgement, version=FROM_VERDICT_SPAN) if is_late else judgement


def problem_on_spans(records: Sequence[SpanRecord], graph: StepGraph) -> NamedProblem | None:
    """The named problem that the run's root cause is marked with."""
    is_marked = any(_ON_A_PROBLEM in record.data for record in records)
    for span in _with_late_verdicts(records)[0] if is_marked else ():
        marks = Attribute.GROUP, Attribute.PROBLEM_TITLE, Attribute.PROBLEM_REMEDY
        group, name, remedy = (span.text(mark.key) or "" for mark in marks)
        if name and GROUP_ID.fullmatch(group) and span.span_id in graph:
            agent = graph.step(span.span_id).agent
            return NamedProblem(
                group, graph.service, agent, name[:MAX_TITLE_CHARS], remedy[:MAX_REMEDY_CHARS]
            )
    return None


def _with_late_verdicts(records: Sequence[SpanRecord]) -> tuple[list[Span], set[str]]:
    """The spans as their verdict spans leave them, and the ids of those that have one.

    Each span takes the attributes of its latest verdict span. One that was read back before has none.
    """
    spans = {span.span_id: span for span in map(decode_span, records)}
    verdicts = sorted((s for s in spans.values() if s.name == VERDICT_SPAN), key=lambda s: s.start_ns)
    for late in verdicts:
        del spans[late.span_id]
        if late.parent_id in spans and not _VERDICTS.isdisjoint(late.attributes):
            spans[late.parent_id].attributes = late.attributes
    return list(spans.values()), {late.parent_id for late in verdicts}


def _judgement(
    findings: Sequence[Finding], chance: float | None, inclusion: float | None, graph: StepGraph
) -> Judgement:
    """Makes a judgement of recovered findings.

    `findings` are in the order of their steps. The first that fails the run was the judge's main one.
    """
    failing = [finding for finding in findings if finding.score <= FAULTY and finding.impact is Impact.RUN]
    main_first = dict.fromkeys((*failing[:1], *findings))
    kept = tuple(finding for finding in main_first if finding.span_id in graph)
    return Judgement(kept, chance, 0.0 if failing else 1.0, inclusion)


def _finding(span: Span, step: Step, offered: Container[str], seems_failed: bool) -> Finding | None:
    """The judge's finding on an annotated span.

    A span describes only the finding that failed it. Of any other, it has just the check and a score.
    """
    checks = (span.text(Attribute.CHECKS.key) or "").split(",")
    if JUDGE not in checks and span.text(Attribute.CONFIDENCE_SOURCE.key) != ConfidenceSource.JUDGE:
        return None
    score, verdict = _number(span, Attribute.STEP_SCORE, BROKEN, SOUND), span.text(Attribute.STEP_VERDICT.key)
    category, evidence = Category.UNCLASSIFIED, "The judge faulted this step."
    if span.text(Attribute.FAILURE_CHECK.key) == JUDGE:
        category = _member(Category, span, Attribute.CATEGORY) or category
        evidence, score = span.text(Attribute.EVIDENCE.key) or evidence, score or FAULTY
        is_unsettled = verdict == StepVerdict.UNKNOWN
        fails_run = verdict in _FAILS_RUN or (is_unsettled and seems_failed)
        impact = Impact.RUN if fails_run else Impact.ATTEMPT if is_unsettled else Impact.STEP
    elif JUDGE not in checks:
        score, impact = SOUND, Impact.STEP
    elif verdict in _FAILS_RUN and seems_failed:
        score, impact = FAULTY, Impact.RUN
    else:
        score, impact = max(score or DOUBTFUL, DOUBTFUL), Impact.RUN
    tool = tool_of(step, offered)
    return Finding(
        step.span_id,
        JUDGE,
        score,
        category,
        evidence,
        title(category, tool),
        tool,
        impact=impact,
        scored_as=_member(StepType, span, Attribute.STEP_TYPE),
        reasoning=span.text(Attribute.JUDGE_REASONING.key),
    )


def _member(words: type[Category | StepType], span: Span, attribute: Attribute) -> Any:
    return next((word for word in words if word == span.text(attribute.key)), None)


def _number(span: Span, attribute: Attribute, lowest: float, highest: float) -> float | None:
    """An attribute as a number. Some backends export every attribute as text."""
    try:
        number = float(span.attributes[attribute.key])
    except (KeyError, TypeError, ValueError):
        return None
    return number if lowest <= number <= highest else None
