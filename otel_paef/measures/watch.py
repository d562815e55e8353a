"""Turns a measure's windows into alerts.

A threshold judges one window, and on a long healthy stream some window crosses it by chance. So a
window is *flagged* by the threshold alone, and an *alert* also needs the breach to be significant.
Watches are plain dataclasses, so that the history can store them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.statistics import p_more_frequent

RECENT_WINDOWS = 6
CALM_WINDOWS = 3
CALM_SHARE_OF_LIMIT = 0.8
CERTAIN = 10_000
"""The size of the imagined sample that stands for a rate known exactly."""


@dataclass(slots=True)
class Window:
    """The time span and the size of the window that is being filled."""

    start_ns: int = 0
    end_ns: int = 0
    size: int = 0

    def extend(self, time_ns: int) -> None:
        if time_ns < self.start_ns or not self.size:
            self.start_ns = time_ns
        if time_ns > self.end_ns:
            self.end_ns = time_ns
        self.size += 1

    def reading(
        self, score: float, flagged: bool, detail: str, values: dict[str, float | None], full: bool = True
    ) -> Reading:
        measured = {name: value for name, value in values.items() if value is not None}
        return Reading(
            self.start_ns, self.end_ns, self.size, score, flagged and full, detail, measured, not full
        )


@dataclass(slots=True)
class Watch:
    """One measure of one subject: its latest reading, and whether its alert is up."""

    latest: Reading | None = None
    alerting: bool = False

    def current(self, settings: MeasureSettings) -> Reading | None:
        """The latest full window, or failing that whatever can be said so far."""
        return self.latest

    def is_learning(self, settings: MeasureSettings) -> bool:
        """Whether it has seen too little to call anything healthy."""
        return self.latest is None or self.latest.provisional


@dataclass(slots=True)
class WindowedRate:
    """How often something happens: in the recent windows one by one, and pooled before them."""

    hits: int = 0
    total: int = 0
    recent: list[tuple[int, int, bool]] = field(default_factory=list)
    """Hits, total, and whether the window may join the baseline."""

    def add(self, hits: int, total: int) -> None:
        """Adds a window.

        Windows reach the baseline late, so the start of a fault does not become the norm.
        """
        self.recent.append((hits, total, True))
        if len(self.recent) > RECENT_WINDOWS:
            hits, total, healthy = self.recent.pop(0)
            if healthy:
                self.hits += hits
                self.total += total

    def disown(self, windows: int = 1) -> None:
        """Keeps the last windows out of the baseline."""
        self.recent[-windows:] = [(hits, total, False) for hits, total, _ in self.recent[-windows:]]

    def baseline(self, skip: int = 0) -> tuple[int, int]:
        """Hits and total of all healthy windows but the last `skip`."""
        hits, total = _pool([w for w in self.recent[: len(self.recent) - skip] if w[2]])
        return self.hits + hits, self.total + total

    def rise(self) -> tuple[float, int]:
        """The p-value of the likeliest recent rise, and how many windows ago it began."""
        return min(
            (p_more_frequent(*_pool(self.recent[-windows:]), *self.baseline(windows)), windows)
            for windows in range(1, len(self.recent) + 1)
        )


@dataclass(slots=True)
class RateWatch(Watch):
    """Alerts on a share that should stay under a limit."""

    rate: WindowedRate = field(default_factory=WindowedRate)
    breaches: int = 0
    """Consecutive windows over the limit."""

    def judge(
        self, hits: int, total: int, limit: float, settings: MeasureSettings, absolute: bool = True
    ) -> bool:
        """Takes a full window, and says whether the alert should be up.

        With `absolute`, a share that has always been too high counts. Otherwise only a rise does.
        """
        self.rate.add(hits, total)
        breach = hits / total > limit
        self.breaches = self.breaches + 1 if breach else 0
        if self.alerting:
            self.rate.disown()
            return not self._is_calm(limit, absolute)
        if not breach:
            return False
        p, windows = self.rate.rise()
        significant = p < settings.significance or (absolute and self._is_far_over(limit, settings))
        if significant or absolute:
            self.rate.disown(windows if significant else 1)
        return significant

    def _is_far_over(self, limit: float, settings: MeasureSettings) -> bool:
        hits, total = _pool(self.rate.recent[-self.breaches :])
        p = p_more_frequent(hits, total, round(limit * CERTAIN), CERTAIN)
        return p < settings.significance or self.breaches >= settings.sustained_windows

    def _is_calm(self, limit: float, absolute: bool) -> bool:
        hits, total = _pool(self.rate.recent[-CALM_WINDOWS:])
        usual_hits, usual_total = self.rate.baseline()
        usual = usual_hits / usual_total if usual_total and not absolute else 0.0
        return hits / total <= max(CALM_SHARE_OF_LIMIT * limit, usual)


@dataclass(slots=True)
class ScoreWatch(RateWatch):
    """A window of scores of which some are marked as bad."""

    window: Window = field(default_factory=Window)
    scores: float = 0.0
    marked: int = 0

    def _count(self, time_ns: int, score: float, marked: bool) -> None:
        self.window.extend(time_ns)
        self.scores += score
        self.marked += marked

    def forget_baseline(self) -> None:
        """Forgets the baseline. An alert that is up keeps what it needs to clear."""
        if not self.alerting:
            self.rate, self.window, self.scores, self.marked = WindowedRate(), Window(), 0.0, 0

    def _close(
        self, reading: Reading, limit: float, settings: MeasureSettings, absolute: bool = True
    ) -> Reading:
        self.alerting = self.judge(self.marked, self.window.size, limit, settings, absolute)
        self.latest, self.window, self.scores, self.marked = reading, Window(), 0.0, 0
        return reading

    def _read(self, settings: MeasureSettings) -> Reading:
        raise NotImplementedError

    def current(self, settings: MeasureSettings) -> Reading | None:
        return self.latest or (self._read(settings) if self.window.size else None)


def _pool(windows: Sequence[tuple[int, int, bool]]) -> tuple[int, int]:
    """The windows' hits and totals, summed."""
    all_hits = all_totals = 0
    for hits, total, _ in windows:
        all_hits += hits
        all_totals += total
    return all_hits, all_totals
