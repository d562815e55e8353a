"""Opens kept content where the history is: in a data folder's own file, or in a fleet's PostgreSQL."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from otel_paef.content import tables
from otel_paef.content.store import ContentStore
from otel_paef.store import sql
from otel_paef.store.database import Database, SqliteDatabase
from otel_paef.store.errors import DamagedError, HistoryError, IncompatibleError
from otel_paef.store.opening import server
from otel_paef.store.settings import Location

FILE_NAME = "content.sqlite"
_WRITERS_LOCK = int.from_bytes(b"paef.con")
"""Not the history's, so that neither waits for the other."""


class _ErasingFile(SqliteDatabase):
    """Overwrites what is deleted, and gives its pages back."""

    def _connect(self) -> sqlite3.Connection:
        db = super()._connect()
        db.execute("PRAGMA secure_delete = ON")
        return db


class ContentDatabase:
    """The database of kept content. Its calls block, and raise `HistoryError`."""

    def __init__(self, location: Location) -> None:
        self._path = location / FILE_NAME if isinstance(location, Path) else None
        self._database: Database = (
            _ErasingFile(self._path) if isinstance(location, Path) else server(location, _take_turn)
        )

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def read(self) -> Iterator[ContentStore | None]:
        """One snapshot. None if no sidecar has kept content here."""
        if self._path and not self._path.exists():
            yield None
            return
        with self._database.read() as db:
            yield self._store(db) if _has_tables(db) else None

    @contextmanager
    def write(self) -> Iterator[ContentStore]:
        """One transaction. The first makes the tables."""
        if self._path and isinstance(self._database, SqliteDatabase) and not self._path.exists():
            self._path.touch(0o600)
            self._database.pragma("auto_vacuum = FULL")
            self._database.pragma("journal_mode = WAL")
        with self._database.write() as db:
            if not _has_tables(db):
                tables.metadata.create_all(db, checkfirst=False)
                about = {"version": tables.VERSION, "salt": secrets.token_bytes(32), "bytes": 0}
                sql.insert(db, tables.about, [about])
            yield self._store(db)

    def erase_log(self) -> bool:
        """Empties SQLite's write-ahead log, which still holds what was deleted. False if it is being read."""
        file = self._database
        return not (isinstance(file, SqliteDatabase) and file.pragma("wal_checkpoint(TRUNCATE)"))

    def discard_file(self) -> None:
        """Deletes a damaged file. Set aside, it would never expire."""
        if self._path:
            self.close()
            for suffix in ("-wal", "-shm", ""):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def _store(self, db: sa.Connection) -> ContentStore:
        if (version := db.scalar(sa.select(tables.about.c.version))) is None:
            raise DamagedError("it names no format")
        if version > tables.VERSION:
            raise IncompatibleError(
                f"{self._database.name} has content format {version}, and this otel-paef reads "
                f"{tables.VERSION}. A newer release has written it: upgrade this one."
            )
        return ContentStore(db)


@contextmanager
def content_database(location: Location) -> Iterator[ContentDatabase]:
    """Opens the database of kept content for a command. The sidecar may be running or stopped."""
    database = ContentDatabase(location)
    try:
        yield database
    except DamagedError as error:
        raise HistoryError(
            f"the kept content is damaged ({error}). `otel-paef serve` replaces a damaged {FILE_NAME}."
        ) from error
    finally:
        database.close()


@contextmanager
def open_content(location: Location) -> Iterator[ContentStore | None]:
    """One snapshot for a command. None if no sidecar has kept content there."""
    with content_database(location) as database, database.read() as store:
        yield store


def _has_tables(db: sa.Connection) -> bool:
    return sa.inspect(db).has_table(tables.about.name)


def _take_turn(db: sa.Connection) -> None:
    db.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITERS_LOCK)))
