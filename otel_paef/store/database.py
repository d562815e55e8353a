"""Opens the history's SQLite file, in today's format, and moves a damaged one aside."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from otel_paef.common.folders import damaged_name
from otel_paef.store import migration, schema
from otel_paef.store.errors import DamagedError, HistoryError, is_damage

FILE_NAME = "history.sqlite"
DAMAGE_NOTE = "history.check"
"""A file by which a command tells the sidecar of damage in a part that only queries read."""
_CHECKED_BYTES = 64 << 20
"""A larger file is not read through at start, where that would keep senders waiting."""
_WAL_BYTES = 64 << 20
_WAIT_SECONDS = 30
_PLAUSIBLE_VERSIONS = range(1, 16)


def open_for_writing(data_dir: Path | None) -> sqlite3.Connection:
    """The sidecar's connection. Without a folder the database is temporary, and deleted on closing."""
    path = data_dir and data_dir / FILE_NAME
    if data_dir:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _closed_on_error(sqlite3.connect(path or "", check_same_thread=False)) as db:
        if not _has_tables(db):
            _create(db)
        elif path and path.stat().st_size <= _CHECKED_BYTES:
            _check_pages(db)
        _upgrade(db, path)
        # WAL lets commands read while the sidecar writes.
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
    return db


@contextmanager
def opened(data_dir: Path, *, to_change: bool = False) -> Iterator[sqlite3.Connection]:
    """A command's connection, in one transaction. The sidecar may be running or stopped."""
    path = data_dir / FILE_NAME
    if not path.is_file():
        raise HistoryError(
            f"no history in {data_dir}. Give the data folder of `otel-paef serve` with --data-dir, "
            "or run `otel-paef analyze` on trace files."
        )
    try:
        with (
            closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as file,
            closing(sqlite3.connect("")) as copy,
        ):
            db = file
            if _version(file) == 1 and not to_change:
                # The release that wrote the file may still be running, so a reader leaves it as it is.
                file.backup(db := copy)
            elif _version(file) == 1:
                migration.refuse_if_in_use(data_dir)
            _upgrade(db, path)
            while migration.move_runs(db):
                pass
            with db:
                db.execute("BEGIN IMMEDIATE" if to_change else "BEGIN")
                yield db
    except sqlite3.Error as error:
        if not is_damage(error):
            raise HistoryError(f"cannot use the history {path}: {error}") from error
        (data_dir / DAMAGE_NOTE).touch()
        raise HistoryError(
            f"the history {path} is damaged. `otel-paef serve` moves it aside and starts a new one."
        ) from error


def set_aside(data_dir: Path) -> Path:
    """Renames the history, with its write-ahead log, and returns the new path. Nothing is overwritten."""
    target = damaged_name(data_dir / FILE_NAME)
    for suffix in ("-wal", "-shm", ""):
        if (file := data_dir / f"{FILE_NAME}{suffix}").exists():
            file.rename(f"{target}{suffix}")
    (data_dir / DAMAGE_NOTE).unlink(missing_ok=True)
    return target


@contextmanager
def _closed_on_error(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    try:
        yield db
    except BaseException:
        db.close()
        raise


def _create(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN")
        for statement in (*schema.UNCHANGED_SINCE_1, *schema.NEW_IN_2):
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {schema.VERSION}")


def _has_tables(db: sqlite3.Connection) -> bool:
    try:
        return db.execute("SELECT 1 FROM sqlite_master").fetchone() is not None
    except UnicodeDecodeError as error:  # SQLite's own message quotes the broken definition.
        raise DamagedError("its tables cannot be read") from error


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _upgrade(db: sqlite3.Connection, path: Path | None) -> None:
    version = _version(db)
    if version not in _PLAUSIBLE_VERSIONS or not _has_tables(db):
        raise DamagedError("it is not a history")
    if version > schema.VERSION:
        raise HistoryError(f"{path} has history format {version}, and this otel-paef reads {schema.VERSION}")
    if version == 1:
        migration.begin(db)
    if not _expected_columns() <= _columns(db):
        raise DamagedError("its tables are not those of a history")


def _check_pages(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise DamagedError("it fails SQLite's integrity check")


def _columns(db: sqlite3.Connection) -> set[tuple[str, str, int]]:
    """Each with its table, and its place in that table's key."""
    tables = "sqlite_master AS tables, pragma_table_xinfo(tables.name) AS columns"
    return set(db.execute(f"SELECT tables.name, columns.name, pk FROM {tables} WHERE tables.type = 'table'"))


@cache
def _expected_columns() -> set[tuple[str, str, int]]:
    with closing(sqlite3.connect(":memory:")) as db:
        _create(db)
        return _columns(db)
