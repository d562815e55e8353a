"""The clock of all waits. It never jumps while the process runs, and its readings outlast a restart."""

import time

_OFFSET = time.time() - time.monotonic()


def now() -> float:
    """Seconds since the epoch."""
    return time.monotonic() + _OFFSET
