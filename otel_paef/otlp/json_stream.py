"""Finds the JSON objects in a text: one a line, in arrays, or pretty-printed one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from otel_paef.otlp.wire import OtlpError

_FIRST_KEY = r'"(?:resource_?(?:[sS]pans|[lL]ogs|[mM]etrics)|batches)"'
_REQUEST_LINE = re.compile(r"\{" + _FIRST_KEY)
_REQUEST_START = re.compile(r"\{\s*" + _FIRST_KEY)
_BETWEEN_OBJECTS = re.compile(r"[\s\ufeff,\[\]]*")
_DECODER = json.JSONDecoder()
_LONG_LINE = 16 << 20
"""Past this orjson's working copy of the text costs more than its speed is worth."""
_MAX_ERRORS_IN_BLOCK = 100


def objects(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Each value with its line number. What cannot be read comes as an OtlpError in the value's place."""
    block, block_line = bytearray(), 0
    for number, line in enumerate(lines, 1):
        if block and _REQUEST_LINE.match(line):
            yield from _scan(_drain(block), block_line)
        if not block:
            try:
                if len(line) < _LONG_LINE and line.startswith("{"):
                    yield number, orjson.loads(line)
                    continue
            except orjson.JSONDecodeError:
                pass
            if not line.lstrip("\ufeff \t").startswith(("{", "[")):
                yield from _scan(line, number)
                continue
            block_line = number
        block += line.encode()
        del line
    yield from _scan(_drain(block), block_line)


def _drain(block: bytearray) -> str:
    text = block.decode()
    block.clear()
    return text


def _scan(text: str, line: int) -> Iterator[tuple[int, Any]]:
    """The standard parser also takes the lone surrogates and NaN that orjson refuses."""
    position = counted_to = errors = 0
    while (position := _BETWEEN_OBJECTS.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted_to, position)
        counted_to = position
        try:
            if text[position] != "{":
                raise OtlpError("not a JSON object")
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            errors += 1
            if errors > _MAX_ERRORS_IN_BLOCK:
                yield line, OtlpError("too many errors; the rest of this document is not read")
                return
            yield line, _describe(error, text)
            following = _REQUEST_START.search(text, position + 1)
            position = following.start() if following else len(text)
        else:
            yield line, value


def _describe(error: Exception, text: str) -> OtlpError:
    if isinstance(error, OtlpError):
        return error
    if not isinstance(error, json.JSONDecodeError):
        return OtlpError("JSON that is nested too deeply or holds an overlong number")
    if error.pos >= len(text.rstrip()) - 1 or error.msg.startswith("Unterminated"):
        return OtlpError("JSON that is cut off")
    lines_down = f"{error.lineno - 1} lines down, " if error.lineno > 1 else ""
    return OtlpError(f"not valid JSON ({error.msg.removesuffix(' at')}, {lines_down}column {error.colno})")
