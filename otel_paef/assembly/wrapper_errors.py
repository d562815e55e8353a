"""Finds where an error belongs that no model call or tool call records."""

import re
from collections.abc import Collection, Iterator, Mapping

from otel_paef.assembly.tree import SpanTree
from otel_paef.dialects.errors import read_error
from otel_paef.model.step import Step
from otel_paef.otlp.span import Span

BAD_OUTPUT = re.compile(r"Pars(?:e|ing)|Validation|JSONDecode|OutputRetries|ModelBehavior")
"""In the type of an error that the model's output caused."""
_MAX_PARALLEL = 16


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
            if error and not BAD_OUTPUT.search(error.type) and before.end_ns <= span.end_ns:
                yield span


def pass_down(
    tree: SpanTree,
    steps: Mapping[Span, Step],
    last_inside: Mapping[Span, Step],
    innermost_first: Iterator[Span],
    control_flow: Collection[str],
) -> None:
    """Gives each wrapper's error to its last step, unless that has one."""
    failures: dict[Span | None, list[str]] = {}
    for span, failed in steps.items():
        if failed.error and failed.error.message:
            failures.setdefault(tree.parent[span], []).append(failed.error.message)
    for span in innermost_first:
        step = last_inside.get(span)
        if not step or not (span.failed or "error.type" in span.attributes):
            continue
        if span in steps or step.error or step.enclosing_error or step.interrupted:
            continue
        error = read_error(span, control_flow)[0]
        # A wrapper that repeats the error of one of its parallel calls says nothing of the others.
        if error and not any(text in span.status_message for text in failures.get(span, ())[-_MAX_PARALLEL:]):
            step.enclosing_error = error
