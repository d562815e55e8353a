"""A history's writer and its watcher in one object, driven by hand."""

from otel_paef.measures.settings import MeasureSettings
from otel_paef.monitoring.samples import history_samples
from otel_paef.monitoring.watcher import Watcher
from otel_paef.store.history import History
from otel_paef.store.outbox import Outbox
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.writer import open_writer


class Observer:
    def __init__(
        self, measures=None, history=None, data_dir=None, key=b"", muted=(), recipients=(), patience=0
    ):
        self.measures, history = measures or MeasureSettings(), history or HistorySettings()
        self.writer = open_writer(history, data_dir, key, recipients)
        self.watcher = Watcher(self.writer, self.measures, history, key, muted, patience)
        self.add_outcomes = self.writer.add_outcomes
        self._is_closed = False
        self.watcher.watch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def observe(self, *runs):
        self.writer.save([PreparedRun.of(run) for run in runs])

    def in_outbox(self, change):
        return self.writer.write(lambda db: change(Outbox(db, self.writer.recipients)))

    def tick(self):
        """Returns the alerts that rose or cleared."""
        alerts = self.flush()
        self.writer.tick()
        return alerts

    def flush(self):
        self.writer.flush()
        return self.watcher.watch()

    def close(self):
        if not self._is_closed:
            self._is_closed = True
            self.flush()
            self.watcher.resign()
            self.writer.close()

    def profiles(self):
        return self.watcher.profiles

    def muted(self):
        return self.watcher.muted

    def samples(self):
        return [*history_samples(self.writer), *self.watcher.samples()]

    def report(self, evaluations=0):
        self.flush()
        with self.writer.database.read() as db:
            return History(db).report(self.measures, evaluations=evaluations)
