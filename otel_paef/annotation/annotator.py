"""Writes an evaluation onto spans.

Protobuf merges concatenated messages, so our attributes are appended to a span's original bytes. The span
is decoded again only when it already holds some of our keys.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.annotation.attributes import MAX_DEPENDENCIES, MAX_VALUE_BYTES, OUTPUT_KEYS, Attribute
from otel_paef.common.text import counted
from otel_paef.model.finding import Finding
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.results import Cascade, Edge, Evaluation, StepResult
from otel_paef.model.vocabulary import SpanRole, StepType, TraceVerdict
from otel_paef.otlp.records import SpanRecord
from otel_paef.verdicts.inspection import Inspection

Value = str | bool | int | float | tuple[str, ...]
Pairs = Iterable[tuple[Attribute, Value | None]]
_ANY_ID = "<the id of span>"


def annotate(
    records: Sequence[SpanRecord], inspection: Inspection, added: Mapping[str, bytes], start: int = 0
) -> list[SpanRecord]:
    """The records from `start` on, each with its role and what is `added` for its span id."""
    annotated, roles = [], inspection.roles
    for index, (trace_id, own_id, parent_id, flags, origin, data) in enumerate(records[start:], start):
        span_id = own_id.hex()
        if index in inspection.marked:
            data = without_our_keys(data)
        if index not in inspection.superseded:
            data += _ROLES[roles[span_id]] + added.get(span_id, b"")
        elif span_id in roles:  # A verdict span that is read back has none.
            data += _ROLES[SpanRole.DUPLICATE]
        annotated.append(SpanRecord(trace_id, own_id, parent_id, flags, origin, data))
    return annotated


def encode_span(inspection: Inspection, added: Mapping[str, bytes], span_id: str) -> bytes:
    """What `annotate` appends to one span."""
    return _ROLES[inspection.roles[span_id]] + added.get(span_id, b"")


def encode_certainties(inspection: Inspection) -> dict[str, bytes]:
    """By span id, what can be said of the steps of a run that may go on."""
    graph, added = inspection.graph, {}
    for step in graph.steps:
        tool = inspection.tools.get(step.span_id)
        place = _encode_place(graph.types[step], graph.edges_into(step), graph.iterations[step])
        added[step.span_id] = place + _encode([(Attribute.TOOL_STATE, tool.state if tool else None)])
    return added


def encode_unfinished(run: Evaluation) -> dict[str, bytes]:
    """By span id, what is said of a run that has fallen quiet without its root."""
    pairs = (
        (Attribute.TRACE_VERDICT, TraceVerdict.UNKNOWN),
        (
            Attribute.SUMMARY,
            f"The run fell quiet after {counted(len(run.steps), 'step')}, and has not ended.",
        ),
        (Attribute.COMPLETE, False),
    )
    return {run.top_span_id: _encode(pairs)}


def encode_evaluation(
    evaluation: Evaluation, judged: Sequence[Finding], has_workflow: bool
) -> dict[str, bytes]:
    """By span id, the bytes to append."""
    added = {step.span_id: _encode_step(step) for step in evaluation.steps}
    extras = [(evaluation.top_span_id, _encode_trace(evaluation, has_workflow))]
    for span_id, group in root_cause_groups(evaluation).items():
        extras.append((span_id, _encode_text(Attribute.GROUP, group.id)))
        if group.is_named:
            extras.append((span_id, _encode_text(Attribute.PROBLEM_TITLE, group.title)))
            extras.append((span_id, _encode_text(Attribute.PROBLEM_REMEDY, group.remedy or None)))
    for decision in evaluation.decisions:
        if found := decision.explanation:
            pairs = (
                (Attribute.EXPLANATION_SCORE, round(found.score, 4)),
                (Attribute.DECOUPLED, found.decoupled),
            )
            extras.append((decision.span_id, _encode(pairs)))
    if judged:
        worst_last = sorted(judged, key=lambda finding: -finding.score)
        reasoning = {finding.span_id: finding.reasoning for finding in worst_last if finding.reasoning}
        extras += ((at, _encode_text(Attribute.JUDGE_REASONING, text)) for at, text in reasoning.items())
    for span_id, encoded in extras:
        added[span_id] = added.get(span_id, b"") + encoded
    return added


def without_our_keys(data: bytes) -> bytes:
    if b"paef." not in data:
        return data
    span = trace_pb2.Span.FromString(data)
    ours = [index for index, pair in enumerate(span.attributes) if pair.key in OUTPUT_KEYS]
    for index in reversed(ours):
        del span.attributes[index]
    return span.SerializeToString() if ours else data


def _encode_place(step_type: StepType, edges: Sequence[Edge], iteration: int) -> bytes:
    ids, evidence = [], []
    for source, shown_by in edges[-MAX_DEPENDENCIES:]:
        ids.append(source)
        evidence.append(shown_by)
    before, between, after = _around_ids(step_type, *evidence)
    return b"".join(
        (before, between.join(ids).encode(), after, _encode_one(Attribute.ITERATION.key, iteration))
    )


def _encode_step(step: StepResult) -> bytes:
    outcome = _encode_outcome(
        step.score, step.confidence, step.confidence_source, step.verdict, step.checks, step.tool_state
    )
    encoded = _encode_place(step.type, step.depends_on, step.iteration) + outcome
    if step.category is None:
        return encoded
    return (
        encoded
        + _encode_text(Attribute.FAILURE_CHECK, step.failure.rule if step.failure else None)
        + _encode_text(Attribute.CATEGORY, step.category)
        + _encode_text(Attribute.EVIDENCE, step.evidence)
        + _encode_text(Attribute.SOURCE, step.source)
        + _encode_text(Attribute.ROOT, step.root)
    )


@lru_cache(maxsize=1024)
def _around_ids(step_type: str, *evidence: str) -> tuple[bytes, str, bytes]:
    """What stands before, between and after the span ids of a step's edges, which all have one length."""
    encoded = _encode(
        (
            (Attribute.STEP_TYPE, step_type),
            (Attribute.DEPENDS_ON, (_ANY_ID,) * len(evidence) or None),
            (Attribute.EDGE_EVIDENCE, evidence or None),
        )
    )
    before, *rest = encoded.split(_ANY_ID.encode())
    return before, rest[0].decode() if len(rest) > 1 else "", rest[-1] if rest else b""


