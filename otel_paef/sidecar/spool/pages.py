"""Reads a spool's file and write-ahead log as bytes, for when SQLite cannot or would skip damage unsaid.

The layouts are those of https://www.sqlite.org/fileformat.html.
"""

import os
import struct
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from otel_paef.sidecar.spool.items import MARK, sealed_length

PAGE_BYTES = 4096
_LINK_BYTES = 4
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_LOG_HEADER = struct.Struct(">I12x8s2I")  # magic, salt, checksum
_FRAME_HEADER = struct.Struct(">2I8s2I")  # page, pages after a commit, salt, checksum
_FRAME_BYTES = _FRAME_HEADER.size + PAGE_BYTES


class _Frame(NamedTuple):
    page: int
    commits: bool
    salt: bytes
    checksum: tuple[int, int]
    data: memoryview


def padding_for(size: int) -> int:
    """Zeros that push `size` bytes wholly into overflow pages, to end where the last page ends.

    When SQLite moves a row between pages it can leave a copy behind, which `secure_delete` misses.
    Overflow pages never move. By the file format, a row keeps on its own page what is left over
    after filling whole overflow pages, if that is above about an eighth of a page.
    """
    return PAGE_BYTES // 8 + -size % (PAGE_BYTES - _LINK_BYTES)


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def log_is_damaged(path: Path) -> bool:
    """Whether SQLite would take committed work in the log for an unfinished write, and forget it."""
    log, frames = _read_log(path)
    if not (committed := _committed(log, frames)):
        return False
    _, salt, *stored = _LOG_HEADER.unpack_from(log)
    words, checksum = _word_format(log), _header_checksum(log)
    if checksum != tuple(stored):
        return True
    for number, frame in enumerate(committed, start=1):
        checksum = _checksum(words, frame.data[:8], checksum)
        checksum = _checksum(words, frame.data[_FRAME_HEADER.size :], checksum)
        if (frame.salt, frame.checksum) != (salt, checksum):
            # A kill can leave the last frame's header in front of an older frame's page.
            return not number == len(committed) < len(frames)
    return False


def apply_log(path: Path, file: BinaryIO) -> None:
    """Writes the log's committed pages into the file, whatever their checksums say."""
    committed = _committed(*_read_log(path))
    most = file.seek(0, os.SEEK_END) // PAGE_BYTES + len(committed)
    for frame in committed:
        if 0 < frame.page <= most:
            os.pwrite(file.fileno(), frame.data[_FRAME_HEADER.size :], (frame.page - 1) * PAGE_BYTES)


def read_page(file: BinaryIO, number: int) -> bytes:
    return os.pread(file.fileno(), PAGE_BYTES, (number - 1) * PAGE_BYTES)


def find_chains(file: BinaryIO) -> Iterator[list[int]]:
    """The page numbers of each chain of overflow pages that ends like a sealed item."""
    count = file.seek(0, os.SEEK_END) // PAGE_BYTES
    previous = array("I", bytes(4 * (count + 1)))
    ends = []
    for number in range(1, count + 1):
        page = read_page(file, number)
        following = int.from_bytes(page[:_LINK_BYTES])
        if 0 < following <= count:
            previous[following] = number
        elif page.endswith(MARK):
            ends.append((number, -(-sealed_length(page) // (PAGE_BYTES - _LINK_BYTES))))
    for end, length in ends:
        chain = [end]
        while len(chain) < min(length, count) and previous[chain[-1]]:
            chain.append(previous[chain[-1]])
        yield chain[::-1]


def read_chain(file: BinaryIO, chain: list[int]) -> bytes:
    """The sealed item in these pages, without its padding."""
    data = b"".join(read_page(file, number)[_LINK_BYTES:] for number in chain)
    return data[-sealed_length(data) :]


def find_unsealed(file: BinaryIO, passed_over: set[int]) -> Iterator[bytes]:
    """The bytes of each chain that begins like an item of format 1: with padding, then a zstd frame."""
    count = file.seek(0, os.SEEK_END) // PAGE_BYTES
    for number in set(range(1, count + 1)) - passed_over:
        start = read_page(file, number)[_LINK_BYTES:].lstrip(b"\0")[: len(_ZSTD_MAGIC)]
        if start and _ZSTD_MAGIC.startswith(start):
            chain: dict[int, bytes] = {}
            while 0 < number <= count and number not in chain:
                page = read_page(file, number)
                chain[number] = page[_LINK_BYTES:]
                number = int.from_bytes(page[:_LINK_BYTES])
            yield b"".join(chain.values()).lstrip(b"\0")


def _read_log(path: Path) -> tuple[memoryview, list[_Frame]]:
    log = memoryview(log_of(path).read_bytes() if log_of(path).exists() else b"")
    frames = []
    for start in range(_LOG_HEADER.size, len(log) - _FRAME_BYTES + 1, _FRAME_BYTES):
        page, pages, salt, first, second = _FRAME_HEADER.unpack_from(log, start)
        frames.append(_Frame(page, pages > 0, salt, (first, second), log[start : start + _FRAME_BYTES]))
    return log, frames


def _committed(log: memoryview, frames: list[_Frame]) -> list[_Frame]:
    """The frames up to the last commit. Those with another salt are left from an earlier use of the log."""
    if not frames:
        return []
    # The header's salt stands unless the header is damaged. Then the first frames outvote it.
    magic, salt, *stored = _LOG_HEADER.unpack_from(log)
    if not magic or _header_checksum(log) != tuple(stored):
        salt = Counter(frame.salt for frame in frames[:4]).most_common(1)[0][0]
    ends = []
    for end, frame in enumerate(frames, start=1):
        # Both halves of the salt change with each use, so one that agrees is enough.
        is_current = frame.salt[:4] == salt[:4] or frame.salt[4:] == salt[4:]
        if (frame.commits and is_current) or not any(frame.salt):  # A wiped frame may have been a commit.
            ends.append(end)
    return frames[: max(ends, default=0)]


def _word_format(log: memoryview) -> str:
    return ">2I" if log[3] & 1 else "<2I"


def _header_checksum(log: memoryview) -> tuple[int, int]:
    return _checksum(_word_format(log), log[: _LOG_HEADER.size - 8], (0, 0))


def _checksum(words: str, data: memoryview, start: tuple[int, int]) -> tuple[int, int]:
    first, second = start
    for even, odd in struct.iter_unpack(words, data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second
