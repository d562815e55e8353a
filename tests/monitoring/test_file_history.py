"""A file command's report is the same wherever its history is kept."""

import sys

from otel_paef.measures.settings import MeasureSettings
from otel_paef.monitoring import file_history
from otel_paef.monitoring.files import FileWatcher
from tests.support.evaluations import evaluation, report_of


def test_a_child_gives_the_report_that_this_process_gives(monkeypatch):
    runs = sorted((evaluation(fails_at=1 if n > 150 else None) for n in range(250)), key=lambda r: r.end_ns)
    expected = report_of(runs)
    with monkeypatch.context() as patch:
        patch.setattr(file_history, "spare_cores", lambda: 1)
        patch.delitem(sys.modules, "sqlalchemy")
        history = file_history.FileHistory()

    with history:
        assert history._child.is_running
        watcher = FileWatcher(MeasureSettings(), history=history)
        for run in runs:
            watcher.observe(run)
        report = watcher.report(for_page=True)

    assert (report, history._child.is_running) == (expected, False)
    assert report.failures
