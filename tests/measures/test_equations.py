"""Each equation against vectors worked out from the paper, and the statistics against scipy."""

import random
from itertools import pairwise

import pytest
from scipy import stats

from otel_paef.measures import statistics
from otel_paef.measures.cascade import cascade
from otel_paef.measures.consistency import ConsistencyWatch
from otel_paef.measures.distribution import health
from otel_paef.measures.explanation import explanation
from otel_paef.measures.latency import Bucket, latency_correlation
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.tools import tool_score


def near(value):
    return pytest.approx(value, abs=1e-4)


def chain(*confidences, **options):
    names = [str(i) for i in range(len(confidences))]
    return cascade(
        dict(zip(names, confidences, strict=True)), {a: [b] for a, b in pairwise(names)}, **options
    )


@pytest.mark.parametrize(
    ("confidences", "score", "illusion", "flagged"),
    [
        ((0.92, 0.88, 0.91, 0.89, 0.93), 0.9060, 0, False),
        ((0.31, 0.87, 0.88, 0.86, 0.89), 0.3245, 0.875, True),
        ((0.88, 0.28, 0.86, 0.89, 0.91), 0.3207, 0.8867, True),
        ((0.30, 0.88, 0.29, 0.87, 0.91), 0.2813, 0.7375, True),
        ((0.9, 0.9, 0.2), 0.6667, 0, False),
        ((0.5, 0.9), 0.7, 0, False),
        ((0.1, 0.9), 0.05, 0.9, True),
        ((0.0, 0.0, 0.0, 1.0), 0.0833, 0.3333, True),
    ],
)
def test_cascade_on_a_chain(confidences, score, illusion, flagged):
    assert chain(*confidences) == (near(score), near(illusion), flagged)


def test_cascade_follows_descendants_not_order():
    result = cascade({"a": 0.9, "b": 0.3, "c": 0.8, "d": 0.6}, {"a": "bc", "b": "d"})
    assert result == (near(0.35), near(0.6), True)


def test_cascade_passes_through_steps_without_confidence():
    assert cascade({"a": 0.2, "b": 0.1, "z": 0.9}, {"a": "x", "b": "xy", "y": "z"}).illusion == 0.9


def test_cascade_needs_a_confidence_and_a_step_that_may_start_it():
    assert cascade({}, {}) is None
    assert not chain(0.1, 0.9, cannot_start={"0"}).flagged


@pytest.mark.parametrize(
    ("rate", "plain", "correlated"),
    [(0.04, 0.96, 0.92), (0.22, 0.78, 0.56), (0.4, 0.6, 0.2), (0.58, 0.42, 0)],
)
def test_tool_score(rate, plain, correlated):
    assert tool_score(rate, None) == tool_score(rate, -0.7) == near(plain)
    assert tool_score(rate, 1) == near(correlated)


def test_latency_correlation_is_positive_when_slow_is_worse():
    points = zip((100, 120, 200, 180, 300), (0.90, 0.88, 0.80, 0.84, 0.70), strict=True)
    buckets = [Bucket(0, 0, *point) for point in points]
    assert latency_correlation(buckets) == near(0.9936)
    assert tool_score(0.2, latency_correlation(buckets)) == near(0.6013)
    assert latency_correlation(buckets[:2]) is None
    assert latency_correlation([b._replace(quality=0.1) for b in buckets]) is None


@pytest.mark.parametrize(
    ("labels", "categories", "expected"),
    [
        ("aaaaaabbcd", 4, (0.7855, 0.4, 0.4, 0.5952)),
        ("aaaaaabbcd", 8, (0.5237, 0.4, 0.4, 0.5079)),
        ("aaaaaabbcd", 2, (0.7855, 0.4, 0.4, 0.5952)),
        ("aaaaa", 4, (0, 0.2, 1, 0.0667)),
        ("aaaaa", 1, (0, 0.2, 1, 0.0667)),
    ],
)
def test_distribution_health(labels, categories, expected):
    result = health(labels, categories, repeat_window=5)
    assert (*result, result.score) == near(expected)


@pytest.mark.parametrize(
    ("impacts", "score", "decoupled"),
    [
        ((0.036, 0.451, 0.2), 0.25, True),
        ((0.451, 0.036, 0.2), 0.75, False),
        ((0.04, 0.03, 0.01), 1.0, False),
        ((0.3, 0.3, 0.1), 0.9330, False),
        ((0.06, 0.451, 0.2), 0.25, False),
        ((0.451, 0.045, 0.036, 0.012), 1.0, False),
        ((0.036, 0.012, 0.451, 0.045), 0.2, True),
        ((0.451, 0.036, 0.045, 0.012), 0.9, False),
    ],
)
def test_explanation(impacts, score, decoupled):
    weights = (0.5, 0.3, 0.2, 0.1)[: len(impacts)]
    assert explanation(weights, impacts) == (near(score), decoupled)
    assert explanation(weights[::-1], impacts[::-1]) == (near(score), decoupled)


@pytest.mark.parametrize(
    "vectors",
    [((), ()), ((1,), (1,)), ((1, 2), (3, 3)), ((1, 1), (1, 2)), ((1, 2), (1,)), ((1, 2), (1, float("nan")))],
)
def test_explanation_not_measured(vectors):
    assert explanation(*vectors) is None


def test_consistency():
    watch, settings = ConsistencyWatch(), MeasureSettings(window=3)
    for agreed, cosine in ((True, 0.8), (False, 0.6), (False, 0.96)):
        reading = watch.add(0, agreed, cosine, True, settings)
    assert reading.values == near({"agreement_rate": 0.3333, "similarity": 0.7867})
    assert (reading.score, reading.flagged) == (near(0.2622), True)


@pytest.mark.parametrize("seed", range(10))
def test_statistics_agree_with_scipy(seed):
    rng = random.Random(seed)
    xs, ys = ([rng.randrange(6) for _ in range(40)] for _ in range(2))
    assert statistics.spearman(xs, ys) == pytest.approx(stats.spearmanr(xs, ys).statistic)
    kendall = stats.kendalltau(range(40), xs, alternative="less")
    assert statistics.trend(xs) == pytest.approx((kendall.statistic, kendall.pvalue))
    assert statistics.chi_square_tail(30 + 4 * seed, 29) == pytest.approx(
        stats.chi2.sf(30 + 4 * seed, 29), rel=0.1
    )
    hits, earlier = rng.randrange(8, 50), rng.randrange(40)
    fisher = stats.fisher_exact([[hits, 50 - hits], [earlier, 300 - earlier]], alternative="greater")
    assert statistics.p_more_frequent(hits, 50, earlier, 300) == pytest.approx(fisher.pvalue)


@pytest.mark.parametrize("bad", [{"window": 0}, {"partial_rate": 20.0}, {"categories": 0}])
def test_settings_out_of_range_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        MeasureSettings(**bad)
