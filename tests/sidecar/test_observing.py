"""How a job's evaluations reach the history."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

from otel_paef.config.loading import Settings
from otel_paef.risk.settings import RiskSettings
from otel_paef.sidecar.learning import RiskLearning
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.store.history import open_history
from tests.sidecar.traffic import agent_run, request
from tests.support.evaluations import evaluation
from tests.support.sidecar import Serve
from tests.support.sink import eventually


def test_a_run_that_cannot_be_recorded_costs_only_itself(tmp_path, caplog):
    first, bad, last = evaluation(), replace(evaluation(), end_ns="no number"), evaluation()
    told = []
    settings, risk = Settings(serve=ServeSettings(data_dir=tmp_path)), RiskLearning(RiskSettings(), tmp_path)

    async def observe():
        observing = Observing(settings, b"", (), risk, told.append)
        await observing.observe([(run, None) for run in (first, bad, last)])
        await observing.close()

    asyncio.run(observe())

    with open_history(tmp_path) as history:
        assert {run.evaluation.trace_id for run in history.runs().runs} == {first.trace_id, last.trace_id}
    assert told == [first, bad, last]
    assert "A run could not be recorded" in caplog.text


def test_a_kill_while_the_history_is_locked_loses_no_run(tmp_path, sink):
    def stored():
        with open_history(tmp_path) as history:
            return sorted(int(run.evaluation.trace_id, 16) for run in history.runs().runs)

    with (
        Serve(tmp_path, "--export", sink.http_url, "--settle", 0) as sidecar,
        closing(sqlite3.connect(tmp_path / "history.sqlite", timeout=30)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        for trace in (1, 2):
            sidecar.send(request(*agent_run(trace)))
            sink.wait_for_spans(4 * trace)
        assert sidecar.metrics()("paef_history_waiting_runs") == 2
        sidecar.kill()
    assert stored() == []

    with Serve(tmp_path, "--export", sink.http_url):
        eventually(lambda: stored() == [1, 2])
