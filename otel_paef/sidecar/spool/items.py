"""A chunk or batch as the spool stores it: its bytes, then a trailer that describes and checks them.

The trailer is enough to recover an item from a file whose tables cannot be read.
"""

import struct
from typing import NamedTuple
from zlib import crc32

from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.spool.database import DamageError

MARK = b"\xf5paefitm"
_FIELDS = struct.Struct(">QBIII")  # id, kind, items, size unpacked, size packed
_CHECKSUM_BYTES = 4
TRAILER_BYTES = _FIELDS.size + _CHECKSUM_BYTES + len(MARK)
_KINDS = (None, Signal.TRACES, Signal.LOGS, Signal.METRICS)


class Item(NamedTuple):
    id: int
    signal: Signal | None
    """None for a chunk of an open trace."""
    items: int
    size: int
    packed: bytes


def seal(item: Item) -> bytes:
    fields = _FIELDS.pack(item.id, _KINDS.index(item.signal), item.items, item.size, len(item.packed))
    checksum = crc32(fields, crc32(item.packed))
    return b"".join((item.packed, fields, checksum.to_bytes(_CHECKSUM_BYTES), MARK))


def unseal(sealed: bytes) -> Item:
    """Raises DamageError unless every byte is as it was sealed."""
    if not isinstance(sealed, bytes) or len(sealed) < TRAILER_BYTES:
        raise DamageError("a stored item is missing or cut short")
    packed, trailer = sealed[:-TRAILER_BYTES], sealed[-TRAILER_BYTES:]
    fields = trailer[: _FIELDS.size]
    if trailer[_FIELDS.size :] != crc32(fields, crc32(packed)).to_bytes(_CHECKSUM_BYTES) + MARK:
        raise DamageError("a stored item fails its checksum")
    number, kind, items, size, _ = _FIELDS.unpack(fields)
    return Item(number, _KINDS[kind], items, size, packed)


def sealed_length(ending: bytes) -> int:
    """The length of the sealed item that ends with these bytes, by its unchecked trailer."""
    return int(_FIELDS.unpack_from(ending, len(ending) - TRAILER_BYTES)[-1]) + TRAILER_BYTES


def memory_checksum(seen: bytes, carry: bytes | None) -> int:
    """The checksum of what a released trace leaves behind."""
    return crc32(carry or b"", crc32(seen))
