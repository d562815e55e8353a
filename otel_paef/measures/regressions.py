"""Watches the rate of each group in one agent's runs, and says when an alert rises or clears.

A group's rate is over the runs that its check looked at. Runs count at their own time, so one that comes
late, or is corrected, changes the past and not the present. Times only order the runs: every window is a
number of runs, so that quiet nights change nothing. A muted group is watched like any other, in silence.
"""

from bisect import insort
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from otel_paef.common.times import DAY_NS
from otel_paef.measures.occasions import EVERY_RUN, GroupFailure, Occasion
from otel_paef.measures.readings import Reading, Regression
from otel_paef.measures.rises import NO_RUNS, STILL_HIGH, Episode, GroupRate, Mark, reading_of
from otel_paef.measures.shares import Share
from otel_paef.measures.timeline import Traffic, each_check
from otel_paef.model.finding import JUDGE
from otel_paef.model.fingerprints import STANDARD_RULES

MAX_GROUPS = 50
MAX_VARIANTS = 8
"""How many of the latest releases, and of the latest models, are told apart."""
_RESTART = 1e-6
"""A gap becomes the baseline only at this p-value. A lucky one would make the usual rate look like a rise."""
_MARKS = 16
_STEP = 4
_GONE_RUNS = 200
"""A release or a rule that is absent from this many runs in a row is no longer in use."""
_WEEK_NS = 7 * DAY_NS
_JUDGE_GONE_NS = DAY_NS
"""The judge must also be absent for this long, since it has outages and a budget."""


class RegressionUpdate(NamedTuple):
    """The rise or the clearing of an alert, with its reading."""

    raised: bool
    regression: Regression
    reading: Reading


class Policy(NamedTuple):
    """When a rise alerts, and when it may clear."""

    significance: float
    muted: frozenset[str] = frozenset()
    patience: float = 0.0
    """The seconds that it takes to learn that a run is unfinished."""


