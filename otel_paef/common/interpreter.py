"""Settings of the interpreter, for our own processes only. Importing the package changes none."""

import enum
import gc


def tune_interpreter() -> None:
    gc.set_threshold(20_000)  # At Python's 700, searching for cycles takes a tenth of `analyze`.
    # Python 3.12 dropped this hook, which no member needs. In 3.11 it makes every `Kind.MODEL` several
    # times as slow to look up.
    if "__getattr__" in vars(enum.EnumType):
        delattr(enum.EnumType, "__getattr__")
