"""Cuts what a request brought into the chunks that the spool stores: one for each trace.

Traces with no agent are many and small, so their chunks are stored together, in bundles.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple, TypeVar

from otel_paef.core.screening import are_plain
from otel_paef.core.turn_marks import turn_mark
from otel_paef.dialects.identity import CONVERSATION_KEYS
from otel_paef.otlp import wire
from otel_paef.otlp.records import PARENT_IS_REMOTE, LogRecord, Origin, SpanRecord
from otel_paef.sidecar.spool.packing import pack, runs_that_fit, size_at_most, unpack_spans
from otel_paef.sidecar.spool.records import Chunk, Summary, Top

R = TypeVar("R", SpanRecord, LogRecord)

MAX_BUNDLE_TRACES = 60
"""The spool has a bit of one integer for each."""
_MAX_BUNDLE_BYTES = 128 << 10
"""It is low because the whole bundle is read for any one of its traces."""
_NO_ORIGIN = Origin(b"", b"")


class Bundle(NamedTuple):
    """Chunks of several traces in one OTLP request. The summaries are in the order of their trace ids."""

    summaries: list[Summary]
    size: int
    packed: bytes


def by_trace(records: Iterable[R]) -> dict[bytes, list[R]]:
    traces: dict[bytes, list[R]] = {}
    for record in records:
        traces.setdefault(record.trace_id, []).append(record)
    return traces


def chunks_and_bundles(
    spans: Sequence[SpanRecord],
    traces: Mapping[bytes, Sequence[SpanRecord]],
    max_bytes: int,
    max_spans: int,
    may_bundle: Callable[[bytes], bool],
) -> tuple[list[Chunk], list[Bundle]]:
    """A request's spans, given in order and by trace, in chunks that each keep to the limits.

    `may_bundle` takes a trace id.
    """
    chunks: list[Chunk] = []
    groups: list[list[Summary]] = []
    doubtful = _doubtful_traces(spans)
    spare_bytes, most_bytes = 0, min(max_bytes, _MAX_BUNDLE_BYTES)
    for trace_id, its in traces.items():
        size = size_at_most(its)
        if size > most_bytes or len(its) > max_spans:
            chunks += span_chunks(its, max_bytes, max_spans)
            continue
        summary = _summary(its, size, doubtful.get(trace_id))
        if not (summary.is_plain and may_bundle(trace_id)):
            chunks.append(_chunk(summary, its))
            continue
        if size > spare_bytes or len(groups[-1]) == MAX_BUNDLE_TRACES:
            groups.append([])
            spare_bytes = _MAX_BUNDLE_BYTES
        groups[-1].append(summary)
        spare_bytes -= size
    chunks += [_chunk(group[0], traces[group[0].trace_id]) for group in groups if len(group) == 1]
    return chunks, [_bundle(group, traces) for group in groups if len(group) > 1]


def span_chunks(spans: Sequence[SpanRecord], max_bytes: int, max_spans: int) -> list[Chunk]:
    """The spans of one trace, in chunks that each keep to the limits."""
    return [
        _chunk(_summary(run, 0, wire.attribute_keys(run).keys), run)
        for run in runs_that_fit(spans, max_bytes, max_spans)
    ]


def log_chunk(logs: Sequence[LogRecord]) -> Chunk:
    request = wire.join_groups([(_NO_ORIGIN, [log.data for log in logs])])
    return Chunk(Summary(logs[0].trace_id, 0, len(request)), pack(request))


def whole_chunks(spans: Sequence[SpanRecord], logs: Sequence[LogRecord]) -> list[Chunk]:
    """One trace's spans in one chunk, and its log records in another."""
    chunks = span_chunks(spans, sys.maxsize, len(spans)) if spans else []
    return [*chunks, log_chunk(logs)] if logs else chunks


def bundled_summaries(packed: bytes) -> list[Summary]:
    """The summaries of the `Bundle` with these bytes. The spool does not store them."""
    spans = unpack_spans(packed)
    doubtful, traces = _doubtful_traces(spans), sorted(by_trace(spans).items())
    return [_summary(its, size_at_most(its), doubtful.get(trace_id)) for trace_id, its in traces]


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


def _summary(spans: Sequence[SpanRecord], size: int, keys: Set[str] | None) -> Summary:
    """A chunk's summary.

    `keys` include those that name its conversation. None if it is known to have none, and no agent.
    """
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
    return Summary(trace_ids[0], len(ids), size, top, b"".join(ids), missing, turn, is_plain)


def _chunk(summary: Summary, spans: Sequence[SpanRecord]) -> Chunk:
    request = wire.join_spans(spans)
    return Chunk(summary._replace(size=len(request)), pack(request))


def _bundle(summaries: Sequence[Summary], traces: Mapping[bytes, Sequence[SpanRecord]]) -> Bundle:
    request = wire.join_spans([span for summary in summaries for span in traces[summary.trace_id]])
    return Bundle(sorted(summaries), len(request), pack(request))
