"""The gate's tests. Higher values are better throughout, and the same input always gives the same result."""

from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np

RESAMPLES = 10_000
MIN_HISTORY = 5
ROUNDING = 1e-9
_BLOCK = 1_000_000  # numbers drawn at once, which bounds memory on large suites

Trials = tuple[Sequence[float], Sequence[float]]
"""One case's values in the baseline and in the candidate."""


def bootstrap_p(differences: Sequence[float]) -> float:
    """The share of resamples of the per-case differences whose mean is not negative."""
    # Unlike scipy's bootstrap, drawing counts of the distinct values does not depend on the cases' order.
    values, counts = np.unique(np.round(differences, 12), return_counts=True)
    random = np.random.default_rng(0)
    not_worse = 0
    for size in _blocks(len(values)):
        sums = random.multinomial(len(differences), counts / len(differences), size) @ values
        not_worse += int(np.count_nonzero(sums >= -ROUNDING))
    return not_worse / RESAMPLES


def permutation_p(cases: Sequence[Trials]) -> float:
    """How often dealing each case's trials to the two builds at random makes the candidate look as bad.

    The bootstrap is far too sure when few cases differ: it gives two worse cases out of two p = 0, though
    a coin does that one time in four. Ties count half (the mid-p rule). scipy's permutation test cannot
    keep each trial within its case.
    """
    random = np.random.default_rng(0)
    observed = 0.0
    dealt = np.zeros(RESAMPLES)
    for before, after in cases:
        pool = np.sort([*before, *after])
        if pool[0] == pool[-1]:
            continue
        # The difference of means rises with the candidate's sum, at this rate.
        weight = 1 / len(before) + 1 / len(after)
        observed += weight * sum(after)
        if len(after) == 1:
            dealt += weight * random.choice(pool, RESAMPLES)
        else:
            hands = (random.permuted(np.tile(pool, (size, 1)), axis=1) for size in _blocks(len(pool)))
            dealt += weight * np.concatenate([hand[:, : len(after)].sum(axis=1) for hand in hands])
    ties = np.abs(dealt - observed) <= ROUNDING * len(cases)
    return float(np.mean(np.where(ties, 0.5, dealt < observed)))


def history_limit(earlier: Sequence[float]) -> float | None:
    """Two sample standard deviations under the mean of earlier builds, once there are enough of them."""
    return fmean(earlier) - 2 * stdev(earlier) if len(earlier) >= MIN_HISTORY else None


def fewest_passes(runs: int, pass_rate: float, chance: float) -> int:
    """The count that an agent with this pass rate falls short of with at most this chance."""
    from scipy.stats import binom  # slow to import, and most commands never get here

    return int(np.count_nonzero(binom.cdf(range(runs), runs, pass_rate) <= chance))


def _blocks(width: int) -> list[int]:
    rows = max(1, _BLOCK // width)
    return [min(rows, RESAMPLES - done) for done in range(0, RESAMPLES, rows)]
