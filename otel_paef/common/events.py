"""Waiting on the event loop."""

import asyncio
from contextlib import suppress


async def wait_up_to(seconds: float | None, event: asyncio.Event) -> None:
    """Returns when the event is set, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
