"""A history in memory that holds the runs of trace files, so that they get a sidecar's report."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from otel_paef.common.interpreter import tune_interpreter
from otel_paef.measures.monitors import Monitor
from otel_paef.measures.readings import Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import News
from otel_paef.model.digest import Digest
from otel_paef.model.prices import PriceSettings
from otel_paef.store.history import History
from otel_paef.store.records import PreparedRun, encode
from otel_paef.store.report import HistoryReport
from otel_paef.store.settings import HistorySettings
from otel_paef.store.watch_state import WatchState
from otel_paef.store.writer import open_writer


class TemporaryHistory:
    def __init__(self) -> None:
        self._writer = open_writer(HistorySettings(), None)

    def save(self, runs: Sequence[Digest]) -> None:
        self._writer.save([PreparedRun(digest, encode(digest.run)) for digest in runs])

    def report(
        self,
        news: News,
        changed: Mapping[Subject, Monitor | None],
        measures: MeasureSettings,
        muted: frozenset[str],
        prices: PriceSettings,
        evaluations: int,
        for_page: bool,
    ) -> HistoryReport:
        with self._writer.database.write() as db:
            WatchState(db).save(news, changed, time.time())
            history = History(db, muted, prices)
            if for_page:
                return history.page_report(measures, evaluations=evaluations, saved=True)
            return history.report(measures, evaluations=evaluations)

    def close(self) -> None:
        self._writer.close()


# What a child process is asked to do.

_history: TemporaryHistory


def start() -> None:
    """Opens the history, and does ahead of time the slow imports and the compiling that a report needs."""
    import genai_prices.data  # noqa: F401

    global _history
    tune_interpreter(short_lived=True)
    _history = TemporaryHistory()
    _history.report(News(), {}, MeasureSettings(), frozenset(), PriceSettings(), 0, False)


def ask(method: str, *arguments: object) -> Any:
    return getattr(_history, method)(*arguments)
