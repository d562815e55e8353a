"""Settings of the interpreter, for our own processes only. Importing the package changes none."""

import atexit
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE_BUFFER_BYTES = 4 << 20


def tune_allocator() -> None:
    """Has glibc reuse buffers of up to 4 MiB and return larger ones, in one arena for all threads."""
    import ctypes  # which `--help` need not wait for

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BUFFER_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BUFFER_BYTES)
        mallopt(_M_ARENA_MAX, 1)


def tune_interpreter() -> None:
    gc.set_threshold(20_000)  # At Python's 700, searching for cycles takes a tenth of `analyze`.
    atexit.register(gc.freeze)  # Taking every module apart at exit takes a fifth of a short command.
