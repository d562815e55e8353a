"""One service's part of the history, short trace ids and a conversation's turns, in both databases."""

import pytest
from pydantic import SecretStr

from otel_paef.measures.settings import MeasureSettings
from otel_paef.store.history import History
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.settings import HistorySettings
from tests.support.evaluations import evaluation, suite
from tests.support.observer import Observer

LONG, SHORT = "abcdef12" + "9" * 24, "0" * 16 + "abcdef1300000000"


@pytest.fixture(params=["sqlite", "postgres"])
def history(request, tmp_path):
    url = SecretStr(request.getfixturevalue("postgres_url")) if request.param == "postgres" else None
    billing = {"service": "billing", "conversation": "c1"}
    turns = evaluation(trace_id=LONG, risk=0.4, **billing), evaluation(trace_id=SHORT, fails_at=1, **billing)
    with Observer(history=HistorySettings(url=url), data_dir=tmp_path) as observer:
        observer.observe(*suite(5, failing=[0, 1], risk=0.9, conversation="c1"), *turns)
        observer.flush()
        with observer.writer.database.read() as db:
            yield History(db)


def test_a_saved_page_gets_a_report_on_each_service(history):
    report = history.page_report(MeasureSettings(), saved=True)
    own = report.services["billing"]
    assert (report.runs, own.verdicts) == (7, {"failed": 1, "ok": 1})
    assert [found.group.service for found in own.failures] == ["billing"]
    assert [run.evaluation.trace_id for run in own.to_review] == [LONG]
    assert [turn.trace_id for turn in history.turn_summaries("billing", "c1")] == [LONG, SHORT]


def test_a_run_is_found_by_the_first_digits_of_its_id(history):
    for digits, found in (("abcdef12", [LONG]), ("abcdef13", [SHORT]), ("abcdef14", [])):
        assert [run.evaluation.trace_id for run in history.runs(RunFilter(trace_id=digits)).runs] == found
