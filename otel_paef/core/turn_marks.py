"""Tells from a trace's bytes which conversation it belongs to, before the trace is evaluated.

A shell needs this to put turns in order and to fetch what the earlier ones left. A mark is the rank of
the attribute that gave the id, the span's start, and a digest of the id. So the least of a trace's marks
is that of its outermost span with the best attribute, in whatever requests the spans came.
"""

from collections.abc import Sequence, Set
from hashlib import blake2b

from otel_paef.dialects.identity import CONVERSATION_KEYS, read_identity
from otel_paef.model.step import MAX_CLOCK_SKEW_NS
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.span import decode_span
from otel_paef.otlp.wire import start_of_span

# In protobuf a key follows its tag and its length. What comes after it depends on the encoder.
_ENCODED_KEYS = {key: bytes([0x0A, len(key)]) + key.encode() for key in CONVERSATION_KEYS}


def turn_mark(spans: Sequence[SpanRecord], keys: Set[str]) -> bytes:
    """The trace's conversation and start, as bytes.

    Empty when no span names a conversation. `keys` are the attribute keys of all the spans.
    """
    for rank, (key, encoded) in enumerate(_ENCODED_KEYS.items(), start=1):
        if key not in keys:
            continue
        for record in sorted([record for record in spans if encoded in record.data], key=start_of_span):
            span = decode_span(record)
            if conversation := read_identity([span], span).conversation:
                digest = blake2b(conversation.encode(errors="replace"), digest_size=16).digest()
                return bytes([rank]) + span.start_ns.to_bytes(8) + digest
    return b""


def conversation_of(mark: bytes) -> bytes:
    """The mark's conversation: an unkeyed digest, which may be kept only as long as the spans are."""
    return mark[9:]


def start_of(mark: bytes) -> bytes:
    """The mark's start, as bytes that sort in order of time."""
    return mark[1:9]


def start_within_skew(mark: bytes) -> bytes:
    """The latest start of a turn that may really have come before the mark's, given clocks that differ."""
    return min(int.from_bytes(start_of(mark)) + MAX_CLOCK_SKEW_NS, 2**64 - 1).to_bytes(8)