@lru_cache(maxsize=1024, typed=True)
def _encode_outcome(
    score: float | None,
    confidence: float | None,
    confidence_source: str | None,
    verdict: str,
    checks: tuple[str, ...],
    tool_state: str | None,
) -> bytes:
    return _encode(
        (
            (Attribute.STEP_SCORE, score),
            (Attribute.CONFIDENCE, confidence),
            (Attribute.CONFIDENCE_SOURCE, confidence_source),
            (Attribute.STEP_VERDICT, verdict),
            (Attribute.CHECKS, ",".join(checks) or None),
            (Attribute.TOOL_STATE, tool_state),
        )
    )


def _encode_trace(run: Evaluation, has_workflow: bool) -> bytes:
    encoded = (
        _encode_one(Attribute.TRACE_VERDICT.key, run.verdict)
        + _encode_one(Attribute.BASIS.key, run.basis)
        + _encode_text(Attribute.ROOT_CAUSE, run.root_cause)
        + _encode_text(Attribute.SUMMARY, run.summary)
        + _encode_text(Attribute.SUSPECT, run.suspect)
        + _encode_figures(
            run.score, run.risk, run.judge_inclusion, run.judge_chance, run.complete, run.cascade
        )
    )
    for sign in run.signals[:1]:
        encoded += _encode_text(Attribute.CONVERSATION_SIGNAL, sign.signal)
        encoded += _encode_text(Attribute.CONVERSATION_SUSPECT, sign.suspect)
    if has_workflow:
        encoded += _encode_one(Attribute.DEPARTED.key, run.departure is not None)
        encoded += _encode_text(Attribute.DEPARTURE, run.departure)
    return encoded


@lru_cache(maxsize=256, typed=True)
def _encode_figures(
    score: float | None,
    risk: float | None,
    judge_inclusion: float | None,
    judge_chance: float | None,
    complete: bool,
    cascade: Cascade | None,
) -> bytes:
    return _encode(
        (
            (Attribute.TRACE_SCORE, score),
            (Attribute.RISK, risk),
            (Attribute.JUDGE_INCLUSION, judge_inclusion),
            (Attribute.JUDGE_CHANCE, judge_chance),
            (Attribute.COMPLETE, complete),
            (Attribute.CASCADE_SCORE, round(cascade.score, 4) if cascade else None),
            (Attribute.ILLUSION, round(cascade.illusion, 4) if cascade else None),
            (Attribute.CASCADE_FLAGGED, cascade.flagged if cascade else None),
        )
    )


def _encode_text(attribute: Attribute, text: str | None) -> bytes:
    """Encodes a text attribute without caching the text.

    For texts that seldom recur. A text ends its attribute, and all before it depends only on its size.
    """
    if text is None:
        return b""
    data = _limited(text)
    return _text_header(attribute.key, len(data)) + data


@lru_cache(maxsize=1024)
def _text_header(key: str, size: int) -> bytes:
    encoded = _encode_one(key, " " * size)
    return encoded[: len(encoded) - size]


def _limited(text: str) -> bytes:
    data = text.encode("utf-8", "replace")
    return data if len(data) <= MAX_VALUE_BYTES else data[:MAX_VALUE_BYTES].decode(errors="ignore").encode()


def _encode(pairs: Pairs) -> bytes:
    return b"".join([_encode_one(attribute.key, value) for attribute, value in pairs if value is not None])


@lru_cache(maxsize=1024, typed=True)
def _encode_one(key: str, value: Value) -> bytes:
    span = trace_pb2.Span()
    target = span.attributes.add(key=key).value
    if isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, str):
        target.string_value = _limited(value).decode()
    else:
        for item in value:
            target.array_value.values.add(string_value=item)
    return span.SerializeToString()


_ROLES = {role: _encode_one(Attribute.ROLE.key, role) for role in SpanRole}
