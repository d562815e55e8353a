"""A SQLite connection on a thread of its own. Work that waits together is committed together."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class StorageError(Exception):
    """The disk failed or is full. Nothing was changed, and the same work may be tried again."""


class DamageError(Exception):
    """The file does not hold what was written to it."""


_DISK_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PERM,
}
SIGNS_OF_DAMAGE = (DamageError, sqlite3.Error, TypeError, ValueError)
"""Besides SQLite's own errors, a changed bit can give a column's value another type or encoding."""


def is_disk_fault(error: Exception) -> bool:
    """Whether the error is about the disk or the system, and not about what the file holds."""
    return isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_FAULTS


class _Work(NamedTuple):
    function: Callable[[sqlite3.Connection], Any]
    future: asyncio.Future[Any]
    alone: bool
    then: Callable[[Any], None] | None


class SpoolDatabase:
    def __init__(
        self,
        connection: sqlite3.Connection,
        rebuild: Callable[[Exception], sqlite3.Connection],
        after_commit: Callable[[sqlite3.Connection], None],
    ) -> None:
        """Starts the connection's thread.

        When work meets damage, the connection is closed and `rebuild` gives a sound one.
        """
        self._connection = connection
        self._rebuild = rebuild
        self._after_commit = after_commit
        self._loop = asyncio.get_running_loop()
        self._waiting: SimpleQueue[_Work | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="spool", daemon=True)
        self._thread.start()

    def write(
        self, function: Callable[[sqlite3.Connection], T], then: Callable[[T], None] | None = None
    ) -> asyncio.Future[T]:
        """Runs a function in a transaction. Futures finish once it is on disk, in the order of the calls.

        `then` gets the result first, on the event loop, even if the future has been cancelled.
        """
        return self._submit(function, alone=False, then=then)

    def read(self, function: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """Runs outside any transaction, and so sees only what is committed."""
        return self._submit(function, alone=True, then=None)

    async def close(self) -> None:
        self._waiting.put(None)
        await asyncio.to_thread(self._thread.join)

    def _submit(
        self, function: Callable[[sqlite3.Connection], T], alone: bool, then: Callable[[T], None] | None
    ) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self._loop.create_future()
        self._waiting.put(_Work(function, future, alone, then))
        return future

    def _serve(self) -> None:
        while self._serve_group():
            pass
        self._connection.close()

    def _serve_group(self) -> bool:
        group = [self._waiting.get()]
        group += [self._waiting.get() for _ in range(self._waiting.qsize())]
        if writes := [work for work in group if work and not work.alone]:
            self._run(writes)
        for work in group:
            if work and work.alone:
                self._run([work])
        return None not in group

    def _run(self, group: list[_Work]) -> None:
        try:
            results = self._attempt(group)
        except Exception as error:
            if len(group) > 1:
                # On a nearly full disk, a large insert must not take with it the deletes that make room.
                for work in group:
                    self._run([work])
                return
            results = [self._recover(group[0], error)]
        self._loop.call_soon_threadsafe(_resolve, group, results)

    def _attempt(self, group: list[_Work]) -> list[Any]:
        connection = self._connection
        try:
            if not group[0].alone:
                connection.execute("BEGIN IMMEDIATE")
            results = [work.function(connection) for work in group]
            connection.commit()
        except Exception:
            with suppress(sqlite3.Error):
                connection.rollback()
            raise
        if not group[0].alone:
            with suppress(OSError, *SIGNS_OF_DAMAGE):
                self._after_commit(connection)
        return results

    def _recover(self, work: _Work, error: Exception) -> Any:
        """The work's result on a rebuilt file if the error was damage, or else the exception to raise."""
        if isinstance(error, SIGNS_OF_DAMAGE) and not is_disk_fault(error):
            try:
                self._connection.close()
                self._connection = self._rebuild(error)
                return self._attempt([work])[0]
            except Exception as again:
                error = again
        return StorageError(error) if isinstance(error, sqlite3.Error | OSError) else error


def _resolve(group: list[_Work], results: list[Any]) -> None:
    for work, result in zip(group, results, strict=True):
        if work.then and not isinstance(result, Exception):
            work.then(result)
        if work.future.cancelled():
            continue
        if isinstance(result, Exception):
            work.future.set_exception(result)
        else:
            work.future.set_result(result)
