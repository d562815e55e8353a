"""Log lines that neither flood nor leak."""

import logging
import time
import traceback
from collections.abc import Hashable
from pathlib import Path


class Notices:
    """Logs each subject at most once in `every` seconds. The metrics count the rest."""

    def __init__(self, log: logging.Logger, every: float = 60.0) -> None:
        self._log = log
        self._every = every
        self._last: dict[Hashable, float] = {}

    def warning(self, subject: Hashable, message: str, *args: object) -> None:
        self._say(logging.WARNING, subject, message, args)

    def error(self, subject: Hashable, message: str, *args: object) -> None:
        self._say(logging.ERROR, subject, message, args)

    def _say(self, level: int, subject: Hashable, message: str, args: tuple[object, ...]) -> None:
        now = time.monotonic()
        if subject not in self._last or now - self._last[subject] >= self._every:
            self._last[subject] = now
            self._log.log(level, message, *args)


def whereabouts(error: BaseException) -> str:
    """An error's type and place. Its message may quote a prompt or a key."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return type(error).__name__ + place
