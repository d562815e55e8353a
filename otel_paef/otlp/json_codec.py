"""OTLP/JSON requests to and from protobuf: read leniently, written strictly."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.otlp.json_fields import InvalidIdError, fill, to_object
from otel_paef.otlp.records import Origin
from otel_paef.otlp.wire import Group, OtlpError, Rejection, Signal, groups, join_groups


class _Level(NamedTuple):
    message: Any
    keys: tuple[str, ...]
    """The keys under which the level above lists these. The first is the one we write."""


_LEVELS = {
    Signal.TRACES: (
        _Level(trace_pb2.ResourceSpans, ("resourceSpans", "resource_spans")),
        _Level(trace_pb2.ScopeSpans, ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")),
        _Level(trace_pb2.Span, ("spans",)),
    ),
    Signal.LOGS: (
        _Level(logs_pb2.ResourceLogs, ("resourceLogs", "resource_logs")),
        _Level(logs_pb2.ScopeLogs, ("scopeLogs", "scope_logs")),
        _Level(logs_pb2.LogRecord, ("logRecords", "log_records")),
    ),
    Signal.METRICS: (
        _Level(metrics_pb2.ResourceMetrics, ("resourceMetrics", "resource_metrics")),
        _Level(metrics_pb2.ScopeMetrics, ("scopeMetrics", "scope_metrics")),
        _Level(metrics_pb2.Metric, ("metrics",)),
    ),
}


class Converted(NamedTuple):
    """An OTLP/JSON request after conversion to protobuf."""

    request: bytes
    """The serialised protobuf request."""
    rejected: Counter[Rejection]
    """Spans, log records or metrics that were left out of it."""


def parse_json(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    # Real exporters send what orjson refuses: lone surrogates, NaN, text cut inside a character.
    try:
        return json.loads(text.decode("utf-8-sig", "replace"))
    except json.JSONDecodeError as error:
        raise OtlpError(
            f"not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos})"
        ) from None
    except (RecursionError, ValueError):
        raise OtlpError("JSON that is nested too deeply or holds an overlong number") from None


def signals_in(document: dict[str, Any]) -> list[Signal]:
    return [signal for signal, levels in _LEVELS.items() if any(key in document for key in levels[0].keys)]


def from_json(signal: Signal, body: bytes) -> Converted:
    """Converts an OTLP/JSON request. Raises OtlpError only when the request's own structure is broken."""
    grouped, rejected = from_document(signal, parse_json(body))
    return Converted(join_groups(grouped), rejected)


def from_document(signal: Signal, document: Any) -> tuple[list[Group], Counter[Rejection]]:
    """A parsed request's items, with each resource and scope once, and the count of those left out."""
    if not isinstance(document, dict):
        raise OtlpError("an OTLP request must be a JSON object")
    resources, scopes, items = _LEVELS[signal]
    found: dict[bytes, dict[bytes, list[bytes]]] = {}
    rejected: Counter[Rejection] = Counter()
    for resource in _take(document, resources)[1]:
        header, members = _take(resource, scopes)
        resource_bytes = _serialise(resources, header)
        for scope in members:
            header, sources = _take(scope, items)
            header.setdefault("scope", header.get("instrumentationLibrary"))
            scope_bytes = _serialise(scopes, header)
            if isinstance(resource_bytes, Rejection) or isinstance(scope_bytes, Rejection):
                rejected.update([Rejection.UNDECODABLE] * len(sources))
                continue
            for source in sources:
                if isinstance(item := _serialise(items, source), bytes):
                    found.setdefault(resource_bytes, {}).setdefault(scope_bytes, []).append(item)
                else:
                    rejected[item] += 1
    grouped = [(Origin(key, scope), kept) for key, its in found.items() for scope, kept in its.items()]
    return grouped, rejected


def _take(source: Any, level: _Level) -> tuple[dict[str, Any], list[Any]]:
    """An object without its list of this level, and that list."""
    if not isinstance(source, dict):
        raise OtlpError(f"expected an object around {level.keys[0]}")
    header = dict(source)
    members: list[Any] = []
    for key in level.keys:
        found = header.pop(key, None)
        if not isinstance(found, list | None):
            raise OtlpError(f"{key} must be an array")
        members.extend(found or ())
    return header, members


def _serialise(level: _Level, source: Any) -> bytes | Rejection:
    message = level.message()
    try:
        fill(message, source)
    except InvalidIdError:
        return Rejection.INVALID_ID
    except (TypeError, ValueError, OverflowError):
        return Rejection.UNDECODABLE
    data: bytes = message.SerializeToString()
    return data


def to_json(signal: Signal, request: bytes) -> bytes:
    """One line of OTLP/JSON, without a line end. JSON has no place for unknown protobuf fields."""
    return groups_to_json(signal, groups(request))


def groups_to_json(signal: Signal, grouped: Iterable[tuple[Origin, Iterable[bytes]]]) -> bytes:
    """Like `to_json`, for items that are not joined into a request."""
    resources, scopes, items = _LEVELS[signal]
    written: dict[bytes, dict[str, Any]] = {}
    try:
        for origin, members in grouped:
            if origin.resource not in written:
                resource = to_object(resources.message.FromString(origin.resource))
                written[origin.resource] = resource | {scopes.keys[0]: []}
            scope = to_object(scopes.message.FromString(origin.scope))
            scope[items.keys[0]] = [to_object(items.message.FromString(member)) for member in members]
            written[origin.resource][scopes.keys[0]].append(scope)
    except DecodeError:
        raise OtlpError(f"the request holds {signal} that cannot be decoded") from None
    return orjson.dumps({resources.keys[0]: list(written.values())})
