"""The few statistics that the measures need.

They run inside the sidecar, where importing scipy.stats would double the idle memory.
The tests compare each with scipy.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Sequence
from math import atanh, cbrt, ceil, erfc, exp, lgamma, sqrt
from statistics import correlation
from typing import NamedTuple


class Trend(NamedTuple):
    """Kendall's tau against time, and the one-sided p-value of a fall."""

    tau: float
    p_falling: float


def percentile(values: Sequence[float], share: float) -> float:
    """The percentile, by nearest rank."""
    return sorted(values)[ceil(share * len(values)) - 1]


def pearson(xs: Sequence[float], ys: Sequence[float]) -> float | None:
    """Pearson's correlation. None when either series is constant, to within rounding."""
    if len(xs) < 2 or any(max(s) - min(s) <= 1e-12 * max(1.0, abs(s[0])) for s in (xs, ys)):
        return None
    return max(-1.0, min(1.0, correlation(xs, ys)))


def spearman(xs: Sequence[float], ys: Sequence[float]) -> float | None:
    return pearson(_ranks(xs), _ranks(ys))


def _ranks(values: Sequence[float]) -> list[float]:
    ordered = sorted(values)
    return [(bisect_left(ordered, v) + bisect_right(ordered, v)) / 2 for v in values]


def normal_tail(z: float) -> float:
    return erfc(z / sqrt(2)) / 2


def chi_square_tail(value: float, degrees: int) -> float:
    """The upper tail of the chi-square distribution, by the Wilson-Hilferty approximation."""
    variance = 2 / (9 * degrees)
    return normal_tail((cbrt(value / degrees) - 1 + variance) / sqrt(variance))


def p_correlated(r: float | None, count: int) -> float:
    """The one-sided p-value of a positive correlation, by Fisher's transformation."""
    if r is None or r <= 0 or count < 4:
        return 1.0
    return normal_tail(atanh(min(r, 1 - 1e-12)) * sqrt(count - 3))


def trend(values: Sequence[float]) -> Trend:
    """Kendall's tau-b against time, with the one-sided Mann-Kendall test. A constant has no trend."""
    count, rises, earlier = len(values), 0, list[float]()
    for value in values:
        rises += bisect_left(earlier, value) - (len(earlier) - bisect_right(earlier, value))
        insort(earlier, value)
    ties = Counter(values).values()
    if len(ties) < 2:
        return Trend(0.0, 1.0)
    pairs = count * (count - 1) / 2
    untied = pairs - sum(t * (t - 1) / 2 for t in ties)
    variance = (count * (count - 1) * (2 * count + 5) - sum(t * (t - 1) * (2 * t + 5) for t in ties)) / 18
    return Trend(rises / sqrt(pairs * untied), normal_tail(-rises / sqrt(variance)))


def p_more_frequent(hits: int, total: int, earlier_hits: int, earlier_total: int) -> float:
    """Fisher's exact test, one-sided: are hits more frequent now than they were earlier?"""
    if hits * earlier_total <= earlier_hits * total:
        return 1.0
    all_hits, everything = hits + earlier_hits, total + earlier_total
    misses = everything - all_hits
    term = exp(
        _log_choose(all_hits, hits) + _log_choose(misses, total - hits) - _log_choose(everything, total)
    )
    tail = term
    for k in range(hits, min(total, all_hits)):
        term *= (all_hits - k) * (total - k) / ((k + 1) * (misses - total + k + 1))
        tail += term
        if term <= 1e-9 * tail:
            break
    return tail


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
