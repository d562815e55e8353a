"""Finds where an error belongs that no model call or tool call records."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from otel_paef.assembly.tree import SpanTree
from otel_paef.dialects.errors import http_status, read_error
from otel_paef.dialects.texts import TEXTS
from otel_paef.model.step import Error, Kind, Step
from otel_paef.otlp.span import Span

_END = attrgetter("end_ns")
_MAX_PARALLEL = 16
_CLIENT_CLOSED_REQUEST = 499


class Ending(NamedTuple):
    """How the spans around a run's steps ended."""

    error: Error | None
    """Of the top span, or of the handler that answered the request with a server error."""
    interrupted: bool
    """By a user's cancel, a guardrail or a pause for approval."""
    end_ns: int
    is_abrupt: bool
    """The top span ended too soon after the last step for an unrecorded model call to fit in."""


def read_ending(tree: SpanTree, top: Span, steps: Sequence[Step], control_flow: Collection[str]) -> Ending:
    last = max(steps, key=_END, default=None)
    around = [top]
    span = tree.by_id.get(last.span_id) if last and not last.inside_tool else None
    while span and (span := tree.parent[span]):
        around.append(span)
    error, interrupted = None, False
    for span in around:
        raised, stopped = read_error(span, control_flow)
        status = http_status(span)
        interrupted |= stopped or status == _CLIENT_CLOSED_REQUEST
        if status and status >= 500:
            error = raised or Error("", "", "its HTTP status")
        elif span is top and not (status and status >= 400):
            error = error or raised
    is_abrupt = last is not None and fits_no_model_call(top.end_ns - last.end_ns, steps)
    interrupted |= last is not None and last.interrupted
    return Ending(None if interrupted else error, interrupted, top.end_ns, is_abrupt)


def fits_no_model_call(gap_ns: int, steps: Sequence[Step]) -> bool:
    """Whether a gap is too short to hide a model call, to judge by those among the steps."""
    durations = [step.end_ns - step.start_ns for step in steps if step.kind is Kind.MODEL]
    return bool(durations) and 0 <= gap_ns < min(durations) / 2


def last_steps(tree: SpanTree, steps: Mapping[Span, Step]) -> dict[Span, Step]:
    """For each span with steps inside it, the one that ended last."""
    last: dict[Span, Step] = {}
    for span, parent in reversed(tree.parent.items()):
        step = steps.get(span) or last.get(span)
        if step and parent and (parent not in last or last[parent].end_ns < step.end_ns):
            last[parent] = step
    return last


def crashed_work(
    tree: SpanTree, steps: Mapping[Span, Step], known: Collection[Span], control_flow: Collection[str]
) -> Iterator[Span]:
    """Plain code between the steps, such as a graph's node, that raised and took its wrapper with it."""
    suspects = [
        span
        for span, parent in tree.parent.items()
        if span.failed and parent and parent.failed and parent in known and span not in steps
    ]
    last_inside = last_steps(tree, steps) if suspects else {}
    for span in suspects:
        parent = tree.parent[span]
        before = last_inside.get(parent) if parent and parent not in steps else None
        # After a request for a tool, or output that does not parse, the model is what failed.
        if before and not (span in last_inside or before.error or before.calls or before.output is None):
            error = read_error(span, control_flow)[0]
            if error and not TEXTS["bad_output"].search(error.type.lower()) and before.end_ns <= span.end_ns:
                yield span


def pass_down(
    tree: SpanTree,
    steps: Mapping[Span, Step],
    last_inside: Mapping[Span, Step],
    known: Iterable[Span],
    control_flow: Collection[str],
) -> None:
    """Gives each wrapper's error to its last step, unless that has one. `known` are in the tree's order."""
    wrappers = [
        span for span in known if span in last_inside and (span.failed or "error.type" in span.attributes)
    ]
    if not wrappers:
        return
    failures: dict[Span | None, list[str]] = {}
    for span, failed in steps.items():
        if failed.error and failed.error.message:
            failures.setdefault(tree.parent[span], []).append(failed.error.message)
    for span in reversed(wrappers):
        step = last_inside[span]
        if span in steps or step.error or step.enclosing_error or step.interrupted:
            continue
        error = read_error(span, control_flow)[0]
        # A wrapper that repeats the error of one of its parallel calls says nothing of the others.
        if error and not any(text in span.status_message for text in failures.get(span, ())[-_MAX_PARALLEL:]):
            step.enclosing_error = error
