"""A span decoded into plain Python values, for reading only. What is forwarded is the original bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.otlp.records import LogRecord, Origin, SpanRecord

Attributes = dict[str, Any]
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_MAX_CACHED_BYTES = 128
_TRACE_FLAGS = 0xFF
_OUR_SCOPE = trace_pb2.ScopeSpans(scope=InstrumentationScope(name="otel_paef")).SerializeToString()


class Event(NamedTuple):
    """A span event, or a log record that names the span."""

    name: str
    attributes: Attributes
    body: Any = None
    """Events with equal bodies share one, so it must not be changed."""


@dataclass(slots=True, eq=False)
class Span:
    record: SpanRecord
    span_id: str
    parent_id: str
    name: str
    scope_name: str
    """The name of the instrumentation that made it."""
    start_ns: int
    end_ns: int
    failed: bool
    status_message: str
    attributes: Attributes
    dropped_attributes: int
    events: list[Event]
    links: tuple[str, ...]
    """The linked spans of the same trace."""

    @property
    def service(self) -> str:
        name = self.resource.get("service.name")
        return name if isinstance(name, str) and name else "unknown_service"

    @property
    def resource(self) -> Attributes:
        """The resource's attributes. Spans share this dict, so it must not be changed."""
        return _resource_attributes(self.record.origin.resource)

    def text(self, key: str, fallback: str = "") -> str | None:
        """The attribute if it holds text, else the attribute `fallback` if that does."""
        value = self.attributes.get(key)
        if value and isinstance(value, str):
            return value
        return self.text(fallback) if fallback else None


def empty_span(beside: SpanRecord, span_id: bytes, parent_id: bytes, name: str, at_ns: int) -> SpanRecord:
    """A span of our own, with no length, in the trace and resource of another."""
    flags = beside.flags & _TRACE_FLAGS
    span = trace_pb2.Span(
        trace_id=beside.trace_id,
        span_id=span_id,
        parent_span_id=parent_id,
        flags=flags,
        name=name,
        kind=trace_pb2.Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=at_ns,
        end_time_unix_nano=at_ns,
    )
    origin = Origin(beside.origin.resource, _OUR_SCOPE)
    return SpanRecord(beside.trace_id, span_id, parent_id, flags, origin, span.SerializeToString())


def decode_span(record: SpanRecord) -> Span:
    return _decode(record, trace_pb2.Span())


def decode_spans(records: Sequence[SpanRecord]) -> list[Span]:
    """Decodes spans, through one message for the reason that `wire` gives."""
    message = trace_pb2.Span()
    return [_decode(record, message) for record in records]


def _decode(record: SpanRecord, span: trace_pb2.Span) -> Span:
    span.ParseFromString(record.data)
    status, events, links = span.status, span.events[:], span.links[:]
    return Span(
        record,
        record.span_id.hex(),
        record.parent_id.hex() if any(record.parent_id) else "",
        span.name,
        scope_name(record.origin.scope),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code == _ERROR,
        status.message,
        _attributes(span.attributes),
        span.dropped_attributes_count,
        [Event(event.name, _attributes(event.attributes)) for event in events] if events else [],
        tuple(link.span_id.hex() for link in links if link.trace_id == record.trace_id) if links else (),
    )


def decode_logs(records: Sequence[LogRecord]) -> dict[str, list[Event]]:
    """Each span's log records in the order in which they were written, whatever order they came in."""
    timed = []
    for span_id, data in {(record.span_id, record.data) for record in records}:
        try:
            log = logs_pb2.LogRecord.FromString(data)
        except DecodeError:
            continue
        timed.append((log.time_unix_nano, log.observed_time_unix_nano, data, span_id, log))
    events: dict[str, list[Event]] = {}
    bodies: dict[bytes, Any] = {}  # every model call logs the whole history again
    for _, _, _, span_id, log in sorted(timed):
        if (body := log.body.SerializeToString()) not in bodies:
            bodies[body] = _plain(log.body)
        attributes = _attributes(log.attributes)
        name = log.event_name or str(attributes.get("event.name", ""))
        events.setdefault(span_id.hex(), []).append(Event(name, attributes, bodies[body]))
    return events


def _attributes(pairs: Sequence[KeyValue]) -> Attributes:
    # Nearly every value is text or a count, and asking which kind it is costs as much as reading it.
    # A slice of a repeated field is several times as quick to walk as the field itself.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _plain(value) for pair in pairs[:]
    }


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        data = value.SerializeToString()
        return _short_list(data).copy() if len(data) <= _MAX_CACHED_BYTES else _list(value)
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


def _list(value: AnyValue) -> list[Any]:
    return [item.string_value or _plain(item) for item in value.array_value.values[:]]


@lru_cache(maxsize=64)
def _short_list(value: bytes) -> list[Any]:
    """Decodes a short list, once for all spans.

    Such lists are finish reasons, tags and the names of a graph's nodes, which every run repeats.
    """
    return _list(AnyValue.FromString(value))


@lru_cache(maxsize=64)
def scope_name(scope: bytes) -> str:
    try:
        return trace_pb2.ScopeSpans.FromString(scope).scope.name
    except DecodeError:
        return ""


@lru_cache(maxsize=64)
def _resource_attributes(resource: bytes) -> Attributes:
    try:
        return _attributes(trace_pb2.ResourceSpans.FromString(resource).resource.attributes)
    except DecodeError:
        return {}
