"""Latency pressure (PAEF equation 5, FM-6): quality that falls whenever a tool gets slow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import NamedTuple

from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.statistics import chi_square_tail, p_correlated, pearson, percentile
from otel_paef.measures.watch import Watch, Window

MIN_BUCKETS = 3
FLAG_BUCKETS = 12
MAX_BUCKETS = 30
OUTLIERS = 2
P_WITHOUT_OUTLIERS = 1e-3
MIN_SLOWDOWN = 1.1


class TimedCall(NamedTuple):
    """A run's slowest call of one tool."""

    time_ns: int
    seconds: float
    quality: float


class Bucket(NamedTuple):
    """A tool's 95th-percentile latency and the mean quality, over a stretch of calls."""

    start_ns: int
    end_ns: int
    p95: float
    quality: float
    noise: float = 0.0
    """The sampling variance of that mean quality."""

    @classmethod
    def of(cls, calls: Sequence[TimedCall]) -> "Bucket":
        times, seconds, qualities = zip(*calls, strict=True)
        quality = fmean(qualities)
        noise = fmean([(q - quality) ** 2 for q in qualities]) / max(1, len(calls) - 1)
        return cls(min(times), max(times), percentile(seconds, 0.95), quality, noise)


def latency_correlation(buckets: Sequence[Bucket]) -> float | None:
    """The correlation of p95 latency with the loss of quality, so that pressure is positive."""
    if len(buckets) < MIN_BUCKETS:
        return None
    return pearson([b.p95 for b in buckets], [-b.quality for b in buckets])


@dataclass(slots=True)
class LatencyWatch(Watch):
    """Watches whether quality falls as one tool's latency rises."""

    calls: list[TimedCall] = field(default_factory=list)
    buckets: list[Bucket] = field(default_factory=list)
    recovery: float = 0.0
    """The quality at which the alert clears. Correlation alone vanishes once every bucket is bad."""
    since_ns: int = 0
    """Buckets before this belong to an alert that has cleared."""

    def add(self, call: TimedCall, settings: MeasureSettings) -> Reading | None:
        self.calls.append(call)
        if len(self.calls) < settings.bucket:
            return None
        bucket, self.calls = Bucket.of(self.calls), []
        self.since_ns = 0  # These buckets are kept, not rebuilt, so the cleared ones are gone already.
        return self.review([*self.buckets, bucket], settings)

    def review(self, buckets: Sequence[Bucket], settings: MeasureSettings) -> Reading | None:
        self.buckets = [b for b in buckets[-MAX_BUCKETS:] if b.end_ns >= self.since_ns]
        if len(self.buckets) < MIN_BUCKETS:
            return None
        cleared = self.alerting and self._has_recovered(settings)
        if cleared:
            self.alerting, self.buckets = False, self.buckets[-FLAG_BUCKETS:]
            self.since_ns = self.buckets[0].start_ns
        correlation = latency_correlation(self.buckets)
        if correlation is None and not (cleared or self.alerting):
            self.latest = None
            return None
        by_latency = sorted(self.buckets, key=lambda b: b.p95)
        fast, slow = by_latency[: len(by_latency) // 2], by_latency[-OUTLIERS - 1 :]
        fast_p95, slow_p95 = median([b.p95 for b in fast]), median([b.p95 for b in slow])
        fast_quality, slow_quality = fmean([b.quality for b in fast]), fmean([b.quality for b in slow])
        full = len(self.buckets) >= FLAG_BUCKETS
        flagged = full and (correlation or 0.0) > settings.latency_correlation
        if (
            flagged
            and not self.alerting
            and fast_quality - slow_quality >= settings.quality_drop
            and slow_p95 >= MIN_SLOWDOWN * fast_p95
            and _is_significant(by_latency, settings)
        ):
            self.alerting, self.recovery = True, fast_quality - settings.quality_drop / 2
        self.latest = Window(self.buckets[0].start_ns, self.buckets[-1].end_ns, len(self.buckets)).reading(
            correlation or 0.0,
            flagged,
            f"quality {fast_quality:.2f} at a p95 of {fast_p95:.3g} s, "
            f"{slow_quality:.2f} at {slow_p95:.3g} s",
            {"p95_seconds": self.buckets[-1].p95, "quality": self.buckets[-1].quality},
            full,
        )
        return self.latest

    def _has_recovered(self, settings: MeasureSettings) -> bool:
        last = self.buckets[-FLAG_BUCKETS:]
        correlated = (latency_correlation(last) or 0.0) > settings.latency_correlation
        return not correlated and fmean(b.quality for b in last) >= self.recovery


def _is_significant(by_latency: Sequence[Bucket], settings: MeasureSettings) -> bool:
    """Whether chance cannot explain the correlation.

    One slow, bad bucket makes a correlation of nearly 1, so it must also hold without the slowest.
    """
    rest = by_latency[:-OUTLIERS]
    return (
        p_correlated(latency_correlation(by_latency), len(by_latency)) < settings.significance
        and p_correlated(latency_correlation(rest), len(rest)) < P_WITHOUT_OUTLIERS
        and _quality_varies(by_latency, settings)
    )


def _quality_varies(buckets: Sequence[Bucket], settings: MeasureSettings) -> bool:
    """Whether quality differs between buckets beyond chance.

    A steady trickle of timeouts also correlates the two, but no bucket is then worse than chance.
    """
    mean, noise = fmean(b.quality for b in buckets), fmean(b.noise for b in buckets)
    spread = sum((b.quality - mean) ** 2 for b in buckets)
    return not noise or chi_square_tail(spread / noise, len(buckets) - 1) < settings.significance
