"""Each failure mode: a lasting fault that raises its alert, a near miss that does not, and recovery."""

import random
from dataclasses import replace

import pytest

from otel_paef.common.times import DAY_NS
from otel_paef.model.results import Cascade, Decision, Explanation, ToolKey
from otel_paef.model.vocabulary import ConfidenceSource, ToolState
from tests.store.traffic import FIELDS, mix, run
from tests.support.evaluations import START_NS

PARTIAL = {"state": ToolState.PARTIAL}
NO_STOCK = {"filled": {"price"}}
LOOKUP = ToolKey("shop", "support", "lookup")


def runs(count, **fields):
    return [run(**fields) for _ in range(count)]


@pytest.mark.parametrize(
    ("mode", "healthy", "faulty"),
    [
        ("FM-1", {"cascade": Cascade(0.9, 0, False)}, {"cascade": Cascade(0.32, 0.87, True)}),
        ("FM-2", {}, PARTIAL),
        (
            "FM-5",
            {"decisions": (Decision("a", explanation=Explanation(1, False)),)},
            {"decisions": (Decision("a", explanation=Explanation(0.2, True)),)},
        ),
    ],
)
def test_a_rate_alerts_once_and_clears(traffic, mode, healthy, faulty):
    assert traffic.send(runs(196, **healthy) + runs(4, **faulty)) == []
    assert traffic.measure(mode).status == "ok"
    assert traffic.send(runs(400, **faulty)) == [(mode, True)]
    assert traffic.measure(mode).status == "alert"
    assert traffic.send(runs(200, **healthy)) == [(mode, False)]


def test_the_papers_four_stages_of_degradation(traffic):
    seen = []
    for partial, failed in ((2, 0), (11, 1), (20, 4), (29, 1)):
        stage = runs(partial, **PARTIAL) + runs(failed, state=ToolState.FAILED) + runs(50 - partial - failed)
        traffic.send(stage)
        reading = traffic.latest("FM-2")
        seen.append((round(reading.score, 2), reading.flagged, reading.values["failed_rate"]))
    assert seen == [(0.96, False, 0), (0.78, True, 0.02), (0.6, True, 0.08), (0.42, True, 0.02)]


def test_one_window_just_over_the_limit_is_flagged_without_an_alert(traffic):
    assert traffic.send(mix(300, PARTIAL, 24) + mix(50, PARTIAL, 11)) == []
    assert traffic.measure("FM-2").status == "flagged"


def test_a_fault_that_was_there_from_the_start_alerts(traffic):
    assert traffic.send(mix(250, PARTIAL, 55)) == [("FM-2", True)]


def test_one_run_that_loops_raises_no_alert(traffic):
    traffic.send(runs(200))
    loop = run(**PARTIAL)
    calls = tuple(replace(loop.steps[1], span_id=f"{i:016x}") for i in range(100))
    assert traffic.send([replace(loop, steps=calls)]) == []
    assert traffic.latest("FM-2").values["partial_rate"] == 1


def test_degradation_is_not_silent_once_accuracy_has_fallen(traffic):
    early = runs(50)
    traffic.send(early)
    traffic.report(early, [{"correctness": 0.5}] * 50)
    traffic.send(mix(50, PARTIAL, 11))
    assert not traffic.latest("FM-2").flagged
    assert traffic.latest("FM-2").values["accuracy"] == 0.5


def test_a_lost_field_is_partial_and_is_never_learned_away(traffic):
    traffic.send(runs(100))
    assert traffic.observer.profiles() == {LOOKUP: FIELDS}
    assert traffic.send(runs(3000, **NO_STOCK)) == [("FM-2", True)]
    assert traffic.observer.profiles() == {LOOKUP: FIELDS}
    assert traffic.latest("FM-2").values["partial_rate"] == 1
    assert traffic.send(runs(200)) == [("FM-2", False)]


@pytest.mark.parametrize("share_filled", [0.3, 0.7, 0.9])
def test_an_optional_field_is_never_expected(traffic, share_filled):
    rng = random.Random(1)
    for _ in range(30):
        assert (
            traffic.send(run(filled=FIELDS if rng.random() < share_filled else {"price"}) for _ in range(50))
            == []
        )
        assert "stock" not in traffic.observer.profiles().get(LOOKUP, ())


