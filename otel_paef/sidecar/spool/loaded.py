"""Released parts as they are loaded from the spool, and the records that they unpack to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from otel_paef.otlp import wire
from otel_paef.otlp.records import LogRecord, Origin, SpanRecord
from otel_paef.sidecar.spool.chunks import Chunk, by_trace
from otel_paef.sidecar.spool.copies import dump_seen, fingerprints, load_seen, without_copies
from otel_paef.sidecar.spool.packing import Batch, group_batches, unpack, unpack_spans

_BUNDLES_KEPT_OPEN = 32


class HeldPart(NamedTuple):
    """A released part that needs evaluation."""

    trace_id: bytes
    more_expected: bool
    span_chunks: list[bytes]
    """A chunk that is in a bundle comes as that whole bundle."""
    log_chunks: list[bytes]
    seen: bytes
    """Fingerprints of the spans in the trace's earlier parts."""
    carry: bytes | None
    attempts: int
    """How often the sidecar ended while it was evaluating these spans."""
    may_hold: int = 0
    """How many bytes of undecided spans it may hold back."""
    overdue_chunks: int = 0
    """How many of `span_chunks`, from the first, have been held back for long enough."""
    conversation: bytes = b""
    """The keyed hash under which its conversation's turns are stored."""
    turns: Sequence[bytes] = ()
    """What those turns left behind."""


class PlainParts(NamedTuple):
    """Released parts of traces that have had no agent's step so far, and so need no evaluation."""

    seen: Mapping[bytes, bytes]
    """For each trace id, the fingerprints of the spans in its earlier parts."""
    items: list[tuple[bytes, set[bytes]]]
    """Packed chunks and bundles, each with the ids of the traces whose spans leave it now."""


class Unpacked(NamedTuple):
    """The records of a trace's chunks, without duplicates."""

    spans: list[SpanRecord]
    logs: list[LogRecord]
    duplicates: int
    seen: bytes


class Remainder(NamedTuple):
    """What a released part leaves behind."""

    seen: bytes
    carry: bytes | None
    duplicates: int
    held: Sequence[Chunk] = ()
    turn: bytes | None = None


def unpack_parts(parts: Iterable[HeldPart]) -> list[Unpacked]:
    """Leaves out each span that is an identical copy of one in its part or an earlier one."""
    read = lru_cache(_BUNDLES_KEPT_OPEN)(_spans_by_trace)
    unpacked = []
    for part in parts:
        arrived: list[SpanRecord] = []
        for traces in map(read, part.span_chunks):
            arrived += traces[part.trace_id] if len(traces) > 1 else chain(*traces.values())
        spans, seen = without_copies(arrived, part.seen)
        logs = list(dict.fromkeys(wire.split_logs(unpack(part.log_chunks)))) if part.log_chunks else []
        unpacked.append(Unpacked(spans, logs, len(arrived) - len(spans), seen))
    return unpacked


def pass_on(parts: PlainParts, batch_bytes: int) -> tuple[dict[bytes, Remainder], list[Batch]]:
    """What each of the traces leaves behind, by its id, and their spans as they came, without copies."""
    arrived: dict[bytes, list[tuple[bytes, Origin, bytes]]] = {trace_id: [] for trace_id in parts.seen}
    for packed, due in parts.items:
        for origin, spans in wire.groups(unpack([packed])):
            trace_ids, span_ids = wire.ids_of(spans)
            marks = fingerprints(origin, zip(span_ids, spans, strict=True))
            for trace_id, fingerprint, span in zip(trace_ids, marks, spans, strict=True):
                if trace_id in due:
                    arrived[trace_id].append((fingerprint, origin, span))
    remainders = {}
    leaving: defaultdict[Origin, list[bytes]] = defaultdict(list)
    for trace_id, found in arrived.items():
        seen, duplicates = load_seen(parts.seen[trace_id]), 0
        for fingerprint, origin, span in found:
            if fingerprint in seen:
                duplicates += 1
            else:
                seen[fingerprint] = None
                leaving[origin].append(span)
        remainders[trace_id] = Remainder(dump_seen(seen), None, duplicates)
    return remainders, group_batches(list(leaving.items()), batch_bytes)


def overdue_spans(part: HeldPart) -> frozenset[bytes]:
    spans = wire.resplit_spans(unpack(part.span_chunks[: part.overdue_chunks]))
    return frozenset(span.span_id for span in spans)


def _spans_by_trace(packed: bytes) -> dict[bytes, list[SpanRecord]]:
    return by_trace(unpack_spans(packed))
