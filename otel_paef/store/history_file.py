"""The writer's hold on the history. Whatever is wrong with the file, there is a database to write to."""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from otel_paef.measures.monitors import Monitor
from otel_paef.measures.readings import Subject
from otel_paef.store import database
from otel_paef.store.errors import DamagedError, is_damage
from otel_paef.store.store import Store

logger = logging.getLogger(__name__)


class HistoryFile:
    def __init__(self, data_dir: Path | None) -> None:
        self.data_dir = data_dir
        self.resets = 0
        """How many damaged files have been moved aside."""
        self.db: sqlite3.Connection

    def open(self) -> list[tuple[Subject, Monitor]]:
        """Returns the stored monitors. Only a format that is newer than ours is refused."""
        try:
            self.db = database.open_for_writing(self.data_dir)
            self.check()
            return list(Store(self.db).monitors())
        except sqlite3.Error as error:
            if is_damage(error):
                self.start_afresh(error)
            else:
                self.go_without(error)
            return []

    def check(self) -> None:
        """Raises if a command has met damage."""
        if self.data_dir and (self.data_dir / database.DAMAGE_NOTE).exists():
            raise DamagedError("a command could not read it")

    def start_afresh(self, damage: BaseException) -> None:
        """Moves the damaged file aside. The new one gets its muted groups, if those can still be read."""
        assert self.data_dir
        self._close()
        try:
            kept = database.set_aside(self.data_dir)
            self.resets += 1
            logger.error(
                "The history is damaged (%s). It is kept as %s; a new one begins. Spans are not affected.",
                damage
                if isinstance(damage, DamagedError)
                else getattr(damage, "sqlite_errorname", "bad text"),
                kept,
            )
            self.db = database.open_for_writing(self.data_dir)
        except (sqlite3.Error, OSError) as error:
            self.go_without(error)
            return
        unchanged = f"{kept.resolve().as_uri()}?mode=ro"
        with (
            suppress(sqlite3.Error, UnicodeDecodeError),
            closing(sqlite3.connect(unchanged, uri=True)) as old,
        ):
            mutes = old.execute("SELECT group_id, in_settings FROM mutes").fetchall()
            with self.db:
                self.db.executemany("INSERT OR IGNORE INTO mutes VALUES (?, ?)", mutes)

    def go_without(self, cause: BaseException) -> None:
        """Turns to a temporary database."""
        logger.error(
            "The history in %s cannot be opened (%s). Until the next start, runs are measured and not kept. "
            "Spans are not affected.",
            self.data_dir,
            cause,
        )
        self._close()
        self.data_dir, self.db = None, database.open_for_writing(None)

    def _close(self) -> None:
        if hasattr(self, "db"):
            self.db.close()
