"""Notices that a failure group has become more frequent in one agent's runs, and that this is over.

Each failure is a moment to look back. Fisher's exact test compares the runs since each of the group's
latest failures with all before them, and the newest release with the others. An alert then stays until a
cumulative-sum test prefers the old rate to the raised one.

Positions count runs, not time, so that wrong clocks and quiet nights change nothing.
"""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import log
from typing import NamedTuple

from otel_paef.measures.readings import Reading, Regression
from otel_paef.measures.shares import STOPPED, Share

MAX_GROUPS = 50
MAX_VARIANTS = 8
"""How many of the latest releases, and of the latest models, are told apart."""
LOOK_BACK = (5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 20, 25, 32, 40, 56, 80, 112, 160)
"""The numbers of latest failures that are tested as a rise."""
MIN_RISE = 1.5
"""The least factor by which a rate must rise. At high traffic a far smaller one would be significant."""
MIN_SENDERS = 3
"""One user who keeps trying is no regression."""
_RELEASE_ALLOWANCE = 20
"""Releases are far fewer than stretches of runs, so a release's p-value may be this many times higher."""
_FEW_FAILURES, _FEW_PENALTY = 8, 10
"""Short bursts are the commonest kind of chance, so their p-value must be this many times lower."""
_RESTART = 1e-6
"""A gap becomes the baseline only at this p-value. A lucky one would make the usual rate look like a rise."""
_MARKS = 16
_EXAMPLES = 3
_ATTRIBUTION = 1e-3
_CALM_EVIDENCE = 10.0
"""The logarithm of how much likelier the old rate must be than the raised one."""
_MIN_CALM_RUNS = 50
_STILL_HIGH = 0.01
_ROLLED_BACK_RUNS = 200
_NONE = Share(0, 0)


class Occasion(NamedTuple):
    """What the watch needs to know of a run."""

    time_ns: int
    trace_id: str
    sender: str
    """The user, or failing that the conversation or the trace."""
    release: str = ""
    model: str = ""


class RegressionUpdate(NamedTuple):
    """The start or the end of a regression, with its reading."""

    raised: bool
    regression: Regression
    reading: Reading


@dataclass(slots=True)
class Variant:
    """One release or one model."""

    first: int
    last: int = 0
    runs: int = 0
    failed: Counter[str] = field(default_factory=Counter)
    """By group. These counts and `runs` only grow, and feed the metrics."""
    set_aside: dict[str, Share] = field(default_factory=dict)
    """By group, the counts at the time when its baseline last started afresh."""

    def share(self, group: str) -> Share:
        return Share(self.failed[group], self.runs).without(self.set_aside.get(group, _NONE))


class Mark(NamedTuple):
    """A failed run, with the numbers of runs that its release and its model had before it."""

    run: Occasion
    in_release: int
    with_model: int


@dataclass(slots=True)
class Episode:
    """An alert that is up."""

    regression: Regression
    reading: Reading
    usual: Share
    raised: Share
    calm: Share = _NONE
    """The latest runs, over which the evidence for the usual rate has been building."""
    evidence: float = 0.0

    def is_over_after(self, failed: bool) -> bool:
        usual = (self.usual.failed + 0.5) / (self.usual.runs + 1)
        # The runs that raised the alert were picked for being bad, so their own rate is too high.
        raised = max(self.raised.lowest_likely_rate(), min(MIN_RISE * usual, (1 + usual) / 2))
        self.calm = self.calm.plus(Share(int(failed), 1))
        self.evidence += log(usual / raised) if failed else log((1 - usual) / (1 - raised))
        if self.evidence <= 0:
            self.raised, self.calm, self.evidence = self.raised.plus(self.calm), _NONE, 0.0
        elif self.evidence >= _CALM_EVIDENCE and self.calm.runs >= _MIN_CALM_RUNS:
            if self.calm.p_above(self.usual) >= _STILL_HIGH or self.calm.rate < MIN_RISE * usual:
                return True
            self.raised, self.calm, self.evidence = self.calm, _NONE, 0.0  # Better, and not yet well.
        return False


