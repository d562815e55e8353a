"""Decides what to send and to record each time that some of a run's spans must leave.

A backend cannot correct a span. So while a run may go on, its spans leave with only what is certain, and
verdict spans bring the rest. Each evaluation is of all the run's spans, as in `analyze`.
"""

from collections.abc import Mapping, Set
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

from otel_paef.annotation import annotator
from otel_paef.annotation.verdict_spans import verdict_span
from otel_paef.core import stages
from otel_paef.core.run_state import RunState, Silence
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import FAILING, TraceVerdict
from otel_paef.otlp import wire
from otel_paef.otlp.records import PARENT_IS_REMOTE, SpanRecord
from otel_paef.otlp.span import empty_span
from otel_paef.verdicts.inspection import Progress

_MAX_EARLIER_STEPS = 256


class Moment(NamedTuple):
    """Where a run stands when it is evaluated."""

    silence: Silence
    left: int = 0
    """How many of its spans, from the first, have left already."""
    has_top: bool = True
    """Whether a span has come that has no parent, or a remote one."""
    is_last: bool = False
    """Whether the run cannot be kept any longer."""


class Wait(IntEnum):
    """How long a run should be kept for more spans."""

    NO = 0
    UNTIL_QUIET = 1
    UNTIL_LIMIT = 2
    IN_CASE = 3
    """Until it is quiet too, but its verdict stands if nothing comes."""


class Revision(NamedTuple):
    """What comes of one evaluation."""

    spans: list[SpanRecord]
    """Those that leave now, and then the verdict spans."""
    state: RunState
    """For the next evaluation, if the run is kept."""
    afterwards: RunState
    """For the trace's later spans, once it is not."""
    wait: Wait
    verdict_spans: int = 0
    evaluation: Evaluation | None = None
    """None while the run is under way, and when nothing has changed."""
    request: str | None = None
    judgement: Judgement | None = None
    turn: bytes | None = None


def revise(
    trace: stages.Trace,
    inspection: stages.Inspection | None,
    context: stages.Context,
    state: RunState,
    moment: Moment,
    judgement: Judgement | None = None,
) -> Revision:
    if inspection is None:
        awaits_steps = moment.silence < Silence.QUIET or not moment.has_top
        wait = _wait(moment, is_open=not moment.has_top) if awaits_steps and state.is_first_run else Wait.NO
        return Revision(list(trace.spans[moment.left :]), state, state, wait)
    is_under_way = moment.silence is Silence.NONE or (
        moment.silence is Silence.SETTLED and inspection.progress <= Progress.PERHAPS_WHOLE
    )
    if state.earlier_steps:
        is_late = not set(state.earlier_steps).isdisjoint(inspection.awaited_parents)
        if is_late or not inspection.graph.complete:  # Only a whole run is a new one.
            wait = Wait.NO if is_late else _wait(moment, is_open=True)
            return Revision(_with_certainties(trace, inspection, moment, {}), state, state, wait)
    if is_under_way and not moment.is_last:
        spans = _with_certainties(trace, inspection, moment, {})
        return Revision(spans, state, state.without_spans(), Wait.UNTIL_QUIET)
    return _evaluate(trace, inspection, context, state, moment, judgement, is_under_way)


def with_departed_root(spans: list[SpanRecord], departed: Set[bytes]) -> list[SpanRecord]:
    """Puts an empty span in the place of a root that left before any step came, as a web request's can."""
    ids = {span.span_id for span in spans}
    tops = [span for span in spans if span.parent_id not in ids]
    if not tops or any(top.parent_id not in departed or top.flags & PARENT_IS_REMOTE for top in tops):
        return spans
    first = min(tops, key=wire.start_of_span)
    return [empty_span(first, first.parent_id, b"", "", min(map(wire.start_of_span, spans))), *spans]


def _wait(moment: Moment, is_open: bool) -> Wait:
    if moment.is_last:
        return Wait.NO
    if moment.silence < Silence.QUIET:
        return Wait.UNTIL_QUIET
    return Wait.UNTIL_LIMIT if is_open else Wait.NO


def _with_certainties(
    trace: stages.Trace, inspection: stages.Inspection, moment: Moment, more: Mapping[str, bytes]
) -> list[SpanRecord]:
    added = annotator.encode_certainties(inspection)
    added |= {span_id: added.get(span_id, b"") + encoded for span_id, encoded in more.items()}
    return annotator.annotate(trace.spans, inspection, added, moment.left)


def _evaluate(
    trace: stages.Trace,
    inspection: stages.Inspection,
    context: stages.Context,
    state: RunState,
    moment: Moment,
    judgement: Judgement | None,
    is_under_way: bool,
) -> Revision:
    if judgement:  # A late span may have made a step that it names into a duplicate.
        findings = tuple(finding for finding in judgement.findings if finding.span_id in inspection.graph)
        judgement = replace(judgement, findings=findings)
    result = stages.conclude(trace, inspection, context, judgement, annotated=False)
    run = result.evaluation
    assert run is not None
    run.revision, run.unfinished = state.revision, run.unfinished and not is_under_way
    if inspection.progress is Progress.OPEN and moment.silence < Silence.FLUSHED and not moment.is_last:
        # A later turn may yet excuse what looks like a failure now.
        added, steps = annotator.encode_unfinished(run), state.step_verdicts
        spans, verdict = _with_certainties(trace, inspection, moment, added), f"{TraceVerdict.UNKNOWN} None"
    else:
        added = stages.annotations(result, inspection, context)
        spans = annotator.annotate(trace.spans, inspection, added, moment.left)
        steps, verdict = _step_verdicts(run), f"{run.verdict} {run.root_cause}"

    corrections = []
    if moment.left:
        changed = {span_id for span_id, _ in steps.items() ^ state.step_verdicts.items()}
        if verdict != state.run_verdict:
            changed.add(run.top_span_id)
        changed -= {span.span_id.hex() for span in spans}
        parents = {span.span_id.hex(): span for span in trace.spans[: moment.left]}
        corrections = [
            verdict_span(parent, annotator.encode_span(inspection, added, span_id), state.corrections + 1)
            for span_id, parent in parents.items()
            if span_id in changed and span_id in inspection.roles
        ]

    source = len(trace.spans), len(trace.logs), trace.is_fragment, judgement
    evaluated = f"{crc32(repr(source).encode()):x}"
    is_news = evaluated != state.evaluated
    state = replace(
        state,
        revision=state.revision + is_news,
        evaluated=evaluated,
        step_verdicts=steps,
        run_verdict=verdict,
        corrections=state.corrections + bool(corrections),
    )
    if inspection.progress is Progress.OPEN or is_under_way:
        afterwards = state.without_spans()
    else:
        ids = dict.fromkeys(filter(None, (i for s in inspection.graph.steps for i in (s.span_id, s.scope))))
        afterwards = RunState(earlier_steps=[*state.earlier_steps, *ids][-_MAX_EARLIER_STEPS:])
    is_open = not (moment.has_top and (run.complete or run.broken_context or trace.is_fragment))
    wait = _wait(moment, is_open) if is_open or inspection.progress < Progress.ENDED else Wait.NO
    if wait and not is_open:
        wait = Wait.IN_CASE
    return Revision(
        *(spans + corrections, state, afterwards, wait, len(corrections)),
        *(run if is_news else None, result.request, result.judgement, inspection.turn),
    )


def _step_verdicts(run: Evaluation) -> dict[str, str]:
    failing = [step for step in run.steps if step.verdict in FAILING]
    return {s.span_id: f"{s.verdict} {s.root} {s.failure and s.failure.rule} {s.category}" for s in failing}
