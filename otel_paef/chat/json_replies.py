"""Asks a model for a JSON object, and finds it in the reply."""

import json
import re
from collections.abc import Collection
from itertools import islice
from typing import Any

_THINKING = re.compile(r"\s*<(think|thinking|thought|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_STARTS = 1000
_DECODER = json.JSONDecoder(strict=False)


def response_format(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """The field that holds a reply to a schema. Gemini refuses an `enum` of anything but strings."""
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def json_in(text: str, keys: Collection[str]) -> dict[str, Any]:
    """The last JSON object in a reply that has all of `keys`. Raises ValueError if there is none.

    Where a server ignores the schema, models think aloud, quote other JSON and put a fence around their own.
    """
    end = thinking.end() if (thinking := _THINKING.match(text)) else 0
    found: dict[str, Any] | None = None
    for start in islice(_OBJECT_START.finditer(text, end), _MOST_STARTS):
        if start.start() < end:
            continue
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if all(key in value for key in keys):
            found = value
    if found is None:
        raise ValueError("the reply holds no such object")
    return found
