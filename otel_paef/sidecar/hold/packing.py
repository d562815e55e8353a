"""The forms that spans take in the spool: pieces on the way in, batches on the way out.

Both are OTLP requests, compressed. Prompts repeat their history, so compressing them costs less
than writing and then erasing them in full. Traces with no agent are many and small, so the pieces that one
request holds of them are stored together, in bundles.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from otel_paef.core.screening import are_plain
from otel_paef.core.turn_marks import turn_mark
from otel_paef.dialects.identity import CONVERSATION_KEYS
from otel_paef.otlp import wire
from otel_paef.otlp.records import PARENT_IS_REMOTE, LogRecord, Origin, SpanRecord
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.hold.release import Outline, Top

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_REMEMBERED_SPANS = 100_000
MAX_BUNDLE_SPANS = 128
_MAX_BUNDLE_BYTES = 128 << 10
"""Both are low, because the whole bundle is read for any one of its traces."""
_BUNDLES_KEPT_OPEN = 32
_FINGERPRINT_BYTES = 12
_FRAMING_BYTES = 16
_NO_ORIGIN = Origin(b"", b"")
_COMPRESSOR = zstd.ZstdCompressor(level=1)  # It takes a lock, and each call below is a whole frame.


class Piece(NamedTuple):
    """What one request brought of one trace, packed for the spool."""

    outline: Outline
    packed: bytes


class Bundle(NamedTuple):
    """Pieces of different traces in one OTLP request. The outlines are in the order of their trace ids."""

    outlines: list[Outline]
    size: int
    packed: bytes


class Batch(NamedTuple):
    """Records of one signal, packed for export."""

    signal: Signal
    items: int
    size: int
    packed: bytes


class HeldPart(NamedTuple):
    """A released part as the spool has it."""

    trace_id: bytes
    more_expected: bool
    span_pieces: list[bytes]
    """A piece that is in a bundle comes as that whole bundle."""
    log_pieces: list[bytes]
    seen: bytes
    """Fingerprints of the spans in the trace's earlier parts."""
    carry: bytes | None
    attempts: int
    """How often the sidecar ended while it was evaluating these spans."""
    is_plain: bool = False
    """Its trace has no agent's step so far, so it needs no evaluation."""
    may_hold: int = 0
    """How many bytes of undecided spans it may hold back."""
    overdue_pieces: int = 0
    """How many of `span_pieces`, from the first, have been held back for long enough."""
    conversation: bytes = b""
    """The keyed hash under which its conversation's turns are stored."""
    turns: Sequence[bytes] = ()
    """What those turns left behind."""


class Unpacked(NamedTuple):
    """The records of a trace's pieces, without duplicates."""

    spans: list[SpanRecord]
    logs: list[LogRecord]
    duplicates: int
    seen: bytes


def pack(request: bytes) -> bytes:
    return _COMPRESSOR.compress(request, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: Iterable[bytes]) -> bytes:
    """One request: serialised requests, end to end, are one too."""
    return b"".join(map(zstd.decompress, packed))


def batch_of(signal: Signal, request: bytes, items: int) -> Batch:
    return Batch(signal, items, len(request), pack(request))


def pieces_and_bundles(
    traces: Iterable[Sequence[SpanRecord]],
    max_bytes: int,
    max_spans: int,
    may_bundle: Callable[[bytes], bool],
) -> tuple[list[Piece], list[Bundle]]:
    """The spans of a request, given by trace, in pieces that each fit in a part.

    `may_bundle` takes a trace id.
    """
    pieces: list[Piece] = []
    groups: list[list[tuple[Outline, Sequence[SpanRecord]]]] = []
    spare_bytes = spare_spans = 0
    for spans in traces:
        size = _size_at_most(spans)
        if size > min(max_bytes, _MAX_BUNDLE_BYTES) or len(spans) > min(max_spans, MAX_BUNDLE_SPANS):
            pieces += span_pieces(spans, max_bytes, max_spans)
        elif not (outline := _outline(spans, size)).is_plain or not may_bundle(outline.trace_id):
            pieces.append(_piece(outline, spans))
        else:
            if size > spare_bytes or len(spans) > spare_spans:
                groups.append([])
                spare_bytes, spare_spans = _MAX_BUNDLE_BYTES, MAX_BUNDLE_SPANS
            groups[-1].append((outline, spans))
            spare_bytes -= size
            spare_spans -= len(spans)
    pieces += [_piece(*group[0]) for group in groups if len(group) == 1]
    return pieces, [_bundle(group) for group in groups if len(group) > 1]


def outlines_of(pieces: Iterable[Piece], bundles: Iterable[Bundle]) -> list[Outline]:
    return [*(piece.outline for piece in pieces), *chain(*(bundle.outlines for bundle in bundles))]


def span_pieces(spans: Sequence[SpanRecord], max_bytes: int, max_spans: int) -> Iterator[Piece]:
    """The spans of one trace, in pieces that each fit in a part."""
    return (_piece(_outline(run, 0), run) for run in _runs(spans, max_bytes, max_spans))


