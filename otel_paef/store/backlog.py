"""Runs on their way to a shared history. They wait in the data folder until the database has taken them."""

import logging
from collections.abc import Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.common.notices import Notices
from otel_paef.store import sql
from otel_paef.store.database import SqliteDatabase
from otel_paef.store.errors import DamagedError, IncompatibleError
from otel_paef.store.opening import set_aside
from otel_paef.store.retention import SizeLimit

log = logging.getLogger(__name__)

FILE_NAME = "history-backlog.sqlite"
VERSION = 1
_waiting = sa.Table(
    "waiting",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("stored_at", sa.Double, nullable=False),
    sa.Column("record", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
_OLDEST = sa.select(_waiting).order_by(_waiting.c.id).limit(sa.bindparam("limit"))
_REMOVE = _waiting.delete().where(_waiting.c.id <= sa.bindparam("last"))
_first, _last = (sa.select(end(_waiting.c.id)).scalar_subquery() for end in (sa.func.min, sa.func.max))
_ENDS = sa.select(_first, _last)


class WaitingRun(NamedTuple):
    id: int
    stored_at: float
    record: bytes


class Backlog:
    """The runs that wait for the history. Thread-safe. A damaged file is moved aside for a new one."""

    def __init__(self, data_dir: Path, max_bytes: int) -> None:
        self._size = SizeLimit(max_bytes, data_dir)
        self._path = data_dir / FILE_NAME
        self._database = SqliteDatabase(self._path)
        self._notices = Notices(log)
        try:
            self._prepare()
        except DamagedError:
            self.mend()

    def __len__(self) -> int:
        with self._database.read() as db:
            first, last = db.execute(_ENDS).one()
        return int(last - first + 1) if last else 0

    def add(self, records: Sequence[bytes], now: float) -> None:
        with self._database.write() as db:
            sql.insert(db, _waiting, [{"stored_at": now, "record": record} for record in records])

    def oldest(self, limit: int) -> list[WaitingRun]:
        with self._database.read() as db:
            return [WaitingRun(*row) for row in db.execute(_OLDEST, {"limit": limit})]

    def remove_through(self, run: WaitingRun) -> None:
        with self._database.write() as db:
            db.execute(_REMOVE, {"last": run.id})

    def keep_within_limits(self) -> None:
        """Drops the oldest runs of a backlog that is too large, or that fills the disk."""
        with self._database.write() as db:
            first, last = db.execute(_ENDS).one()
            if last and (share := self._size.excess(db)):
                db.execute(_REMOVE, {"last": first + ceil(share * (last - first))})
                self._notices.error(
                    "full", "%s is full, so its oldest runs will not reach the history.", self._path
                )

    def mend(self) -> None:
        """Starts afresh if the file has proved damaged."""
        if damage := self._database.damage:
            with self._database.replacing():
                kept = set_aside(self._path)
                self._prepare()
            log.error("%s is damaged (%s), so its runs will not reach the history.", kept, damage)

    def close(self) -> None:
        self._database.close()

    def _prepare(self) -> None:
        with self._database.write() as db:
            if (version := db.exec_driver_sql("PRAGMA user_version").scalar_one()) > VERSION:
                raise IncompatibleError(
                    f"{self._path} has format {version}, and this otel-paef reads {VERSION}"
                )
            _waiting.create(db, checkfirst=True)
            db.exec_driver_sql(f"PRAGMA user_version = {VERSION}")
        self._database.pragma("journal_mode = WAL")
