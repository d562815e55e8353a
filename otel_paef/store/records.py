"""An evaluation as the history keeps it: one record for a run, however many parts it came in."""

from dataclasses import fields, replace
from typing import Any

from google.protobuf.message import Message
from pydantic import TypeAdapter

from otel_paef.model.results import Decision, Evaluation, StepResult
from otel_paef.model.vocabulary import StepVerdict, TraceVerdict
from otel_paef.v1 import evaluation_pb2

MAX_STEPS = 2000
"""Bounds the work of merging each further part of an endless run."""

_EVALUATION = TypeAdapter(Evaluation)
_SEVERITY = [TraceVerdict.UNKNOWN, TraceVerdict.OK, TraceVerdict.RECOVERED, TraceVerdict.FAILED]


def _stored(kind: type, message: type[Message]) -> list[str]:
    return [field.name for field in fields(kind) if field.name in message.DESCRIPTOR.fields_by_name]


_RUN_FIELDS = _stored(Evaluation, evaluation_pb2.Evaluation)
_STEP_FIELDS = _stored(StepResult, evaluation_pb2.Step)
_DECISION_FIELDS = _stored(Decision, evaluation_pb2.Decision)


def encode(run: Evaluation) -> bytes:
    record = {name: getattr(run, name) for name in _RUN_FIELDS}
    record["cascade"] = run.cascade and run.cascade._asdict()
    record["steps"] = [
        {name: value for name in _STEP_FIELDS if (value := getattr(step, name)) is not None}
        | {"depends_on": [{"source": edge.source, "evidence": edge.evidence} for edge in step.depends_on]}
        for step in _most_telling(run.steps)
    ]
    record["decisions"] = [
        {name: getattr(decision, name) for name in _DECISION_FIELDS}
        | {"explanation": decision.explanation and decision.explanation._asdict()}
        for decision in run.decisions[:MAX_STEPS]
    ]
    return evaluation_pb2.Evaluation(**record).SerializeToString()


def decode(record: bytes) -> Evaluation:
    return _EVALUATION.validate_python(_plain(evaluation_pb2.Evaluation.FromString(record)))


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {
            field.name: _plain(getattr(value, field.name))
            for field in value.DESCRIPTOR.fields
            if not field.has_presence or value.HasField(field.name)
        }
    return value if isinstance(value, str | int | float) else [_plain(item) for item in value]


def _most_telling(steps: tuple[StepResult, ...]) -> tuple[StepResult, ...]:
    """Root causes, then other failures, then the latest steps."""
    if len(steps) <= MAX_STEPS:
        return steps
    ranked = sorted(
        range(len(steps)),
        key=lambda i: (steps[i].verdict is StepVerdict.ROOT_CAUSE, steps[i].category is not None, i),
    )
    return tuple(steps[i] for i in sorted(ranked[-MAX_STEPS:]))


def is_same_run(stored: Evaluation, part: Evaluation) -> bool:
    """For two evaluations of one trace. Only a second whole run under another top span is a new run."""
    if not (stored.complete and part.complete) or stored.top_span_id == part.top_span_id:
        return True
    return not {step.span_id for step in stored.steps}.isdisjoint(step.span_id for step in part.steps)


def merge(stored: Evaluation, part: Evaluation) -> Evaluation:
    """The whole part names the run; the part that fared worst gives its verdict."""
    main = stored if stored.complete else part
    worst = max(stored, part, key=lambda run: (_SEVERITY.index(run.verdict), run.complete))
    steps = {step.span_id: step for step in (*stored.steps, *part.steps)}
    decisions = {decision.span_id: decision for decision in (*stored.decisions, *part.decisions)}
    cascades = [run.cascade for run in (stored, part) if run.cascade]
    return replace(
        main,
        start_ns=min(stored.start_ns, part.start_ns),
        end_ns=max(stored.end_ns, part.end_ns),
        steps=tuple(steps.values()),
        decisions=tuple(decisions.values()),
        verdict=worst.verdict,
        summary=worst.summary,
        root_cause=worst.root_cause,
        suspect=worst.suspect,
        score=min((run.score for run in (stored, part) if run.score is not None), default=None),
        cascade=min(cascades, key=lambda cascade: (not cascade.flagged, cascade.score), default=None),
        request=stored.request or part.request,
        category=part.category or stored.category,
        answer_shape=part.answer_shape or stored.answer_shape,
    )
