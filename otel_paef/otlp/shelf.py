"""Keeps byte strings until they are needed: the first in memory, and the rest in a temporary file."""

import os
from tempfile import TemporaryFile
from typing import IO

IN_MEMORY_BYTES = 32 << 20
_BUFFER_BYTES = 256 << 10

Ticket = bytes | tuple[int, int]
"""The bytes themselves, or their length and offset in the file."""


class Shelf:
    def __init__(self) -> None:
        self._room = IN_MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._file_bytes = 0

    def put(self, data: bytes) -> Ticket:
        if len(data) <= self._room:
            self._room -= len(data)
            return data
        if self._file is None:
            self._file = TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
        offset = self._file_bytes
        self._file_bytes += self._file.write(data)
        return len(data), offset

    def get(self, ticket: Ticket) -> bytes:
        if isinstance(ticket, bytes):
            return ticket
        assert self._file
        self._file.flush()
        return os.pread(self._file.fileno(), *ticket)

    def holds(self, ticket: Ticket, data: bytes) -> bool:
        """Whether the ticket is for these bytes. Reads no more than their length."""
        return (isinstance(ticket, bytes) or ticket[0] == len(data)) and self.get(ticket) == data

    def close(self) -> None:
        if self._file:
            self._file.close()
