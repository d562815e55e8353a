"""Failure rates and their intervals, when the judge has read only some of the runs."""

from functools import partial, reduce
from random import Random

import pytest
from scipy.stats import binomtest

from benchmarks.paef import coverage
from otel_paef.measures.rates import Counts, Sample, failure_rate


def judged(runs, failed, weight=1.0, at_random=True):
    each = (Counts(1, n < failed, 1, 0, Sample.of(weight, n < failed, at_random)) for n in range(runs))
    return reduce(Counts.plus, each)


def unjudged(runs, failed=0):
    return Counts(runs, failed, 0, runs - failed)


@pytest.mark.parametrize("counts", [unjudged(110, 6), judged(110, 6), judged(20, 0), judged(3, 3)])
def test_with_all_runs_judged_or_none_it_is_wilsons_interval(counts):
    expected = binomtest(counts.failed, counts.runs).proportion_ci(method="wilson")
    assert failure_rate([counts]) == pytest.approx((counts.failed / counts.runs, *expected), abs=1e-4)


def test_no_runs_have_no_rate():
    assert failure_rate([]) is None


@pytest.mark.parametrize("weight", [4.0, 1.0], ids=["sampled", "turned on late"])
def test_judged_runs_stand_for_the_others(weight):
    value, low, high = failure_rate([judged(25, 10, weight).plus(unjudged(75))])
    assert value == pytest.approx(0.4)
    assert 0.2 < low < 0.3 < 0.5 < high < 0.6


def test_runs_that_were_sure_to_be_judged_stand_for_no_other():
    counts = judged(100, 90, at_random=False).plus(judged(30, 3, weight=30)).plus(unjudged(870))
    assert failure_rate([counts]).value == pytest.approx((90 + 0.1 * 900) / 1000)


def test_one_agents_judged_runs_say_nothing_of_anothers():
    assert failure_rate([judged(100, 50), unjudged(100)]).value == 0.25


@pytest.mark.parametrize("choose", [coverage.sampled, coverage.triaged])
def test_the_interval_covers_the_truth(choose):
    found = [coverage.estimate(Random(seed), 200, 0.42, partial(choose, 0.25)) for seed in range(300)]
    assert coverage.coverage([each.overall for each in found], 0.42) >= 0.9
