"""Transactions on SQLite or PostgreSQL, with their faults in our own terms. It knows no tables.

Readers get a snapshot, and wait for nobody. Writers take turns, in every process and replica. So what a
writer has read stays true until it commits, and numbers that writers draw rise in the order of commits.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from threading import RLock
from typing import Self

import sqlalchemy as sa

from otel_paef.store.errors import DamagedError, HistoryError, RejectedError, UnavailableError

WAIT_SECONDS = 30
_WAL_BYTES = 64 << 20


class Database(ABC):
    """A history's database. Thread-safe. Its calls block, and raise `HistoryError`."""

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self.name = name
        """Its path, or its URL without the password."""
        self._engine = engine
        self._writing = RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self) -> AbstractContextManager[sa.Connection]:
        """One snapshot."""
        return self._transaction(writing=False)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that commits on leaving. Every other writer waits meanwhile, so leave soon."""
        with self._writing, self._transaction(writing=True) as db:
            yield db

    def close(self) -> None:
        """Closes the idle connections."""
        self._engine.dispose()

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[sa.Connection]:
        with self._translating(), self._engine.connect() as db:
            self._begin(db, writing)
            yield db
            db.commit()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise self._translate(error.orig or error) from error

    @abstractmethod
    def _begin(self, db: sa.Connection, writing: bool) -> None: ...

    @abstractmethod
    def _translate(self, error: BaseException) -> HistoryError: ...


class SqliteDatabase(Database):
    """A database in an SQLite file. Without a path it is temporary, and deleted on closing."""

    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        self.path = path
        self._uri = f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}" if path else ""
        self.damage: DamagedError | None = None
        """What a transaction has found wrong with the file."""
        pooling = {"poolclass": sa.QueuePool, "max_overflow": -1} if path else {"poolclass": sa.StaticPool}
        super().__init__(sa.create_engine("sqlite://", creator=self._connect, **pooling), str(path or ""))

    def pragma(self, text: str) -> object:
        """Runs a pragma outside any transaction, and returns its first value."""
        with self._writing, self._translating(), self._engine.connect() as db:
            result = db.exec_driver_sql(f"PRAGMA {text}")
            return result.scalar() if result.returns_rows else None

    @contextmanager
    def replacing(self) -> Iterator[DamagedError | None]:
        """Closes the file, and keeps writers out while it is replaced. Gives the damage that was found."""
        with self._writing:
            damage, self.damage = self.damage, None
            self.close()
            yield damage

    def temporary_copy(self) -> "SqliteDatabase":
        copy = SqliteDatabase(None)
        copy.name = self.name
        with self.read() as source, copy._engine.connect() as target:
            source.connection.backup(target.connection.driver_connection)
        return copy

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[sa.Connection]:
        # A temporary database has one connection, so its readers take turns too.
        with nullcontext() if self.path else self._writing, super()._transaction(writing=writing) as db:
            yield db

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            try:
                with super()._translating():
                    yield
            except sqlite3.Error as error:
                raise self._translate(error) from error
        except DamagedError as error:
            self.damage = error
            raise

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self._uri, uri=True, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
        except UnicodeDecodeError as error:  # SQLite's own message quotes the broken definition.
            db.close()
            raise DamagedError("its tables cannot be read") from error
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _begin(self, db: sa.Connection, writing: bool) -> None:
        db.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def _translate(self, error: BaseException) -> HistoryError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return DamagedError(getattr(error, "sqlite_errorname", ""))
        if str(error).startswith("Could not decode to UTF-8"):  # Python's own error, which has no code
            return DamagedError("bad text")
        is_passing = isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR
        return (UnavailableError if is_passing else RejectedError)(f"cannot use {self.name}: {error}")