def _outline(spans: Sequence[SpanRecord], size: int) -> Outline:
    ids = [span.span_id for span in spans]
    parents = {span.parent_id for span in spans if not span.flags & PARENT_IS_REMOTE}
    if not all(span.parent_id for span in spans):
        top = Top.ROOT
    else:
        top = Top.REMOTE if any(span.flags & PARENT_IS_REMOTE for span in spans) else Top.NONE
    missing = b"".join(parents.difference(ids))
    attributes = wire.attribute_keys(spans)
    turn = b"" if attributes.keys.isdisjoint(CONVERSATION_KEYS) else turn_mark(spans)
    plain = are_plain(attributes, {span.origin.scope for span in spans})
    return Outline(spans[0].trace_id, len(spans), size, top, b"".join(ids), missing, turn, plain)


def _piece(outline: Outline, spans: Sequence[SpanRecord]) -> Piece:
    request = wire.join_spans(spans)
    return Piece(outline._replace(size=len(request)), pack(request))


def _bundle(traces: Sequence[tuple[Outline, Sequence[SpanRecord]]]) -> Bundle:
    request = wire.join_spans([span for _, spans in traces for span in spans])
    return Bundle(sorted(outline for outline, _ in traces), len(request), pack(request))


def spans_by_trace(packed: bytes) -> dict[bytes, list[SpanRecord]]:
    """Of a piece or a bundle."""
    traces: dict[bytes, list[SpanRecord]] = {}
    for span in wire.resplit_spans(zstd.decompress(packed)):
        traces.setdefault(span.trace_id, []).append(span)
    return traces


def log_piece(logs: Sequence[LogRecord]) -> Piece:
    request = wire.join_groups([(_NO_ORIGIN, [log.data for log in logs])])
    return Piece(Outline(logs[0].trace_id, 0, len(request)), pack(request))


def unpack_parts(parts: Iterable[HeldPart]) -> Iterator[Unpacked]:
    """Leaves out each span that is an identical copy of one in its part or an earlier one."""
    read = lru_cache(_BUNDLES_KEPT_OPEN)(spans_by_trace)
    for part in parts:
        arrived: list[SpanRecord] = []
        for traces in map(read, part.span_pieces):
            arrived += traces[part.trace_id] if len(traces) > 1 else chain(*traces.values())
        yield _without_copies(part, arrived)


def _without_copies(part: HeldPart, arrived: Sequence[SpanRecord]) -> Unpacked:
    seen = dict.fromkeys(_fingerprints(part.seen))
    spans = []
    for span, fingerprint in zip(arrived, _fingerprints_of(arrived), strict=True):
        if fingerprint not in seen:
            seen[fingerprint] = None
            spans.append(span)
    logs = list(dict.fromkeys(wire.split_logs(unpack(part.log_pieces)))) if part.log_pieces else []
    remembered = b"".join(seen)[-MAX_REMEMBERED_SPANS * _FINGERPRINT_BYTES :]
    return Unpacked(spans, logs, len(arrived) - len(spans), remembered)


def overdue_spans(part: HeldPart) -> frozenset[bytes]:
    spans = wire.resplit_spans(unpack(part.span_pieces[: part.overdue_pieces]))
    return frozenset(span.span_id for span in spans)


def held_pieces(spans: Sequence[SpanRecord], logs: Sequence[LogRecord]) -> list[Piece]:
    """At most one piece of each kind."""
    return [*span_pieces(spans, sys.maxsize, len(spans)), *([log_piece(logs)] if logs else ())]


def without_fingerprints(seen: bytes, spans: Sequence[SpanRecord]) -> bytes:
    """A span that is held back has not left, and must not count as its own copy next time."""
    if not (held := set(_fingerprints_of(spans))):
        return seen
    return b"".join([fingerprint for fingerprint in _fingerprints(seen) if fingerprint not in held])


def have_left(seen: bytes, spans: Sequence[SpanRecord]) -> bool:
    return set(_fingerprints_of(spans)).issubset(_fingerprints(seen))


def _fingerprints_of(spans: Sequence[SpanRecord]) -> Iterator[bytes]:
    origin, origin_sum = None, 0
    for span in spans:
        if span.origin is not origin:
            origin = span.origin
            origin_sum = crc32(origin.scope, crc32(origin.resource))
        yield span.span_id + crc32(span.data, origin_sum).to_bytes(4)


def _fingerprints(seen: bytes) -> Iterator[bytes]:
    return (seen[start : start + _FINGERPRINT_BYTES] for start in range(0, len(seen), _FINGERPRINT_BYTES))


def span_batches(spans: Sequence[SpanRecord], max_bytes: int) -> list[Batch]:
    return [_span_batch(run) for run in _runs(spans, max_bytes, len(spans))]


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


def _size_at_most(spans: Sequence[SpanRecord]) -> int:
    """Of the request that holds them."""
    origins = {span.origin for span in spans}
    origin_bytes = sum([len(origin.resource) + len(origin.scope) + _FRAMING_BYTES for origin in origins])
    return origin_bytes + sum([len(span.data) for span in spans]) + _FRAMING_BYTES * len(spans)


def _runs(spans: Sequence[SpanRecord], max_bytes: int, max_spans: int) -> Iterator[Sequence[SpanRecord]]:
    if spans and len(spans) <= max_spans and _size_at_most(spans) <= max_bytes:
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
