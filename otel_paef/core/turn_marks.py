"""Tells from a trace's bytes which conversation it belongs to, before the trace is evaluated.

A shell needs this to put turns in order and to fetch what the earlier ones left. A mark is the rank of
the attribute that gave the id, the span's start, and a digest of the id. So the least of a trace's marks
is that of its outermost span with the best attribute, in whatever pieces the spans came.
"""

import re
from collections.abc import Sequence
from hashlib import blake2b

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.dialects.identity import CONVERSATION_KEYS, read_identity
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.span import decode_span

# In protobuf a key follows its tag and its length. What comes after it depends on the encoder.
_KEY = re.compile(
    b"\x0a(?:%b)"
    % b"|".join(re.escape(bytes([len(key)]) + key.encode()) + b"()" for key in CONVERSATION_KEYS)
)


def turn_mark(spans: Sequence[SpanRecord]) -> bytes:
    """Empty when no span names a conversation."""
    holders = []
    for index, record in enumerate(spans):
        if rank := min((found.lastindex or 0 for found in _KEY.finditer(record.data)), default=0):
            holders.append((rank, Span.FromString(record.data).start_time_unix_nano, index))
    for rank, start_ns, index in sorted(holders):
        span = decode_span(spans[index])
        if conversation := read_identity([span], span).conversation:
            digest = blake2b(conversation.encode(errors="replace"), digest_size=16).digest()
            return bytes([rank]) + start_ns.to_bytes(8) + digest
    return b""


def conversation_of(mark: bytes) -> bytes:
    """An unkeyed digest, which may be kept only as long as the spans are."""
    return mark[9:]


def start_of(mark: bytes) -> bytes:
    """Bytes that sort as the turns' starts do."""
    return mark[1:9]
