"""Fits one agent's threshold to its labels, and keeps it only if it wins on labels that it has not seen."""

from bisect import bisect_right
from collections.abc import Sequence
from math import comb
from typing import NamedTuple

from otel_paef.judge.corrections import Correction

FEWEST_OF_EACH = 10
"""Bad runs, and good ones, below which no threshold is fitted."""
_FOLDS = 5
_LUCK = 0.05
_CANDIDATES = tuple(percent / 100 for percent in range(30, 100, 5))
"""Below these the judge names no problem, and has mostly seen none."""


class FittedThreshold(NamedTuple):
    """A threshold that beat the configured one."""

    threshold: float
    instead_of: float
    labels: int
    wrong_before: int
    """Verdicts on those labels' runs, under `instead_of`."""
    wrong_after: int
    """Likewise, each under a threshold that was fitted without its label."""


class _Run(NamedTuple):
    is_bad: bool
    chance: float


def fit_threshold(corrections: Sequence[Correction], reader: str, now: float) -> FittedThreshold | None:
    """Fits a threshold to the runs on which this reader's chance decided."""
    runs = [
        _Run(each.is_bad, each.chance)
        for each in sorted(corrections, key=lambda each: (each.is_bad, each.trace_id))
        if each.chance is not None and each.reader == reader and not each.by_rule
    ]
    bad = sum(run.is_bad for run in runs)
    if min(bad, len(runs) - bad) < FEWEST_OF_EACH or (fitted := _best(runs, now)) == now:
        return None
    folds = [_best([r for n, r in enumerate(runs) if n % _FOLDS != fold], now) for fold in range(_FOLDS)]
    before = {n for n, run in enumerate(runs) if (run.chance > now) != run.is_bad}
    after = {n for n, run in enumerate(runs) if (run.chance > folds[n % _FOLDS]) != run.is_bad}
    # People label the judge's mistakes most. On those alone, failing or passing every run would win.
    missed = sum(runs[n].is_bad for n in after)
    if 2 * missed >= bad or 2 * (len(after) - missed) >= len(runs) - bad:
        return None
    if _by_luck(len(before - after), len(after - before)) > _LUCK:
        return None
    return FittedThreshold(fitted, now, len(runs), len(before), len(after))


def _best(runs: Sequence[_Run], now: float) -> float:
    """The threshold with the fewest wrong verdicts; of equals, the nearest to the present one."""
    good, bad = (sorted(run.chance for run in runs if run.is_bad is kind) for kind in (False, True))

    def wrong(threshold: float) -> int:
        return bisect_right(bad, threshold) + len(good) - bisect_right(good, threshold)

    return min((now, *_CANDIDATES), key=lambda threshold: (wrong(threshold), abs(threshold - now)))


def _by_luck(mended: int, spoiled: int) -> float:
    """A one-sided sign test. It runs in `serve`, which does not load scipy for it."""
    changed = mended + spoiled
    return sum(comb(changed, count) for count in range(mended, changed + 1)) / (1 << changed)
