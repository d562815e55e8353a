"""Bounds the memory of the request bodies that are arriving or being stored."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from aiohttp import web

from otel_paef.sidecar.receive.refusals import Reason, RefusedError

UPLOAD_SECONDS = 60
_STALLED_SECONDS = 1.0


class Upload:
    """A body that is still arriving, which another request may cut off to make room."""

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self.chunks: list[bytes] = []
        self.size = 0
        self.active_at = time.monotonic()
        self.is_cut_off = False
        self._timeout = timeout

    def cut_off(self) -> None:
        self.is_cut_off = True
        self.chunks.clear()
        self.size = 0
        if not self._timeout.expired():
            self._timeout.reschedule(0)


@asynccontextmanager
async def uploading(under_way: set[Upload]) -> AsyncIterator[Upload]:
    """Lists an upload in `under_way` for a block, which raises RefusedError if it is cut off or too slow."""
    try:
        async with asyncio.timeout(UPLOAD_SECONDS) as timeout:
            under_way.add(upload := Upload(timeout))
            try:
                yield upload
            finally:
                under_way.remove(upload)
    except TimeoutError:
        if not upload.is_cut_off:
            raise RefusedError(Reason.INCOMPLETE, f"the body took over {UPLOAD_SECONDS} s") from None
    if upload.is_cut_off:
        raise RefusedError(Reason.OVERLOADED, "other requests needed the room of this unfinished one")


class InFlight:
    """A budget of bytes. When it runs out, uploads that are stalled or larger give way."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._uploads: set[Upload] = set()
        self._arriving_bytes = 0
        self.complete_bytes = 0

    async def collect(self, request: web.Request, check_size: Callable[[int], None]) -> bytes:
        """Joins a body as it arrives. Only what has come takes room, whatever size was declared.

        `check_size` is told the size so far with each chunk, and may raise.
        """
        if request.content.is_eof():  # Most bodies have come whole by now.
            check_size(len(body := request.content.read_nowait()))
            return body
        declared_size = request.content_length or 0
        async with uploading(self._uploads) as upload:
            try:
                while (chunk := await request.content.readany()) and not upload.is_cut_off:
                    check_size(upload.size + len(chunk))
                    upload.active_at = time.monotonic()
                    self._make_room(len(chunk), max(declared_size, upload.size + len(chunk)))
                    upload.chunks.append(chunk)
                    upload.size += len(chunk)
                    self._arriving_bytes += len(chunk)
                return b"".join(upload.chunks)
            finally:
                self._arriving_bytes -= upload.size
                upload.chunks.clear()

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Takes room for a complete body."""
        self._make_room(size, size)
        self.complete_bytes += size
        try:
            yield
        finally:
            self.complete_bytes -= size

    def _make_room(self, wanted: int, request_size: int) -> None:
        while self._arriving_bytes + self.complete_bytes + wanted > self._limit:
            stalled_before = time.monotonic() - _STALLED_SECONDS
            yielding = [
                upload
                for upload in self._uploads
                if upload.size > request_size or (upload.size and upload.active_at < stalled_before)
            ]
            if not yielding:
                raise RefusedError(Reason.OVERLOADED, "too many large requests at once")
            largest = max(yielding, key=lambda upload: upload.size)
            self._arriving_bytes -= largest.size
            largest.cut_off()
