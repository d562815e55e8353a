"""The one way from spans to annotated spans. It does no I/O and has no clock, so every shell agrees.

`inspect` reads, links and checks; an optional judge adds findings; `conclude` decides and annotates.
Nothing here catches its own faults: the shells do, and send the spans on bare.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from otel_paef.annotation.annotator import annotate, encode_evaluation
from otel_paef.annotation.attributes import OUTPUT_KEYS
from otel_paef.annotation.verdict_spans import VERDICT_SPAN
from otel_paef.assembly.reader import RecordedRun, read_run
from otel_paef.assembly.tokens import forget_tokens
from otel_paef.assembly.tree import SpanTree
from otel_paef.assembly.wrapper_errors import read_ending
from otel_paef.core.inspector import inspect_run
from otel_paef.dialects.identity import read_dimensions
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.otlp.records import LogRecord, SpanRecord
from otel_paef.otlp.span import Span, decode_logs, decode_spans
from otel_paef.rules.workflows import declared
from otel_paef.verdicts.completeness import progress_of
from otel_paef.verdicts.evaluation import decide
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.judgement import judges_findings
from otel_paef.verdicts.muting import decide_with_mutes
from otel_paef.verdicts.settings import Context

__all__ = [
    "Context",
    "Inspection",
    "Result",
    "Trace",
    "annotations",
    "conclude",
    "decide",
    "evaluate",
    "inspect",
]


@dataclass(frozen=True, slots=True)
class Trace:
    """All the spans of one trace that are at hand, in any order."""

    trace_id: bytes
    spans: Sequence[SpanRecord]
    logs: Sequence[LogRecord] = ()
    turns: Sequence[bytes] = ()
    """What the turns of its conversation have left, as `Inspection.turn`, oldest first."""
    is_fragment: bool = False
    """Whether the shell knows of spans that are not here. Otherwise the spans themselves must show that."""


@dataclass(slots=True)
class Result:
    """A trace's annotated spans, and its evaluation."""

    spans: list[SpanRecord]
    evaluation: Evaluation | None = None
    """None for a trace without an agent's step."""
    request: str | None = None
    """What the user asked, for the embedder. It is content, and is never stored."""
    judgement: Judgement | None = None
    """The judge's answer, without what is muted."""


class ReadTrace(NamedTuple):
    """A trace's decoded spans, and the steps that they record."""

    spans: list[Span]
    tree: SpanTree
    run: RecordedRun


def inspect(trace: Trace, context: Context) -> Inspection | None:
    """Runs the first stage on a trace. None if it has no agent's step.

    For many traces it is faster to `decode` them all, then `read` them all, and then `examine` them all.
    """
    return examine(trace, read(decode(trace), context), context)


def decode(trace: Trace) -> list[Span]:
    """Decodes a trace's spans, each with its log records among its events."""
    spans = decode_spans(trace.spans)
    if trace.logs:
        logged = decode_logs(trace.logs)
        for span in spans:
            span.events += logged.get(span.span_id, ())
    return spans


def read(spans: list[Span], context: Context) -> ReadTrace | None:
    """Finds the steps in a trace's spans. None if there is none."""
    tree = SpanTree([span for span in spans if span.name != VERDICT_SPAN])
    if tree.tops and (run := read_run(tree, context.settings.control_flow_errors)).steps:
        return ReadTrace(spans, tree, run)
    return None


def examine(trace: Trace, found: ReadTrace | None, context: Context) -> Inspection | None:
    """Links and checks the steps that `read` has found."""
    try:
        return _examine(trace, *found, context) if found else None
    finally:
        forget_tokens()


def _examine(
    trace: Trace, spans: list[Span], tree: SpanTree, run: RecordedRun, context: Context
) -> Inspection:
    top = tree.by_id[run.top_span_id]
    if context.dimensions:
        run.identity = run.identity._replace(dimensions=read_dimensions(tree.parent, top, context.dimensions))
    ending = read_ending(tree, top, run.steps, context.settings.control_flow_errors)
    inspection = inspect_run(run, ending, trace.trace_id.hex(), trace.turns, trace.is_fragment, context)
    inspection.progress = progress_of(run, tree, ending, inspection.graph)
    if len(tree.parent) < len(spans):
        inspection.superseded = {index for index, span in enumerate(spans) if span not in tree.parent}
    inspection.marked = {n for n, span in enumerate(spans) if not OUTPUT_KEYS.isdisjoint(span.attributes)}
    return inspection


def conclude(
    trace: Trace,
    inspection: Inspection | None,
    context: Context,
    judgement: Judgement | None = None,
    *,
    annotated: bool = True,
) -> Result:
    """Decides the run. Unless `annotated`, the spans stay as they came."""
    if inspection is None:
        return Result(list(trace.spans))
    evaluation, _, judgement = decide_with_mutes(inspection, context, judgement)
    result = Result(list(trace.spans), evaluation, inspection.graph.request, judgement)
    if annotated:
        result.spans = annotate(trace.spans, inspection, annotations(result, inspection, context))
    return result


def annotations(result: Result, inspection: Inspection, context: Context) -> dict[str, bytes]:
    """By span id, the encoded attributes that tell of the result's evaluation."""
    if result.evaluation is None:
        return {}
    judged = judges_findings(result.judgement, inspection.graph)
    return encode_evaluation(result.evaluation, judged, declared(inspection.graph, context.settings))


def evaluate(trace: Trace, context: Context) -> Result:
    return conclude(trace, inspect(trace, context), context)
