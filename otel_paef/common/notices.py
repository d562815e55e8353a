"""Log lines that do not flood."""

import logging
import time
from collections.abc import Hashable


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
