"""OpenTelemetry's GenAI conventions, with content in attributes, span events or log records."""

import re
from typing import Any

from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.loose import as_dict, as_list, first, parse_value, parse_whole, shown
from otel_paef.dialects.model_call import (
    fill_output,
    first_choice,
    read_finish,
    read_json,
    read_logprobs,
    read_tools,
    split_loop,
    with_loop,
)
from otel_paef.dialects.prompt_parser import PROMPTS
from otel_paef.model.step import Finish, Kind, Step
from otel_paef.otlp.span import Attributes, Event, Span

MARKS = (
    "gen_ai.operation.name",
    "gen_ai.tool.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "mcp.method.name",
)
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_KINDS = {
    **dict.fromkeys(
        ("chat", "generate_content", "text_completion", "text_completions", "call_llm"), Kind.MODEL
    ),
    **dict.fromkeys(("execute_tool", "retrieval", "search_memory"), Kind.TOOL),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "workflow"), Kind.AGENT),
    "fetch_response": Kind.OTHER,  # its content and its error are those of an earlier call
}
_AUXILIARY = re.compile(r"embeddings?|\w+_memory(?:_store)?")
_NO_REPLY = re.compile(r"embed|count_?tokens|rerank|moderation|image|audio|speech|transcri|\b(?:tts|stt)\b")
"""In the name of an operation that has a model, and yet is no model call."""
_OPENAI_CONVERSATION = re.compile(r"conv_[\da-f]{40,}")
_SIGNS_OF_A_REPLY = (
    INPUT,
    OUTPUT,
    "gen_ai.response.finish_reasons",
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "error.type",
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_BLOCK_KEYS = {
    "text",
    "toolUse",
    "toolResult",
    "reasoningContent",
    "image",
    "document",
    "video",
    "cachePoint",
}
_DETAIL_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)


def identify(span: Span) -> Step | None:
    operation = span.text("gen_ai.operation.name")
    if operation is None and span.text("mcp.method.name") == "tools/call":
        operation = "execute_tool"
    if operation is None:
        return _identify_without_operation(span)
    if operation not in _KINDS and _AUXILIARY.fullmatch(operation):
        return Step(Kind.TOOL, operation, auxiliary=True)
    kind = _KINDS.get(operation) or _kind_by_attributes(span, operation)
    agent = span.text("gen_ai.agent.name", "gen_ai.workflow.name") or ""
    if kind is Kind.MODEL:
        name = span.text("gen_ai.request.model", "gen_ai.response.model") or ""
    elif kind is Kind.TOOL:
        name = span.text("gen_ai.tool.name") or _tool_name(span, operation)
    else:
        name = agent
    step = Step(kind, name, agent=agent, planning=operation == "plan")
    if kind is Kind.AGENT:  # some frameworks list the tools once, here
        read_tools(step, span.attributes.get("gen_ai.tool.definitions"))
    return step


def _kind_by_attributes(span: Span, operation: str) -> Kind:
    """The kind of an operation that the conventions do not name."""
    if operation == "plan" or "agent" in operation or _NO_REPLY.search(operation.lower()):
        return Kind.OTHER
    if span.text("gen_ai.tool.name"):
        return Kind.TOOL
    has_reply = span.failed or not span.attributes.keys().isdisjoint(_SIGNS_OF_A_REPLY)
    return (
        Kind.MODEL if has_reply and span.text("gen_ai.request.model", "gen_ai.response.model") else Kind.OTHER
    )


def _identify_without_operation(span: Span) -> Step | None:
    """Identifies a span that names no operation.

    Early versions of the conventions name no operation, and an attribute limit can drop it.
    """
    if tool := span.text("gen_ai.tool.name"):
        return Step(Kind.TOOL, tool)
    model = span.text("gen_ai.request.model", "gen_ai.response.model")
    if model and "embed" not in model.lower() and not _NO_REPLY.search(span.name.lower()):
        return Step(Kind.MODEL, model)
    return None


