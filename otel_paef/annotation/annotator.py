"""Writes an evaluation onto spans.

Protobuf merges concatenated messages, so our attributes are appended to a span's original bytes. The span
is decoded again only when it already holds some of our keys.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.annotation.attributes import MAX_DEPENDENCIES, MAX_VALUE_BYTES, OUTPUT_KEYS, Attribute
from otel_paef.model.finding import Finding
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import SpanRole
from otel_paef.otlp.records import SpanRecord
from otel_paef.verdicts.inspection import Inspection

Value = str | bool | int | float | tuple[str, ...]
Pairs = Iterable[tuple[Attribute, Value | None]]
_ANY_ID = "<the id of span>"


def annotate(
    records: Sequence[SpanRecord], inspection: Inspection, added: Mapping[str, bytes]
) -> list[SpanRecord]:
    annotated = []
    for index, record in enumerate(records):
        span_id = record.span_id.hex()
        if index in inspection.superseded:
            role, marks = SpanRole.DUPLICATE, b""
        else:
            role, marks = inspection.roles[span_id], added.get(span_id, b"")
        data = without_our_keys(record.data) if index in inspection.marked else record.data
        trace_id, own_id, parent_id, flags, origin, _ = record
        annotated.append(
            SpanRecord(trace_id, own_id, parent_id, flags, origin, data + (_ROLES[role] + marks))
        )
    return annotated


def encode_evaluation(
    evaluation: Evaluation, judged: Sequence[Finding], has_workflow: bool
) -> dict[str, bytes]:
    """By span id, the bytes to append."""
    added = {step.span_id: _encode_step(step) for step in evaluation.steps}
    extras: list[tuple[str, Pairs]] = [(evaluation.top_span_id, _trace_attributes(evaluation, has_workflow))]
    groups = root_cause_groups(evaluation)
    extras += ((span_id, [(Attribute.GROUP, group.id)]) for span_id, group in groups.items())
    for decision in evaluation.decisions:
        if found := decision.explanation:
            pairs = (
                (Attribute.EXPLANATION_SCORE, round(found.score, 4)),
                (Attribute.DECOUPLED, found.decoupled),
            )
            extras.append((decision.span_id, pairs))
    worst_last = sorted(judged, key=lambda finding: -finding.score)
    reasoning = {finding.span_id: finding.reasoning for finding in worst_last if finding.reasoning}
    extras += ((span_id, [(Attribute.JUDGE_REASONING, text)]) for span_id, text in reasoning.items())
    for span_id, attributes in extras:
        added[span_id] = added.get(span_id, b"") + _encode(attributes)
    return added


def without_our_keys(data: bytes) -> bytes:
    if b"paef." not in data:
        return data
    span = trace_pb2.Span.FromString(data)
    ours = [index for index, pair in enumerate(span.attributes) if pair.key in OUTPUT_KEYS]
    for index in reversed(ours):
        del span.attributes[index]
    return span.SerializeToString() if ours else data


def _encode_step(step: StepResult) -> bytes:
    """Steps differ mostly in span ids, which all have one length, so those fill a cached template."""
    edges = step.depends_on[-MAX_DEPENDENCIES:]
    ids, evidence = zip(*edges, strict=True) if edges else ((), ())
    common = (
        _place_template(step.type, evidence) % tuple(map(str.encode, ids))
        + _encode_one(Attribute.ITERATION.key, step.iteration)
        + _encode_outcome(
            step.score, step.confidence, step.confidence_source, step.verdict, step.checks, step.tool_state
        )
    )
    if step.category is None:
        return common
    return common + _encode(
        (
            (Attribute.FAILURE_CHECK, step.failure.rule if step.failure else None),
            (Attribute.CATEGORY, step.category),
            (Attribute.EVIDENCE, step.evidence),
            (Attribute.SOURCE, step.source),
            (Attribute.ROOT, step.root),
        )
    )


@lru_cache(maxsize=1024)
def _place_template(step_type: str, evidence: tuple[str, ...]) -> bytes:
    encoded = _encode(
        (
            (Attribute.STEP_TYPE, step_type),
            (Attribute.DEPENDS_ON, (_ANY_ID,) * len(evidence) or None),
            (Attribute.EDGE_EVIDENCE, evidence or None),
        )
    )
    return encoded.replace(b"%", b"%%").replace(_ANY_ID.encode(), b"%b")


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


def _trace_attributes(evaluation: Evaluation, has_workflow: bool) -> Iterator[tuple[Attribute, Value | None]]:
    yield Attribute.TRACE_VERDICT, evaluation.verdict
    yield Attribute.BASIS, evaluation.basis
    yield Attribute.ROOT_CAUSE, evaluation.root_cause
    yield Attribute.SUMMARY, evaluation.summary
    yield Attribute.SUSPECT, evaluation.suspect
    yield Attribute.TRACE_SCORE, evaluation.score
    yield Attribute.RISK, evaluation.risk
    yield Attribute.JUDGE_INCLUSION, evaluation.judge_inclusion
    yield Attribute.JUDGE_CHANCE, evaluation.judge_chance
    yield Attribute.COMPLETE, evaluation.complete
    if cascade := evaluation.cascade:
        yield Attribute.CASCADE_SCORE, round(cascade.score, 4)
        yield Attribute.ILLUSION, round(cascade.illusion, 4)
        yield Attribute.CASCADE_FLAGGED, cascade.flagged
    for sign in evaluation.signals[:1]:
        yield Attribute.CONVERSATION_SIGNAL, sign.signal
        yield Attribute.CONVERSATION_SUSPECT, sign.suspect
    if has_workflow:
        yield Attribute.DEPARTED, evaluation.departure is not None
        yield Attribute.DEPARTURE, evaluation.departure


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
        target.string_value = value.encode(errors="replace")[:MAX_VALUE_BYTES].decode(errors="ignore")
    else:
        for item in value:
            target.array_value.values.add(string_value=item)
    return span.SerializeToString()


_ROLES = {role: _encode_one(Attribute.ROLE.key, role) for role in SpanRole}