@dataclass(slots=True)
class RegressionWatch:
    """The groups of one agent, and the runs that they are measured against."""

    traffic: Traffic = field(default_factory=Traffic)
    releases: dict[str, Traffic] = field(default_factory=dict)
    models: dict[str, Traffic] = field(default_factory=dict)
    rates: dict[str, GroupRate] = field(default_factory=dict)
    known_since_ns: int = 0
    """No group that has been forgotten has failed since this time."""
    inherited_runs: int = 0
    """Runs that were watched before history format 3, in which the standard rules found no other group."""
    tie: tuple[int, int] = (-1, 0)
    """The time of the run that came last, and how many just before it had the same."""

    def add(self, run: Occasion, policy: Policy, earlier: Occasion | None = None) -> list[RegressionUpdate]:
        """Counts a run, in place of its `earlier` evaluation if it had one."""
        updates: list[RegressionUpdate] = []
        checks, failures = run.checks, run.failures
        if earlier:
            if (earlier.time_ns, earlier.release, earlier.model) == (run.time_ns, run.release, run.model):
                checks, failures = _only_in(run, earlier)
                updates += self._withdraw(earlier, *_only_in(earlier, run))
            else:
                updates += self.remove(earlier)
        else:
            self.tie = run.time_ns, self.tie[1] + 1 if run.time_ns == self.tie[0] else 0
            run = run._replace(time_ns=sum(self.tie)) if self.tie[1] else run
        release, model = _variant(self.releases, run.release), _variant(self.models, run.model)
        for traffic in (self.traffic, release, model):
            for each in checks:
                traffic.add(each, run.time_ns)
        release.runs_seen += not earlier
        failed = {}
        for group, failure in failures.items():
            if rate := self._count_failure(group, failure, run, policy):
                failed[rate.key] = rate
        for rate in [rate for rate in self.rates.values() if rate.episode]:
            updates += self._follow(rate, run, checks, failed.pop(rate.key, None) is not None)
        for rate in failed.values():
            updates += self._test(rate, failures[rate.group], policy)
        return updates

    def remove(self, run: Occasion) -> Iterator[RegressionUpdate]:
        return self._withdraw(run, run.checks, run.failures)

    def settle(self, now: float, policy: Policy) -> list[RegressionUpdate]:
        """Tests the rises whose failures come late, on the runs whose fate must be known by now."""
        updates: list[RegressionUpdate] = []
        for rate in self.rates.values():
            if (episode := rate.episode) and rate.comes_late:
                if episode.waiting and episode.waiting[0] + policy.patience <= now:
                    updates += self._catch_up(rate, episode, episode.waiting[1])
                    episode.waiting = None
                episode.waiting = episode.waiting or (now, self.traffic.last_ns)
        return updates

    def mute(self, muted: Container[str]) -> Iterator[RegressionUpdate]:
        """Clears the alerts of the groups that are muted now, and raises those that no longer are."""
        for rate in self.rates.values():
            if (episode := rate.episode) and rate.group in muted:
                yield from self._silence(episode, "the group was muted")
            elif episode and not episode.announced:
                episode.announced = True
                reading = replace(episode.reading, end_ns=self.traffic.last_ns)
                yield RegressionUpdate(True, episode.regression, reading)

    def clear_all(self, why: str) -> Iterator[RegressionUpdate]:
        for episode in list(self.alerts_up()):
            yield from self._silence(episode, why)

    def alerts_up(self) -> Iterator[Episode]:
        return (rate.episode for rate in self.rates.values() if rate.episode and rate.episode.announced)

    def has_stopped(self, group: str, failure: GroupFailure, time_ns: int) -> bool:
        """Whether, just before this time, the group had been absent for longer than chance explains."""
        rate = self.rates.get(f"{group} {failure.check}")
        return rate is not None and rate.has_stopped(self.traffic, time_ns)

    def checked_shares(self) -> dict[str, float]:
        """For each group, the share of the last week's runs in which it could be found and was not muted."""
        start_ns, shares = self.traffic.last_ns - _WEEK_NS, dict[str, float]()
        if runs := self.traffic.between(EVERY_RUN, start_ns):
            for rate in self.rates.values():
                share = self.traffic.between(rate.check, max(start_ns, rate.muted_ns)) / runs
                shares[rate.group] = min(share, shares.get(rate.group, 1.0))
        return shares

    def _count_failure(
        self, group: str, failure: GroupFailure, run: Occasion, policy: Policy
    ) -> GroupRate | None:
        rate = self._rate(group, failure, policy) if failure.check else None
        if group not in policy.muted and any(other.group == group for other in self.rates.values()):
            self.releases[run.release].failures_seen[group] += 1
        if rate is None or run.time_ns < rate.origin_ns:
            return None
        if rate.total(self.traffic).failed and rate.has_stopped(self.traffic, run.time_ns, _RESTART):
            self._restart(rate, rate.last_ns + 1, NO_RUNS)
        rate.comes_late = failure.comes_late and policy.patience > 0
        if group in policy.muted:
            rate.muted_ns = max(rate.muted_ns, run.time_ns)
        rate.failures.add(run.time_ns)
        insort(rate.marks, Mark(*run[:5]))
        del rate.marks[:-_MARKS]
        self.releases[run.release].failed[rate.key] += 1
        self.models[run.model].failed[rate.key] += 1
        return rate

    def _rate(self, group: str, failure: GroupFailure, policy: Policy) -> GroupRate | None:
        """A group's rate. It begins to watch the group if need be, and if there is room."""
        if rate := self.rates.get(f"{group} {failure.check}"):
            return rate
        inherited = (rate for rate in self.rates.values() if rate.is_inherited)
        if rate := next((rate for rate in inherited if rate.group in (group, failure.former_id)), None):
            del self.rates[rate.key]
            rate.group, rate.check, rate.is_inherited = group, failure.check, False
        elif len(self.rates) < MAX_GROUPS or self._make_room():
            rate = GroupRate(group, failure.check, self.known_since_ns)
            is_standard = failure.check.partition("@")[0] in STANDARD_RULES
            if is_standard and group not in policy.muted and not self.known_since_ns:
                rate.carried = Share(0, self.inherited_runs)
        else:
            return None
        self.rates[rate.key] = rate
        return rate

    def _make_room(self) -> bool:
        quiet = [rate for rate in self.rates.values() if not rate.episode]
        if not quiet:
            return False
        rate = self.rates.pop(min(quiet, key=lambda rate: rate.last_ns).key)
        self.known_since_ns = max(self.known_since_ns, rate.last_ns + 1)
        for variant in self._variants():
            variant.failed.pop(rate.key, None)
            variant.failures_seen.pop(rate.group, None)
        return True

    def _withdraw(
        self, run: Occasion, checks: tuple[str, ...], failures: Mapping[str, GroupFailure]
    ) -> Iterator[RegressionUpdate]:
        variants = list(filter(None, (self.releases.get(run.release), self.models.get(run.model))))
        for traffic in (self.traffic, *variants):
            for each in checks:
                traffic.remove(each, run.time_ns)
        for group, failure in failures.items():
            rate = self.rates.get(f"{group} {failure.check}")
            if rate is None or run.time_ns < rate.origin_ns:
                continue
            rate.failures.remove(run.time_ns)
            rate.marks = [mark for mark in rate.marks if mark.trace_id != run.trace_id]
            for variant in variants:
                variant.failed[rate.key] = max(0, variant.failed[rate.key] - 1)
            if episode := rate.episode:
                start_ns = episode.reading.start_ns
                runs = max(episode.reading.size, rate.failures.between(start_ns))
                if Share(rate.failures.between(start_ns), runs).p_above(episode.usual) >= STILL_HIGH:
                    rate.episode = None
                    yield from self._silence(episode, "the runs that raised it have since been corrected")

    def _test(self, rate: GroupRate, failure: GroupFailure, policy: Policy) -> Iterator[RegressionUpdate]:
        if any(other.episode and other.group == rate.group for other in self.rates.values()):
            return
        if episode := rate.rise(failure, self.traffic, self.releases, self.models, policy.significance):
            rate.episode, episode.announced = episode, rate.group not in policy.muted
            if episode.announced:
                yield RegressionUpdate(True, episode.regression, episode.reading)
            if not rate.comes_late:
                yield from self._catch_up(rate, episode, self.traffic.last_ns)

    def _follow(
        self, rate: GroupRate, run: Occasion, checks: tuple[str, ...], failed: bool
    ) -> Iterator[RegressionUpdate]:
        """Tests a rise on one more run."""
        episode = rate.episode
        if episode is None or rate.comes_late or run.time_ns <= episode.calm_after_ns:
            return
        if failed or any(rate.check in each_check(each) for each in checks):
            episode.unchecked = 0
            bearing = self._bearing_releases(episode)
            if (bearing is None or run.release in bearing) and episode.is_over_after(
                Share(int(failed), 1), run.time_ns
            ):
                yield from self._end(rate, episode, run.time_ns, run.release)
            return
        episode.unchecked += 1
        least_ns = _JUDGE_GONE_NS if rate.check.startswith(f"{JUDGE}@") else 0
        if episode.unchecked > _GONE_RUNS and run.time_ns - episode.tested_until_ns > least_ns:
            self._restart(rate, run.time_ns, episode.usual)
            yield from self._silence(episode, "its check has been changed or turned off")

    def _catch_up(self, rate: GroupRate, episode: Episode, until_ns: int) -> Iterator[RegressionUpdate]:
        """Tests a rise on the runs that are counted already, in steps that end with a failure."""
        bearing = self._bearing_releases(episode)
        traffics = [self.traffic] if bearing is None else [self.releases[name] for name in bearing]
        for end_ns in (*rate.failures.starts, until_ns):
            if not (start_ns := episode.tested_until_ns) < end_ns <= until_ns:
                continue
            failed = rate.failures.until(end_ns) - rate.failures.until(start_ns)
            runs = sum(each.until(rate.check, end_ns) - each.until(rate.check, start_ns) for each in traffics)
            # Runs that lie far back are counted coarsely, so a short step could take a lump for a calm.
            if runs * _STEP < sum(each.between(rate.check, end_ns + 1) for each in traffics):
                continue
            if episode.is_over_after(Share(failed, max(failed, runs)), end_ns):
                running = max(self.releases, key=lambda name: self.releases[name].last_ns)
                yield from self._end(rate, episode, end_ns, running)
                return

    def _bearing_releases(self, episode: Episode) -> list[str] | None:
        """The releases whose runs say whether a rise is over, or None for all.

        Runs of older releases say nothing about a bad release, as long as that one is still running.
        """
        bad = self.releases.get(episode.regression.release) if episode.regression.release else None
        if bad is None or self.traffic.between(EVERY_RUN, bad.last_ns + 1) > _GONE_RUNS:
            return None
        return [name for name, release in self.releases.items() if release.first_ns >= bad.first_ns]

    def _end(
        self, rate: GroupRate, episode: Episode, time_ns: int, release: str
    ) -> Iterator[RegressionUpdate]:
        self._restart(rate, time_ns + 1, episode.usual.plus(episode.calm))
        if episode.announced:
            reading = reading_of(episode.reading.start_ns, time_ns, episode.calm, episode.usual, False)
            yield RegressionUpdate(False, replace(episode.regression, cleared_in=release or None), reading)

    def _silence(self, episode: Episode, why: str) -> Iterator[RegressionUpdate]:
        if episode.announced:
            episode.announced, end_ns = False, max(episode.reading.end_ns, self.traffic.last_ns)
            reading = replace(episode.reading, end_ns=end_ns, flagged=False, detail=why)
            yield RegressionUpdate(False, episode.regression, reading)

    def _restart(self, rate: GroupRate, origin_ns: int, carried: Share) -> None:
        rate.origin_ns, rate.carried, rate.episode = origin_ns, carried, None
        rate.failures = rate.failures.since(origin_ns)
        rate.marks = [mark for mark in rate.marks if mark.time_ns >= origin_ns]
        for variant in self._variants():
            variant.failed.pop(rate.key, None)

    def _variants(self) -> tuple[Traffic, ...]:
        return *self.releases.values(), *self.models.values()


def _variant(variants: dict[str, Traffic], name: str) -> Traffic:
    if name not in variants:
        if len(variants) >= MAX_VARIANTS:
            del variants[min(variants, key=lambda other: variants[other].last_ns)]
        variants[name] = Traffic()
    return variants[name]


def _only_in(run: Occasion, other: Occasion) -> tuple[tuple[str, ...], dict[str, GroupFailure]]:
    """The checks and the failures that one evaluation of a run has, and the other lacks."""
    theirs = {(group, failure.check) for group, failure in other.failures.items()}
    failures = {group: each for group, each in run.failures.items() if (group, each.check) not in theirs}
    return tuple(checks for checks in run.checks if checks not in other.checks), failures
