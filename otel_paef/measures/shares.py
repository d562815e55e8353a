"""How many of some runs failed, and whether chance explains a difference between two such counts."""

from math import sqrt
from typing import NamedTuple

from otel_paef.measures.statistics import p_more_frequent

STOPPED = 1e-3


class Share(NamedTuple):
    """A count of failed runs, out of a count of runs."""

    failed: int
    runs: int

    @property
    def rate(self) -> float:
        return self.failed / self.runs if self.runs else 0.0

    def plus(self, other: "Share") -> "Share":
        return Share(self.failed + other.failed, self.runs + other.runs)

    def without(self, part: "Share") -> "Share":
        return Share(self.failed - part.failed, self.runs - part.runs)

    def p_above(self, other: "Share") -> float:
        """The chance of so much higher a share, were the two rates the same."""
        if not (0 <= self.failed <= self.runs and 0 <= other.failed <= other.runs):
            return 1.0
        return p_more_frequent(*self, *other)

    def lowest_likely_rate(self) -> float:
        """The lower end of Wilson's interval, at two standard errors."""
        spread = 2 * sqrt(self.failed * (1 - self.rate) + 1)
        return (self.failed + 2 - spread) / (self.runs + 4)

    def has_stopped(self, runs_since: int, significance: float = STOPPED) -> bool:
        """Whether chance cannot explain that none of so many later runs failed."""
        return self.p_above(Share(0, runs_since)) < significance
