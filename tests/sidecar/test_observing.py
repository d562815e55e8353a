"""How a job's evaluations reach the history."""

import asyncio
from dataclasses import replace

from otel_paef.config.loading import Settings
from otel_paef.risk.settings import RiskSettings
from otel_paef.sidecar.learning import RiskLearning
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.store.history import open_history
from tests.support.evaluations import evaluation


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
