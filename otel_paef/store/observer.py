"""Joins the writer to the watcher, until the sidecar holds those itself."""

from typing import Any

from otel_paef.monitoring.samples import history_samples
from otel_paef.monitoring.watcher import Watcher
from otel_paef.store.records import Entry
from otel_paef.store.writer import open_writer


class Observer:
    def __init__(
        self,
        measures: Any,
        history: Any,
        folder: Any,
        hold: float,
        key: bytes,
        muted: Any,
        recipients: Any = (),
    ) -> None:
        self.writer = open_writer(history, folder, key, recipients)
        self._watcher = Watcher(self.writer, measures, history, key, muted)
        self.add_outcomes, self.flush = self.writer.add_outcomes, self._watcher.watch
        self.conversation_hash = self.writer.conversation_hash
        self._unsaved: list[Entry] = []
        self.save, self.commit = self._unsaved.append, self.measure
        self.flush()

    def measure(self) -> None:
        self.writer.save(self._unsaved)
        self._unsaved.clear()

    def tick(self) -> None:
        self.flush()
        self.writer.tick()

    def close(self) -> None:
        self.flush()
        self.writer.close()

    def profiles(self) -> Any:
        return self._watcher.profiles

    def muted(self) -> Any:
        return self._watcher.muted

    def samples(self) -> Any:
        return [*history_samples(self.writer), *self._watcher.samples()]
