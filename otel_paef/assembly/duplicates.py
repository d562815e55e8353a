"""Finds the spans that record one and the same call, and merges what they say."""

from collections.abc import Sequence
from dataclasses import fields

from otel_paef.model.step import NO_HINTS, Finish, Kind, Step

_OWN_FIELDS = {
    "kind",
    "span_id",
    "start_ns",
    "end_ns",
    "scope",
    "inside_tool",
    "orphan",
    "lossy",
    "hints",
    "links",
}
_SHARED_FIELDS = tuple(field.name for field in fields(Step) if field.name not in _OWN_FIELDS)


def is_same_call(outer: Step, inner: Step) -> bool:
    """Whether two steps record one call, where one is the only step of its kind directly inside the other."""
    if outer.kind is Kind.MODEL:
        return True
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    # Clients prefix the names of an MCP server's tools.
    same_name = outer.name.endswith(inner.name) or inner.name.endswith(outer.name)
    return same_name or (outer.output is not None and outer.output == inner.output)


def side_by_side(steps: Sequence[Step]) -> list[tuple[Step, Step]]:
    """Pairs of (outer, inner) model calls from two instrumentations that do not know of each other."""
    pairs = []
    outer: Step | None = None
    for step in steps:
        if step.kind is not Kind.MODEL:
            continue
        within = outer is not None and step.end_ns <= outer.end_ns and step.inside_tool == outer.inside_tool
        if outer and within and _same_reply(outer, step):
            pairs.append((outer, step))
        else:
            outer = step
    return pairs


def _same_reply(one: Step, other: Step) -> bool:
    if not one.calls:
        same_place = other.thread in (one.thread, ("", ""))
        return bool(one.output) and one.output == other.output and same_place
    if one.calls[0].id is not None:
        return [call.id for call in one.calls] == [call.id for call in other.calls]
    # Only the inner instrumentation records ids.
    return any(call.id for call in other.calls) and [c[1:] for c in one.calls] == [c[1:] for c in other.calls]


def merge(outer: Step, inner: Step) -> None:
    """Gives the outer step whatever only the inner one knows."""
    if outer.lossy and not inner.lossy and (inner.output or inner.calls):
        outer.output, outer.calls, outer.lossy = inner.output, inner.calls, False
    if any(call.id for call in inner.calls) and not any(call.id for call in outer.calls):
        outer.calls = inner.calls
    outer.lossy |= inner.lossy and not (outer.output or outer.calls)
    if inner.finish in (Finish.LENGTH, Finish.FILTERED):
        outer.finish = inner.finish
    if outer.hints is NO_HINTS:
        outer.hints = inner.hints
    outer.links += inner.links
    if outer.kind is Kind.MODEL:  # a framework's span can stay open while the tools that it asked for run
        outer.end_ns = max(outer.start_ns, min(outer.end_ns, inner.end_ns))
    for name in _SHARED_FIELDS:
        if not getattr(outer, name) and getattr(inner, name) is not None:
            setattr(outer, name, getattr(inner, name))
