import random

import pytest

from otel_paef.judge.triage import Lottery, is_drawn, priority_of
from otel_paef.model.vocabulary import TraceVerdict


def lottery_of(priorities):
    return Lottery((priority, 100) for priority in priorities)


def test_every_run_is_judged_while_the_allowance_covers_them():
    assert lottery_of([0.1] * 10).draw("a", 0.1, 1000) == (1, False)
    assert lottery_of([0.1] * 11).chance(0.1, 1000) < 1


def test_a_short_allowance_goes_to_the_riskiest_and_a_tenth_to_all_alike():
    risks = [n // 10 / 100 for n in range(1000)]
    lottery = lottery_of(risks)
    assert (lottery.chance(0.9, 20_000), lottery.chance(0.7, 20_000)) == (1, 0.02)
    assert sum(100 * lottery.chance(risk, 20_000) for risk in risks) == pytest.approx(20_000, rel=0.01)


def test_unknown_runs_come_before_the_riskiest():
    assert priority_of(TraceVerdict.UNKNOWN, 0.0) > priority_of(TraceVerdict.OK, 1.0)


def test_equal_runs_are_sampled_evenly_and_all_are_a_fair_sample():
    lottery = lottery_of([0.5] * 1000)
    assert {lottery.draw(str(n), 0.5, 20_000) for n in range(1000)} == {None, (0.2, False)}


def test_chances_give_the_true_rate_and_the_fair_sample_ignores_priority():
    draws = random.Random(0)
    risks = [round(draws.random(), 2) for _ in range(20_000)]
    lottery = lottery_of(risks)
    admitted = [
        (risk, found) for n, risk in enumerate(risks) if (found := lottery.draw(str(n), risk, 600_000))
    ]
    assert sum(risk / found.chance for risk, found in admitted) / len(risks) == pytest.approx(0.5, abs=0.04)
    fair = [risk for risk, found in admitted if not found.for_priority]
    assert (len(fair), sum(fair) / len(fair)) == pytest.approx((600, 0.5), rel=0.1)


def test_the_budgets_draw_is_independent_of_the_sample():
    sampled = [trace for trace in map(str, range(4000)) if is_drawn(trace, 0.25)]
    assert sum(is_drawn(trace, 0.25, b"budget") for trace in sampled) == pytest.approx(250, abs=50)
