"""Due traces as they are loaded from the spool, and the records that they unpack to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from otel_paef.otlp import wire
from otel_paef.otlp.records import LogRecord, Origin, SpanRecord
from otel_paef.sidecar.spool.chunks import by_trace
from otel_paef.sidecar.spool.copies import dump_seen, fingerprints, load_seen, without_copies
from otel_paef.sidecar.spool.packing import Batch, group_batches, unpack, unpack_spans
from otel_paef.sidecar.spool.records import DueTrace, Remainder

_BUNDLES_KEPT_OPEN = 32


class SpooledRun(NamedTuple):
    """A run whose spans have left, and are still in the spool as they came."""

    since: float
    spans: list[bytes]
    logs: list[bytes]
    judgement: bytes | None
    has_ticket: bool
    answers: int


class LoadedTrace(NamedTuple):
    """A due trace that needs evaluation."""

    due: DueTrace
    span_chunks: list[bytes]
    """A chunk that is in a bundle comes as that whole bundle."""
    log_chunks: list[bytes]
    seen: bytes
    """Fingerprints of its spans that have left."""
    state: bytes | None
    attempts: int
    """How often the sidecar ended while it was evaluating these spans."""
    kept: SpooledRun | None = None
    conversation: bytes = b""
    """The keyed hash under which its conversation's turns are stored."""
    turns: Sequence[bytes] = ()
    """What those turns left behind."""


class PlainTraces(NamedTuple):
    """Due traces that need no evaluation: no agent's step is among their spans, or their verdict stands."""

    memories: Mapping[bytes, tuple[bytes, bytes | None]]
    """For each trace id, the fingerprints of its spans that have left, and its state."""
    items: list[tuple[bytes, set[bytes]]]
    """Packed chunks and bundles, each with the ids of the traces whose spans leave it now."""


class Unpacked(NamedTuple):
    """The records of a trace's waiting chunks, without duplicates."""

    spans: list[SpanRecord]
    logs: list[LogRecord]
    duplicates: int
    seen: bytes


def unpack_waiting(traces: Iterable[LoadedTrace]) -> list[Unpacked]:
    """The waiting records, without any span that is an identical copy of one that waits or has left."""
    read = lru_cache(_BUNDLES_KEPT_OPEN)(_spans_by_trace)
    unpacked = []
    for trace in traces:
        arrived: list[SpanRecord] = []
        for found in map(read, trace.span_chunks):
            arrived += found[trace.due.trace_id] if len(found) > 1 else chain(*found.values())
        spans, seen = without_copies(arrived, trace.seen)
        unpacked.append(Unpacked(spans, unpack_logs(trace.log_chunks), len(arrived) - len(spans), seen))
    return unpacked


def unpack_logs(chunks: Sequence[bytes]) -> list[LogRecord]:
    return list(dict.fromkeys(wire.split_logs(unpack(chunks)))) if chunks else []


def pass_on(traces: PlainTraces, batch_bytes: int) -> tuple[dict[bytes, Remainder], list[Batch]]:
    """What each of the traces leaves behind, by its id, and their spans as they came, without copies."""
    arrived: dict[bytes, list[tuple[bytes, Origin, bytes]]] = {trace_id: [] for trace_id in traces.memories}
    for packed, due in traces.items:
        for origin, spans in wire.groups(unpack([packed])):
            trace_ids, span_ids = wire.ids_of(spans)
            marks = fingerprints(origin, zip(span_ids, spans, strict=True))
            for trace_id, fingerprint, span in zip(trace_ids, marks, spans, strict=True):
                if trace_id in due:
                    arrived[trace_id].append((fingerprint, origin, span))
    remainders = {}
    leaving: defaultdict[Origin, list[bytes]] = defaultdict(list)
    for trace_id, found in arrived.items():
        stored, state = traces.memories[trace_id]
        seen, duplicates = load_seen(stored), 0
        for fingerprint, origin, span in found:
            if fingerprint in seen:
                duplicates += 1
            else:
                seen[fingerprint] = None
                leaving[origin].append(span)
        remainders[trace_id] = Remainder(dump_seen(seen), state, duplicates)
    return remainders, group_batches(list(leaving.items()), batch_bytes)


def _spans_by_trace(packed: bytes) -> dict[bytes, list[SpanRecord]]:
    return by_trace(unpack_spans(packed))
