"""Reads a chat message in any of the shapes that conventions and providers' APIs give it."""

from typing import Any

from otel_paef.dialects.envelopes import unwrap_result
from otel_paef.dialects.loose import as_dict, as_list, first, first_text, parse_whole, shown, unflatten
from otel_paef.model.step import Message, ToolCall, as_text

_ROLES = {
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "tool-call": "assistant",
    "function": "tool",
    "tool-response": "tool",
}
_CALL_PARTS = ("tool_call", "tool-call", "tool_use", "function_call", "server_tool_call")
_RESULT_PARTS = (
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "server_tool_call_response",
)
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", None)
_THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking")
_MEDIA_KEYS = ("inline_data", "file_data", "image", "document", "video")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")


def to_messages(item: Any) -> list[Message]:
    """One item can give several messages, since some APIs put tools' results into a user's message."""
    if isinstance(item, str):
        return [Message("user", item)] if shown(item) is not None else [Message("user", None, opaque=True)]
    if not isinstance(item, dict):
        return []
    if "message.role" in item or "message.content" in item:
        item = _from_flat(item)
    elif "role" not in item and item.get("type") in (*_CALL_PARTS, *_RESULT_PARTS, *_THOUGHT_PARTS):
        item = {"role": "assistant", "parts": [item]}
    elif "role" not in item:  # LangChain nests the message, and calls its role a type
        item = as_dict(first(item, "kwargs", "data")) or item
    role = str(first(item, "role", "type") or "user").lower()
    role = _ROLES.get(role, role)
    content = first(item, "parts", "content")
    if role == "tool" and not any(map(_is_result, as_list(content))):
        return [_result(item, item["content"] if "content" in item else _text_of(content))]

    requests = item.get("tool_calls")
    if isinstance(content, str) and not requests and shown(content) is not None:
        return [Message(role, content)]
    texts: list[str] = []
    calls = [to_call(call) for call in as_list(requests) if isinstance(call, dict)] if requests else []
    results: list[Message] = []
    opaque = False
    for part in as_list(content):
        if shown(part) is None:
            opaque |= part is not None
            continue
        if not isinstance(part, dict):
            texts.append(as_text(part) or "")
            continue
        kind = part.get("type")
        # Gemini and Bedrock name a part by its one key.
        request = None if kind else first(part, "function_call", "toolUse")
        response = None if kind else first(part, "function_response", "toolResult")
        if request or kind in _CALL_PARTS:
            call = to_call(as_dict(request or part.get("function_call")) or part)
            if not (call.id and any(call.id == known.id for known in calls)):
                calls.append(call)
        elif response or kind in _RESULT_PARTS:
            part = as_dict(response) or part
            results.append(_result(part, first(part, "response", "result", "output", "content")))
        elif kind in _TEXT_PARTS:
            if part.get("thought") is True or "reasoningContent" in part:
                continue
            if (text := as_text(first(part, "content", "text", "refusal"))) is not None:
                texts.append(text)
            else:
                opaque |= any(part.get(key) for key in _MEDIA_KEYS)
        elif kind not in _THOUGHT_PARTS:
            opaque = True
    if results and not (texts or calls):
        return results
    message = Message(role, "\n".join(texts) if texts else None, tuple(calls), opaque=opaque)
    return [message, *results] if calls else [*results, message]


def to_call(call: dict[str, Any]) -> ToolCall:
    function = as_dict(call.get("function")) or call
    arguments = first(function, "arguments", "input", "args")
    return ToolCall(
        first_text(call, *_CALL_ID_KEYS),
        first_text(function, "name", "toolName") or "",
        {} if arguments == "" else parse_whole(arguments),
    )


def _is_result(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    return part.get("type") in _RESULT_PARTS or "toolResult" in part or "function_response" in part


def _result(holder: dict[str, Any], content: Any) -> Message:
    result = unwrap_result(content)
    is_error = result.is_error or holder.get("is_error") is True or holder.get("status") == "error"
    return Message("tool", result.text, call_id=first_text(holder, *_CALL_ID_KEYS), is_error=is_error)


def _text_of(parts: Any) -> str | None:
    return (
        "\n".join(as_text(first(as_dict(part), "content", "text")) or "" for part in as_list(parts)) or None
    )


def _from_flat(item: dict[str, Any]) -> dict[str, Any]:
    """OpenInference's flattened message."""
    content = item.get("message.content")
    if len(item) == 2 and "message.role" in item and content is not None:
        return {"role": item["message.role"], "content": content}
    if content is None and (parts := unflatten(item, "message.contents.")):
        content = [
            {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
            for part in parts
            if not any(key.startswith("tool_call.") for key in part)
        ]
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in unflatten(item, "message.tool_calls.")
    ]
    call_id = item.get("message.tool_call_id")
    role = "tool" if call_id else item.get("message.role")
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": call_id}
