"""How a job's evaluations reach the history."""

import asyncio
from dataclasses import replace

from otel_paef.risk.settings import RiskSettings
from otel_paef.sidecar.learning import RiskLearning
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.workers.jobs import PartResult
from otel_paef.store.history import open_history
from otel_paef.store.observer import Observer
from tests.support.evaluations import evaluation


def test_a_run_that_cannot_be_recorded_costs_only_itself(tmp_path, caplog):
    first, bad, last = evaluation(), replace(evaluation(), start_ns="no number"), evaluation()
    told = []
    observing = Observing(Observer(data_dir=tmp_path), RiskLearning(RiskSettings(), tmp_path), told.append)

    observing.observe([PartResult(b"", b"", None, 0, evaluation=run) for run in (first, bad, last)])
    asyncio.run(observing.close())

    with open_history(tmp_path) as history:
        assert {run.evaluation.trace_id for run in history.runs().runs} == {first.trace_id, last.trace_id}
    assert told == [first, bad, last]
    assert "A run could not be recorded" in caplog.text
