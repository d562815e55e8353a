"""Adds the judge's tokens to the history, for the cost that reports give."""

import time
from collections.abc import Sequence
from operator import sub
from threading import Lock

from otel_paef.model.token_use import TokenUse
from otel_paef.store.spending import add_judges_tokens
from otel_paef.store.writer import HistoryWriter


class JudgeSpending:
    """Thread-safe."""

    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        self._saved: dict[str, TokenUse] = {}
        self._lock = Lock()

    def save(self, totals: Sequence[TokenUse]) -> None:
        """Takes each model's tokens since the start. What cannot be saved now is saved by the next call."""
        with self._lock:
            added = (_without(total, self._saved.get(total.model)) for total in totals)
            if new := [use for use in added if use.input + use.output > 0]:
                self._writer.write(lambda db: add_judges_tokens(db, new, time.time()))
                self._saved |= {total.model: total for total in totals}


def _without(total: TokenUse, saved: TokenUse | None) -> TokenUse:
    return TokenUse(total.model, *map(sub, total[1:], saved[1:])) if saved else total
