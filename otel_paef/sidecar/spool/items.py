"""A chunk or batch as the spool stores it: its bytes, then a trailer that describes and checks them."""

import struct
from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

from otel_paef.sidecar.spool.database import DamageError

MARK = b"\xf5paefitm"
_FIELDS = struct.Struct(">QBIII")  # id, kind, items, size unpacked, size packed
_CHECKSUM_BYTES = 4
_TRAILER_BYTES = _FIELDS.size + _CHECKSUM_BYTES + len(MARK)


class ItemKind(IntEnum):
    """What an item is. A batch's kind has the name of its signal."""

    CHUNK = 0
    TRACES = 1
    LOGS = 2
    METRICS = 3
    KEPT_SPANS = 4
    KEPT_LOGS = 5
    JUDGEMENT = 6


class StoredItem(NamedTuple):
    id: int
    kind: ItemKind
    items: int
    size: int
    packed: bytes


def seal(item: StoredItem) -> bytes:
    fields = _FIELDS.pack(item.id, item.kind, item.items, item.size, len(item.packed))
    checksum = crc32(fields, crc32(item.packed))
    return b"".join((item.packed, fields, checksum.to_bytes(_CHECKSUM_BYTES), MARK))


def unseal(sealed: bytes) -> StoredItem:
    """Reads a stored item. Raises DamageError unless every byte is as it was sealed."""
    if not isinstance(sealed, bytes) or len(sealed) < _TRAILER_BYTES:
        raise DamageError("a stored item is missing or cut short")
    packed, trailer = sealed[:-_TRAILER_BYTES], sealed[-_TRAILER_BYTES:]
    fields = trailer[: _FIELDS.size]
    if trailer[_FIELDS.size :] != crc32(fields, crc32(packed)).to_bytes(_CHECKSUM_BYTES) + MARK:
        raise DamageError("a stored item fails its checksum")
    number, kind, items, size, _ = _FIELDS.unpack(fields)
    return StoredItem(number, ItemKind(kind), items, size, packed)


def row_checksum(first: bytes, second: bytes | None) -> int:
    """The checksum of what a released trace or a turn leaves behind."""
    return crc32(second or b"", crc32(first))
