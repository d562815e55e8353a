"""An agent that never changes keeps its rates, whatever happens to the checks or to the order of arrival."""

from dataclasses import replace

import pytest

from otel_paef.annotation.measure_metrics import GROUP_CHECKED
from otel_paef.api.queries import Queries
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.grouping import failure_groups
from otel_paef.model.vocabulary import ToolState
from otel_paef.store.editor import edit_history
from otel_paef.store.history import open_history
from otel_paef.store.report import Period
from otel_paef.testing import Agent
from tests.monitoring.shop import LIMIT, at, evaluated, stream
from tests.store.traffic import Traffic, run, samples_of
from tests.support.commands import command, printed
from tests.support.observer import Observer

GOOD, BROKEN = evaluated(), evaluated(error="HTTP 500")
PASSED, FAULTED = evaluated(chance=0.1), evaluated(chance=0.9)
[BROKEN_ID] = failure_groups(BROKEN)
RISE, CLEARING = ("regression", True), ("regression", False)


def report(live):
    return printed("report", *live.options, env=live.env)


def screen(live):
    return " ".join(command("report", *live.options, env=live.env, exit_code=0).stdout.split())


def test_totals_say_how_many_were_judged_and_estimate_the_rest(live):
    judged = stream(0, 25, PASSED, judge_inclusion=0.25)
    judged[:10] = stream(0, 10, FAULTED, judge_inclusion=0.25)
    live.send(judged + stream(25, 100, GOOD))
    found = report(live)
    assert (found["verdicts"], found["judged"]) == ({"failed": 10, "ok": 90}, 25)
    rate = found["failure_rate"]
    assert 0.2 < rate["low"] < 0.3 < 0.5 < rate["high"] < 0.6 and rate["value"] == pytest.approx(0.4)
    assert Queries(live.location, MeasureSettings()).totals()["failure_rate"] == rate
    [group] = found["failures"]
    assert (group["runs"], group["agent_runs"], group["rate"]["value"]) == (10, 25, pytest.approx(0.4))
    assert "Estimated failure rate 40% (95% interval 2" in screen(live)
    assert "25 of 100 runs judged" in screen(live)


def test_runs_that_were_judged_for_their_risk_weigh_less(live):
    risky = stream(0, 50, FAULTED, judged_for_risk=True)
    drawn = stream(50, 60, PASSED, FAULTED, 10, judge_inclusion=0.05)
    live.send(risky + drawn + stream(60, 250, GOOD))
    found = report(live)
    [group] = found["failures"]
    assert found["failure_rate"]["value"] == group["rate"]["value"] == pytest.approx((50 + 20) / 250)
    assert group["releases"] == [{"release": None, "runs": 60, "failed": 51, "rate": pytest.approx(0.28)}]
    assert group["trend"][0]["rate"] == 1
    assert "51 of 60 judged runs (an estimated 28% of all)" in screen(live)


def test_what_rules_fail_is_counted_and_suspects_stand_for_no_other_run(traffic):
    both = evaluated(error="HTTP 500", chance=0.9)
    traffic.send(stream(0, 10, both) + stream(10, 20, PASSED) + stream(20, 100, GOOD, BROKEN, 4))
    traffic.send(stream(100, 110, FAULTED, judged_as_suspect=True))
    assert traffic.observer.report().failure_rate.value == pytest.approx(40 / 110)


def test_turning_the_judge_on_at_a_release_is_no_rise(live):
    assert (
        live.send(stream(0, 400, GOOD, release="1") + stream(400, 600, PASSED, FAULTED, 4, release="2")) == []
    )
    found = report(live)
    assert found["failures"][0]["releases"] == [{"release": "2", "runs": 200, "failed": 50, "rate": 0.25}]
    assert found["failure_rate"]["value"] == pytest.approx(0.25)


def test_a_verdict_that_comes_late_corrects_the_rate_and_can_alert(live):
    live.send(stream(0, 500, GOOD))
    assert live.send(stream(0, 400, PASSED, FAULTED, 50, revision=1)) == []
    assert live.send(stream(400, 500, PASSED, FAULTED, 2, revision=1)) == [RISE]
    assert (report(live)["runs"], report(live)["judged"]) == (500, 500)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"rules": {"limit": LIMIT}}),
        ({"rules": {"limit": LIMIT}, "disabled_checks": ("limit",)}, {"rules": {"limit": LIMIT}}),
        ({"rules": {"limit": replace(LIMIT, require="args.amount < 900")}}, {"rules": {"limit": LIMIT}}),
    ],
    ids=["added", "turned on", "made stricter"],
)
def test_a_change_of_rules_raises_no_alert_and_a_worse_agent_does(traffic, before, after):
    assert traffic.send(stream(0, 361, evaluated(**before), evaluated(500, **before), 5)) == []
    good, bad = evaluated(**after), evaluated(500, **after)
    assert traffic.send(stream(361, 661, good, bad, 5)) == []
    assert traffic.send(stream(661, 700, bad)) == [RISE]


