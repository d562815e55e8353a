"""Stores runs and outcomes, in a data folder's history or in the one that replicas share."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Self, TypeVar

import sqlalchemy as sa

from otel_paef.common.errors import locate
from otel_paef.common.hashing import keyed_hash
from otel_paef.common.notices import Notices
from otel_paef.store import backlog, migration, opening, retention, saving, shared, sql
from otel_paef.store.backlog import Backlog
from otel_paef.store.database import Database, SqliteDatabase
from otel_paef.store.errors import (
    DamagedError,
    HistoryError,
    IncompatibleError,
    RejectedError,
    UnavailableError,
)
from otel_paef.store.outbox import Outbox, Recipient
from otel_paef.store.outcomes import Outcomes, ReportedOutcome
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.tables import mutes
from otel_paef.store.watch_state import key_fingerprint

log = logging.getLogger(__name__)

REPLICAS_KEY = "the replicas' hash key"
_PAUSE_SECONDS = 1.0
_CLOSING_SECONDS = 5.0
T = TypeVar("T")


def open_writer(
    settings: HistorySettings, data_dir: Path | None, key: bytes = b"", recipients: Iterable[Recipient] = ()
) -> "HistoryWriter":
    """Opens the history for writing.

    Without a folder the history is temporary. Raises `IncompatibleError`, and no other fault of the history.
    """
    if data_dir:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if settings.url and data_dir:
        return SharedWriter(opening.server(settings.url), settings, data_dir, key, recipients)
    return LocalWriter(settings, data_dir, key, recipients)


class HistoryWriter(ABC):
    """Writes to a history. Thread-safe. Each run's score goes into the outbox for `recipients`."""

    database: Database
    is_shared = False
    resets = 0
    """How many damaged histories have been moved aside. What was read from an earlier one no longer holds."""
    outcomes_accepted = 0

    def __init__(
        self, settings: HistorySettings, data_dir: Path | None, key: bytes, recipients: Iterable[Recipient]
    ) -> None:
        self.recipients = tuple(recipients)
        self._settings, self._data_dir, self._key = settings, data_dir, key
        self._backlog: Backlog | None = None
        self._opening = Lock()
        self._notices = Notices(log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def save(self, entries: Sequence[PreparedRun]) -> None:
        """Keeps these runs for good. It never waits for the network. Large batches are far cheaper."""

    def postpone(self, entries: Sequence[PreparedRun]) -> None:
        """Keeps these runs in the backlog, from which they reach the database. It does not wait for that."""
        records, now, waiting = [entry.record for entry in entries], time.time(), self._open_backlog()
        try:
            waiting.add(records, now)
        except DamagedError:
            waiting.mend()
            waiting.add(records, now)

    def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Makes a change in one transaction."""
        with self.database.write() as db:
            return change(db)

    def conversation_hash(self, conversation_id: str) -> str:
        """A conversation's keyed hash, as in `Evaluation.conversation`."""
        return keyed_hash(self._key, conversation_id)

    def add_outcomes(self, outcomes: Sequence[ReportedOutcome]) -> int:
        """Stores outcomes, and returns how many belong to a run that is stored."""
        matched = self.write(lambda db: Outcomes(db).save(outcomes, time.time()))
        self.outcomes_accepted += len(outcomes)
        return matched

    @abstractmethod
    def tick(self) -> None:
        """Keeps the history within its limits. Call it every few seconds. It waits for no network."""

    @abstractmethod
    def flush(self) -> None:
        """Returns when readers can see every run that was saved, or when the database has failed."""

    def waiting(self) -> int:
        """How many saved runs are not in the database yet."""
        return 0 if self._backlog is None else len(self._backlog)

    def close(self) -> None:
        if self._backlog is not None:
            self._backlog.close()
        self.database.close()

    def _open_backlog(self) -> Backlog:
        assert self._data_dir, "a temporary history has no backlog"
        with self._opening:
            if self._backlog is None:
                self._backlog = Backlog(self._data_dir, self._settings.max_bytes)
            return self._backlog

    def _tend_backlog(self) -> None:
        if self._backlog is not None:
            self._backlog.mend()
            if self.waiting():
                self._backlog.keep_within_limits()

    def _store(self, arrivals: Sequence[tuple[PreparedRun, float]]) -> None:
        """Stores runs. One that the database rejects costs only itself."""

        def store(db: sa.Connection) -> None:
            Outbox(db, self.recipients).add_scores(saving.save_runs(db, arrivals), time.time())

        try:
            self.write(store)
        except (UnavailableError, IncompatibleError):
            raise
        except Exception as error:
            if len(arrivals) > 1:
                self._store(arrivals[: len(arrivals) // 2])
                self._store(arrivals[len(arrivals) // 2 :])
            else:
                cause = str(error) if isinstance(error, RejectedError | DamagedError) else locate(error)
                self._notices.error(cause, "A run could not be recorded (%s). Spans are not affected.", cause)

    def _drain(self) -> bool:
        """Stores one batch of the backlog, and returns whether there may be more.

        After a crash a batch may be stored again, which changes nothing.
        """
        waiting = self._open_backlog()
        if batch := waiting.oldest(saving.BATCH):
            arrivals = []
            for run in batch:
                try:
                    arrivals.append((PreparedRun.from_record(run.record), run.stored_at))
                except DamagedError as error:
                    self._notices.error("record", "A waiting run is lost: %s.", error)
            self._store(arrivals)
            waiting.remove_through(batch[-1])
        return len(batch) == saving.BATCH


class LocalWriter(HistoryWriter):
    """Writes to SQLite. Whatever is wrong with the file, there is a database to write to."""

    database: SqliteDatabase

    def __init__(
        self, settings: HistorySettings, data_dir: Path | None, key: bytes, recipients: Iterable[Recipient]
    ) -> None:
        super().__init__(settings, data_dir, key, recipients)
        self.database = SqliteDatabase(data_dir and data_dir / opening.FILE_NAME)
        self._size = retention.SizeLimit(settings.max_bytes, data_dir)
        self._is_migrating = True
        try:
            try:
                opening.prepare_file(self.database)
            except DamagedError:
                self._mend()
        except IncompatibleError:
            self.database.close()
            raise
        except (HistoryError, OSError) as error:
            log.error(
                "The history cannot be opened (%s). Until the next start, runs are measured and not kept. "
                "Spans are not affected.",
                error,
            )
            self.database.close()
            self.database = SqliteDatabase(None)
            opening.prepare_file(self.database)
        if data_dir and (data_dir / backlog.FILE_NAME).exists():
            with suppress(UnavailableError):  # Its runs then wait for the next start.
                self._open_backlog()

    def save(self, entries: Sequence[PreparedRun]) -> None:
        now = time.time()
        for start in range(0, len(entries), saving.BATCH):
            self._store([(entry, now) for entry in entries[start : start + saving.BATCH]])

    def write(self, change: Callable[[sa.Connection], T]) -> T:
        """Makes a change, and if the file proves damaged makes it again in a new one."""
        try:
            return super().write(change)
        except DamagedError:
            if not self.database.path:
                raise
        self._mend()
        return super().write(change)

    def tick(self) -> None:
        self._mend()
        self._tend_backlog()
        self.write(self._tidy)
        self.flush()

    def flush(self) -> None:
        while self._backlog is not None and self.database.path and self._drain():
            pass

    def _tidy(self, db: sa.Connection) -> None:
        self._is_migrating = self._is_migrating and migration.move_runs(db)
        if not self._is_migrating:
            migration.fill_runs(db)
            retention.prune(db, self._settings, self._size.excess(db), time.time())

    def _mend(self) -> None:
        """Moves the file aside if it has proved damaged. The new one gets its mutes, if they can be read."""
        if not (path := self.database.path):
            return
        note = path.with_name(opening.DAMAGE_NOTE)
        if not (self.database.damage or note.exists()):
            return
        with self.database.replacing() as damage:
            if not (damage or note.exists()):
                return  # Another thread got here first.
            kept = opening.set_aside(path)
            note.unlink(missing_ok=True)
            self.resets += 1
            log.error(
                "The history is damaged (%s). It is kept as %s; a new one begins. Spans are not affected.",
                damage or "a command could not read it",
                kept,
            )
            opening.prepare_file(self.database)
            with suppress(HistoryError), SqliteDatabase(kept, read_only=True) as old, old.read() as source:
                rows = source.execute(sa.select(mutes)).mappings().all()
                with self.database.write() as db:
                    sql.upsert(db, mutes, list(map(dict, rows)))


class SharedWriter(HistoryWriter):
    """Writes runs to the backlog, from which a thread of its own moves them to PostgreSQL."""

    is_shared = True

    def __init__(
        self,
        database: Database,
        settings: HistorySettings,
        data_dir: Path,
        key: bytes,
        recipients: Iterable[Recipient],
    ) -> None:
        super().__init__(settings, data_dir, key, recipients)
        self.database = database
        self._is_admitted = self._is_closing = False
        self._fault: str | None = None
        self._sending, self._saved = Lock(), Event()
        try:
            self.write(lambda db: None)
        except IncompatibleError:
            database.close()
            raise
        except HistoryError as error:
            self._note_fault(error)
        self._open_backlog()
        self._thread = Thread(target=self._keep_sending, name="shared history", daemon=True)
        self._thread.start()

    def save(self, entries: Sequence[PreparedRun]) -> None:
        self.postpone(entries)
        self._saved.set()

    def write(self, change: Callable[[sa.Connection], T]) -> T:
        with self.database.write() as db:
            if not self._is_admitted:
                check_replicas_key(db, self._key, self.database.name)
            result = change(db)
        self._is_admitted = True
        return result

    def tick(self) -> None:
        self._tend_backlog()

    def flush(self) -> None:
        self._send()

    def close(self) -> None:
        self._is_closing = True
        self._saved.set()
        self._thread.join(_CLOSING_SECONDS)
        with suppress(HistoryError):
            if waiting := self.waiting():
                log.warning(
                    "Runs wait in the data folder for the next start, to reach the history: %d.", waiting
                )
        super().close()

    def _keep_sending(self) -> None:
        tidied = 0.0
        while not self._is_closing:
            self._saved.clear()
            is_due = time.monotonic() - tidied >= _PAUSE_SECONDS
            tidied = time.monotonic() if is_due else tidied
            if not self._send(tidy=is_due):
                time.sleep(_PAUSE_SECONDS)
            self._saved.wait(_PAUSE_SECONDS)
        self._send()

    def _send(self, *, tidy: bool = False) -> bool:
        """Moves the backlog to the database, and returns whether that took everything."""
        with self._sending:
            try:
                while self._drain():
                    self._tidy()
                if tidy:
                    self._tidy()
            except Exception as error:
                self._note_fault(error)
                return False
            if self._fault and tidy:
                self._fault = None
                log.info("The history in %s can be written again.", self.database.name)
        return True

    def _tidy(self) -> None:
        self.write(lambda db: retention.prune(db, self._settings, 0, time.time()))

    def _note_fault(self, error: Exception) -> None:
        self._fault = str(error).rstrip(".") if isinstance(error, HistoryError) else locate(error)
        message = "Runs wait in the data folder, and spans are not affected: %s."
        self._notices.error(type(error).__name__, message, self._fault)


def check_replicas_key(db: sa.Connection, key: bytes, name: str) -> None:
    """Checks that this replica has the same hash key as the others.

    The first replica's key becomes that of all. Under two keys, equal values would look different.
    """
    fingerprint, theirs = key_fingerprint(key), shared.get_value(db, REPLICAS_KEY)
    if theirs is None:
        shared.set_value(db, REPLICAS_KEY, fingerprint)
    elif theirs != fingerprint:
        raise IncompatibleError(
            f"the history in {name} was written with another hash key. Give every replica the same "
            "hash_key (PAEF_HASH_KEY). To change it, run `otel-paef relearn --new-key` with the new one set."
        )
