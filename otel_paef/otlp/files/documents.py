"""Tells which format a JSON object is in, and translates it into OTLP/JSON requests."""

from collections.abc import Iterator
from typing import Any

from otel_paef.otlp.files import flat_spans, jaeger, langfuse, values, zipkin
from otel_paef.otlp.files.flat_spans import Fields
from otel_paef.otlp.files.json_stream import ForeignTextError
from otel_paef.otlp.json_codec import signals_in
from otel_paef.otlp.wire import OtlpError

_WRAPPERS = ("trace", "traces", "result", "data", "spans")
"""The keys under which APIs and scripts put traces or spans."""
_MAX_WRAPPERS = 4

Translated = dict[str, Any] | OtlpError


def translate(document: Any) -> Iterator[Translated]:
    """The requests in a document. A part that cannot be read comes as an error in its place."""
    if document == {}:
        return
    recognised = False
    for each in _find(document, _MAX_WRAPPERS):
        recognised = True
        yield each
    if not recognised:
        keys = ", ".join(key[:30] for key in list(document)[:5])
        yield ForeignTextError(f"JSON without spans, with the keys {keys}")


def _find(document: Any, wrappers_left: int) -> Iterator[Translated]:
    if not isinstance(document, dict):
        return
    if signals_in(document):
        yield document
    elif "batches" in document:
        yield {"resourceSpans": document["batches"]}
    elif jaeger.is_trace(document):
        yield jaeger.to_request(document)
    elif isinstance(document.get("observations"), list):
        yield from _langfuse_trace(document)
    elif _is_record(document):
        yield from _records([document])
    elif wrappers_left:
        for key in _WRAPPERS:
            yield from _unwrap(document, key, wrappers_left - 1)


def _unwrap(document: dict[str, Any], key: str, wrappers_left: int) -> Iterator[Translated]:
    inner = document.get(key)
    members = inner if isinstance(inner, list) else [inner]
    if key == "spans" and (trace_id := Fields(document).get("traceid")):
        members = flat_spans.inherit(members, trace_id=trace_id)
    unreadable = len(members)
    for member in members:
        found = list(_find(member, wrappers_left))
        unreadable -= bool(found)
        yield from found
    if unreadable < len(members):
        yield from [values.span_request(None)] * unreadable


def _langfuse_trace(document: dict[str, Any]) -> Iterator[Translated]:
    try:
        observations = langfuse.observations(document)
    except values.MALFORMED:
        yield OtlpError("a Langfuse trace with a malformed id or time")
    else:
        yield from _records(observations)


def _is_record(source: dict[str, Any]) -> bool:
    fields = Fields(source)
    if "binaryAnnotations" in source or "runtype" in fields or "spandata" in fields:
        return False  # Zipkin v1, LangSmith and the OpenAI Agents SDK have such ids, and content elsewhere
    return (
        flat_spans.is_span(fields)
        or flat_spans.is_log_record(fields)
        or langfuse.is_observation(fields)
        or (zipkin.is_span(source) and "timestamp" in source)
        or flat_spans.is_console_record(source)
    )


def _records(sources: list[Any]) -> Iterator[dict[str, Any]]:
    """One request for each span or log record, and for each span that these hold."""
    pending = sources[::-1]
    while pending:
        source = pending.pop()
        fields = Fields(source)
        try:
            if langfuse.is_observation(fields):
                yield langfuse.span_request(source)
            elif flat_spans.is_log_record(fields):
                yield flat_spans.log_request(fields)
            elif zipkin.is_span(source):
                yield zipkin.span_request(source)
            else:
                pending += flat_spans.children(fields)
                yield flat_spans.span_request(source)
        except values.MALFORMED:
            yield values.span_request(None)
