"""Failure rates with 95% intervals, where the judge has read only some of the runs.

A judged run stands for as many runs as one over its chance of being judged. The unjudged runs that no rule
failed are counted, and the share of them that the judge would have failed is estimated from that sample.
"""

from collections.abc import Iterable
from math import hypot, sqrt
from operator import add
from typing import NamedTuple

_Z = 1.959964


class Rate(NamedTuple):
    """A share of runs, with its 95% interval."""

    value: float
    low: float
    high: float


class Sample(NamedTuple):
    """Sums over the judged runs that no rule failed, and that stand for unjudged ones."""

    runs: int = 0
    weights: float = 0.0
    squared_weights: float = 0.0
    failed: int = 0
    failed_weights: float = 0.0
    at_random: int = 0
    """How many of them were chosen by chance alone, and not for their risk."""

    @classmethod
    def of(cls, weight: float, failed: bool, at_random: bool = True) -> "Sample":
        return cls(1, weight, weight**2, int(failed), weight * failed, int(at_random))

    def plus(self, other: "Sample") -> "Sample":
        return Sample._make(map(add, self, other))


class Counts(NamedTuple):
    """All that a failure rate needs to know of some runs."""

    runs: int = 0
    failed: int = 0
    judged: int = 0
    unjudged: int = 0
    """The runs that did not fail, and that the judge might have failed had it read them."""
    sample: Sample = Sample()

    def plus(self, other: "Counts") -> "Counts":
        return Counts(
            self.runs + other.runs,
            self.failed + other.failed,
            self.judged + other.judged,
            self.unjudged + other.unjudged,
            self.sample.plus(other.sample),
        )


def wilson(share: float, runs: float) -> Rate:
    """Wilson's interval for a share of so many runs. For weighted runs, give their effective number."""
    centre = (share * runs + _Z**2 / 2) / (runs + _Z**2)
    spread = _Z * sqrt(max(0.0, share * (1 - share)) * runs + _Z**2 / 4) / (runs + _Z**2)
    return Rate(
        share,
        max(0.0, centre - spread) if share > 0 else 0.0,
        min(1.0, centre + spread) if share < 1 else 1.0,
    )


def weighted_rate(failed_weights: float, weights: float, squared_weights: float) -> Rate:
    """Hájek's estimate of a share from sums of weights, with Kish's effective number of runs."""
    return wilson(min(1.0, max(0.0, failed_weights / weights)), weights**2 / squared_weights)


def failure_rate(agents: Iterable[Counts]) -> Rate | None:
    """The share of runs that fail, had the judge read them all. None with no runs.

    Takes each agent's counts apart, since one agent's judged runs say nothing about another's. An agent
    with no judged run counts by its rules alone.
    """
    runs, failed, below, above = 0, 0.0, 0.0, 0.0
    for counts in agents:
        runs, failed = runs + counts.runs, failed + counts.failed
        if counts.unjudged and counts.sample.runs:
            missed = _missed(counts.sample, counts.unjudged)
            failed += counts.unjudged * missed.value
            # The sample's own failures are counted too, and err in the same direction.
            reach = sqrt(counts.unjudged * (counts.unjudged + counts.sample.at_random))
            below = hypot(below, reach * (missed.value - missed.low))
            above = hypot(above, reach * (missed.high - missed.value))
    if not runs:
        return None
    # The two uncertainties are joined by Zou's method of variance estimates recovery.
    value, low, high = wilson(failed / runs, runs)
    low, high = value - hypot(value - low, below / runs), value + hypot(high - value, above / runs)
    return Rate(value, max(0.0, low), min(1.0, high))


def _missed(sample: Sample, unjudged: int) -> Rate:
    """The share of the unjudged runs that the judge would have failed.

    A run of weight w stands for w - 1 others. Where more went unjudged than that explains, as in an outage
    or before the judge was turned on, all weights grow alike until it does.
    """
    scale = max(1.0, (unjudged + sample.runs) / sample.weights)
    weights = scale * sample.weights - sample.runs
    squared_weights = scale**2 * sample.squared_weights - 2 * scale * sample.weights + sample.runs
    # Until a few runs of low risk have been drawn, the risky ones would pass for a large and fair sample.
    squared_weights = max(squared_weights, weights**2 / max(1, sample.at_random))
    return weighted_rate(scale * sample.failed_weights - sample.failed, weights, squared_weights)
