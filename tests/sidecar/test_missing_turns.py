"""`after` in `serve`, where prompts repeat no history and a turn is forgotten, mistimed or still open."""

import sqlite3
import time

import pytest

from otel_paef.config.loading import load_settings
from otel_paef.otlp.wire import join_spans
from otel_paef.testing.spans import TRACE_ID
from tests.offline.test_mistimed_turns import turn
from tests.support.sidecar import embedded
from tests.support.sink import eventually

RULES = {"rules": {"own": {"tool": "refund", "after": {"tool": "verify"}}}}


def records(number, agent):
    trace_id = number.to_bytes(16)
    made = (span.record() for span in agent.spans)
    return [
        record._replace(trace_id=trace_id, data=record.data.replace(TRACE_ID, trace_id)) for record in made
    ]


def serve(folder, sink, **settings):
    sections = {"evaluation": load_settings(evaluation=RULES).evaluation}
    return embedded(folder, sink.http_url, sections=sections, settle=0, **settings)


def outcome_of_turn_two(sidecar):
    def find():
        return [run for run in sidecar.evaluations if run.trace_id == (2).to_bytes(16).hex()]

    eventually(find)
    return find()[0].rule_audit.results[0].outcome


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(("start", "outcome"), [(-0.5, "undecided"), (-30, "fired"), (1, "quiet")])
def test_a_turn_that_arrived_later_may_have_come_later(tmp_path, sink, together, start, outcome):
    first, second = records(1, turn("verify", 0)), records(2, turn("refund", start))
    with serve(tmp_path, sink) as sidecar:
        sidecar.send(join_spans(first + second if together else first))
        if not together:
            sink.wait_for_spans(len(first))
            sidecar.send(join_spans(second))
        assert outcome_of_turn_two(sidecar) == outcome


def test_a_turn_after_forgotten_ones_is_not_taken_for_the_first(tmp_path, sink, monkeypatch):
    monkeypatch.setattr("otel_paef.sidecar.server._TIDY_SECONDS", 0.1)
    with serve(tmp_path, sink, remember=0.1) as sidecar:
        sidecar.send(join_spans(first := records(1, turn("verify", 0))))
        sink.wait_for_spans(len(first))
        time.sleep(2.5)  # Time for the spool to be tidied.
        sidecar.send(join_spans(records(2, turn("refund", 60))))
        assert outcome_of_turn_two(sidecar) in ("undecided", "quiet")
    with sqlite3.connect(tmp_path / "spool.db") as db:
        assert db.execute("SELECT count(*) FROM forgotten").fetchone() == (1,)


def test_a_turn_that_is_still_open_is_a_missing_one(tmp_path, sink):
    unfinished = turn("verify", 0)
    unfinished.spans[1].attributes["gen_ai.conversation.id"] = "conversation"
    with serve(tmp_path, sink, remote_quiet=600) as sidecar:
        sidecar.send(join_spans(records(1, unfinished)[1:]))
        sidecar.send(join_spans(records(2, turn("refund", 60))))
        assert outcome_of_turn_two(sidecar) == "undecided"
