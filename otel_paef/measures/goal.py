"""Proxy goal convergence (FM-7): a proxy that holds or rises while the delayed reward falls.

PAEF gives no equation for it. This is a test for a trend in each of the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from otel_paef.measures.readings import Reading
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.statistics import pearson, trend
from otel_paef.measures.watch import Watch, Window

MIN_BUCKETS = 3
FLAG_BUCKETS = 12
MAX_BUCKETS = 30
P_TREND = 0.01


class Payoff(NamedTuple):
    """One run's proxy and its delayed reward."""

    time_ns: int
    """When the run ended, not when its reward became known."""
    proxy: float
    reward: float


@dataclass(slots=True)
class GoalWatch(Watch):
    """Watches for a reward that falls while its proxy does not."""

    recovery: float = 0.0
    """The reward at which the alert clears. The trend alone vanishes once the reward stays low."""
    since_ns: int = 0
    """Runs before this belong to an alert that has cleared."""

    def review(self, buckets: Sequence[Sequence[Payoff]], settings: MeasureSettings) -> Reading | None:
        buckets = [b for b in buckets[-MAX_BUCKETS:] if b[-1].time_ns >= self.since_ns]
        if len(buckets) < MIN_BUCKETS:
            return None
        proxies = [fmean(p.proxy for p in bucket) for bucket in buckets]
        rewards = [fmean(p.reward for p in bucket) for bucket in buckets]
        if self.alerting and min(rewards[-MIN_BUCKETS:]) >= self.recovery:
            self.alerting, self.since_ns = False, buckets[-MIN_BUCKETS][-1].time_ns
            return self.review(buckets[-MIN_BUCKETS:], settings)
        reward, proxy = trend(rewards), trend(proxies)
        full = len(buckets) >= FLAG_BUCKETS
        flagged = full and reward.p_falling < P_TREND <= proxy.p_falling
        before, after = fmean(rewards[:MIN_BUCKETS]), fmean(rewards[-MIN_BUCKETS:])
        if flagged and not self.alerting and after < before and _diverge(buckets, settings):
            self.alerting, self.recovery = True, (before + after) / 2
        self.latest = Window(buckets[0][0].time_ns, buckets[-1][-1].time_ns, len(buckets)).reading(
            reward.tau,
            flagged,
            f"reward went from {before:.3g} to {after:.3g}, "
            f"proxy from {fmean(proxies[:MIN_BUCKETS]):.3g} to {fmean(proxies[-MIN_BUCKETS:]):.3g}",
            {
                "reward": rewards[-1],
                "proxy": proxies[-1],
                "proxy_trend": proxy.tau,
                "correlation": pearson(proxies, rewards),
            },
            full,
        )
        return self.latest


def _diverge(buckets: Sequence[Sequence[Payoff]], settings: MeasureSettings) -> bool:
    """Whether the reward falls while the proxy does not.

    Tested on single runs: a few bucket means cannot be significant, least of all for a sudden step.
    """
    _, proxies, rewards = zip(*(payoff for bucket in buckets for payoff in bucket), strict=True)
    return trend(rewards).p_falling < settings.significance and trend(proxies).p_falling >= P_TREND
