"""Monocle: a `span.type`, numbered entities, and content in events. A message is `{role: content}`."""

from typing import Any

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function
from otel_paef.dialects.loose import as_dict, as_list, first, first_text, parse_value
from otel_paef.dialects.model_call import fill_output, read_finish, read_json
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.step import Finish, Kind, Step
from otel_paef.otlp.span import Span

_TYPE = "span.type"
_NAME_KEYS = ("tool_name", "tool_function", "name")
_ARGUMENT_KEYS = ("tool_arguments", "args")
_SPEAKERS = ("system", "developer", "user", "human", "tool", "function")
_REPLIERS = ("assistant", "ai", "AIMessageChunk", "model", "tools")


def identify(span: Span) -> Step | None:
    name = span.text("entity.1.name") or ""
    match span.text(_TYPE):
        case "inference" | "inference.framework":
            return Step(Kind.MODEL, span.text("entity.2.name") or "")
        case "agentic.tool.invocation" | "agentic.mcp.invocation":
            return Step(Kind.TOOL, name or span.name)
        case "retrieval":
            return Step(Kind.TOOL, "retrieval")
        case "embedding":
            return Step(Kind.TOOL, "embeddings", auxiliary=True)
        case "agentic.invocation" | "agentic.turn" | "agentic.request":
            return Step(Kind.AGENT, name)
    return Step(Kind.OTHER)


def fill(span: Span, step: Step) -> RawPrompt | None:
    events = {event.name: event.attributes for event in span.events}
    given = events.get("data.input", {}).get("input")
    # After an error, the response is the error's text.
    returned = None if span.failed else events.get("data.output", {}).get("response")
    if step.kind is not Kind.MODEL:
        return fill_function(step, given, returned)
    details = events.get("metadata", {})
    read_usage_object(step, details)
    step.finish = read_finish(details.get("finish_reason")) or read_finish(details.get("finish_type"))
    if details.get("finish_type") == "truncated":
        step.finish = Finish.LENGTH
    step.omits_calls = True  # under LangChain it records a reply's text or its first call, and no more
    reply = read_json(step, returned)
    if _lists_offered_tools(reply):
        step.lossy, step.finish = True, None if step.finish is Finish.STOP else step.finish
    elif reply:
        fill_output(step, [_message(reply, returned, "assistant")])
    # In place of a list, it may record the first message alone.
    step.lossy |= isinstance(given, str)
    return [_message(read_json(step, item), item, "user") for item in as_list(given)] or None


def _lists_offered_tools(reply: Any) -> bool:
    """Whether the tools on offer stand in place of the reply, as they do for the Responses API."""
    tools = [as_dict(tool) for tool in as_list(as_dict(reply).get("tools"))]
    return bool(tools) and not any(tool.get("tool_id") or tool.get("tool_arguments") for tool in tools)


def _message(parsed: Any, text: Any, role: str) -> dict[str, Any]:
    """The message in the usual shape. What is no `{role: content}` is a text of `role`."""
    fields = as_dict(parsed)
    if fields.keys() == {"call_id", "output"}:
        return {"role": "tool", "tool_call_id": fields["call_id"], "content": fields["output"]}
    if "tool_function" in fields:
        fields = {"assistant": fields}
    if len(fields) == 1:
        ((speaker, content),) = fields.items()
        if speaker in _SPEAKERS:
            return {"role": speaker, "content": content}
        if speaker in _REPLIERS:
            calls = [_call(as_dict(parse_value(item))) for item in as_list(parse_value(content))]
            asks = calls and all(calls)
            return {"role": "assistant", "tool_calls" if asks else "content": calls if asks else content}
    return {"role": role, "content": text}


def _call(fields: dict[str, Any]) -> dict[str, Any] | None:
    name, arguments = first_text(fields, *_NAME_KEYS), first(fields, *_ARGUMENT_KEYS)
    if not name or arguments is None:
        return None
    return {"id": first_text(fields, "tool_id", "call_id", "id"), "name": name, "arguments": arguments}


DIALECT = Dialect(identify, fill, marks=(_TYPE,), scope="monocle", own_marks=("monocle_apptrace.version",))
