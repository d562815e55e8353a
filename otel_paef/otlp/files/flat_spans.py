"""Translates spans and log records that were saved one object each, as the SDKs' `to_json` does.

There is no standard for these. Programs dump the SDK's own fields under nearly the same names, so a
field is looked up under each of its usual names, whatever the case and punctuation.
"""

import json
import re
from functools import lru_cache
from typing import Any

from otel_paef.otlp.files import phoenix, values
from otel_paef.otlp.files.scopes import infer_scope

_KINDS = ("INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
_START = ("starttimeunixnano", "starttime", "starttimens", "startedat", "start", "timestamp")
_END = ("endtimeunixnano", "endtime", "endtimens", "endedat", "end")
_DURATION_UNITS_NS = {"durationns": 1, "durationnano": 1, "durationus": 10**3, "durationms": 10**6}
_ISO_DURATION = re.compile(r"PT(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?")
_NAME = ("name", "spanname", "operationname")


class Fields:
    """An object's members by their names in lower case, without punctuation."""

    def __init__(self, source: Any) -> None:
        members = source.items() if isinstance(source, dict) else ()
        self._members = {_plain_name(key): value for key, value in members}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def get(self, *names: str) -> Any:
        """The value of the first of these fields that has one."""
        return next((value for name in names if (value := self._members.get(name)) not in (None, "")), None)


@lru_cache(maxsize=1024)
def _plain_name(key: str) -> str:
    return re.sub("[^a-z0-9]", "", key.lower())


def is_console_record(source: dict[str, Any]) -> bool:
    """Whether one of the Python SDK's console exporters wrote this span or log record."""
    return "resource" in source and (
        {"context", "parent_id"} <= source.keys() or "observed_timestamp" in source
    )


def is_span(fields: Fields) -> bool:
    return all(_ids(fields)) and any(name in fields for name in _NAME)


def is_log_record(fields: Fields) -> bool:
    return "body" in fields and ("severitynumber" in fields or "severitytext" in fields)


def children(fields: Fields) -> list[Any]:
    """The spans that a span holds, where the file is a tree, each with the ids that its place implies."""
    found = fields.get("childspans", "children")
    trace, span = _ids(fields)
    return inherit(found, trace_id=trace, holder_id=span) if isinstance(found, list) else []


def inherit(members: list[Any], **shared: Any) -> list[Any]:
    return [shared | each if isinstance(each, dict) else each for each in members]


def span_request(source: dict[str, Any]) -> dict[str, Any]:
    fields = Fields(source)
    start_ns = _time_ns(fields, *_START)
    attributes = _attributes(source, fields)
    span = _hex_ids(fields) | {
        "parentSpanId": values.span_id(_parent(fields)),
        "name": fields.get(*_NAME),
        "kind": _kind(fields),
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": _time_ns(fields, *_END) or start_ns + _duration_ns(fields),
        "status": _status(fields),
        "attributes": values.attributes(attributes),
        "droppedAttributesCount": fields.get("droppedattributescount", "droppedattributes"),
        "events": [_event(Fields(event)) for event in fields.get("events", "spanevents") or []],
        "links": [
            link for each in fields.get("links") or [] if all((link := _hex_ids(Fields(each))).values())
        ],
    }
    resource = _resource(fields)
    scope = _scope(fields) or {
        "name": infer_scope(str(span["name"]), attributes.keys(), str(resource.get("service.name")))
    }
    return values.span_request(span, resource, scope)


def log_request(fields: Fields) -> dict[str, Any]:
    record = _hex_ids(fields) | {
        "timeUnixNano": values.time_ns(fields.get("timestamp")),
        "observedTimeUnixNano": values.time_ns(fields.get("observedtimestamp")),
        "eventName": fields.get("eventname"),
        "severityText": fields.get("severitytext"),
        "body": values.any_value(fields.get("body")),
        "attributes": values.attributes(_plain_attributes(fields.get("attributes"))),
    }
    resource = {"attributes": values.attributes(_resource(fields))}
    scopes = [{"scope": _scope(fields), "logRecords": [record]}]
    return {"resourceLogs": [{"resource": resource, "scopeLogs": scopes}]}


def _ids(fields: Fields) -> tuple[Any, Any]:
    context = Fields(fields.get("context", "spancontext"))
    return (
        context.get("traceid") or fields.get("traceid", "contexttraceid"),
        context.get("spanid") or fields.get("spanid", "contextspanid", "id"),
    )


def _hex_ids(fields: Fields) -> dict[str, Any]:
    trace, span = _ids(fields)
    return {"traceId": values.trace_id(trace), "spanId": values.span_id(span)}


def _parent(fields: Fields) -> Any:
    parent = fields.get("parentspanid", "parentid", "parent", "parentspancontext", "holderid")
    return _ids(Fields(parent))[1] if isinstance(parent, dict) else parent


def _time_ns(fields: Fields, *names: str) -> int:
    """A span's time in nanoseconds. The first name is OTLP's own, whose unit is known."""
    return int(fields.get(names[0]) or values.time_ns(fields.get(*names)))


def _duration_ns(fields: Fields) -> int:
    for name, unit in _DURATION_UNITS_NS.items():
        if length := fields.get(name):
            return int(float(length) * unit)
    length, start = fields.get("duration") or 0, fields.get(*_START)
    if isinstance(length, list):
        return values.time_ns(length)
    if iso := _ISO_DURATION.fullmatch(str(length)):
        hours, minutes, seconds = map(float, iso.groups("0"))
        return round((hours * 3600 + minutes * 60 + seconds) * 10**9)
    # A bare number has the start's unit. Beside a date, as in ClickHouse's rows, it is nanoseconds.
    return int(float(length) * (values.unit_ns(start) if isinstance(start, int | float) else 1))


def _last_word(value: Any) -> str:
    """The last word, in capitals: ERROR for `StatusCode.ERROR`, `STATUS_CODE_ERROR` and `error`."""
    return re.split("[._]", str(value))[-1].upper()


def _kind(fields: Fields) -> str | int | None:
    kind = fields.get("kind", "spankind")
    if type(kind) is int:
        # OTLP counts the kinds from 1, and the SDKs from 0.
        return kind if _START[0] in fields else kind + 1
    return f"SPAN_KIND_{_last_word(kind)}" if _last_word(kind) in _KINDS else None


def _status(fields: Fields) -> dict[str, Any]:
    status = fields.get("status", "statuscode", "statusstatuscode")
    details = Fields(status)
    code = details.get("statuscode", "code") if isinstance(status, dict) else status
    return {
        "code": {"OK": 1, "1": 1, "ERROR": 2, "2": 2}.get(_last_word(code)),
        "message": details.get("description", "message") or fields.get("statusmessage", "statusdescription"),
    }


def _attributes(source: dict[str, Any], fields: Fields) -> dict[str, Any]:
    found = _plain_attributes(fields.get("attributes", "spanattributes", "tags"))
    # A data frame has a column for each attribute.
    found |= {key.partition(".")[2]: value for key, value in source.items() if key.startswith("attributes.")}
    return phoenix.as_sent(found, fields.get("spankind"))


def _plain_attributes(source: Any) -> dict[str, Any]:
    """Reads attributes from an object, its JSON text, or a list of keys with values."""
    if isinstance(source, str):
        source = json.loads(source)
    if isinstance(source, list):
        pairs = [Fields(pair) for pair in source if isinstance(pair, dict)]
        return {pair.get("key"): _plain_value(pair.get("value")) for pair in pairs}
    return dict(source or {})


def _plain_value(value: Any) -> Any:
    """Takes a value out of OTLP's wrapper, or the Go SDK's."""
    if not isinstance(value, dict):
        return value
    typed = Fields(value)
    if (array := typed.get("arrayvalue")) is not None:
        return [_plain_value(item) for item in array.get("values") or []]
    if (members := typed.get("kvlistvalue")) is not None:
        return _plain_attributes(members.get("values"))
    if (number := typed.get("intvalue")) is not None:
        return int(number)
    found = typed.get("stringvalue", "boolvalue", "doublevalue", "bytesvalue", "value")
    return "" if found is None else found


def _event(event: Fields) -> dict[str, Any]:
    return {
        "name": event.get("name", "eventname"),
        "timeUnixNano": _time_ns(event, "timeunixnano", "timestamp", "time"),
        "attributes": values.attributes(_plain_attributes(event.get("attributes"))),
    }


def _resource(fields: Fields) -> dict[str, Any]:
    resource = fields.get("resource", "resourceattributes")
    if isinstance(resource, dict):
        resource = resource.get("attributes", resource)
    found = _plain_attributes(resource) if isinstance(resource, dict | list) else {}
    return {"service.name": fields.get("servicename")} | found


def _scope(fields: Fields) -> dict[str, Any] | None:
    scope = fields.get("scope", "instrumentationscope", "instrumentationlibrary", "scopename")
    if isinstance(scope, dict):
        scope = Fields(scope)
        return {"name": scope.get("name"), "version": scope.get("version")}
    return {"name": scope} if scope else None