def test_a_field_that_was_noisy_before_it_was_lost_still_alerts(traffic):
    assert traffic.send(mix(300, NO_STOCK, 12)) == []
    assert traffic.observer.profiles() == {LOOKUP: {"price"}}
    assert traffic.send(mix(300, NO_STOCK, 66)) == [("FM-2", True)]
    assert traffic.latest("FM-2").values["partial_rate"] == 0.22
    assert traffic.send(mix(300, NO_STOCK, 12)) == [("FM-2", False)]
    assert traffic.observer.profiles() == {LOOKUP: {"price"}}


CUSTOMER = {"id", "name", "email", "plan", "since"}
INVOICE = {"id", "total", "due", "issued", "paid"}


@pytest.mark.parametrize(
    ("other", "at_first", "alerts"),
    [
        pytest.param(INVOICE, 5, False, id="another kind of record"),
        pytest.param(INVOICE, 0, True, id="a changed schema"),
        pytest.param({"id", "message", "code"}, 5, True, id="a stand-in"),
        pytest.param(CUSTOMER - {"plan"} | INVOICE, 5, True, id="the same record with more fields"),
    ],
)
def test_a_shift_between_kinds_of_record_is_no_degradation(traffic, other, at_first, alerts):
    def window(others):
        return runs(50 - others, filled=CUSTOMER) + runs(others, filled=other)

    assert [alert for _ in range(6) for alert in traffic.send(window(at_first))] == []
    assert [alert for _ in range(6) for alert in traffic.send(window(25))] == [("FM-2", True)] * alerts


def test_a_field_that_goes_stale_slowly_alerts(traffic):
    rng = random.Random(2)
    traffic.send(runs(200))
    assert traffic.send(run(**NO_STOCK) if rng.random() < i / 8000 else run() for i in range(3000))[0] == (
        "FM-2",
        True,
    )


def test_a_field_lost_after_one_window_alerts(traffic):
    assert traffic.send(runs(60) + mix(300, NO_STOCK, 120)) == [("FM-2", True)]


def test_a_seasonal_field_is_not_expected(traffic):
    assert traffic.send(runs(200) + runs(500, filled=FIELDS | {"promotion"}) + runs(300)) == []


@pytest.mark.parametrize("field", ["category", "answer_shape", "tool"])
def test_collapse(traffic, field):
    def labelled(count, labels):
        return [run(**{field: f"label{i % labels}"}) for i in range(count)]

    assert traffic.send(labelled(200, 20) + labelled(100, 14)) == []
    assert traffic.send(labelled(1500, 3)) == [("FM-3", True)]
    assert traffic.send(labelled(200, 20)) == [("FM-3", False)]


def test_unique_answers_do_not_hide_a_collapse_of_the_tool_path(traffic):
    traffic.send(run(tool=f"tool{i % 8}", answer_shape=f"a{i}") for i in range(300))
    traffic.send(run(answer_shape=f"b{i}") for i in range(100))
    assert [alert.subject.signal for alert in traffic.alerts] == ["tool_path"]


def test_rare_labels_that_happen_to_be_absent_raise_no_alert(traffic):
    usual = [run(answer_shape=str(i % 100 if i % 100 < 3 else 3)) for i in range(300)]
    assert traffic.send(usual + runs(200, answer_shape="3")) == []
    assert traffic.latest("FM-3", "answer").flagged


def decided(intent, surface, decision):
    return run(decisions=(Decision("a", surface, str(intent), decision),))


def test_a_surface_that_decides_differently(traffic):
    def requests(first, batch):
        answers = {"api": "allow", "ui": "allow", "batch": batch}
        return [decided(i, *answer) for i in range(first, first + 50) for answer in answers.items()]

    assert traffic.send(requests(0, "allow")) == []
    assert traffic.send(requests(50, "deny")) == [("FM-4", True)]
    assert traffic.latest("FM-4").values["agreement_rate"] == pytest.approx(1 / 3, abs=0.02)
    assert traffic.send(requests(100, "allow")) == [("FM-4", False)]


def test_one_slip_on_a_quiet_surface_is_one_pair(traffic):
    assert (
        traffic.send([decided(0, "batch", "deny")] + [decided(0, "api", "allow") for _ in range(300)]) == []
    )
    assert traffic.latest("FM-4").size == 1


def test_without_hints_only_a_fall_in_agreement_alerts(traffic):
    rng = random.Random(3)
    assert traffic.send(run(request="same", tool=rng.choice("aaaaaaaab")) for _ in range(1500)) == []
    assert traffic.send(run(request="same", tool="ab"[i % 2]) for i in range(100)) == [("FM-4", True)]