def _tool_name(span: Span, operation: str) -> str:
    return span.name.partition(" ")[2] if operation == "execute_tool" else operation


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    for event in span.events:
        if event.name in _DETAIL_EVENTS:
            attributes = event.attributes | attributes
    if step.kind is Kind.TOOL:
        _fill_tool(attributes, step)
        step.call_id = span.text("gen_ai.tool.call.id") or step.call_id
        return None

    reasons = parse_value(
        first(attributes, "gen_ai.response.finish_reasons", "gen_ai.response.finish_reason")
    )
    step.finish = read_finish(reasons)
    step.continues |= has_held_history(attributes)
    loop, replies = split_loop(as_list(read_json(step, first(attributes, OUTPUT, "gen_ai.completion"))))
    if len(replies) > 1 and not loop:
        replies = first_choice(
            replies, attributes.get("gen_ai.request.choice.count") or len(as_list(reasons))
        )
    fill_output(
        step, replies or [_choice(event) for event in span.events if event.name == "gen_ai.choice"][:1]
    )
    read_tools(step, attributes.get("gen_ai.tool.definitions"))
    step.token_probability = step.token_probability or read_logprobs(
        parse_value(attributes.get("gen_ai.response.logprobs"))
    )
    if step.finish is None and (limit := attributes.get("gen_ai.request.max_tokens")):
        written = first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
        step.finish = Finish.LENGTH if written == limit else None

    messages, cut = PROMPTS.parse(shown(first(attributes, INPUT, "gen_ai.prompt")))
    step.lossy |= cut
    prompt = as_list(messages) or [_message(event) for event in span.events if event.name in _MESSAGE_EVENTS]
    prompt = with_loop(step, prompt, loop)
    if prompt and (instructions := attributes.get("gen_ai.system_instructions")):
        parts, cut = PROMPTS.parse_instructions(shown(instructions))
        step.lossy |= cut
        return [{"role": "system", "parts": parts}, *prompt]
    return prompt or None


def has_held_history(attributes: Attributes) -> bool:
    """Whether the call goes on from turns that the provider holds."""
    if first(attributes, "gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id"):
        return True
    conversation = attributes.get("gen_ai.conversation.id")
    return isinstance(conversation, str) and _OPENAI_CONVERSATION.fullmatch(conversation) is not None


def _fill_tool(attributes: Attributes, step: Step) -> None:
    arguments = first(
        attributes, "gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "gen_ai.memory.query.text"
    )
    step.arguments = parse_whole(shown(attributes.get("input.value") if arguments is None else arguments))
    result = first(attributes, "gen_ai.tool.call.result", "gen_ai.retrieval.documents", "output.value")
    records = attributes.get("gen_ai.memory.records")
    if step.auxiliary:  # these are the records to be written
        step.arguments = parse_whole(shown(records)) or step.arguments
    fill_result(step, records if result is None and not step.auxiliary else result)


def _payload(event: Event) -> dict[str, Any]:
    """An event's fields.

    A log record has its fields in the body; a span event in its attributes, some as JSON.
    """
    body = parse_value(event.attributes.get("gen_ai.event.content") or event.body)
    if isinstance(body, dict):
        content = body.get("content")
        is_gemini = isinstance(content, dict) and "parts" in content
        return body | {"parts": body["content"]["parts"]} if is_gemini else body
    fields = event.attributes | ({"content": body} if body else {})
    if isinstance(blocks := parse_value(fields.get("content")), list) and all(map(_is_block, blocks)):
        fields["content"] = blocks or fields["content"]
    return fields | {key: parse_value(fields[key]) for key in ("message", "tool_calls") if key in fields}


def _is_block(item: Any) -> bool:
    """Tells a list of content blocks from a user's or a tool's own JSON."""
    return isinstance(item, dict) and len(item) == 1 and item.keys() <= _BLOCK_KEYS


def _message(event: Event) -> dict[str, Any]:
    return _payload(event) | {"role": _MESSAGE_EVENTS[event.name]}


def _choice(event: Event) -> dict[str, Any]:
    choice = _payload(event)
    message = choice.get("message")
    return choice | (as_dict(message) or {"content": message}) | {"role": "assistant"}


DIALECT = Dialect(identify, fill, marks=MARKS)
