"""Translates Langfuse's observations into the spans that its SDK sends."""

import json
import re
from contextlib import suppress
from itertools import zip_longest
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
_KEPT = (
    "paef.hint.",
    "gen_ai.conversation.id",
    "gen_ai.request.previous_response",
    "gen_ai.system_instructions",
)
_RENAMED = {
    "gen_ai.response.finish_reasons": (
        "gen_ai.response.finish_reason",
        "gen_ai.completion.0.finish_reason",
        "llm.finish_reason",
        "ai.response.finishReason",
    ),
    "gen_ai.tool.name": ("tool.name", "ai.toolCall.name"),
    "gen_ai.tool.call.id": ("tool.id", "tool_call.id", "ai.toolCall.id"),
    "gen_ai.tool.definitions": ("ai.prompt.tools",),
}
_OFFERED_TOOL = re.compile(r"llm\.tools\.\d+\.tool\.json_schema")
_TYPE_KEYS = (
    "openinference.span.kind",
    "langsmith.span.kind",
    "traceloop.span.kind",
    "gen_ai.operation.name",
)
_TYPES = {
    **{word: word for word in ("tool", "retriever", "agent", "guardrail", "evaluator", "llm")},
    "execute_tool": "tool",
    "invoke_agent": "agent",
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
    original, scope = _pop_section(metadata, "attributes"), _pop_section(metadata, "scope")
    resource = _pop_section(metadata, "resourceAttributes")
    attributes |= _from_original(original, fields) | {"langfuse.observation.tool_calls": _tool_calls(fields)}
    attributes |= {f"langfuse.observation.metadata.{key}": _as_text(value) for key, value in metadata.items()}
    # Only their own attributes tell which of BeeAI's events are calls.
    is_event = "target" in original and scope.get("name") == "openinference.instrumentation.beeai"
    if is_event:
        attributes = {f"{side}.value": _as_text(fields.get(side)) for side in ("input", "output")} | original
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
    return values.span_request(span, resource, {"name": scope["name"]} if is_event else _SCOPE)


def _from_original(original: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """The observation's type, and what Langfuse leaves in the attributes that the span came with.

    They cannot simply be restored, since it moves the content out of them.
    """
    found = {key: value for key, value in original.items() if key.startswith(_KEPT)}
    for key, names in _RENAMED.items():
        found[key] = next((original[name] for name in (key, *names) if original.get(name)), None)
    offered = [value for key, value in original.items() if _OFFERED_TOOL.fullmatch(key)]
    definitions = found["gen_ai.tool.definitions"] or offered or _tool_definitions(fields)
    found["gen_ai.tool.definitions"] = _as_text(_each_parsed(definitions)) if definitions else None
    declared = (_TYPES.get(str(original.get(key)).lower()) for key in _TYPE_KEYS)
    kind = fields.get("type").lower()
    if kind == "span":
        kind = next(filter(None, declared), "tool" if found["gen_ai.tool.name"] else kind)
    if kind != "tool":
        found["gen_ai.tool.name"] = None
    return found | {"langfuse.observation.type": kind}


def _each_parsed(items: Any) -> Any:
    """A list with its items parsed.

    A list can be JSON text, and so can each of its items. One that was cut short stays text.
    """
    with suppress(TypeError, ValueError):
        items = json.loads(items)
    return [_as_object(item) or item for item in items] if isinstance(items, list) else items


def _tool_definitions(fields: Fields) -> list[dict[str, Any]]:
    definitions = _as_object(fields.get("tooldefinitions"))
    return [_as_object(definition) | {"name": name} for name, definition in definitions.items()]


def _tool_calls(fields: Fields) -> str | None:
    """An observation's tool calls.

    The names are listed apart from the calls, and are all that the download of a large trace has.
    """
    names, calls = fields.get("toolcallnames") or (), fields.get("toolcalls") or ()
    found = [_as_object(call) | {"name": name} for name, call in zip_longest(names, calls) if name]
    return _as_text(found) if found else None


def _as_text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


def _as_object(value: Any) -> dict[str, Any]:
    """A value as an object. The UI's download holds objects as JSON text, and the API's as they are."""
    with suppress(TypeError, ValueError):
        value = json.loads(value)
    return dict(value) if isinstance(value, dict) else {}


def _pop_section(metadata: dict[str, Any], name: str) -> dict[str, Any]:
    """Takes a section out of the metadata. A section is one object, or many keys that start with its name."""
    keys = [key for key in metadata if key.startswith(f"{name}.")]
    return _as_object(metadata.pop(name, None)) | {key[len(name) + 1 :]: metadata.pop(key) for key in keys}