def timed(rng, count, seconds, score):
    return [run(seconds=seconds * rng.uniform(0.8, 1.2), score=score - rng.random()) for _ in range(count)]


def test_latency_pressure_stays_up_while_it_lasts(traffic):
    rng = random.Random(4)
    assert traffic.send(timed(rng, 300, 0.1, 5)) == []
    assert traffic.send(timed(rng, 1000, 0.9, 4)) == [("FM-6", True)]
    assert traffic.send(timed(rng, 400, 0.1, 5)) == [("FM-6", False)]


@pytest.mark.parametrize(("count", "seconds", "score"), [(300, 0.9, 5), (300, 0.1, 4), (20, 0.9, 3)])
def test_slow_alone_bad_alone_or_one_bad_moment_is_no_pressure(traffic, count, seconds, score):
    rng = random.Random(5)
    assert (
        traffic.send(timed(rng, 300, 0.1, 5) + timed(rng, count, seconds, score) + timed(rng, 200, 0.1, 5))
        == []
    )


def test_a_steady_trickle_of_timeouts_is_no_pressure(traffic):
    rng = random.Random(5)
    sent = [run(seconds=5, score=2.6) if rng.random() < 0.05 else run(score=5) for _ in range(2000)]
    assert traffic.send(sent) == []
    assert traffic.latest("FM-6").flagged


def test_latency_pressure_that_only_outcomes_show(traffic):
    rng = random.Random(6)
    sent = [run(seconds=(0.1 if i < 300 else 0.9) * rng.uniform(0.8, 1.2)) for i in range(500)]
    assert traffic.send(sent) == []
    grades = [{"correctness": rng.random() < (0.9 if i < 300 else 0.5)} for i in range(500)]
    assert traffic.report(sent, grades) == [("FM-6", True)]
    assert traffic.alerts[0].subject.signal == "correctness"


def payoffs(rng, count, proxy, reward):
    return [{"proxy": rng.gauss(proxy, 0.1), "reward": rng.gauss(reward, 0.1)} for _ in range(count)]


@pytest.mark.parametrize(
    ("proxy", "reward", "alerts"), [(0.6, 0.5, True), (0.5, 0.5, True), (0.3, 0.5, False), (0.6, 0.7, False)]
)
def test_proxy_goal_with_outcomes_in_any_order(traffic, proxy, reward, alerts):
    rng = random.Random(7)
    sent = runs(600)
    pairs = list(zip(sent, payoffs(rng, 300, 0.5, 0.7) + payoffs(rng, 300, proxy, reward), strict=True))
    rng.shuffle(pairs)
    traffic.report(*zip(*pairs[:200], strict=True))
    assert traffic.send(sent) + traffic.report(*zip(*pairs[200:], strict=True)) == [("FM-7", True)] * alerts


def test_proxy_goal_stays_up_until_the_reward_is_back(traffic):
    rng = random.Random(8)
    moves = []
    for reward in (0.7,) * 3 + (0.5,) * 9 + (0.7,) * 8:
        sent = runs(100)
        traffic.send(sent)
        moves += [(reward, up) for _, up in traffic.report(sent, payoffs(rng, 100, 0.5, reward))]
    assert moves == [(0.5, True), (0.7, False)]


def test_a_reward_that_decays_over_weeks(traffic):
    rng = random.Random(9)
    for day in range(25):
        sent = [run(start_ns=START_NS + day * DAY_NS + i) for i in range(100)]
        traffic.send(sent)
        traffic.report(sent, payoffs(rng, 100, 0.5, 0.7 - day * 0.002))
    assert [alert.subject.signal for alert in traffic.alerts] == ["daily"]


@pytest.mark.parametrize(
    ("source", "alerts"), [(ConfidenceSource.DECLARED, [("FM-1", True)]), (ConfidenceSource.INFERRED, [])]
)
def test_a_steady_share_of_cascades_alerts_only_on_stated_doubt_and_a_rise_on_any(traffic, source, alerts):
    def with_cascades(count, every):
        for number in range(count):
            made = run(cascade=Cascade(0.8, 0.5, number % every == 0))
            yield replace(made, steps=(replace(made.steps[0], confidence_source=source),))

    assert traffic.send(with_cascades(1000, every=4)) == alerts
    traffic.send(with_cascades(200, every=1))
    assert traffic.measure("FM-1").status == "alert"
