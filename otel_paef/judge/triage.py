"""Shares out a budget that cannot cover every run: a tenth at random, and the rest to the riskiest.

A run cannot wait for the ones after it, so it is ranked among the runs of the last hour.
"""

import time
from collections import Counter
from collections.abc import Callable
from hashlib import blake2b

RANDOM_SHARE = 0.1
UNKNOWN_RISK = 0.5
_LEVELS = 200
_SPENDABLE_SHARE = 0.97
"""Traffic varies, and a run that meets the budget's hard limit is turned away whatever its risk."""


class Triage:
    """Sizes are the estimated tokens of a run's prompts. What they really cost is learned from `paid`."""

    def __init__(self, tokens_per_hour: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit = tokens_per_hour
        self._clock = clock
        self._by_minute: dict[int, Counter[int]] = {}
        self._by_level = Counter[int]()
        """The last hour's demand, by level of risk."""
        self._tokens_per_size = 1.0
        self._size_paid_for = 0

    def expect(self, risk: float | None, size: int) -> None:
        """Adds a run to the demand."""
        minute = int(self._clock() // 60)
        for old in [old for old in self._by_minute if old < minute - 60]:
            self._by_level -= self._by_minute.pop(old)
        self._by_minute.setdefault(minute, Counter())[_level(risk)] += size
        self._by_level[_level(risk)] += size

    def paid(self, size: int, tokens_so_far: int) -> None:
        """Takes a judged run's size, and all tokens that the judge has used."""
        self._size_paid_for += size
        self._tokens_per_size = max(1, tokens_so_far) / max(1, self._size_paid_for)

    def inclusion(self, risk: float | None) -> float | None:
        """A run's chance of being judged. None while the budget covers every run."""
        demand, affordable = self._by_level.total(), self._limit / self._tokens_per_size
        if not self._limit or demand <= affordable:
            return None
        affordable *= _SPENDABLE_SHARE
        at_random = RANDOM_SHARE * affordable / demand
        level = _level(risk)
        riskier = sum(size for other, size in self._by_level.items() if other > level)
        left = (1 - RANDOM_SHARE) * affordable / (1 - at_random) - riskier
        by_risk = min(1.0, max(0.0, left / max(1, self._by_level[level])))
        return float(f"{at_random + (1 - at_random) * by_risk:.3g}")


def is_admitted(trace_id: str, inclusion: float | None) -> bool:
    """A run that is admitted at one inclusion is admitted at every higher one."""
    return inclusion is None or is_drawn(trace_id, inclusion, b"budget")


def is_drawn(trace_id: str, chance: float, purpose: bytes = b"") -> bool:
    """The same on every replica, and independent of the SDK's sampler and of draws for other purposes."""
    return int.from_bytes(blake2b(trace_id.encode(), digest_size=6, person=purpose).digest()) < chance * 2**48


def _level(risk: float | None) -> int:
    return round((UNKNOWN_RISK if risk is None else risk) * _LEVELS)