def test_a_new_rule_or_an_undone_mute_raises_no_alert_of_cascades(tmp_path):
    settings = {"cascades": True, "rules": {"limit": LIMIT}}
    good, bad = evaluated(**settings), evaluated(500, **settings)
    [group] = failure_groups(bad)
    with Observer(data_dir=tmp_path) as observer:
        send = Traffic(observer).send
        assert send(stream(0, 361, evaluated(cascades=True)) + stream(361, 900, good, bad, 3)) == []
        observer.watcher.mute_in_settings([group])
        assert send(stream(900, 4000, good, evaluated(500, muted_groups=(group,), **settings), 3)) == []
        observer.watcher.mute_in_settings([])
        assert send(stream(4000, 4300, good, bad, 3)) == []
        assert ("FM-1", True) in send(stream(4300, 4400, bad))


def test_a_new_rules_rate_leaves_out_the_runs_from_before_it(live):
    rules = {"rules": {"limit": LIMIT}}
    live.send(stream(0, 100, GOOD, release="1"))
    live.send(stream(100, 150, evaluated(**rules), evaluated(500, **rules), 5, release="2"))
    [group] = report(live)["failures"]
    assert (group["runs"], group["agent_runs"], group["rate"]["value"]) == (10, 50, 0.2)
    assert group["releases"] == [{"release": "2", "runs": 50, "failed": 10}]
    assert sum(point["runs"] for point in group["trend"]) == 50
    assert [share for *_, share in samples_of(live.observer, GROUP_CHECKED)] == [pytest.approx(1 / 3)]


def test_turning_content_on_raises_no_alert(traffic):
    def agent(content):
        made = Agent("Where is my order?", service="shop", content=content)
        made.call("track", {"order_id": "ORD-77123"}, error="HTTP 404 order not found")
        made.say("Your order ORD-77123 has shipped.")
        return made.evaluate().evaluation

    assert "invented_argument" in {group.rule for group in failure_groups(agent(True)).values()}
    assert traffic.send(stream(0, 400, evaluated(content=False), agent(False), 5)) == []
    assert traffic.send(stream(400, 600, GOOD, agent(True), 5)) == []


def mute(live, is_muted):
    with edit_history(live.location) as editor:
        (editor.mute if is_muted else editor.unmute)(BROKEN_ID)
    return live.send([])


def test_unmuting_raises_no_alert_and_calls_no_old_group_new(live):
    silenced = evaluated(error="HTTP 500", muted_groups=(BROKEN_ID,))
    moves = live.send(stream(0, 1500, GOOD, BROKEN, 5)) + mute(live, True)
    moves += live.send(stream(1500, 1900, GOOD, silenced, 5)) + mute(live, False)
    assert moves + live.send(stream(1900, 2000, GOOD, BROKEN, 5)) == []
    assert [(group["state"], group["runs"]) for group in report(live)["failures"]] == [("ongoing", 400)]


def test_a_mute_that_is_undone_brings_a_true_alert_back(live):
    assert live.send(stream(0, 300, GOOD) + stream(300, 360, GOOD, BROKEN, 3)) == [RISE]
    assert mute(live, True) + mute(live, False) == [CLEARING, RISE]
    assert live.send(stream(360, 400, GOOD, BROKEN, 3)) == []
    assert live.send(stream(400, 600, GOOD)) == [CLEARING]


def test_runs_that_come_hours_late_raise_no_cleared_alert(live):
    incident = stream(300, 420, BROKEN)
    assert live.send(stream(0, 300, GOOD) + incident[::2] + stream(420, 600, GOOD)) == [RISE, CLEARING]
    assert live.send(incident[1::2]) == []
    assert [(group["state"], group["runs"]) for group in report(live)["failures"]] == [("resolved", 120)]


def test_late_runs_stay_out_of_the_measures_windows(traffic):
    incident = [at(minute, run(ToolState.PARTIAL)) for minute in range(200, 400)]
    healthy = [at(minute, run()) for minute in (*range(200), *range(400, 600))]
    assert traffic.send(healthy + incident[::2]) == [("FM-2", True), ("FM-2", False)]
    assert traffic.send(incident[1::2]) == []


def test_an_ongoing_group_stays_so_in_a_period_without_its_runs(live):
    live.send(runs := stream(0, 2000, GOOD, BROKEN, 100))
    with open_history(live.location) as history:
        for first, last in ((510, 590), (1990, 1999)):
            group = history.group(BROKEN_ID, Period(runs[first].end_ns, runs[last].end_ns))
            assert (group.runs, group.state) == (0, "ongoing")
        assert history.group(BROKEN_ID, Period(runs[1899].end_ns)).state == "ongoing"


def test_a_list_of_groups_names_the_telling_releases_and_one_group_all(live):
    live.send([at(n, BROKEN if 40 <= n < 70 else GOOD, release=f"r{n}") for n in range(100)])
    with open_history(live.location) as history:
        listed = [release.name for release in history.groups()[0].releases]
        assert (len(listed), listed[:2], listed[-1]) == (20, ["r39", "r40"], "r99")
        assert len(history.group(BROKEN_ID).releases) == 100
