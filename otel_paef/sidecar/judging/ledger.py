"""What the judge has spent, kept in the data folder and, for a fleet, in the history."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from threading import Lock

import orjson

from otel_paef.chat.budget import MINUTES_KEPT, Ledger
from otel_paef.common.errors import InputError
from otel_paef.common.notices import Notices
from otel_paef.common.outputs import write_whole
from otel_paef.store.ledger import SharedLedger
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

FILE = "judge-budget.json"
VERSION = 1
_RETRY_SECONDS = 30.0


def open_ledger(folder: Path, history: HistoryWriter) -> Ledger:
    own = FileLedger(folder)
    return FleetLedger(own, SharedLedger(history)) if history.is_shared else own


class FileLedger:
    """This replica's spending. A disk that fails costs only the count's durability."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._lock = Lock()
        self._notices = Notices(log, 3600)
        self._by_minute = self._read() if self._path.exists() else {}

    def add(self, minute: int, tokens: int) -> None:
        with self._lock:
            self._by_minute = self.since(minute - 2 * MINUTES_KEPT)
            self._by_minute[minute] = self._by_minute.get(minute, 0) + tokens
            stored = {"version": VERSION, "minutes": list(self._by_minute.items())}
            try:
                write_whole(self._path, orjson.dumps(stored))
            except OSError as error:
                message = "%s cannot be written (%s), so a restart would forget what the judge has spent."
                self._notices.warning("write", message, self._path, error.strerror)

    def since(self, minute: int) -> dict[int, int]:
        return {other: tokens for other, tokens in list(self._by_minute.items()) if other >= minute}

    def _read(self) -> dict[int, int]:
        try:
            stored = orjson.loads(self._path.read_bytes())
            if stored["version"] <= VERSION:
                return {int(minute): int(tokens) for minute, tokens in stored["minutes"]}
        except (ValueError, LookupError, TypeError):
            log.warning("%s is damaged, so the judge's budget starts afresh.", self._path)
            return {}
        raise InputError(f"{self._path} was written by a newer release of otel-paef")


class FleetLedger:
    """All replicas' spending. While the history is down, it is what was last read plus this replica's own."""

    def __init__(self, own: Ledger, shared: Ledger) -> None:
        self._own, self._shared = own, shared
        self._lock = Lock()
        self._notices = Notices(log, 3600)
        self._last_read: Counter[int] = Counter()
        self._unsent: Counter[int] = Counter()
        self._retry_at = 0.0

    def add(self, minute: int, tokens: int) -> None:
        self._own.add(minute, tokens)
        with self._lock:
            self._unsent[minute] += tokens
            self._synchronise()

    def since(self, minute: int) -> Mapping[int, int]:
        with self._lock:
            self._synchronise(minute)
            spent = self._last_read.copy()
            spent.update(self._unsent)
        return spent | Counter(self._own.since(minute))

    def _synchronise(self, read_from: int | None = None) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            for minute, tokens in list(self._unsent.items()):
                self._shared.add(minute, tokens)
                self._last_read[minute] += self._unsent.pop(minute)
            if read_from is not None:
                self._last_read = Counter(self._shared.since(read_from))
        except OSError:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            message = "The history cannot be reached, so the judge's budget misses what other replicas spend."
            self._notices.warning("shared", message)
