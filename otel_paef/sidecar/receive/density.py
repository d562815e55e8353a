"""Spots a request made of millions of empty parts, before parsing it costs gigabytes and minutes."""

from google.protobuf.descriptor import Descriptor

MAX_PARTS = 500_000
_LEAST_BYTES_PER_OBJECT = 8  # OTLP/JSON has 15 or more.
_LENGTH_DELIMITED = 2
_ENVELOPE_DEPTH = 2
"""Resources and scopes are always looked into."""
_LARGE_BYTES = 256 << 10
"""Any other message is looked into if it is larger than this, since it is parsed all at once."""
_MAX_DEPTH = 100


def is_too_dense(request: bytes, json: bool, schema: Descriptor) -> bool:
    if len(request) <= 2 * MAX_PARTS:
        return False
    if json:
        return request.count(b"{") > max(MAX_PARTS, len(request) // _LEAST_BYTES_PER_OBJECT)
    try:
        return _count_fields(request, 0, len(request), schema, 0, MAX_PARTS) > MAX_PARTS
    except (IndexError, ValueError):
        return False  # The parser stops at the same place, and says why.


def _count_fields(data: bytes, at: int, end: int, schema: Descriptor, depth: int, limit: int) -> int:
    count = 0
    while at < end and count <= limit:
        count += 1
        tag, at = _varint(data, at)
        if tag & 7 == _LENGTH_DELIMITED:
            length, at = _varint(data, at)
            if depth < _ENVELOPE_DEPTH or (length > _LARGE_BYTES and depth < _MAX_DEPTH):
                field = schema.fields_by_number.get(min(tag >> 3, 1 << 29))
                if field and field.message_type:
                    count += _count_fields(
                        data, at, at + length, field.message_type, depth + 1, limit - count
                    )
            at += length
        elif tag & 7 == 0:
            _, at = _varint(data, at)
        else:
            at += {1: 8, 5: 4}.get(tag & 7, 0)
    return count


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("a varint of over ten bytes")
