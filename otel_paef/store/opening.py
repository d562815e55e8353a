"""Opens a history in today's format: a data folder's SQLite file, or the PostgreSQL database of a fleet."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import sqlalchemy as sa
from pydantic import SecretStr

from otel_paef.common.errors import needs_extra
from otel_paef.common.folders import damaged_name
from otel_paef.store import migration, sql, tables
from otel_paef.store.database import Database, SqliteDatabase
from otel_paef.store.errors import DamagedError, HistoryError, IncompatibleError
from otel_paef.store.settings import Location
from otel_paef.store.tables import VERSION, history_format

FILE_NAME = "history.sqlite"
DAMAGE_NOTE = "history.check"
"""A file by which a command tells the sidecar of damage in a part that only queries read."""
_CHECKED_BYTES = 64 << 20
"""A larger file is not read through at start, where that would keep senders waiting."""
_PLAUSIBLE_VERSIONS = range(1, 16)
_FILLED_BATCHES = 5
_CREATION_LOCK = int.from_bytes(b"paef")
_FORMAT = sa.select(history_format.c.version)
_TAKE_TURN = _FORMAT.with_for_update()


@contextmanager
def opened(location: Location, *, to_change: bool = False) -> Iterator[sa.Connection]:
    """A command's connection, in one transaction. The sidecar may be running or stopped."""
    opening = _opened_file if isinstance(location, Path) else _opened_server
    with opening(location, to_change) as db:  # type: ignore[arg-type]
        yield db


def server(url: SecretStr, own_turn: Callable[[sa.Connection], None] | None = None) -> Database:
    """The database at `history.url`. Nothing is connected yet.

    Writers of tables that are not the history's wait for each other in `own_turn`.
    """
    if find_spec("psycopg") is None:
        raise IncompatibleError(needs_extra("history.url", "postgres"))
    from otel_paef.store.postgres import PostgresDatabase

    def take_turn(db: sa.Connection) -> None:
        if _has_format(db):
            _refuse_newer(database, db.execute(_TAKE_TURN).scalar_one())
        else:
            _create_on_server(db, database)

    database = PostgresDatabase(url.get_secret_value().strip(), own_turn or take_turn)
    return database


def prepare_file(database: SqliteDatabase) -> None:
    """Creates, checks or upgrades the file that the sidecar will write to."""
    with database.write() as db:
        if _is_empty(db):
            tables.metadata.create_all(db, checkfirst=False)
            db.exec_driver_sql(f"PRAGMA user_version = {VERSION}")
        else:
            if database.path and database.path.stat().st_size <= _CHECKED_BYTES:
                _check_pages(db)
            _upgrade(db, database)
    database.pragma("journal_mode = WAL")  # Commands can then read while the sidecar writes.


def set_aside(path: Path) -> Path:
    """Renames an SQLite file, with its write-ahead log, and returns the new path. Nothing is overwritten."""
    target = damaged_name(path)
    for suffix in ("-wal", "-shm", ""):
        if (file := Path(f"{path}{suffix}")).exists():
            file.rename(f"{target}{suffix}")
    return target


@contextmanager
def _opened_server(url: SecretStr, to_change: bool) -> Iterator[sa.Connection]:
    with server(url) as database, database.write() if to_change else database.read() as db:
        if not _has_format(db):
            raise HistoryError(f"no history in {database.name} yet. `otel-paef serve` starts one there.")
        _refuse_newer(database, db.execute(_FORMAT).scalar_one())
        yield db


def _has_format(db: sa.Connection) -> bool:
    """Whether the database has a history's tables yet. Once true, it is remembered for the connection."""
    if not db.info.get(history_format):
        db.info[history_format] = db.scalar(sa.select(sa.func.to_regclass(history_format.name).is_not(None)))
    return bool(db.info[history_format])


