"""Distribution health (PAEF equations 7 to 10, FM-3): outputs that narrow to a few patterns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import log, sqrt
from typing import NamedTuple

from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.statistics import normal_tail
from otel_paef.measures.watch import Watch, Window

MAX_LABELS = 200
BASELINE_WINDOWS = 100
SUSPICIOUS = 1e-3
CALM_WINDOWS = 2


class Health(NamedTuple):
    """How varied a window's outputs are."""

    entropy: float
    diversity: float
    repeat_rate: float

    @property
    def score(self) -> float:
        return (self.entropy + self.diversity + 1 - self.repeat_rate) / 3


def health(labels: Sequence[str], categories: int, repeat_window: int) -> Health:
    counts, last = Counter(labels), labels[-repeat_window:]
    nats, _ = _entropy(counts.values())
    return Health(
        _normalise(nats, max(categories, len(counts))),
        len(counts) / len(labels),
        max(Counter(last).values()) / len(last),
    )


def _normalise(nats: float, categories: int) -> float:
    return min(1.0, nats / log(categories)) if categories > 1 else 0.0


def _entropy(label_counts: Iterable[int]) -> tuple[float, float]:
    """A window's entropy in nats, and its sampling variance to second order."""
    counts = list(label_counts)
    size = sum(counts)
    nats = sum(count / size * log(size / count) for count in counts)
    squares = sum(count / size * log(size / count) ** 2 for count in counts)
    return nats, max(0.0, squares - nats**2) / size + len(counts) / (2 * size**2)


@dataclass(slots=True)
class Baseline:
    """Means over healthy windows. They have the size of the window under test, and so its bias."""

    size: int = 0
    windows: int = 0
    nats: float = 0.0
    variance: float = 0.0
    distinct: float = 0.0
    labels: set[str] = field(default_factory=set)

    def learn(self, counts: Counter[str]) -> None:
        nats, variance = _entropy(counts.values())
        self.windows = min(self.windows + 1, BASELINE_WINDOWS)
        self.nats += (nats - self.nats) / self.windows
        self.variance += (variance - self.variance) / self.windows
        self.distinct += (len(counts) - self.distinct) / self.windows
        self.labels.update(
            [name for name in counts if name not in self.labels][: MAX_LABELS - len(self.labels)]
        )

    def p_lower(self, nats: float, variance: float, windows: int) -> float:
        """The chance that this many healthy windows have so low a mean entropy."""
        spread = sqrt(max(variance, self.variance) * (1 / windows + 1 / self.windows))
        return normal_tail((self.nats - nats) / spread)


@dataclass(slots=True)
class DistributionWatch(Watch):
    """Watches the variety of outputs against a learned baseline."""

    window: Window = field(default_factory=Window)
    labels: list[str] = field(default_factory=list)
    baseline: Baseline = field(default_factory=Baseline)
    breaches: int = 0
    breach_nats: float = 0.0
    calm: int = 0

    def add(
        self, time_ns: int, label: str, declared: int | None, settings: MeasureSettings
    ) -> Reading | None:
        self.window.extend(time_ns)
        self.labels.append(label)
        if len(self.labels) < settings.distribution_window:
            return None
        if self.baseline.size != settings.distribution_window:
            self.baseline, self.alerting = Baseline(settings.distribution_window), False
            del self.labels[: -settings.distribution_window]
        counts = Counter(self.labels)
        categories = max(declared or len(self.baseline.labels | counts.keys()), len(counts))
        self.latest = self._read(len(counts), categories, settings)
        self._judge(counts, self.latest.flagged, settings)
        self.window, self.labels = Window(), []
        return self.latest

    def is_learning(self, settings: MeasureSettings) -> bool:
        return self.latest is None or "baseline_entropy" not in self.latest.values

    def _read(self, distinct: int, categories: int, settings: MeasureSettings) -> Reading:
        now = health(self.labels, categories, settings.repeat_window)
        values: dict[str, float | None] = dict(now._asdict())
        detail, flagged = f"{distinct} distinct in {len(self.labels)} runs, entropy {now.entropy:.2f}", False
        if self.baseline.windows:
            usual = _normalise(self.baseline.nats, categories)
            flagged = (
                distinct <= settings.diversity_ratio * self.baseline.distinct
                or usual - now.entropy >= settings.entropy_drop
            )
            values["baseline_entropy"] = usual
            values["baseline_diversity"] = self.baseline.distinct / len(self.labels)
            detail += f"; usually {self.baseline.distinct:.0f} and {usual:.2f}"
        return self.window.reading(now.score, flagged, detail, values)

    def _judge(self, counts: Counter[str], flagged: bool, settings: MeasureSettings) -> None:
        nats, variance = _entropy(counts.values())
        if flagged:
            self.calm, self.breaches, self.breach_nats = 0, self.breaches + 1, self.breach_nats + nats
            p = self.baseline.p_lower(self.breach_nats / self.breaches, variance, self.breaches)
            self.alerting |= p < settings.significance
            return
        self.calm, self.breaches, self.breach_nats = self.calm + 1, 0, 0.0
        if self.alerting:
            self.alerting = self.calm < CALM_WINDOWS
        # A slow collapse would drag the baseline down with it, were every unflagged window learned.
        elif not self.baseline.windows or self.baseline.p_lower(nats, variance, 1) >= SUSPICIOUS:
            self.baseline.learn(counts)
