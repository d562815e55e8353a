"""Makes verdict spans, which tell a backend what was learned about a span after it had left."""

from hashlib import blake2b

from otel_paef.otlp.records import SPAN_ID_BYTES, SpanRecord
from otel_paef.otlp.span import empty_span
from otel_paef.otlp.wire import start_of_span

VERDICT_SPAN = "paef.verdict"
_MICROSECOND = 1000


def verdict_span(parent: SpanRecord, attributes: bytes, correction: int) -> SpanRecord:
    """Makes a verdict span, a child of no length.

    Each later `correction` starts a microsecond later, so the latest is known.
    """
    start_ns = min(start_of_span(parent) + correction * _MICROSECOND, 2**64 - 1)
    content = b"".join((parent.trace_id, parent.span_id, start_ns.to_bytes(8), attributes))
    span_id = blake2b(content, digest_size=SPAN_ID_BYTES).digest()
    span = empty_span(parent, span_id, parent.span_id, VERDICT_SPAN, start_ns)
    return span._replace(data=span.data + attributes)
