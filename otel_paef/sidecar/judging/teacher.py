"""Keeps the judge's teaching as fresh as the history's labels, whichever replica or command stored them."""

import asyncio
import logging
from functools import partial

from otel_paef.common.errors import locate
from otel_paef.common.events import wait_up_to
from otel_paef.common.notices import Notices
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import UNTAUGHT, Teaching
from otel_paef.store import corrections
from otel_paef.store.errors import HistoryError
from otel_paef.store.report import AgentThreshold
from otel_paef.store.teaching import publish_thresholds, teaching, thresholds_in_use
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_FIRST_READ_SECONDS = 5.0


class Teacher:
    """Reads the judge's teaching from the history.

    While the history is down, the judge keeps what it was last taught.
    """

    def __init__(self, settings: JudgeSettings, history: HistoryWriter) -> None:
        self.teaching: Teaching = UNTAUGHT
        self._settings, self._history = settings, history
        self._seen: int | None = None
        self._has_tried = asyncio.Event()
        self._notices = Notices(log, 3600)

    async def run(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._refresh)
            except HistoryError:
                self._notices.warning(
                    "down", "The history cannot be reached, so the judge misses new labels."
                )
            except Exception as error:
                self._notices.error("bug", "Reading the judge's guidelines raised %s.", locate(error))
            self._has_tried.set()
            await asyncio.sleep(_POLL_SECONDS)

    async def first_read(self) -> None:
        """Waits for the first reading, so that a restart judges no run without its guidelines."""
        await wait_up_to(_FIRST_READ_SECONDS, self._has_tried)

    def _refresh(self) -> None:
        with self._history.database.read() as db:
            if (changes := corrections.changes(db)) == self._seen:
                return
            self.teaching, published = teaching(db, self._settings), thresholds_in_use(db)
        used = [AgentThreshold(*agent, its.fitted) for agent, its in self.teaching.items() if its.fitted]
        if tuple(used) != published:
            self._history.write(partial(publish_thresholds, used=used))
        self._seen = changes
