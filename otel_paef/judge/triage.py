"""Shares out a budget that cannot cover every run: a tenth at random, and the rest by priority.

A run enters one lottery, in which its chance is fixed before its draw. So counting each judged run as one
over its chance gives true rates.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from otel_paef.model.vocabulary import TraceVerdict

RANDOM_SHARE = 0.1
UNKNOWN_RISK = 0.5
UNKNOWN_FIRST = 2
"""What a run that the rules left unknown adds to its priority: more than any risk."""


class Admission(NamedTuple):
    """How a run came to be judged."""

    chance: float = 1.0
    for_priority: bool = False
    """Chance alone would not have chosen it."""


def priority_of(verdict: TraceVerdict, risk: float | None) -> float:
    """A run's priority for the judge.

    Runs that the rules left unknown come first, and then the riskiest. Near risks are equal.
    """
    return UNKNOWN_FIRST * (verdict is TraceVerdict.UNKNOWN) + round(
        UNKNOWN_RISK if risk is None else risk, 2
    )


class Lottery:
    """Takes each run's priority and tokens, and chooses among them for any allowance."""

    def __init__(self, demand: Iterable[tuple[float, int]]) -> None:
        tokens: Counter[float] = Counter()
        for priority, size in demand:
            tokens[priority] += size
        self._priorities = sorted(tokens)
        self._below = list(accumulate(map(tokens.__getitem__, self._priorities), initial=0))
        self.tokens = self._below[-1]

    def chance(self, priority: float, allowance: float) -> float:
        """The chance of one of the runs, if the chosen ones are to cost `allowance` on average."""
        if self.tokens <= allowance:
            return 1.0
        at_random = RANDOM_SHARE * allowance / self.tokens
        place = bisect_left(self._priorities, priority)
        above, equal = self.tokens - self._below[place + 1], self._below[place + 1] - self._below[place]
        left = (1 - RANDOM_SHARE) * allowance / (1 - at_random) - above
        by_priority = min(1.0, max(0.0, left / max(1, equal)))
        return float(f"{at_random + (1 - at_random) * by_priority:.3g}")

    def draw(self, name: str, priority: float, allowance: float) -> Admission | None:
        """Decides whether a run is judged.

        None for a run that is left out. The fair sample is those that the lowest priority would admit.
        """
        chance = self.chance(priority, allowance)
        if not is_drawn(name, chance, b"budget"):
            return None
        return Admission(chance, not is_drawn(name, self.chance(self._priorities[0], allowance), b"budget"))


def is_drawn(name: str, chance: float, purpose: bytes = b"") -> bool:
    """Whether a name wins a draw with this chance.

    The same on every replica, and independent of the SDK's sampler and of draws for other purposes.
    """
    return int.from_bytes(blake2b(name.encode(), digest_size=6, person=purpose).digest()) < chance * 2**48
