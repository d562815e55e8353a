"""Splits OTLP protobuf requests into records, and joins records into requests.

Requests are read with a schema that knows only their nesting and declares the items as bytes. One
bad span then fails only its own parse, and every other field, known or not, is carried as it came.

Loops parse into one message. After every 10,000 that are freed, protobuf gives all spare memory back to the
system, and taking it again is slow.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import UInt64Value
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.otlp.records import SPAN_ID_BYTES, TRACE_ID_BYTES, LogRecord, Origin, SpanRecord

_NO_TRACE, _NO_SPAN = bytes(TRACE_ID_BYTES), bytes(SPAN_ID_BYTES)
_RESOURCES, _MEMBERS = 1, 2
"""The numbers of the fields that hold a request's resources, and a resource's scopes or a scope's items."""
_LENGTH_DELIMITED = 2

Group = tuple[Origin, list[bytes]]
"""Serialised spans, log records or metrics, with the origin that they share."""


class OtlpError(ValueError):
    """Raised when a whole request cannot be read. The message quotes none of it."""


class Signal(StrEnum):
    """OTLP's three kinds of telemetry."""

    TRACES = "traces"
    LOGS = "logs"
    METRICS = "metrics"


class Rejection(StrEnum):
    """Why a record was left out of a request that was otherwise read."""

    UNDECODABLE = "undecodable"
    INVALID_ID = "invalid_id"


class Split(NamedTuple):
    """A request's spans, and the count of those that were rejected."""

    spans: list[SpanRecord]
    rejected: Counter[Rejection]


class AttributeKeys(NamedTuple):
    keys: set[str]
    some_dropped: bool
    """The emitter left some attributes out."""


