"""Finds the turns in trace files that may have come after a turn which the clocks put later."""

from collections import defaultdict
from typing import NamedTuple

from otel_paef.core.turn_marks import conversation_of, start_of, turn_mark
from otel_paef.model.step import MAX_CLOCK_SKEW_NS
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.otlp.wire import attribute_keys

_NEIGHBOURS = 16
"""Turns that are compared with each, which bounds the work where all traces share one id."""


class _Turn(NamedTuple):
    start_ns: int
    arrival: int
    trace_id: bytes
    resources: frozenset[bytes]


def mistimed_turns(traces: TraceStore) -> set[bytes]:
    """The turns just before one that was written to the files first, or timed by another process."""
    arrival = {trace_id: number for number, trace_id in enumerate(traces.trace_ids())}
    conversations = defaultdict(list)
    for trace in traces:
        if mark := turn_mark(trace.spans, attribute_keys(trace.spans).keys):
            resources = frozenset(span.origin.resource for span in trace.spans)
            turn = _Turn(int.from_bytes(start_of(mark)), arrival[trace.trace_id], trace.trace_id, resources)
            conversations[conversation_of(mark)].append(turn)
    return {
        turn.trace_id
        for turns in map(sorted, conversations.values())
        for index, turn in enumerate(turns, 1)
        for later in turns[index : index + _NEIGHBOURS]
        if later.start_ns - turn.start_ns <= MAX_CLOCK_SKEW_NS
        and (later.arrival < turn.arrival or later.resources != turn.resources)
    }
