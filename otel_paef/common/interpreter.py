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


def tune_interpreter(short_lived: bool = False) -> None:
    """Searches for cycles less often. At Python's 700 objects, that takes a tenth of the CPU."""
    gc.set_threshold(100_000 if short_lived else 20_000)
    atexit.register(gc.freeze)  # Taking every module apart at exit takes a fifth of a short command.
