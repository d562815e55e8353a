"""Runs that never end, and runs whose verdict is unknown, fail nothing and have groups and alerts."""

from dataclasses import replace

from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.otlp.wire import join_spans
from otel_paef.store.history import open_history
from otel_paef.testing import Agent
from tests.monitoring.shop import evaluated, stream
from tests.support.commands import command, printed
from tests.support.observer import Observer

GOOD = evaluated()
UNKNOWN = replace(GOOD, verdict=TraceVerdict.UNKNOWN)
KILLED = replace(UNKNOWN, agent="", complete=False, unfinished=True, top_span_id="1" * 16)
"""The span that names the agent is the one that never came."""
RISE, CLEARING = ("regression", True), ("regression", False)


def test_a_release_that_kills_half_of_its_runs(live):
    assert live.send(stream(0, 300, GOOD, release="1") + stream(300, 400, GOOD, KILLED, 2, release="2")) == [
        RISE
    ]
    found = printed("report", *live.options, env=live.env)
    assert (found["verdicts"], found["failure_rate"]["value"]) == ({"ok": 350, "unknown": 50}, 0)
    [group], [alert] = found["failures"], found["alerts"]
    assert (group["kind"], group["state"], alert["group"], alert["release"]) == (
        "unfinished",
        "new",
        group["group"],
        "2",
    )
    assert group["releases"] == [
        {"release": "1", "runs": 300, "failed": 0},
        {"release": "2", "runs": 100, "failed": 50},
    ]
    shown = command("report", *live.options, env=live.env).stdout
    assert "Not counted as failures" in shown and "shop leaves runs unfinished" in shown
    assert live.send(stream(400, 500, GOOD, release="3")) == [CLEARING]


def test_runs_that_go_on_leave_the_group_and_its_alert_clears(live):
    assert live.send(stream(0, 300, GOOD) + stream(300, 320, KILLED)) == [RISE]
    resumed = [replace(run, end_ns=run.end_ns + 10**12) for run in stream(300, 320, GOOD, revision=1)]
    assert live.send(resumed) == [CLEARING]
    found = printed("report", *live.options, env=live.env)
    assert (found["verdicts"], found["failures"]) == ({"ok": 320}, [])


def test_unknown_runs_alert_when_they_rise_and_not_at_a_steady_rate(traffic):
    assert traffic.send(stream(0, 1000, GOOD, UNKNOWN, 20)) == []
    assert traffic.send(stream(1000, 1100, GOOD, UNKNOWN, 2)) == [RISE]
    [group] = traffic.observer.report().failures
    assert (group.group.title, group.runs, group.agent_runs) == (
        "desk has runs whose outcome is unknown",
        100,
        1100,
    )


def test_runs_too_recent_to_be_unfinished_do_not_resolve_the_group(tmp_path):
    with Observer(data_dir=tmp_path, patience=10**9) as observer:
        observer.observe(*stream(0, 100, GOOD, KILLED, 2), *stream(100, 200, GOOD))
    with open_history(tmp_path) as history:
        assert history.groups()[0].state == "new"


def test_a_file_that_lacks_a_runs_root(tmp_path):
    agent = Agent("Refund 5.", service="shop")
    agent.call("refund", {"amount": 5}, "done")
    (tmp_path / "cut.pb").write_bytes(join_spans(span.record() for span in agent.spans[1:]))
    found = printed("analyze", tmp_path / "cut.pb")
    assert (found["totals"]["failed"], found["totals"]["judged"]) == (0, 0)
    assert [group["kind"] for group in found["failures"]] == ["unfinished"]
