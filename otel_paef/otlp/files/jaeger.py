"""Turns a trace from Jaeger's "Download JSON" back into the OTLP/JSON request that it came from."""

from collections.abc import Iterator
from typing import Any

from otel_paef.otlp.files.values import MALFORMED
from otel_paef.otlp.wire import OtlpError

_VALUE_KEYS = {
    "string": "stringValue",
    "bool": "boolValue",
    "int64": "intValue",
    "float64": "doubleValue",
    "binary": "bytesValue",
}

Tags = dict[str, dict[str, Any]]


def is_trace(document: Any) -> bool:
    return isinstance(document, dict) and "traceID" in document and isinstance(document.get("spans"), list)


def to_request(trace: dict[str, Any]) -> dict[str, Any] | OtlpError:
    try:
        return {"resourceSpans": list(_resource_spans(trace))}
    except MALFORMED:
        return OtlpError("a Jaeger trace with malformed processes")


def _resource_spans(trace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    scopes_by_process: dict[Any, list[dict[str, Any]]] = {}
    for source in trace["spans"]:
        try:
            process_id, scope_spans = str(source.get("processID")), _scope_spans(source)
        except MALFORMED:
            # Passed on as an unreadable span, to be counted with the others.
            process_id, scope_spans = "", {"spans": [None]}
        scopes_by_process.setdefault(process_id, []).append(scope_spans)
    for process_id, scopes in scopes_by_process.items():
        process = (trace.get("processes") or {}).get(process_id, {})
        tags = _tags(process.get("tags"))
        if "serviceName" in process:
            tags["service.name"] = {"value": process["serviceName"]}
        yield {"resource": {"attributes": _attributes(tags)}, "scopeSpans": scopes}


def _scope_spans(source: dict[str, Any]) -> dict[str, Any]:
    tags = _tags(source.get("tags"))
    scope = {
        "name": _pop(tags, "otel.scope.name") or _pop(tags, "otel.library.name"),
        "version": _pop(tags, "otel.scope.version") or _pop(tags, "otel.library.version"),
    }
    ids = _ids(source)
    links = [_ids(reference) for reference in _parent_first(source.get("references") or [])]
    parent = next((link for link in links if link["traceId"] == ids["traceId"]), None)
    start_ns = int(source["startTime"]) * 1000
    span = ids | {
        "parentSpanId": parent["spanId"] if parent else None,
        "name": source.get("operationName"),
        "kind": f"SPAN_KIND_{_pop(tags, 'span.kind')}".upper(),
        "traceState": _pop(tags, "w3c.tracestate"),
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": start_ns + int(source.get("duration") or 0) * 1000,
        "status": _status(tags),
        "events": [_event(log) for log in source.get("logs") or []],
        "links": [link for link in links if link is not parent],
    }
    return {"scope": scope, "spans": [span | {"attributes": _attributes(tags)}]}


def _parent_first(references: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(references, key=lambda reference: reference.get("refType") != "CHILD_OF")


def _ids(source: dict[str, Any]) -> dict[str, Any]:
    """The trace's and the span's id, with the leading zeros that Jaeger leaves out."""
    return {"traceId": source["traceID"].zfill(32), "spanId": source["spanID"].zfill(16)}


def _status(tags: Tags) -> dict[str, Any]:
    code = _pop(tags, "otel.status_code")
    if tags.get("error", {}).get("value") in (True, "true"):
        del tags["error"]
        code = "ERROR"
    return {"code": f"STATUS_CODE_{code}", "message": _pop(tags, "otel.status_description")}


def _event(log: dict[str, Any]) -> dict[str, Any]:
    fields = _tags(log.get("fields"))
    name = str(_pop(fields, "event") or "")
    return {"timeUnixNano": int(log["timestamp"]) * 1000, "name": name, "attributes": _attributes(fields)}


def _tags(tags: list[dict[str, Any]] | None) -> Tags:
    return {tag["key"]: tag for tag in tags or []}


def _pop(tags: Tags, key: str) -> Any:
    return tags.pop(key, {}).get("value")


def _attributes(tags: Tags) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {_VALUE_KEYS[tag.get("type", "string").lower()]: tag.get("value")}}
        for key, tag in tags.items()
    ]
