"""One OTLP message to and from its JSON object, led by the message's descriptor.

Protobuf's own `json_format` misreads hex ids without complaint, and is too slow for the hot path.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from otel_paef.otlp.records import SPAN_ID_BYTES, TRACE_ID_BYTES

MAX_DEPTH = 96
"""Protobuf parsers stop at 100 levels, and the request around an item takes three."""

_ID_BYTES = {"trace_id": TRACE_ID_BYTES, "span_id": SPAN_ID_BYTES, "parent_span_id": SPAN_ID_BYTES}
_INTEGERS_64 = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class InvalidIdError(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    json_name: str
    repeated: bool
    is_attributes: bool
    read: Callable[[Any], Any] | None
    """None for a message."""
    write: Callable[[Any], Any]


def fill(message: Any, source: Any, depth: int = 0) -> None:
    """Copies a JSON object into a message. Raises ValueError, TypeError or OverflowError."""
    if type(source) is not dict:
        raise TypeError("not an object")
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    fields = _fields(message.__class__)
    for key, value in source.items():
        field = fields.get(key)
        if field is None or value is None:
            continue
        name, read = field.name, field.read
        if field.repeated:
            _fill_repeated(getattr(message, name), field, value, depth + 1)
        elif read is None:
            member = getattr(message, name)
            member.SetInParent()
            fill(member, value, depth + 1)
        elif name == "int_value" and not -(2**63) <= read(value) < 2**63:
            # JavaScript sends every whole number as an integer, however large.
            message.double_value = float(value)
        else:
            setattr(message, name, read(value))


def _fill_repeated(target: Any, field: _Field, values: Any, depth: int) -> None:
    if type(values) is not list:
        raise TypeError("not an array")
    if field.read is not None:
        target.extend(map(field.read, values))
        return
    shortcut = field.is_attributes and depth < MAX_DEPTH
    for value in values:
        member = target.add()
        # Most of any trace is attributes that hold text or a whole number.
        if shortcut and type(value) is dict and len(value) == 2:
            try:
                member.key, inner = value["key"], value["value"]
                if type(text := inner.get("stringValue")) is str:
                    member.value.string_value = text
                    continue
                if len(inner) == 1 and type(text := inner.get("intValue")) is str:
                    member.value.int_value = int(text)
                    continue
            except (AttributeError, KeyError, TypeError, ValueError):
                pass
        fill(member, value, depth)


def to_object(message: Any) -> dict[str, Any]:
    fields = _fields(message.__class__)
    target = {}
    for descriptor, value in message.ListFields():
        field = fields[descriptor.name]
        target[field.json_name] = list(map(field.write, value[:])) if field.repeated else field.write(value)
    return target


def _write_attribute(attribute: Any) -> dict[str, Any]:
    if not (key := attribute.key):
        return to_object(attribute)
    value = attribute.value
    if text := value.string_value:
        return {"key": key, "value": {"stringValue": text}}
    if written := _write_value(value):
        return {"key": key, "value": written}
    return to_object(attribute)


def _write_value(value: Any) -> dict[str, Any]:
    """Writes an `AnyValue`, the common kinds without a look at the descriptor."""
    match value.WhichOneof("value"):
        case "string_value":
            return {"stringValue": value.string_value}
        case "int_value":
            return {"intValue": str(value.int_value)}
        case "double_value":
            return {"doubleValue": _write_double(value.double_value)}
        case "bool_value":
            return {"boolValue": value.bool_value}
        case "array_value" if members := value.array_value.values[:]:
            return {"arrayValue": {"values": list(map(_write_value, members))}}
    return to_object(value)


def _write_double(value: float) -> float | str:
    return value if math.isfinite(value) else _NOT_FINITE[str(value)]


@cache
def _fields(message_class: Any) -> dict[str, _Field]:
    """A message's fields by both spellings of their names: the Collector reads snake_case too."""
    blank = message_class()
    fields = {}
    for descriptor in message_class.DESCRIPTOR.fields:
        repeated = hasattr(getattr(blank, descriptor.name), "extend")
        is_attributes = descriptor.message_type is not None and descriptor.message_type.name == "KeyValue"
        read, write = (None, _write_attribute) if is_attributes else _converters(descriptor)
        field = _Field(descriptor.name, descriptor.json_name, repeated, is_attributes, read, write)
        fields[field.name] = fields[field.json_name] = field
    return fields


def _converters(field: Any) -> tuple[Callable[[Any], Any] | None, Callable[[Any], Any]]:
    if field.message_type is not None:
        return None, to_object
    if field.name in _ID_BYTES:
        return partial(_read_id, _ID_BYTES[field.name]), bytes.hex
    if field.enum_type is not None:
        return partial(_read_enum, {value.name: value.number for value in field.enum_type.values}), int
    if field.type == FieldDescriptor.TYPE_STRING:
        return _read_text, str
    if field.type == FieldDescriptor.TYPE_BYTES:
        return _read_bytes, lambda value: b64encode(value).decode()
    if field.type == FieldDescriptor.TYPE_BOOL:
        return _read_bool, bool
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return float, _write_double
    return _read_integer, str if field.cpp_type in _INTEGERS_64 else int


def _read_id(size: int, value: Any) -> bytes:
    try:
        raw = bytes.fromhex(value) if len(value) == 2 * size else _read_bytes(value)
    except (TypeError, ValueError):
        raise InvalidIdError from None
    if len(raw) not in (0, size):
        raise InvalidIdError
    return raw


def _read_enum(numbers: dict[str, int], value: Any) -> int:
    if type(value) is str and not value.isdecimal():
        return numbers.get(value, 0)
    return _read_integer(value)


def _read_text(value: Any) -> str:
    if type(value) is not str:
        raise TypeError("not a string")
    # JavaScript cuts long values between the halves of an emoji, and protobuf refuses the half.
    return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_bytes(value: Any) -> bytes:
    text = _read_text(value).rstrip("=")
    return b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


def _read_bool(value: Any) -> bool:
    if value not in (True, False, "true", "false"):
        raise TypeError("not a boolean")
    return value in (True, "true")


def _read_integer(value: Any) -> int:
    if type(value) is float and not value.is_integer():
        raise ValueError("not a whole number")
    return int(value)
