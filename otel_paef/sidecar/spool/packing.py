"""Compresses OTLP requests for the spool, and makes and divides the batches that wait for export.

Prompts repeat their history, so compressing them costs less than writing and then erasing them in full.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from otel_paef.common.compression import zstd
from otel_paef.otlp import wire
from otel_paef.otlp.records import Origin, SpanRecord
from otel_paef.otlp.wire import Signal

_FRAMING_BYTES = 16
_COMPRESSOR = zstd.ZstdCompressor(level=1)  # It takes a lock, and each call below is a whole frame.


class Batch(NamedTuple):
    """Records of one signal, packed for export."""

    signal: Signal
    items: int
    size: int
    packed: bytes


def pack(request: bytes) -> bytes:
    return _COMPRESSOR.compress(request, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: Iterable[bytes]) -> bytes:
    """Decompresses packed requests into one: serialised requests, end to end, are a request too."""
    return b"".join(map(zstd.decompress, packed))


def unpack_spans(packed: bytes) -> list[SpanRecord]:
    return wire.resplit_spans(zstd.decompress(packed))


def batch_of(signal: Signal, request: bytes, items: int) -> Batch:
    return Batch(signal, items, len(request), pack(request))


def span_batches(spans: Sequence[SpanRecord], max_bytes: int) -> list[Batch]:
    return [_span_batch(run) for run in runs_that_fit(spans, max_bytes, len(spans))]


def group_batches(groups: Sequence[wire.Group], max_bytes: int) -> list[Batch]:
    """As `span_batches`, for spans that need not be looked at unless they are too many for one batch."""
    request = wire.join_groups(groups)
    if len(request) > max_bytes:
        return span_batches(wire.resplit_spans(request), max_bytes)
    return [batch_of(Signal.TRACES, request, sum([len(spans) for _, spans in groups]))] if groups else []


def split_by_trace(request: bytes) -> list[Batch]:
    """Two batches that share no trace, or none if the request holds only one."""
    spans = wire.resplit_spans(request)
    traces = list(dict.fromkeys(span.trace_id for span in spans))
    if len(traces) < 2:
        return []
    first = set(traces[: len(traces) // 2])
    return [_span_batch([s for s in spans if (s.trace_id in first) is side]) for side in (True, False)]


def split_in_half(signal: Signal, request: bytes) -> list[Batch]:
    """Two batches, or none if the request holds only one item."""
    items = [(origin, [item]) for origin, group in wire.groups(request) for item in group]
    middle = len(items) // 2
    halves = (items[:middle], items[middle:]) if middle else ()
    return [batch_of(signal, wire.join_groups(half), len(half)) for half in halves]


def _span_batch(spans: Sequence[SpanRecord]) -> Batch:
    return batch_of(Signal.TRACES, wire.join_spans(spans), len(spans))


def size_at_most(spans: Iterable[SpanRecord]) -> int:
    """The largest size of the request that holds these spans."""
    size, origins = 0, set()
    for span in spans:
        size += len(span.data) + _FRAMING_BYTES
        origins.add(span.origin)
    for resource, scope in origins:
        size += len(resource) + len(scope) + _FRAMING_BYTES
    return size


def runs_that_fit(
    spans: Sequence[SpanRecord], max_bytes: int, max_spans: int
) -> Iterator[Sequence[SpanRecord]]:
    """The spans in order, cut so that each run's request keeps to the limits, unless it is one span."""
    if spans and len(spans) <= max_spans and size_at_most(spans) <= max_bytes:
        yield spans
        return
    start = size = 0
    origins: set[Origin] = set()
    for index, span in enumerate(spans):
        span_size = len(span.data) + _FRAMING_BYTES
        origin_size = len(span.origin.resource) + len(span.origin.scope)
        size += span_size if span.origin in origins else span_size + origin_size
        if index > start and (size > max_bytes or index - start == max_spans):
            yield spans[start:index]
            start, size, origins = index, span_size + origin_size, set()
        origins.add(span.origin)
    if spans:
        yield spans[start:]