def _shallow_classes() -> list[Any]:
    """Schemas that each see a little of a request or a span, and so parse it quickly."""
    field = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="envelope.proto", syntax="proto3")
    for name, member in {
        "Scope": field(name="items", number=2, type=field.TYPE_BYTES),
        "Resource": field(name="scopes", number=2, type=field.TYPE_MESSAGE, type_name=".Scope"),
        "Request": field(name="resources", number=1, type=field.TYPE_MESSAGE, type_name=".Resource"),
        "Keys": field(name="keys", number=1, type=field.TYPE_STRING),
    }.items():
        member.label = field.LABEL_REPEATED
        schema.message_type.add(name=name, field=[member])
    ids = schema.message_type.add(name="SpanIds")
    for name in (
        "trace_id",
        "span_id",
        "parent_span_id",
        "flags",
        "start_time_unix_nano",
        "end_time_unix_nano",
    ):
        real = trace_pb2.Span.DESCRIPTOR.fields_by_name[name]
        ids.field.add(name=name, number=real.number, type=real.type)
    # Messages that are joined parse as one, whose repeated fields then gather the values of them all.
    columns = schema.message_type.add(name="IdColumns")
    columns.field.add(name="trace_ids", number=1, type=field.TYPE_BYTES, label=field.LABEL_REPEATED)
    columns.field.add(name="span_ids", number=2, type=field.TYPE_BYTES, label=field.LABEL_REPEATED)
    keys = schema.message_type.add(name="SpanKeys")
    keys.field.add(name="attributes", number=9, type=field.TYPE_MESSAGE, type_name=".Keys")
    keys.field.add(name="dropped", number=10, type=field.TYPE_UINT32, label=field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(schema.SerializeToString())
    names = "Request", "SpanIds", "IdColumns", "SpanKeys"
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


_Envelope, _SpanIds, _IdColumns, _SpanKeys = _shallow_classes()
_parse_span = trace_pb2.Span.FromString


def groups(request: bytes) -> Iterator[Group]:
    """The serialised spans, log records or metrics of a request, scope by scope."""
    try:
        envelope = _Envelope.FromString(request)
    except DecodeError:
        raise OtlpError("not an OTLP protobuf request") from None
    for resource in envelope.resources[:]:
        scopes = []
        for scope in resource.scopes[:]:
            items = scope.items[:]
            scope.ClearField("items")
            scopes.append((scope.SerializeToString(), items))
        resource.ClearField("scopes")
        resource_bytes = resource.SerializeToString()
        for scope_bytes, items in scopes:
            if items:
                yield Origin(resource_bytes, scope_bytes), items


def join_groups(grouped: Iterable[tuple[Origin, Iterable[bytes]]]) -> bytes:
    """The inverse of `groups`. Each resource and scope is written once.

    The pieces are joined by hand, since protobuf's encoder would copy each item four times.
    """
    resources: dict[bytes, dict[bytes, list[bytes]]] = {}
    for (resource, scope), items in grouped:
        pieces = resources.setdefault(resource, {}).setdefault(scope, [scope])
        for item in items:
            pieces += _field_header(_MEMBERS, len(item)), item
    request: list[bytes] = []
    for resource, scopes in resources.items():
        pieces = [resource]
        for of_scope in scopes.values():
            pieces += _as_field(_MEMBERS, of_scope)
        request += _as_field(_RESOURCES, pieces)
    return b"".join(request)


def _as_field(number: int, pieces: list[bytes]) -> list[bytes]:
    return [_field_header(number, sum(map(len, pieces))), *pieces]


@lru_cache(maxsize=4096)
def _field_header(number: int, size: int) -> bytes:
    """The tag and the length that stand before a field of this many bytes."""
    length = UInt64Value(value=size).SerializeToString()[1:] or b"\0"
    return bytes([number << 3 | _LENGTH_DELIMITED]) + length


def count_items(request: bytes) -> int:
    return sum(len(items) for _, items in groups(request))


def split_spans(request: bytes) -> Split:
    """Splits a request into its spans. Every span that comes back parses, and so does its origin."""
    return spans_in(groups(request))


def spans_in(grouped: Iterable[Group]) -> Split:
    """Like `split_spans`, for a request that is taken apart already."""
    split = Split([], Counter())
    readable_resource, span = None, trace_pb2.Span()
    for origin, items in grouped:
        try:
            if origin.resource is not readable_resource:
                trace_pb2.ResourceSpans.FromString(origin.resource)
                readable_resource = origin.resource
            trace_pb2.ScopeSpans.FromString(origin.scope)
        except DecodeError:
            split.rejected[Rejection.UNDECODABLE] += len(items)
            continue
        for data in items:
            try:
                span.ParseFromString(data)
            except DecodeError:
                split.rejected[Rejection.UNDECODABLE] += 1
                continue
            trace_id, span_id, parent = span.trace_id, span.span_id, span.parent_span_id
            if parent == _NO_SPAN:
                parent = b""
            are_sound = _are_valid(trace_id, span_id) and (not parent or len(parent) == SPAN_ID_BYTES)
            if are_sound and not (span.links and _has_invalid_link(span)):
                split.spans.append(SpanRecord(trace_id, span_id, parent, span.flags, origin, data))
            else:
                split.rejected[Rejection.INVALID_ID] += 1
    return split


def resplit_spans(request: bytes) -> list[SpanRecord]:
    """Splits a request that `split_spans` has passed before. Reading only the ids takes half the time."""
    records, ids = [], _SpanIds()
    for origin, items in groups(request):
        for data in items:
            ids.ParseFromString(data)
            parent_id = b"" if (parent := ids.parent_span_id) == _NO_SPAN else parent
            records.append(SpanRecord(ids.trace_id, ids.span_id, parent_id, ids.flags, origin, data))
    return records


def ids_of(spans: Sequence[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The trace ids and the span ids of serialised spans that `split_spans` has passed."""
    columns = _IdColumns.FromString(b"".join(spans))
    if len(columns.trace_ids) == len(columns.span_ids) == len(spans):
        return columns.trace_ids[:], columns.span_ids[:]
    # Protobuf lets a span give an id twice, and the last one counts.
    each = list(map(_SpanIds.FromString, spans))
    return [ids.trace_id for ids in each], [ids.span_id for ids in each]


def start_of_span(span: SpanRecord) -> int:
    """When a span began, in nanoseconds. No attribute is decoded."""
    start_ns: int = _SpanIds.FromString(span.data).start_time_unix_nano
    return start_ns


def end_of_span(span: SpanRecord) -> int:
    """When a span ended, in nanoseconds. No attribute is decoded."""
    end_ns: int = _SpanIds.FromString(span.data).end_time_unix_nano
    return end_ns


def attribute_keys(spans: Sequence[SpanRecord]) -> AttributeKeys:
    """The attribute keys of all these spans, which `split_spans` must have passed. No value is decoded."""
    try:
        merged = _SpanKeys.FromString(b"".join([span.data for span in spans]))
    except DecodeError:
        # A span passes over a count of the wrong wire type, which a repeated field takes for a packed list.
        each = [_parse_span(span.data) for span in spans]
        keys = {pair.key for span in each for pair in span.attributes}
        return AttributeKeys(keys, any(span.dropped_attributes_count for span in each))
    return AttributeKeys(set(merged.attributes.keys[:]), any(merged.dropped[:]))


def _has_invalid_link(span: trace_pb2.Span) -> bool:
    """Whether a link has an id of the wrong length.

    One id of a wrong length, even in a link, makes a Collector refuse the whole request.
    """
    return any(
        len(link.trace_id) not in (0, TRACE_ID_BYTES) or len(link.span_id) not in (0, SPAN_ID_BYTES)
        for link in span.links
    )


def _are_valid(trace_id: bytes, span_id: bytes) -> bool:
    are_whole = len(trace_id) == TRACE_ID_BYTES and len(span_id) == SPAN_ID_BYTES
    return are_whole and trace_id != _NO_TRACE and span_id != _NO_SPAN


def split_logs(request: bytes) -> list[LogRecord]:
    """The readable log records that name a span. Forward the request itself to keep the others."""
    return [record for _, items in groups(request) for data in items if (record := log_record(data))]


def log_record(data: bytes) -> LogRecord | None:
    try:
        record = logs_pb2.LogRecord.FromString(data)
    except DecodeError:
        return None
    if not _are_valid(record.trace_id, record.span_id):
        return None
    return LogRecord(record.trace_id, record.span_id, data)


def join_spans(spans: Iterable[SpanRecord]) -> bytes:
    """A serialised `ExportTraceServiceRequest`."""
    by_origin: dict[Origin, list[bytes]] = {}
    for span in spans:
        by_origin.setdefault(span.origin, []).append(span.data)
    return join_groups(by_origin.items())
