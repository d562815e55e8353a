"""Counts of runs by their own time, in bounded memory, whatever the order in which they arrive."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from otel_paef.model.checks import read_checks

EXACT = 160
"""How many of the latest times are always told apart."""
_RESOLUTION = 16
"""An older stretch holds at most this part of the runs that came after it."""
_MAX_STRETCHES = 640
_MAX_CHECK_SETS = 16
END_OF_TIME = 2**64


@dataclass(slots=True)
class RunsOverTime:
    """Runs in stretches of time, which grow longer with age."""

    runs: int = 0
    starts: list[int] = field(default_factory=list)
    """The time of each stretch's first run."""
    before: list[int] = field(default_factory=list)
    """The runs before each stretch."""

    def add(self, time_ns: int) -> None:
        after = bisect_right(self.starts, time_ns)
        if not (after and self._may_hold(after - 1, time_ns)):
            self.before.insert(after, self._before(after))
            self.starts.insert(after, time_ns)
            after += 1
        self._shift(after, 1)
        if len(self.starts) > _MAX_STRETCHES:
            self._thin()

    def remove(self, time_ns: int) -> None:
        after = bisect_right(self.starts, time_ns)
        if after:
            self._shift(after, -1)
            if not self._size(after - 1):
                del self.starts[after - 1], self.before[after - 1]

    def between(self, first_ns: int, last_ns: int = END_OF_TIME) -> int:
        """The count of runs between two times.

        Both ends are included. A stretch that an end falls in counts whole, so this is never too low.
        """
        start = bisect_right(self.starts, first_ns)
        if start and self._may_hold(start - 1, first_ns):
            start -= 1
        return max(0, self._before(bisect_right(self.starts, last_ns)) - self._before(start))

    def until(self, time_ns: int) -> int:
        """The runs of the stretches that began by then."""
        return self._before(bisect_right(self.starts, time_ns))

    def since(self, time_ns: int) -> "RunsOverTime":
        start = bisect_left(self.starts, time_ns)
        dropped = self._before(start)
        return RunsOverTime(
            self.runs - dropped, self.starts[start:], [n - dropped for n in self.before[start:]]
        )

    def _before(self, stretch: int) -> int:
        return self.before[stretch] if stretch < len(self.before) else self.runs

    def _size(self, stretch: int) -> int:
        return self._before(stretch + 1) - self.before[stretch]

    def _may_hold(self, stretch: int, time_ns: int) -> bool:
        """Whether a stretch that began by then may have runs that late. The last one is a single moment."""
        return self.starts[stretch] == time_ns or (stretch + 1 < len(self.starts) and self._size(stretch) > 1)

    def _shift(self, first: int, change: int) -> None:
        self.runs += change
        if first < len(self.before):
            self.before[first:] = [runs + change for runs in self.before[first:]]

    def _thin(self) -> None:
        old, kept = len(self.starts) - EXACT, [0]
        for stretch in range(1, old):
            end = self.before[stretch + 1]
            if (end - self.before[kept[-1]]) * _RESOLUTION > self.runs - end:
                kept.append(stretch)
        self.starts[:old] = [self.starts[stretch] for stretch in kept]
        self.before[:old] = [self.before[stretch] for stretch in kept]


@dataclass(slots=True)
class Traffic:
    """The runs of an agent, or of one of its releases or models, by the checks that looked at them."""

    first_ns: int = END_OF_TIME
    last_ns: int = 0
    timelines: dict[str, RunsOverTime] = field(default_factory=dict)
    failed: Counter[str] = field(default_factory=Counter)
    """For each watched rate, the failures since its baseline began."""
    runs_seen: int = 0
    failures_seen: Counter[str] = field(default_factory=Counter)
    """By group. These counts and `runs_seen` only grow, and feed the metrics."""

    def add(self, checks: str, time_ns: int) -> None:
        if checks not in self.timelines:
            if len(self.timelines) >= _MAX_CHECK_SETS:
                del self.timelines[min(self.timelines, key=lambda other: self.timelines[other].starts[-1:])]
            self.timelines[checks] = RunsOverTime()
        self.timelines[checks].add(time_ns)
        self.first_ns, self.last_ns = min(self.first_ns, time_ns), max(self.last_ns, time_ns)

    def remove(self, checks: str, time_ns: int) -> None:
        if checks in self.timelines:
            self.timelines[checks].remove(time_ns)

    def is_new(self, checks: str) -> bool:
        """Whether there are runs, and one of these checks has looked at none of them."""
        if checks in self.timelines or not self.timelines:
            return False
        return bool(each_check(checks).difference(*map(each_check, self.timelines)))

    def between(self, check: str, first_ns: int, last_ns: int = END_OF_TIME) -> int:
        """The runs that a check, written `name@version`, looked at."""
        return sum(timeline.between(first_ns, last_ns) for timeline in self._seen_by(check))

    def until(self, check: str, time_ns: int) -> int:
        return sum(timeline.until(time_ns) for timeline in self._seen_by(check))

    def _seen_by(self, check: str) -> Iterator[RunsOverTime]:
        return (timeline for checks, timeline in self.timelines.items() if check in each_check(checks))


@lru_cache(maxsize=1024)
def each_check(checks: str) -> frozenset[str]:
    """The checks that looked at these runs, each as `name@version`."""
    return frozenset(f"{name}@{version}" for name, version in read_checks(checks).items())
