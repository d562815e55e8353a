"""Watches the runs of trace files as they are evaluated, and reports on them through a temporary history."""

from collections.abc import Iterable

from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import News, Stream, paraphrases_for
from otel_paef.model.digest import Digest, digest_of
from otel_paef.model.prices import LIST_PRICES, PriceSettings
from otel_paef.model.results import Evaluation, ToolProfiles
from otel_paef.monitoring.file_history import FileHistory
from otel_paef.store.report import HistoryReport

_BATCH_STEPS = 4000


class FileWatcher:
    """Watches the runs of files.

    It has no clock, so the same files give the same alerts. Without a `history` it cannot report.
    """

    def __init__(
        self,
        measures: MeasureSettings,
        muted: Iterable[str] = (),
        prices: PriceSettings = LIST_PRICES,
        history: FileHistory | None = None,
    ) -> None:
        self._measures, self._muted, self._prices = measures, frozenset(muted), prices
        self._history = history
        self._stream = Stream(measures, paraphrases_for(measures))
        self._stream.mute(self._muted)
        self._unsaved: list[Digest] = []
        self._unsaved_steps = 0

    def profiles(self) -> ToolProfiles:
        """The tool profiles. The same object until a profile changes."""
        return self._stream.profiles

    def observe(self, run: Evaluation, request: str | None = None) -> None:
        if by_former_id := {group.id for group in run.muted} - self._muted:
            self._muted |= by_former_id
            self._stream.mute(self._muted)
        self._unsaved.append(digest_of(run))
        self._unsaved_steps += len(run.steps)
        self._stream.add(self._unsaved[-1], request=request)
        if self._unsaved_steps >= _BATCH_STEPS:
            self._save_runs()

    def report(self, evaluations: int = 0, *, for_page: bool = False) -> HistoryReport:
        assert self._history, "a report needs a history"
        self._save_runs()
        stream = self._stream
        state = stream.news, stream.changed_monitors(), self._measures, self._muted, self._prices
        stream.news, stream.changed = News(), {}
        report: HistoryReport = self._history.ask("report", *state, evaluations, for_page)
        return report

    def _save_runs(self) -> None:
        if self._history:
            self._history.tell("save", self._unsaved)
        self._unsaved, self._unsaved_steps = [], 0
