"""Reads a chat message in any of the shapes that conventions and providers' APIs give it."""

from typing import Any

from otel_paef.dialects import hosted_tools
from otel_paef.dialects.envelopes import unwrap_result
from otel_paef.dialects.loose import as_dict, as_list, first, first_text, parse_whole, shown, unflatten
from otel_paef.model.step import InlineCall, Message, ToolCall, as_text

_OWN_ROLES = ("assistant", "tool", "user", "system")
_ROLES = {
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "tool-call": "assistant",
    "function": "tool",
    "tool-response": "tool",
}
_CALL_PARTS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
_RESULT_PARTS = (
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "custom_tool_call_output",
)
# Gemini, Bedrock, Genkit and Haystack name a part by its one key.
_CALL_KEYS = ("function_call", "functionCall", "toolUse", "toolRequest", "tool_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "toolResponse", "tool_call_result")
_BARE_ITEMS = (*_CALL_PARTS, *_RESULT_PARTS, *hosted_tools.ITEMS, "reasoning", "thinking")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", None)
_THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking")
_MEDIA_KEYS = ("inline_data", "inlineData", "file_data", "fileData", "image", "document", "video", "media")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id", "ref")


def to_messages(item: Any) -> list[Message]:
    """Reads one item of a prompt as messages.

    One item can give several messages, since some APIs put tools' results into a user's message.
    """
    if not isinstance(item, dict):
        return _from_bare(item)
    if "message.role" in item or "message.content" in item:
        item = _from_flat(item)
    elif "role" not in item:
        if item.get("type") in _BARE_ITEMS:
            item = {"role": "assistant", "parts": [item]}
        else:  # LangChain nests the message, and calls its role a type
            item = as_dict(first(item, "kwargs", "data")) or item
    role: Any = item.get("role")
    if role not in _OWN_ROLES:
        role = str(first(item, "role", "type") or "user").lower()
        role = _ROLES.get(role, role)
        if role not in _OWN_ROLES and "additional_kwargs" in item and "role" in item:
            role = "tool"  # Langfuse's LangChain handlers give a result its tool's name as a role
    content = item.get("parts")
    if content is None:
        content = item.get("content")
    if role != "user" and (calls := calls_in_content(item)):
        return [Message("assistant", None, calls)]
    if role == "tool" and (isinstance(content, str) or not any(map(_is_result, as_list(content)))):
        return [_result(item, item["content"] if "content" in item else _text_of(content))]

    requests = item.get("tool_calls") or item.get("function_call") or item.get("invalid_tool_calls")
    if isinstance(content, str) and not requests and shown(content) is not None:
        return [Message(role, content)]
    parts = _Parts()
    if requests:
        parts.calls = [to_call(call) for call in as_list(requests) if isinstance(call, dict)]
    for part in as_list(content):
        parts.add(part)
    if item.get("refusal") and not parts.texts:
        parts.add(item["refusal"])
    return parts.messages(role)


def calls_in_content(item: dict[str, Any]) -> tuple[ToolCall, ...]:
    """Reads the tool calls that stand in a message's content.

    Koog writes a request as JSON in the content, and gives it the role `tool` in later prompts.
    """
    content = item.get("content")
    if not (isinstance(content, str) and content.startswith('[{"function":')):
        return ()
    if item.get("role") != "tool" and item.get("finish_reason") != "tool_calls":
        return ()  # the model may have written it as its reply
    calls = [to_call(as_dict(call)) for call in as_list(parse_whole(content))]
    return tuple(calls) if all(call.id and call.name for call in calls) else ()


def _from_bare(item: Any) -> list[Message]:
    """Reads a message that is no object. A text alone is the user's. A pair is a role and its content."""
    if isinstance(item, str):
        return [Message("user", item)] if shown(item) is not None else [Message("user", None, opaque=True)]
    is_pair = isinstance(item, list) and len(item) == 2
    return to_messages({"role": item[0], "content": item[1]}) if is_pair else []


class _Parts:
    """What the parts of one message hold."""

    __slots__ = ("calls", "hosted", "hosted_ids", "opaque", "results", "texts")

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self.texts: list[str] = []
        self.results: list[dict[str, Any]] = []
        self.hosted: list[InlineCall] = []
        self.hosted_ids: set[str | None] = set()
        self.opaque = False

    def add(self, part: Any) -> None:
        if not isinstance(part, dict):
            if shown(part) is None:
                self.opaque |= part is not None
            else:
                self.texts.append(as_text(part) or "")
            return
        kind = part.get("type")
        request = None if kind else first(part, *_CALL_KEYS)
        response = None if kind else first(part, *_RESULT_KEYS)
        if kind in _TEXT_PARTS and not (request or response):
            self._add_text(part)
        elif request or kind in _CALL_PARTS or kind in hosted_tools.CALL_PARTS:
            call = to_call(as_dict(request or part.get("function_call")) or part)
            if not (call.id and self.calls and any(call.id == known.id for known in self.calls)):
                self.calls.append(call)
            if kind in hosted_tools.CALL_PARTS:
                self.hosted_ids.add(call.id)
        elif response or kind in _RESULT_PARTS or hosted_tools.is_result_part(kind):
            self.results.append(as_dict(response) or part)
        elif kind in hosted_tools.ITEMS:
            self.hosted.append(hosted_tools.from_item(part))
        elif kind not in _THOUGHT_PARTS:
            self.opaque = True

    def _add_text(self, part: dict[str, Any]) -> None:
        if part.get("thought") is True or "reasoningContent" in part:
            return
        if (text := as_text(first(part, "content", "text", "refusal"))) is not None:
            self.texts.append(text)
        else:
            self.opaque |= any(part.get(key) for key in _MEDIA_KEYS)

    def messages(self, role: str) -> list[Message]:
        text = "\n".join(self.texts) if self.texts else None
        if self.calls and (self.results or self.hosted_ids or self.texts):
            self._set_hosted_apart()
        if not (self.results or self.hosted):
            return [Message(role, text, tuple(self.calls), None, False, self.opaque)]
        results = [_result(part, _result_content(part)) for part in self.results]
        if results and not (self.texts or self.calls or self.hosted):
            return results
        opaque = self.opaque or any(hosted.result is None for hosted in self.hosted)
        message = Message(role, text, tuple(self.calls), opaque=opaque, hosted=tuple(self.hosted))
        return [message, *results] if self.calls else [*results, message]

    def _set_hosted_apart(self) -> None:
        """Sets apart the calls of hosted tools.

        A call whose result is in the same message was run by the provider.
        """
        answers = {first_text(part, *_CALL_ID_KEYS): part for part in self.results}
        calls, self.calls = self.calls, []
        for call in calls:
            is_hosted = call.id in self.hosted_ids or (call.id or "").startswith(
                hosted_tools.ANTHROPIC_ID_PREFIX
            )
            if is_hosted or (call.id and call.id in answers and self.texts):
                self.hosted.append(hosted_tools.from_parts(call, answers.pop(call.id, None)))
            else:
                self.calls.append(call)
        if self.hosted:
            self.results = list(answers.values())


def _result_content(part: dict[str, Any]) -> Any:
    content = first(part, "response", "result", "output", "content")
    is_wrapped = isinstance(content, dict) and len(content) == 1 and "output" in content  # by Gemini
    return content["output"] if is_wrapped else content


def to_call(call: dict[str, Any]) -> ToolCall:
    function = as_dict(call.get("function")) or call
    arguments = first(function, "arguments", "input", "args", "server_tool_call")
    return ToolCall(
        first_text(call, *_CALL_ID_KEYS),
        first_text(function, "name", "toolName", "tool_name") or "",
        {} if arguments == "" else parse_whole(arguments),
    )


def _is_result(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    return part.get("type") in _RESULT_PARTS or not part.keys().isdisjoint(_RESULT_KEYS)


def _result(holder: dict[str, Any], content: Any) -> Message:
    result = unwrap_result(content)
    is_error = result.is_error or holder.get("is_error") is True or holder.get("status") == "error"
    call_id = first_text(as_dict(holder.get("origin")) or holder, *_CALL_ID_KEYS)
    return Message("tool", result.text, (), call_id, is_error or holder.get("error") is True, result.opaque)


def _text_of(parts: Any) -> str | None:
    return (
        "\n".join(as_text(first(as_dict(part), "content", "text")) or "" for part in as_list(parts)) or None
    )


def _from_flat(item: dict[str, Any]) -> dict[str, Any]:
    """Reads OpenInference's flattened message."""
    content = item.get("message.content")
    if len(item) == 2 and "message.role" in item and content is not None:
        return {"role": item["message.role"], "content": content}
    call_id = item.get("message.tool_call_id")
    if call_id and isinstance(content, str):
        return {"role": "tool", "content": content, "tool_call_id": call_id}
    if content is None and (parts := unflatten(item, "message.contents.")):
        content = [
            {"type": part.get("message_content.type"), "text": part.get("message_content.text")}
            for part in parts
            if not any(key.startswith("tool_call.") for key in part)
        ]
    calls = [
        {
            "call_id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in unflatten(item, "message.tool_calls.")
    ]
    if not calls and (name := item.get("message.function_call_name")):
        calls = [{"name": name, "arguments": item.get("message.function_call_arguments_json")}]
    role = "tool" if call_id else item.get("message.role")
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": call_id}
