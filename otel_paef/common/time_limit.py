"""A limit on how long a block of code may run."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SOON = 0.001
AGAIN_SECONDS = 0.5
"""The least time after which the error is raised again, in case the block swallowed it."""


@contextmanager
def time_limit(seconds: float, error: type[BaseException]) -> Iterator[None]:
    """Raises `error` inside the block once its time is up. Limits may nest.

    Only the main thread can be interrupted, so there is no limit in any other.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise error

    start = time.monotonic()
    outer_seconds, outer_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    outer_handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        with alarms(seconds, max(seconds, AGAIN_SECONDS)):
            yield
    finally:
        signal.signal(signal.SIGALRM, outer_handler)
        if outer_seconds:
            left = max(_SOON, outer_seconds - (time.monotonic() - start))
            signal.setitimer(signal.ITIMER_REAL, left, outer_interval)


@contextmanager
def alarms(after: float, every: float) -> Iterator[None]:
    """The timer of `time_limit` alone, for a process that keeps its own handler of SIGALRM."""
    try:
        signal.setitimer(signal.ITIMER_REAL, after, every)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