@dataclass(slots=True)
class GroupRate:
    """The count of one group's failures among an agent's runs."""

    origin: int
    """The position from which `failed` counts. Moving it keeps past alerts out of the baseline."""
    last: int = 0
    """The position after the latest failure."""
    failed: int = 0
    latest: list[tuple[int, int]] = field(default_factory=list)
    """The positions and times of the latest failures."""
    marks: list[Mark] = field(default_factory=list)
    episode: Episode | None = None


@dataclass(slots=True)
class RegressionWatch:
    """Watches the rate of each failure group in one agent's runs."""

    runs: int = 0
    groups: dict[str, GroupRate] = field(default_factory=dict)
    releases: dict[str, Variant] = field(default_factory=dict)
    models: dict[str, Variant] = field(default_factory=dict)
    known_since: int = 0
    """No group that has been forgotten has failed since this position."""

    def add(
        self, run: Occasion, titles: Mapping[str, str], significance: float, quiet: Container[str] = ()
    ) -> list[RegressionUpdate]:
        """Counts a run, given the titles of the groups that it failed in, by id. Returns what changed.

        The `quiet` groups are counted, and raise no alert.
        """
        for group in titles:
            self._prepare(group)
        release, model = self._count(self.releases, run.release), self._count(self.models, run.model)
        for group in titles:
            if group in self.groups:
                release.failed[group] += 1
                model.failed[group] += 1
        self.runs += 1
        changes = []
        for group, rate in self.groups.items():
            if failed := group in titles:
                rate.failed, rate.last = rate.failed + 1, self.runs
                rate.latest.append((self.runs - 1, run.time_ns))
                rate.marks.append(Mark(run, release.runs - 1, model.runs - 1))
                del rate.latest[: -LOOK_BACK[-1]], rate.marks[:-_MARKS]
            if episode := rate.episode:
                if self._bears_on(episode, release) and episode.is_over_after(failed):
                    changes.append(self._clear(group, episode, run))
            elif (
                failed and group not in quiet and (episode := self._rise(group, titles[group], significance))
            ):
                rate.episode = episode
                changes.append(RegressionUpdate(True, episode.regression, episode.reading))
        return changes

    def has_stopped(self, group: str, significance: float = STOPPED) -> bool:
        """Whether the group has been absent for longer than chance explains."""
        rate = self.groups.get(group)
        if rate is None or rate.episode:
            return False
        if not rate.failed:
            return True  # It has not been seen since its alert cleared.
        return Share(rate.failed, rate.last - rate.origin).has_stopped(self.runs - rate.last, significance)

    def forget(self, group: str, time_ns: int, why: str) -> Iterator[RegressionUpdate]:
        """Stops watching a group, and clears its alert."""
        if (episode := self._drop(group).episode) is not None:
            reading = replace(episode.reading, end_ns=time_ns, flagged=False, detail=why)
            yield RegressionUpdate(False, episode.regression, reading)

    def _drop(self, group: str) -> GroupRate:
        rate = self.groups.pop(group)
        self.known_since = max(self.known_since, rate.last)
        for variant in self._variants():
            variant.failed.pop(group, None)
            variant.set_aside.pop(group, None)
        return rate

    def _prepare(self, group: str) -> None:
        """Gives a group that is about to fail its baseline: the runs since it was last seen, if many."""
        if group in self.groups:
            if self.groups[group].failed and self.has_stopped(group, _RESTART):
                self._restart(group, Share(0, self.runs - self.groups[group].last))
            return
        if len(self.groups) >= MAX_GROUPS:
            quiet = [(rate.last, other) for other, rate in self.groups.items() if not rate.episode]
            if not quiet:
                return
            self._drop(min(quiet)[1])
        self.groups[group] = GroupRate(0)
        if self.known_since:
            self._restart(group, Share(0, self.runs - self.known_since))

    def _restart(self, group: str, baseline: Share) -> None:
        self.groups[group] = GroupRate(self.runs - baseline.runs, self.runs, baseline.failed)
        for variant in self._variants():
            variant.set_aside[group] = Share(variant.failed[group], variant.runs)

    def _variants(self) -> tuple[Variant, ...]:
        return *self.releases.values(), *self.models.values()

    def _count(self, variants: dict[str, Variant], name: str) -> Variant:
        if name not in variants:
            if len(variants) >= MAX_VARIANTS:
                del variants[min(variants, key=lambda other: variants[other].last)]
            variants[name] = Variant(self.runs)
        variant = variants[name]
        variant.runs, variant.last = variant.runs + 1, self.runs
        return variant

    def _rise(self, group: str, title: str, significance: float) -> Episode | None:
        rate = self.groups[group]
        total = Share(rate.failed, self.runs - rate.origin)
        tested = [
            (_p_value(share, total.without(share)) / allowance, share, marks)
            for share, marks, allowance in self._candidates(group)
            if share.rate >= MIN_RISE * total.without(share).rate
        ]
        p, share, marks = min(tested, default=(1.0, _NONE, []))
        if p >= significance or len({mark.run.sender for mark in marks}) < MIN_SENDERS:
            return None
        usual = total.without(share)
        release = _came_with(group, total, self.releases, [(m.run.release, m.in_release) for m in marks])
        model = _came_with(group, total, self.models, [(m.run.model, m.with_model) for m in marks])
        examples = tuple(mark.run.trace_id for mark in marks[::-1][:_EXAMPLES])
        reading = _reading(rate.latest[-share.failed :][0][1], marks[-1].run.time_ns, share, usual, True)
        regression = Regression(group, title, release, model, is_new=not usual.failed, trace_ids=examples)
        return Episode(regression, reading, usual, share)

    def _candidates(self, group: str) -> Iterator[tuple[Share, list[Mark], float]]:
        """Sets of runs in which the rate may have risen, each with its latest failures and its allowance."""
        rate = self.groups[group]
        for failures in LOOK_BACK:
            if failures <= len(rate.latest):
                yield Share(failures, self.runs - rate.latest[-failures][0]), rate.marks[-failures:], 1
        # A canary has too few of the runs to move the agent's own rate.
        name = next(reversed(self.releases))
        if name and name == rate.marks[-1].run.release:
            newest = self.releases[name].share(group)
            if newest.failed >= LOOK_BACK[0]:
                yield newest, [mark for mark in rate.marks if mark.run.release == name], _RELEASE_ALLOWANCE

    def _bears_on(self, episode: Episode, release: Variant) -> bool:
        """Runs of older releases say nothing about a bad release, as long as that one is still running."""
        bad = self.releases.get(episode.regression.release) if episode.regression.release else None
        return bad is None or release.first >= bad.first or self.runs - bad.last > _ROLLED_BACK_RUNS

    def _clear(self, group: str, episode: Episode, run: Occasion) -> RegressionUpdate:
        self._restart(group, episode.usual.plus(episode.calm))
        reading = _reading(episode.reading.start_ns, run.time_ns, episode.calm, episode.usual, False)
        return RegressionUpdate(False, replace(episode.regression, cleared_in=run.release or None), reading)


def _p_value(share: Share, usual: Share) -> float:
    return share.p_above(usual) * (_FEW_PENALTY if share.failed < _FEW_FAILURES else 1)


def _came_with(
    group: str, total: Share, variants: Mapping[str, Variant], marks: list[tuple[str, int]]
) -> str | None:
    """The release or model that has the failures, unless it had long been running well."""
    shares = {name: variants[name].share(group) for name, _ in marks if name and name in variants}
    p, name = min(((own.p_above(total.without(own)), name) for name, own in shares.items()), default=(1, ""))
    if p >= _ATTRIBUTION:
        return None
    earlier_runs = [runs for other, runs in marks if other == name]
    lately = Share(len(earlier_runs), variants[name].runs - earlier_runs[0])
    return name if lately.p_above(shares[name].without(lately)) >= _ATTRIBUTION else None


def _reading(start_ns: int, end_ns: int, share: Share, usual: Share, flagged: bool) -> Reading:
    detail = f"{share.failed:,} of {share.runs:,} runs, against {usual.failed:,} of {usual.runs:,} before"
    return Reading(start_ns, end_ns, share.runs, share.rate, flagged, detail, {"usual_rate": usual.rate})
