"""Packs runs so that what they repeat is stored once.

Each prompt repeats the history. Within a run, compression with a window as long as the run removes that.
Between runs, as with instructions and a conversation's earlier turns, the bytes are cut into pieces at
places that they themselves choose, and a piece that an earlier run has had is stored apart and shared.
"""

import struct
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from otel_paef.common.compression import zstd

DIGEST_BYTES = 16
_SHORTEST_PIECE = 512
_LOW_BITS = bytes(byte & 3 for byte in range(256))
_CUT = bytes((1, 3, 0, 2, 1))
"""Five bytes with these low bits begin a piece, which happens about once in 1,024."""
_REMEMBERED_PIECES = 100_000
_LENGTH = struct.Struct("<I")
"""Stands before each piece. A length of 0 is followed by the digest of a shared piece."""
_LONG_WINDOW: dict[int, int] = {
    zstd.CompressionParameter.window_log: 27,
    zstd.CompressionParameter.enable_long_distance_matching: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class Packed(NamedTuple):
    """A run's own bytes, compressed, and by digest the pieces that it shares."""

    body: bytes
    shared: dict[bytes, bytes]


class Packer:
    """Packs runs into pieces. Remembers the digests of the latest runs' pieces."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._seen_before: set[bytes] = set()

    def pack(self, data: bytes) -> Packed:
        parts, shared, digests = [], {}, []
        for piece in _pieces(data):
            digests.append(digest := blake2b(piece, digest_size=DIGEST_BYTES).digest())
            if digest in self._seen or digest in self._seen_before:
                shared[digest] = piece
                parts += [_LENGTH.pack(0), digest]
            else:
                parts += [_LENGTH.pack(len(piece)), piece]
        self._seen.update(digests)
        if len(self._seen) > _REMEMBERED_PIECES:
            self._seen, self._seen_before = set(), self._seen
        return Packed(zstd.compress(b"".join(parts), options=_LONG_WINDOW), shared)


def unpack(body: bytes, shared: Mapping[bytes, bytes]) -> bytes:
    data, pieces, start = zstd.decompress(body), [], 0
    while start < len(data):
        (length,) = _LENGTH.unpack_from(data, start)
        start += _LENGTH.size
        piece = data[start : start + (length or DIGEST_BYTES)]
        pieces.append(piece if length else shared[piece])
        start += len(piece)
    return b"".join(pieces)


def _pieces(data: bytes) -> Iterator[bytes]:
    bits, start = data.translate(_LOW_BITS), 0
    while (end := bits.find(_CUT, start + _SHORTEST_PIECE)) > 0:
        yield data[start:end]
        start = end
    yield data[start:]
