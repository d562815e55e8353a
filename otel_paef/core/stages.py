"""The one way from spans to annotated spans. It does no I/O and has no clock, so every shell agrees.

`inspect` reads, links and checks; an optional judge adds findings; `conclude` decides and annotates.
Nothing here catches its own faults: the shells do, and send the spans on bare.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from otel_paef.annotation.annotator import annotate, encode_evaluation
from otel_paef.annotation.attributes import OUTPUT_KEYS
from otel_paef.assembly.carry import Carry, dump_carry, load_carry
from otel_paef.assembly.reader import read_run
from otel_paef.assembly.tokens import forget_tokens
from otel_paef.assembly.tree import SpanTree
from otel_paef.assembly.wrapper_errors import read_ending
from otel_paef.core.holdback import (
    NO_ALLOWANCE,
    NOTHING_HELD,
    Allowance,
    Held,
    choose_held,
    unsettle,
    without_held,
)
from otel_paef.core.inspector import inspect_run
from otel_paef.core.next_carry import next_carry
from otel_paef.dialects.identity import read_dimensions
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.otlp.records import LogRecord, SpanRecord
from otel_paef.otlp.span import decode_logs, decode_span
from otel_paef.rules.workflows import declared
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
    "conclude",
    "decide",
    "evaluate",
    "held_back",
    "inspect",
]


@dataclass(frozen=True, slots=True)
class Trace:
    """Spans of one trace that are released together, in any order."""

    trace_id: bytes
    spans: Sequence[SpanRecord]
    logs: Sequence[LogRecord] = ()
    more_expected: bool = False
    """It was cut off by age or size. Otherwise the spans themselves show whether the run is whole."""
    carry: bytes | None = None
    turns: Sequence[bytes] = ()
    """What the turns of its conversation have left, as `Inspection.turn`, oldest first."""
    may_hold: Allowance = NO_ALLOWANCE


@dataclass(slots=True)
class Result:
    """What evaluating one part of a trace gives: its annotated spans, and what is kept for later."""

    spans: list[SpanRecord]
    evaluation: Evaluation | None
    """None when the part adds nothing to an agent's run."""
    carry: bytes | None
    request: str | None
    """What the user asked, for the embedder. It is content, and is never stored."""
    held: Held = NOTHING_HELD
    """What is not among `spans`, and belongs in the next part."""
    judgement: Judgement | None = None
    """The judge's answer, without what is muted."""


def inspect(part: Trace, context: Context) -> Inspection | None:
    """None for a trace without an agent step."""
    try:
        return _inspect(part, context) if part.spans else None
    finally:
        forget_tokens()


def _inspect(part: Trace, context: Context) -> Inspection | None:
    spans = [decode_span(record) for record in part.spans]
    if part.logs:
        logged = decode_logs(part.logs)
        for span in spans:
            span.events += logged.get(span.span_id, ())
    carry = load_carry(part.carry)
    tree = SpanTree(spans)
    run = read_run(tree, context.settings.control_flow_errors, set(carry.awaited_parents))
    if carry.root_has_gone and run.has_root and run.steps and not carry.surrounds(run.awaited_parents):
        carry = Carry()  # a new root starts a new run
    if not (run.steps or carry.steps):
        return None
    if context.dimensions:
        dimensions = read_dimensions(tree.parent, tree.by_id[run.top_span_id], context.dimensions)
        run.identity = run.identity._replace(dimensions=dimensions)
    ending = read_ending(tree, tree.by_id[run.top_span_id], run.steps, context.settings.control_flow_errors)
    inspection = inspect_run(run, ending, part.trace_id.hex(), carry, part.turns, part.more_expected, context)
    if len(tree.parent) < len(spans):
        inspection.superseded = {index for index, span in enumerate(spans) if span not in tree.parent}
    inspection.marked = {n for n, span in enumerate(spans) if not OUTPUT_KEYS.isdisjoint(span.attributes)}
    return inspection


def conclude(
    part: Trace,
    inspection: Inspection | None,
    context: Context,
    judgement: Judgement | None = None,
    held: Held | None = None,
    *,
    annotated: bool = True,
    last: bool = False,
) -> Result:
    """`held` is the answer of `held_back`, where the caller has asked already.

    Unless `annotated`, the spans stay as they came. A part that is known to be the `last` leaves no carry.
    """
    if inspection is None:
        return Result(list(part.spans), None, part.carry, None)
    graph = inspection.graph
    held = held_back(part, inspection, judgement is not None) if held is None else held
    if len(held.spans) == len(part.spans):
        return Result([], None, part.carry, None, held)
    held_ids = {span.span_id.hex() for span in held.spans} if held.spans else set()
    if held_ids:
        inspection = unsettle(inspection, held_ids)
    evaluation = None
    if inspection.is_news:
        evaluation, inspection, judgement = decide_with_mutes(inspection, context, judgement)
        evaluation = without_held(evaluation, held_ids) if held_ids else evaluation
    judged = judges_findings(judgement, graph)
    carry = None if last else dump_carry(next_carry(inspection, judged, context.key, held_ids))
    spans = list(part.spans)
    if annotated:
        added = encode_evaluation(evaluation, judged, declared(graph, context.settings)) if evaluation else {}
        spans = annotate(spans, inspection, added)
    if held_ids:
        spans = [span for span in spans if span.span_id.hex() not in held_ids]
    return Result(spans, evaluation, carry, graph.request, held, judgement)


def held_back(part: Trace, inspection: Inspection, for_judge: bool) -> Held:
    """What waits for the rest of the run."""
    if not part.may_hold.max_bytes or (inspection.root_has_gone and not part.more_expected):
        return NOTHING_HELD
    return choose_held(part.spans, part.logs, inspection, part.may_hold, for_judge)


def evaluate(part: Trace, context: Context) -> Result:
    return conclude(part, inspect(part, context), context)
