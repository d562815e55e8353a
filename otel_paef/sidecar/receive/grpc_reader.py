"""Reads the messages of gRPC calls a few at a time.

gRPC shows neither a message's size nor its progress before all of it is in memory, so the reads are counted
in place of the bytes. A call that waits for its turn holds only its flow-control window.
"""

import asyncio
import time
from typing import Any

from otel_paef.sidecar.receive.in_flight import Upload, uploading
from otel_paef.sidecar.receive.refusals import Reason, RefusedError

_TURNS = 3
_TURN_SECONDS = 0.1
_MAX_WAITING = 512
_MAX_SLOW = 6
_SLOW_GRACE_SECONDS = 5.0
"""A slow read is not cut off sooner, or senders on a slow link would only cut off one another."""


class GrpcReader:
    """Reads gRPC messages in turns.

    A read that outlasts its turn goes on among the slow ones, so that it holds up no other.
    """

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_TURNS)
        self._waiting = 0
        self._slow: set[Upload] = set()

    async def read(self, context: Any) -> bytes | None:
        """The call's message, or None if the call ended without one."""
        await self._wait_for_turn()
        reading = asyncio.create_task(context.read())
        try:
            try:
                await asyncio.wait([reading], timeout=_TURN_SECONDS)
            finally:
                self._turns.release()
            if not reading.done():
                self._make_room_among_slow()
                async with uploading(self._slow):
                    await reading
            message = reading.result()
            return message if isinstance(message, bytes) else None
        finally:
            reading.cancel()

    async def _wait_for_turn(self) -> None:
        if self._waiting >= _MAX_WAITING:
            raise RefusedError(Reason.OVERLOADED, "too many calls at once")
        self._waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self._waiting -= 1

    def _make_room_among_slow(self) -> None:
        slow = [upload for upload in self._slow if not upload.is_cut_off]
        if len(slow) >= _MAX_SLOW:
            oldest = min(slow, key=lambda upload: upload.active_at)
            if time.monotonic() - oldest.active_at < _SLOW_GRACE_SECONDS:
                raise RefusedError(Reason.OVERLOADED, "too many slow calls at once")
            oldest.cut_off()
