"""Finds the gaps of one trace."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.assembly.tree import has_remote_parent
from otel_paef.dialects.loose import parse
from otel_paef.doctor.gaps import TEMPO_VALUE_BYTES, Gap
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span
from otel_paef.verdicts.inspection import Inspection


@dataclass(slots=True)
class Limits:
    """What the SDK's limits would have had to be, and where values end."""

    attributes: int = 0
    events: int = 0
    cut_at: int = 0
    cut_by_tempo: bool = False


def limit_gaps(spans: Sequence[Span], limits: Limits) -> Iterator[Gap]:
    for span in spans:
        if span.dropped_attributes:
            limits.attributes = max(limits.attributes, len(span.attributes) + span.dropped_attributes)
            yield Gap.ATTRIBUTES
        if span.events and (lost := trace_pb2.Span.FromString(span.record.data).dropped_events_count):
            limits.events = max(limits.events, len(span.events) + lost)
            yield Gap.EVENTS
        holders = (span.attributes, *(event.attributes for event in span.events))
        texts = [value for holder in holders for value in holder.values() if isinstance(value, str)]
        if _are_cut_by_tempo(texts):
            limits.cut_by_tempo = True
            yield Gap.WHOLE_VALUES
        elif length := _cut_at(texts):
            limits.cut_at = max(limits.cut_at, length)
            yield Gap.WHOLE_VALUES


def _are_cut_by_tempo(texts: Sequence[str]) -> bool:
    """Whether Tempo cut the values short.

    It counts bytes where the SDKs count characters, and may end a value inside a character.
    """
    if any(len(text) > TEMPO_VALUE_BYTES for text in texts):
        return False
    at_limit = (text for text in texts if abs(len(text.encode(errors="replace")) - TEMPO_VALUE_BYTES) <= 3)
    return any(text.startswith(("{", "[")) and parse(text)[1] for text in at_limit)


def _cut_at(texts: Sequence[str]) -> int:
    """The length at which values were cut, if they were.

    A length limit leaves unfinished JSON in a value than which none is longer.
    """
    longest = max(map(len, texts), default=0)
    is_cut = any(len(text) == longest and text.startswith(("{", "[")) and parse(text)[1] for text in texts)
    return longest if is_cut else 0


def run_gaps(spans: Sequence[Span], inspection: Inspection) -> Iterator[Gap]:
    graph = inspection.graph
    if inspection.broken_context:
        yield Gap.CONTEXT
    elif not inspection.has_root:
        yield Gap.ROOT
    else:
        present = {"", *(span.span_id for span in spans)}
        below_top = (span for span in spans if span.span_id != inspection.top_span_id)
        if any(span.parent_id not in present and not has_remote_parent(span) for span in below_top):
            yield Gap.PARENTS
        if not graph.complete:
            yield Gap.STEPS
    if graph.service.startswith("unknown_service"):
        yield Gap.SERVICE_NAME

    models = [step for step in graph.steps if step.kind is Kind.MODEL]
    has_prompts = any(message.text for step in models for message in step.prompt or ())
    answered = [step for step in models if not step.error]
    if not (graph.has_content or has_prompts):
        yield Gap.CONTENT
    elif answered and not has_prompts:
        yield Gap.PROMPTS
    elif graph.answer in answered and not (graph.answer.output or graph.answer.lossy):
        yield Gap.OUTPUTS
    if _has_indistinct_calls(inspection):
        yield Gap.CALL_IDS


def _has_indistinct_calls(inspection: Inspection) -> bool:
    """Whether one model call led to several calls of a tool that have neither an id nor arguments."""
    graph = inspection.graph
    anonymous = (s for s in graph.steps if s.kind is Kind.TOOL and not s.call_id and s.arguments is None)
    requests = Counter((step.name, parent) for step in anonymous for parent in graph.parents(step))
    return any(count > 1 for count in requests.values())


def disproofs(steps: Sequence[Step], has_content: bool, splits_runs: bool) -> dict[Gap, bool]:
    """For the gaps that an instrumentation has always or never, whether this run disproves them.

    One run cannot prove the lack: its only tool call may have been refused, or its model call have failed.
    A gap is left out when the run had no occasion to show it.
    """
    models = [step for step in steps if step.kind is Kind.MODEL]
    tools = [step for step in steps if step.kind is Kind.TOOL]
    shown = {}
    if models or tools:
        shown[Gap.MODEL_SPANS] = bool(models)
    requests = ((step, call) for step in models if not step.replies for call in step.calls)
    recounts = not splits_runs and any(step.recounts for step in models)
    if tools or recounts or any(step.tools is None or call.name in step.tools for step, call in requests):
        shown[Gap.TOOL_SPANS] = bool(tools)
    # An agent that acts by writing code or prose has no call ids, and is offered its tools in the prompt.
    if has_content and any(call.id for step in models if not step.replies for call in step.calls):
        shown[Gap.TOOL_DEFINITIONS] = any(step.tools for step in models)
    if has_content and any(not step.error for step in models):
        shown[Gap.FINISH_REASONS] = any(step.finish for step in models)
    return shown
