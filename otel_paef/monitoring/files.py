"""Watches the runs of trace files as they are evaluated, and reports on them through a temporary history."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import News, Stream, paraphrases_for
from otel_paef.model.digest import Digest, digest_of
from otel_paef.model.prices import LIST_PRICES, PriceSettings
from otel_paef.model.results import Evaluation, ToolProfiles
from otel_paef.store.report import HistoryReport
from otel_paef.store.settings import HistorySettings

if TYPE_CHECKING:
    from otel_paef.store.writer import HistoryWriter

_BATCH = 500


class FileWatcher:
    """It has no clock, so the same files give the same alerts. The history's libraries are imported late."""

    def __init__(
        self, measures: MeasureSettings, muted: Iterable[str] = (), prices: PriceSettings = LIST_PRICES
    ) -> None:
        self._measures, self._muted, self._prices = measures, frozenset(muted), prices
        self._stream = Stream(measures, paraphrases_for(measures))
        self._stream.mute(self._muted)
        self._unsaved: list[Digest] = []
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def profiles(self) -> ToolProfiles:
        """The same object until a profile changes."""
        return self._stream.profiles

    def observe(self, run: Evaluation, request: str | None = None) -> None:
        if by_former_id := {group.id for group in run.muted} - self._muted:
            self._muted |= by_former_id
            self._stream.mute(self._muted)
        self._unsaved.append(digest_of(run))
        self._stream.add(self._unsaved[-1], request=request)
        if len(self._unsaved) >= _BATCH:
            self._save_runs()

    def report(self, evaluations: int = 0, *, for_page: bool = False) -> HistoryReport:
        from otel_paef.store.history import History
        from otel_paef.store.watch_state import WatchState

        self._save_runs()
        with self._writer.database.write() as db:
            WatchState(db).save(self._stream, time.time())
            self._stream.news, self._stream.changed = News(), {}
            history = History(db, self._muted, self._prices)
            if for_page:
                return history.page_report(self._measures, evaluations=evaluations, saved=True)
            return history.report(self._measures, evaluations=evaluations)

    @cached_property
    def _writer(self) -> "HistoryWriter":
        from otel_paef.store.writer import open_writer

        return self._stack.enter_context(open_writer(HistorySettings(), None))

    def _save_runs(self) -> None:
        from otel_paef.store.records import Entry, encode

        unsaved, self._unsaved = self._unsaved, []
        self._writer.save([Entry(digest, encode(digest.run)) for digest in unsaved])
