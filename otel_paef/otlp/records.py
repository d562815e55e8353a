"""Spans and log records as they travel: their original bytes, beside the ids that route them."""

from typing import NamedTuple

TRACE_ID_BYTES = 16
SPAN_ID_BYTES = 8


class Origin(NamedTuple):
    """The resource and the scope under which a record arrived."""

    resource: bytes
    """A serialised `ResourceSpans` without its `scope_spans`."""
    scope: bytes
    """A serialised `ScopeSpans` without its `spans`."""


class SpanRecord(NamedTuple):
    """A span's original bytes, with its ids and origin."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    """Empty for a root."""
    flags: int
    origin: Origin
    data: bytes
    """The serialised `Span`, unknown fields included."""


class LogRecord(NamedTuple):
    """A log record's original bytes, with the ids of its span."""

    trace_id: bytes
    span_id: bytes
    data: bytes
    """The serialised `LogRecord`."""


PARENT_REMOTENESS_KNOWN = 0x100
PARENT_IS_REMOTE = 0x200