def _create_on_server(db: sa.Connection, database: Database) -> None:
    db.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
    present = set(sa.inspect(db).get_table_names())
    if history_format.name not in present:
        if taken := sorted(present & tables.metadata.tables.keys()):
            raise IncompatibleError(
                f"{database.name} has another program's table `{taken[0]}`. "
                "Give otel-paef a database of its own."
            )
        for index in (index for table in tables.metadata.tables.values() for index in table.indexes):
            index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]
        tables.metadata.create_all(db, checkfirst=False)
        sql.insert(db, history_format, [{"version": VERSION}])
    _refuse_newer(database, db.execute(_TAKE_TURN).scalar_one())


@contextmanager
def _opened_file(data_dir: Path, to_change: bool) -> Iterator[sa.Connection]:
    path = data_dir / FILE_NAME
    if not path.is_file():
        raise HistoryError(
            f"no history in {data_dir}. Give the data folder of `otel-paef serve` with --data-dir, "
            "or its history.url, or run `otel-paef analyze` on trace files."
        )
    try:
        with ExitStack() as stack:
            database = stack.enter_context(SqliteDatabase(path))
            with database.read() as db:
                is_old = _version(db, database) < VERSION
                is_moving = migration.is_under_way(db)
            if is_old and to_change:
                _refuse_if_in_use(data_dir)
            elif is_old:
                # The release that wrote the file may still be running, so a reader leaves it as it is.
                database = stack.enter_context(database.temporary_copy())
            if is_old or is_moving:
                _migrate(database)
            with database.write() if to_change else database.read() as db:
                _check_columns(db)
                yield db
    except DamagedError as error:
        (data_dir / DAMAGE_NOTE).touch()
        raise HistoryError(
            f"the history {path} is damaged. `otel-paef serve` moves it aside and starts a new one."
        ) from error


def _migrate(database: Database) -> None:
    """Migrates a file of an earlier format.

    Leaves every run readable, and the latest with all their columns. The sidecar does the rest.
    """
    with database.write() as db:
        _upgrade(db, database)
    for number in count():
        with database.write() as db:
            if not (migration.move_runs(db) or (number < _FILLED_BATCHES and migration.fill_runs(db))):
                return


def _is_empty(db: sa.Connection) -> bool:
    return db.exec_driver_sql("SELECT 1 FROM sqlite_master").first() is None


def _version(db: sa.Connection, database: Database) -> int:
    version = int(db.exec_driver_sql("PRAGMA user_version").scalar_one())
    if version not in _PLAUSIBLE_VERSIONS or _is_empty(db):
        raise DamagedError("it is not a history")
    _refuse_newer(database, version)
    return version


def _upgrade(db: sa.Connection, database: Database) -> None:
    if (version := _version(db, database)) < VERSION:
        migration.upgrade(db, version)
        db.exec_driver_sql(f"PRAGMA user_version = {VERSION}")
    _check_columns(db)


def _refuse_newer(database: Database, version: int) -> None:
    if version > VERSION:
        raise IncompatibleError(
            f"{database.name} has history format {version}, and this otel-paef reads {VERSION}. "
            "A newer release has written it: upgrade this one."
        )


def _refuse_if_in_use(data_dir: Path) -> None:
    """Refuses to migrate a file that a sidecar is using.

    A sidecar that runs on an earlier format is of an earlier release, and could not write to ours.
    """
    with open(data_dir / "lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HistoryError(
                f"an earlier otel-paef is serving from {data_dir}. Restart it first."
            ) from None


def _check_pages(db: sa.Connection) -> None:
    if db.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
        raise DamagedError("it fails SQLite's integrity check")


def _check_columns(db: sa.Connection) -> None:
    found = db.exec_driver_sql(
        """SELECT tables.name, columns.name, pk > 0 FROM sqlite_master AS tables,
            pragma_table_xinfo(tables.name) AS columns WHERE tables.type = 'table'"""
    )
    expected = {(t.name, c.name, c.primary_key) for t in tables.metadata.tables.values() for c in t.columns}
    if not expected <= set(map(tuple, found)):
        raise DamagedError("its tables are not those of a history")
