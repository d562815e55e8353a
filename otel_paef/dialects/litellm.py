"""LiteLLM's `otel` callback.

Under an open span it makes no span for the call by default. It writes onto the open one, where each call
overwrites the last. Only the raw request spans that it puts inside are then a record of each call.
"""

from collections.abc import Mapping
from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.api_bodies import read_request, read_response
from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.loose import parse_whole, unflatten
from otel_paef.dialects.messages import to_call
from otel_paef.dialects.model_call import read_json, read_tools
from otel_paef.model.step import Finish, Kind, Step
from otel_paef.otlp.span import Span

_SCOPE = "litellm"
_CALL_ID = "litellm.call_id"
_MODEL_CALLS = (
    "completion",
    "responses",
    "anthropic_messages",
    "generate_content",
    "generate_content_stream",
)
_REQUEST_KEYS = ("messages", "input", "contents", "system", "instructions", "tools", "previous_response_id")
_RESPONSE_KEYS = ("choices", "output", "status", "content", "stop_reason", "candidates", "model", "usage")


def identify(span: Span) -> Step | None:
    call_type = span.text("llm.request.type")
    if call_type is None or "gen_ai.tool.name" in span.attributes:
        return None
    if span.text("gen_ai.operation.name") == "invoke_agent":  # with content off, it leaves this standing
        return genai.identify(span)
    if "embedding" in call_type:
        return Step(Kind.TOOL, "embeddings", auxiliary=True) if _is_own(span) else Step(Kind.OTHER)
    if call_type.endswith((*_MODEL_CALLS, "chat")):
        return Step(Kind.MODEL, span.text("gen_ai.request.model") or "")
    return Step(Kind.OTHER)


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    """Makes a caller's span a wrapper again, once the calls inside it have spans of their own."""
    last_raw = {parent: span for span, parent in parents.items() if parent in found and _is_raw(span)}
    for span, step in found.items():
        if _is_own(span):
            continue
        # A call that fails leaves its own id as the response's. A later one leaves `error.type` standing.
        succeeded = span.text("gen_ai.response.id") != span.text(_CALL_ID)
        if succeeded and not span.failed:
            span.attributes.pop("error.type", None)
        if not succeeded and span in last_raw:
            _narrow_to_the_failed_call(span, parents)
        elif raw := last_raw.get(span):
            step.kind, step.name = Kind.AGENT, span.text("gen_ai.agent.name") or span.name
            # A raw span lacks the reply when that was streamed.
            raw.attributes.update({key: span.attributes[key] for key in span.attributes if _is_reply(key)})


def _narrow_to_the_failed_call(caller: Span, parents: Parents) -> None:
    """Narrows a caller's span to the call that failed in it.

    A call that fails gets no raw span, so the caller's stands for it, from when all else had ended.
    """
    ended = max(span.end_ns for span, parent in parents.items() if parent is caller)
    caller.start_ns = min(ended + 1, caller.end_ns)
    caller.attributes = {key: value for key, value in caller.attributes.items() if not _is_reply(key)}


def _is_own(span: Span) -> bool:
    return span.scope_name == _SCOPE


def _is_reply(key: str) -> bool:
    return key.startswith(("gen_ai.output.", "gen_ai.response.", "gen_ai.completion.", "gen_ai.usage."))


def fill(span: Span, step: Step) -> RawPrompt | None:
    if step.kind is not Kind.MODEL:
        return None
    prompt = genai.fill(span, step)
    read_tools(step, unflatten(span.attributes, "llm.request.functions."))
    # These also list the provider's own tools, and on a caller's span they outlast their call.
    if not step.calls and (step.finish is Finish.TOOL_CALLS or (_is_own(span) and not step.output)):
        for item in unflatten(span.attributes, "gen_ai.completion."):
            step.calls.append(to_call({key.removeprefix("function_call."): item[key] for key in item}))
    return prompt


def _is_raw(span: Span) -> bool:
    """Whether it is the span of the provider's raw request.

    Its name is the caller's to choose, and its keys are `llm.PROVIDER.FIELD`.
    """
    if not _is_own(span) or _CALL_ID in span.attributes:
        return False
    fields = {key.rpartition(".")[2] for key in span.attributes if key.startswith("llm.")}
    return not fields.isdisjoint(("messages", "contents", "input")) and "data" not in fields


def identify_raw(span: Span) -> Step | None:
    return Step(Kind.MODEL) if _is_raw(span) else None


def fill_raw(span: Span, step: Step) -> RawPrompt | None:
    body: dict[str, Any] = {}
    for key, value in span.attributes.items():
        if key.startswith("llm.") and (field := key.rpartition(".")[2]) in (*_REQUEST_KEYS, *_RESPONSE_KEYS):
            body[field] = read_json(step, value) if field == "messages" else parse_whole(value)
    read_response(step, body)
    if step.finish is None and "gen_ai.output.messages" in span.attributes:
        fill(span, step)
    prompt = read_request(step, body)
    # Python's parser is not let loose on a long repr, which then stays text.
    step.lossy |= isinstance(body.get("messages"), str)
    return None if step.lossy else prompt


DIALECT = Dialect(identify, fill, marks=(_CALL_ID,), gather=gather)
RAW_DIALECT = Dialect(identify_raw, fill_raw, scope=_SCOPE)
