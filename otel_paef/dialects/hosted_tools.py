"""Reads the calls of tools that the model's provider runs itself, such as a web search."""

from typing import Any

from otel_paef.dialects.loose import as_dict, as_list, first, first_text
from otel_paef.model.step import InlineCall, ToolCall, as_text

CALL_PARTS = ("server_tool_call", "server_tool_use", "mcp_tool_use")
ITEMS = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call")
"""The Responses API's items, each of which holds a call and its result."""
ANTHROPIC_ID_PREFIX = "srvtoolu_"


def is_result_part(kind: Any) -> bool:
    return isinstance(kind, str) and (kind == "server_tool_call_response" or kind.endswith("_tool_result"))


def from_parts(call: ToolCall, result_part: dict[str, Any] | None) -> InlineCall:
    part = result_part or {}
    result = first(part, "server_tool_call_response", "response", "content")
    body = as_dict(result)
    failed = (
        part.get("is_error") is True
        or bool(body.get("error_code") or body.get("error"))
        or body.get("status") == "failed"
        or str(body.get("type")).endswith("_error")
    )
    # The model reads a page that it found. The record has only the page's title and address.
    only_listed = any(as_dict(item).get("type") == "web_search_result" for item in as_list(result))
    return InlineCall(call, None if only_listed else as_text(result), failed)


def from_item(item: dict[str, Any]) -> InlineCall:
    name = first_text(item, "name") or item["type"].removesuffix("_call")
    call = ToolCall(first_text(item, "id"), name, first(item, "arguments", "queries", "action", "code"))
    failed = item.get("status") == "failed" or bool(item.get("error"))
    return InlineCall(call, as_text(first(item, "error", "results", "outputs", "output")), failed)
