"""Errors as commands show them: one line that quotes no content."""

import traceback
from pathlib import Path


class InputError(Exception):
    """Something the user can mend: a file, a flag or a setting. The message names the cause."""


def needs_extra(subject: str, extra: str) -> str:
    """The message for a feature whose optional dependencies are not installed."""
    return f"{subject} needs an extra: in otel-paef's folder, run pip install '.[{extra}]'"


def locate(error: BaseException) -> str:
    """Where an unexpected error was raised. Its message is left out, since it may quote a prompt or a key."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)
    place = f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return type(error).__name__ + place
