"""Translates a span in Zipkin's v2 JSON."""

import json
import re
from contextlib import suppress
from typing import Any

from otel_paef.otlp.files import values

# Zipkin's tags are all text. These held a number or a list, and evaluation reads them as such.
_TYPED_TAG = re.compile(
    r"(tokens|\.status_code|\.finish_reasons|\.score)$|^llm\.token_count\.|^paef\.hint\.(confidence|depends_on)$"
)
# An event is `{"name": {...}}` from Python, `"name":{...}` from Java, `name: {...}` from Go and
# `name|{...}|0` from the Collector.
_EVENT_NAME = re.compile(r'\{?"?([^"{|]{1,200}?)"?[:|] ?(?=\{)')
_DECODER = json.JSONDecoder()


def is_span(source: dict[str, Any]) -> bool:
    return "traceId" in source and "id" in source and not {"attributes", "startTime"} & source.keys()


def span_request(source: dict[str, Any]) -> dict[str, Any]:
    tags = dict(source.get("tags") or {})
    old_scope = {part: tags.pop(f"otel.library.{part}", None) for part in ("name", "version")}
    scope = {part: tags.pop(f"otel.scope.{part}", old) for part, old in old_scope.items()}
    start_ns = int(source.get("timestamp") or 0) * 1000
    span = {
        "traceId": values.trace_id(source["traceId"]),
        "spanId": values.span_id(source["id"]),
        "parentSpanId": values.span_id(source.get("parentId")),
        "name": source.get("name"),
        "kind": f"SPAN_KIND_{source.get('kind') or 'INTERNAL'}",
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": start_ns + int(source.get("duration") or 0) * 1000,
        "status": _pop_status(tags),
        "droppedAttributesCount": tags.pop("otel.dropped_attributes_count", None),
        "events": [_event(annotation) for annotation in source.get("annotations") or []],
        "attributes": values.attributes({key: _typed(key, text) for key, text in tags.items()}),
    }
    service = (source.get("localEndpoint") or {}).get("serviceName")
    return values.span_request(span, {"service.name": tags.get("service.name", service)}, scope)


def _pop_status(tags: dict[str, Any]) -> dict[str, Any]:
    code = str(tags.pop("otel.status_code", "")).removeprefix("STATUS_CODE_")
    error, description = tags.pop("error", "false"), tags.pop("otel.status_description", None)
    if error != "false":
        code, description = "ERROR", description or (None if error == "true" else error)
    return {"code": f"STATUS_CODE_{code}", "message": description}


def _typed(key: str, text: Any) -> Any:
    if _TYPED_TAG.search(key):
        with suppress(TypeError, ValueError):
            return json.loads(text)
    return text


def _event(annotation: dict[str, Any]) -> dict[str, Any]:
    name, attributes = annotation["value"], None
    if match := _EVENT_NAME.match(name):
        with suppress(ValueError):
            name, attributes = match[1], _DECODER.raw_decode(name, match.end())[0]
    return {
        "name": name,
        "timeUnixNano": int(annotation["timestamp"]) * 1000,
        "attributes": values.attributes(attributes),
    }
