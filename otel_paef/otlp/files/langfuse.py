"""Translates Langfuse's observations into the spans that its SDK sends."""

import json
from contextlib import suppress
from typing import Any

from otel_paef.otlp.files import values
from otel_paef.otlp.files.flat_spans import Fields

_SCOPE = {"name": "langfuse-sdk"}
_ATTRIBUTES = {
    "langfuse.observation.input": ("input",),
    "langfuse.observation.output": ("output",),
    "langfuse.observation.level": ("level",),
    "langfuse.observation.status_message": ("statusmessage",),
    "langfuse.observation.model.name": ("model", "providedmodelname"),
    "langfuse.observation.model.parameters": ("modelparameters",),
    "langfuse.observation.usage_details": ("usagedetails", "usage"),
    "langfuse.trace.name": ("tracename",),
    "langfuse.environment": ("environment",),
    "langfuse.release": ("release",),
    "langfuse.version": ("version",),
    "session.id": ("sessionid",),
    "user.id": ("userid",),
}


def is_observation(fields: Fields) -> bool:
    return "parentobservationid" in fields or (
        all(name in fields for name in ("id", "traceid", "type", "starttime", "level"))
        and "attributes" not in fields
    )


def observations(download: dict[str, Any]) -> list[Any]:
    """The observations of a trace from the UI or the API, each with what the trace says of them all."""
    source = download.get("trace", download)
    trace = Fields(source)
    shared = {"traceId": trace.get("id"), "traceName": trace.get("name"), "parentObservationId": None}
    shared |= {name: trace.get(name) for name in ("sessionid", "userid", "release")}
    found = [
        shared | {key: value for key, value in each.items() if value is not None}
        for each in download["observations"]
        if isinstance(each, dict)
    ]
    tops = [each for each in found if not Fields(each).get("parentobservationid")]
    trace_id = trace.get("id")
    if not trace_id or not tops or (len(tops) == 1 and values.trace_id(trace_id) == trace_id):
        return found
    # Before its SDKs used OpenTelemetry, the trace itself held the request and the reply.
    root_id = f"trace {trace_id}"
    times = [values.time_ns(Fields(each).get(name)) for each in found for name in ("starttime", "endtime")]
    root = {"id": root_id, "type": "SPAN", "startTime": min(filter(None, times)), "endTime": max(times)}
    root |= {name: trace.get(name) for name in ("name", "input", "output", "metadata")}
    for top in tops:
        top["parentObservationId"] = root_id
    return [shared | root, *found]


def span_request(source: dict[str, Any]) -> dict[str, Any]:
    fields = Fields(source)
    metadata = _as_object(fields.get("metadata"))
    attributes = {key: _as_text(fields.get(*names)) for key, names in _ATTRIBUTES.items()}
    attributes["langfuse.observation.type"] = fields.get("type").lower()
    # Of a span's original attributes, only the hints: Langfuse has taken the content out of the rest.
    original = _pop_section(metadata, "attributes")
    attributes |= {key: value for key, value in original.items() if key.startswith("paef.hint.")}
    resource = _pop_section(metadata, "resourceAttributes")
    attributes |= {f"langfuse.observation.metadata.{key}": _as_text(value) for key, value in metadata.items()}
    start_ns = values.time_ns(fields.get("starttime"))
    failed = fields.get("level") == "ERROR"
    span = {
        "traceId": values.trace_id(fields.get("traceid")),
        "spanId": values.span_id(fields.get("id")),
        "parentSpanId": values.span_id(fields.get("parentobservationid")),
        "name": fields.get("name"),
        "kind": "SPAN_KIND_INTERNAL",
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": values.time_ns(fields.get("endtime")) or start_ns,
        "status": {"code": "STATUS_CODE_ERROR", "message": fields.get("statusmessage")} if failed else None,
        "attributes": values.attributes(attributes),
    }
    return values.span_request(span, resource, _SCOPE)


def _as_text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


def _as_object(value: Any) -> dict[str, Any]:
    """The UI's download holds objects as JSON text, and the API's as they are."""
    with suppress(TypeError, ValueError):
        value = json.loads(value)
    return dict(value) if isinstance(value, dict) else {}


def _pop_section(metadata: dict[str, Any], name: str) -> dict[str, Any]:
    """A section is one object, or many keys that start with its name."""
    keys = [key for key in metadata if key.startswith(f"{name}.")]
    return _as_object(metadata.pop(name, None)) | {key[len(name) + 1 :]: metadata.pop(key) for key in keys}
