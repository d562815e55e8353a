"""Reads values as instrumentation really writes them: JSON, JSON in JSON, Python reprs, cut short."""

from typing import Any

import jiter
import orjson

from otel_paef.dialects.reprs import read_repr

_HIDDEN_WORDS = ("__REDACTED__", "[REDACTED]", "<REDACTED>", "REDACTED", "redacted-by-litellm", "<elided>")
_PLACEHOLDERS = frozenset((*_HIDDEN_WORDS, *(f'"{word}"' for word in _HIDDEN_WORDS)))
_MAX_PLACEHOLDER_CHARS = max(map(len, _PLACEHOLDERS))
_OPENERS = frozenset('{["')
_MAX_LAYERS = 3

Parsed = tuple[Any, bool]
"""A value, and whether its text was cut short."""


def parse(value: Any) -> Parsed:
    """The structure that a text holds, else the text itself. Anything but text is returned as it is."""
    layers = 0
    while isinstance(value, str) and layers < _MAX_LAYERS and value.lstrip()[:1] in _OPENERS:
        try:
            value = orjson.loads(value)
        except orjson.JSONDecodeError:
            return _parse_irregular(value)
        layers += 1
    return value, False


def parse_value(value: Any) -> Any:
    """Like `parse`, without saying whether the text was cut short."""
    return parse(value)[0] if isinstance(value, str) else value


def parse_whole(value: Any) -> Any:
    """Like `parse`, but a text that is cut short stays text."""
    if not isinstance(value, str):
        return value
    parsed, cut = parse(value)
    return value if cut else parsed


def _parse_irregular(text: str) -> Parsed:
    if (value := read_repr(text)) is not None:
        return value, False
    data = text.encode(errors="replace")
    try:
        return jiter.from_json(data), False  # NaN and Infinity, which Python writes
    except ValueError as error:
        if "EOF" not in str(error) or text.lstrip().startswith('"'):
            return text, False
    try:
        return jiter.from_json(data, partial_mode="trailing-strings"), True
    except ValueError:
        return text, True


def shown(value: Any) -> Any:
    """The value, or None if it only stands in for content that an instrumentation was told to hide."""
    if isinstance(value, str) and len(value) <= _MAX_PLACEHOLDER_CHARS and value in _PLACEHOLDERS:
        return None
    return value


def unquoted(value: Any) -> str:
    """A name or an id that may have been written as JSON. Empty for anything but text."""
    return value.strip('"') if isinstance(value, str) and value != "null" else ""


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def first(mapping: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in mapping and (value := mapping[key]) is not None:
            return value
    return None


def first_text(mapping: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if key in mapping and (value := mapping[key]) is not None:
            return value if isinstance(value, str) and value else None
    return None


def unflatten(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """`{prefix}3.a.b` and the like as one `{"a.b": value}` for each index. Indexes may have gaps."""
    items: dict[str, dict[str, Any]] = {}
    start = len(prefix)
    past = f"{prefix}:"  # it sorts just after the digits, and comparing is quicker than `startswith`
    for key in attributes:
        if prefix < key < past:
            index, _, rest = key[start:].partition(".")
            if index in items:
                items[index][rest] = attributes[key]
            elif index.isdigit():
                items[index] = {rest: attributes[key]}
    if len(items) < 2:
        return list(items.values())
    return [items[index] for index in sorted(sorted(items), key=len)]
