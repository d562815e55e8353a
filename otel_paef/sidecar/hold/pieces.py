"""Cuts what a request brought into the pieces that the spool stores: one for each trace.

Traces with no agent are many and small, so their pieces are stored together, in bundles.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple, TypeVar

from otel_paef.core.screening import are_plain
from otel_paef.core.turn_marks import turn_mark
from otel_paef.dialects.identity import CONVERSATION_KEYS
from otel_paef.otlp import wire
from otel_paef.otlp.records import PARENT_IS_REMOTE, LogRecord, Origin, SpanRecord
from otel_paef.sidecar.hold.packing import pack, runs_that_fit, size_at_most, unpack_spans
from otel_paef.sidecar.hold.parts import Outline, Top

R = TypeVar("R", SpanRecord, LogRecord)

MAX_BUNDLE_TRACES = 60
"""The spool has a bit of one integer for each."""
_MAX_BUNDLE_BYTES = 128 << 10
"""It is low because the whole bundle is read for any one of its traces."""
_NO_ORIGIN = Origin(b"", b"")


class Piece(NamedTuple):
    """What one request brought of one trace, packed for the spool."""

    outline: Outline
    packed: bytes


class Bundle(NamedTuple):
    """Pieces of several traces in one OTLP request. The outlines are in the order of their trace ids."""

    outlines: list[Outline]
    size: int
    packed: bytes


def by_trace(records: Iterable[R]) -> dict[bytes, list[R]]:
    traces: dict[bytes, list[R]] = {}
    for record in records:
        traces.setdefault(record.trace_id, []).append(record)
    return traces


def pieces_and_bundles(
    spans: Sequence[SpanRecord],
    traces: Mapping[bytes, Sequence[SpanRecord]],
    max_bytes: int,
    max_spans: int,
    may_bundle: Callable[[bytes], bool],
) -> tuple[list[Piece], list[Bundle]]:
    """A request's spans, given in order and by trace, in pieces that each fit in a part.

    `may_bundle` takes a trace id.
    """
    pieces: list[Piece] = []
    groups: list[list[Outline]] = []
    doubtful = _doubtful_traces(spans)
    spare_bytes, most_bytes = 0, min(max_bytes, _MAX_BUNDLE_BYTES)
    for trace_id, its in traces.items():
        size = size_at_most(its)
        if size > most_bytes or len(its) > max_spans:
            pieces += span_pieces(its, max_bytes, max_spans)
            continue
        outline = _outline(its, size, doubtful.get(trace_id))
        if not (outline.is_plain and may_bundle(trace_id)):
            pieces.append(_piece(outline, its))
            continue
        if size > spare_bytes or len(groups[-1]) == MAX_BUNDLE_TRACES:
            groups.append([])
            spare_bytes = _MAX_BUNDLE_BYTES
        groups[-1].append(outline)
        spare_bytes -= size
    pieces += [_piece(group[0], traces[group[0].trace_id]) for group in groups if len(group) == 1]
    return pieces, [_bundle(group, traces) for group in groups if len(group) > 1]


def span_pieces(spans: Sequence[SpanRecord], max_bytes: int, max_spans: int) -> list[Piece]:
    """The spans of one trace, in pieces that each fit in a part."""
    return [
        _piece(_outline(run, 0, wire.attribute_keys(run).keys), run)
        for run in runs_that_fit(spans, max_bytes, max_spans)
    ]


def log_piece(logs: Sequence[LogRecord]) -> Piece:
    request = wire.join_groups([(_NO_ORIGIN, [log.data for log in logs])])
    return Piece(Outline(logs[0].trace_id, 0, len(request)), pack(request))


def held_pieces(spans: Sequence[SpanRecord], logs: Sequence[LogRecord]) -> list[Piece]:
    """At most one piece of each kind."""
    pieces = span_pieces(spans, sys.maxsize, len(spans)) if spans else []
    return [*pieces, log_piece(logs)] if logs else pieces


def bundled_outlines(packed: bytes) -> list[Outline]:
    """Those of the `Bundle` with these bytes. The spool does not store them."""
    spans = unpack_spans(packed)
    doubtful, traces = _doubtful_traces(spans), sorted(by_trace(spans).items())
    return [_outline(its, size_at_most(its), doubtful.get(trace_id)) for trace_id, its in traces]


def _doubtful_traces(spans: Iterable[SpanRecord]) -> dict[bytes, Set[str]]:
    """The traces that may have an agent or a conversation, each with the keys that may name the latter.

    Most instrumentations record neither, which one look at all their spans together shows.
    """
    by_scope: dict[bytes, list[SpanRecord]] = {}
    for span in spans:
        by_scope.setdefault(span.origin.scope, []).append(span)
    doubtful: dict[bytes, Set[str]] = {}
    for scope, its in by_scope.items():
        attributes = wire.attribute_keys(its)
        keys = attributes.keys.intersection(CONVERSATION_KEYS)
        if keys or not are_plain(attributes, [scope]):
            for trace_id in {span.trace_id for span in its}:
                doubtful[trace_id] = keys.union(doubtful.get(trace_id, ()))
    return doubtful


def _are_plain(spans: Sequence[SpanRecord]) -> bool:
    return are_plain(wire.attribute_keys(spans), {span.origin.scope for span in spans})


def _outline(spans: Sequence[SpanRecord], size: int, keys: Set[str] | None) -> Outline:
    """`keys` include those that name its conversation. None if it is known to have none, and no agent."""
    turn = turn_mark(spans, keys) if keys else b""
    # An agent's first span mostly gives it away.
    is_plain = keys is None or (_are_plain(spans[:1]) and _are_plain(spans))
    trace_ids, ids, parents, flags, _, _ = zip(*spans, strict=True)
    if b"" in parents:
        top, missing = Top.ROOT, b""
    else:
        local = [parent for parent, bits in zip(parents, flags, strict=True) if not bits & PARENT_IS_REMOTE]
        top = Top.REMOTE if len(local) < len(parents) else Top.NONE
        missing = b"".join(set(local).difference(ids))
    return Outline(trace_ids[0], len(ids), size, top, b"".join(ids), missing, turn, is_plain)


def _piece(outline: Outline, spans: Sequence[SpanRecord]) -> Piece:
    request = wire.join_spans(spans)
    return Piece(outline._replace(size=len(request)), pack(request))


def _bundle(outlines: Sequence[Outline], traces: Mapping[bytes, Sequence[SpanRecord]]) -> Bundle:
    request = wire.join_spans([span for outline in outlines for span in traces[outline.trace_id]])
    return Bundle(sorted(outlines), len(request), pack(request))
