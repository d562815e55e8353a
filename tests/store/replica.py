"""A history in either database, with a sidecar's writer and watcher on it."""

from pydantic import SecretStr

from otel_paef.measures.settings import MeasureSettings
from otel_paef.monitoring.watcher import Watcher
from otel_paef.store.editor import edit_history
from otel_paef.store.history import open_history
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.writer import open_writer
from tests.support.commands import command, printed


class Replica:
    def __init__(self, folder, url=None, key=b"key", **settings):
        self.folder, self.url = folder, url
        self.location = SecretStr(url) if url else folder
        self.settings = HistorySettings(url=url and SecretStr(url), **settings)
        self.writer = open_writer(self.settings, folder, key)
        self.watcher = Watcher(self.writer, MeasureSettings(), self.settings, key)
        self._env = {"PAEF_HISTORY_URL": url} if url else {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.writer.close()

    def save(self, *runs):
        self.writer.save([PreparedRun.of(run) for run in runs])
        self.writer.flush()

    def read(self):
        return open_history(self.location)

    def edit(self):
        return edit_history(self.location)

    def totals(self):
        with self.read() as history:
            return history.totals().verdicts

    def command(self, *arguments):
        return command(*arguments, "--data-dir", self.folder, env=self._env)

    def printed(self, *arguments):
        return printed(*arguments, "--data-dir", self.folder, env=self._env)
