"""Runs that the watcher is told of before they are stored, and need not decode."""

from otel_paef.store import feed
from otel_paef.store.records import PreparedRun
from tests.store.replica import Replica
from tests.store.test_observer import varied


def test_expected_runs_are_not_decoded_and_are_measured_like_those_that_are(tmp_path, monkeypatch):
    runs = varied(300)
    with Replica(tmp_path / "told") as told, Replica(tmp_path / "untold") as untold:
        untold.save(*runs)
        alerts = untold.watcher.watch()

        told.watcher.watch()
        for run in runs:
            told.watcher.expect(PreparedRun.of(run), None)
        told.save(*runs)
        monkeypatch.delattr(feed, "decode_if_valid")

        assert told.watcher.watch() == alerts
        assert told.watcher.samples() == untold.watcher.samples() != []
