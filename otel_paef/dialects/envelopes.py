"""Takes a tool's result out of the envelopes that frameworks put around it."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from otel_paef.dialects.loose import as_dict, first, parse, parse_value, shown
from otel_paef.model.step import Error, Step, as_text

ERROR_FLAG = "an error flag in its result"
_MCP_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content", "_meta", "meta"}
_ENVELOPE_KEYS = frozenset(("data", "kwargs", "content", "value", "result", "raw_output"))
_TYPED_VALUES = ("text", "json", "content", "error-text", "error-json")
_MEDIA = (
    *("image", "image_url", "input_image", "image-data", "computer_screenshot", "audio", "input_audio"),
    *("blob", "uri", "media", "document", "file", "input_file", "file-data"),
)
_MEDIA_KEYS = frozenset(("data", "source", "image_url", "input_audio", "modality", "file_id", "file_data"))
_MCP_REPR = re.compile(r"(?:\w*Result\(|meta=).{0,200}?content=\[", re.S)
_MCP_REPR_ERROR = re.compile(r"""\bis_?error"?(?:=|: ?)true(?:\W|\\n|\w+=None|iserror=false)*\Z""", re.I)
"""At the end of the repr, or of the JSON that a proxy relays inside it."""

_MCP_REPR_BLOCK = re.compile(r"\(type='\w+', ")
_MCP_REPR_TEXT = re.compile(r"""TextContent\(type='text', text=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")


@dataclass(slots=True)
class Unwrapped:
    """A tool's result, and what its envelope said about it."""

    text: str | None
    is_error: bool
    call_id: str | None
    cut: bool
    opaque: bool
    """It holds an image, a sound or a file."""


def unwrap_result(raw: Any) -> Unwrapped:
    return _unwrap_text(raw) if isinstance(raw, str) else _unwrap(raw)


def forget_results() -> None:
    _unwrap_text.cache_clear()


def _unwrap(raw: Any) -> Unwrapped:
    is_error = cut = False
    call_id = None
    raw = shown(raw)
    for _ in range(5):
        value, was_cut = parse(raw)
        cut |= was_cut
        if isinstance(value, str):
            raw = value
            if not _MCP_REPR.match(value):
                break
            is_error |= _MCP_REPR_ERROR.search(value[-200:]) is not None
            if (text := _text_of_mcp_repr(value)) is None:
                break
            raw = text
        elif isinstance(value, list) and value and all(map(_is_text_block, value)):
            raw = "\n".join([block["text"] for block in value])
        elif isinstance(value, list) and len(value) == 1 and as_dict(value[0]).keys() == {"json"}:  # Bedrock
            raw = value[0]["json"]
        elif not isinstance(value, dict) or _ENVELOPE_KEYS.isdisjoint(value):
            break
        elif message := _langchain_message(value):
            is_error |= message.get("status") == "error"
            call_id = as_text(message.get("tool_call_id"))
            raw = message.get("content")
        elif isinstance(value.get("content"), list) and value.keys() <= _MCP_KEYS:
            is_error |= first(value, "isError", "is_error") is True
            raw = value["content"] or first(value, "structuredContent", "structured_content") or ""
        elif value.keys() == {"type", "value"} and value["type"] in _TYPED_VALUES:
            is_error |= value["type"].startswith("error")
            raw = value["value"]
        elif value.keys() == {"result"} and value["result"] is not None:  # around what is not an object
            raw = value["result"]
        elif value.keys() >= {"tool_name", "raw_input", "raw_output"}:  # LlamaIndex
            is_error |= value.get("is_error") is True
            raw = _llama_index_output(value)
        else:
            break
    opaque = any(map(_is_media, value)) if isinstance(value, list) else _is_media(value)
    return Unwrapped(as_text(raw), is_error, call_id, cut, opaque)


def _is_media(block: Any) -> bool:
    """Whether a block is a picture, sound or file.

    A tool's own record can have the type `image` too, but none of the keys that hold the bytes.
    """
    return isinstance(block, dict) and block.get("type") in _MEDIA and not _MEDIA_KEYS.isdisjoint(block)


_unwrap_text = lru_cache(maxsize=64)(_unwrap)
"""A result is on its tool's span, and again in the next prompt. The reader empties this after each run."""


def fill_result(step: Step, raw: Any) -> None:
    result = unwrap_result(raw)
    step.output = result.text
    step.call_id = step.call_id or result.call_id
    step.lossy |= result.cut
    if result.is_error:
        step.error = Error("", result.text or "", ERROR_FLAG)


def _text_of_mcp_repr(text: str) -> str | None:
    """The text in the repr of an MCP result. None unless all its blocks are text, and whole."""
    literals = _MCP_REPR_TEXT.findall(text)
    blocks = parse_value(f"[{','.join(literals)}]")
    is_whole = isinstance(blocks, list) and 0 < len(blocks) == len(_MCP_REPR_BLOCK.findall(text))
    return "\n".join(blocks) if is_whole else None


def _llama_index_output(value: dict[str, Any]) -> Any:
    """What the model is shown. The raw output can be an object's repr, or a whole query response."""
    rendered = value.get("blocks") or value.get("content")
    return value["raw_output"] if not rendered or isinstance(value["raw_output"], list) else rendered


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and (block.get("type") in ("text", "input_text") or len(block) == 1)
    )


def _langchain_message(value: dict[str, Any]) -> dict[str, Any] | None:
    for candidate in (as_dict(value.get("data")), as_dict(value.get("kwargs")), value):
        if "content" in candidate and ("tool_call_id" in candidate or candidate.get("type") == "tool"):
            return candidate
    return None
