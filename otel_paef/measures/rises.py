"""The two tests behind a regression: whether a group's rate has risen, and whether the rise is over.

Each failure is a moment to look back. Fisher's exact test compares the runs since each of the group's
latest failures with all before them, and the newest release with the others. A rise then lasts until a
cumulative-sum test prefers the old rate to the raised one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import log
from typing import NamedTuple

from otel_paef.measures.occasions import GroupFailure
from otel_paef.measures.readings import Reading, Regression
from otel_paef.measures.shares import STOPPED, Share
from otel_paef.measures.timeline import EXACT, RunsOverTime, Traffic

LOOK_BACK = (5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 20, 25, 32, 40, 56, 80, 112, EXACT)
"""The numbers of latest failures that are tested as a rise."""
MIN_RISE = 1.5
"""The least factor by which a rate must rise. At high traffic a far smaller one would be significant."""
MIN_SENDERS = 3
"""One user who keeps trying is no regression."""
STILL_HIGH = 0.01
_FAR_BACK_STEP = 16
_RELEASE_ALLOWANCE = 20
"""Releases are far fewer than stretches of runs, so a release's p-value may be this many times higher."""
_FEW_FAILURES, _FEW_PENALTY = 8, 10
"""Short bursts are the commonest kind of chance, so their p-value must be this many times lower."""
_EXAMPLES = 3
_ATTRIBUTION = 1e-3
_CALM_EVIDENCE = 10.0
"""The logarithm of how much likelier the old rate must be than the raised one."""
_MIN_CALM_RUNS = 50
NO_RUNS = Share(0, 0)


class Mark(NamedTuple):
    """A failed run."""

    time_ns: int
    trace_id: str
    sender: str
    release: str
    model: str


@dataclass(slots=True)
class Episode:
    """A rise that is not over."""

    regression: Regression
    reading: Reading
    usual: Share
    raised: Share
    calm: Share = NO_RUNS
    """The latest runs, over which the evidence for the usual rate has been building."""
    evidence: float = 0.0
    calm_after_ns: int = 0
    """Runs up to this time belong to the rise, however late they come."""
    tested_until_ns: int = 0
    announced: bool = False
    """Its alert is up, which it is unless the group is muted."""
    unchecked: int = 0
    """The runs in a row that the group's check has not looked at."""
    waiting: tuple[float, int] | None = None
    """For failures that come late: a time on the clock, and that of the newest run known by then."""

    def is_over_after(self, runs: Share, time_ns: int) -> bool:
        usual = (self.usual.failed + 0.5) / (self.usual.runs + 1)
        # The runs that raised the alert were picked for being bad, so their own rate is too high.
        raised = max(self.raised.lowest_likely_rate(), min(MIN_RISE * usual, (1 + usual) / 2))
        self.calm, self.tested_until_ns = self.calm.plus(runs), max(self.tested_until_ns, time_ns)
        self.evidence += runs.failed * log(usual / raised)
        self.evidence += (runs.runs - runs.failed) * log((1 - usual) / (1 - raised))
        if self.evidence <= 0:
            self._begin_again(self.raised.plus(self.calm), time_ns)
        elif self.evidence >= _CALM_EVIDENCE and self.calm.runs >= _MIN_CALM_RUNS:
            if self.calm.p_above(self.usual) >= STILL_HIGH or self.calm.rate < MIN_RISE * usual:
                return True
            self._begin_again(self.calm, time_ns)  # Better, and not yet well.
        return False

    def _begin_again(self, raised: Share, time_ns: int) -> None:
        self.raised, self.calm, self.evidence, self.calm_after_ns = raised, NO_RUNS, 0.0, time_ns


@dataclass(slots=True)
class GroupRate:
    """One group's failures, among the runs that one version of its check looked at."""

    group: str
    check: str
    origin_ns: int = 0
    """The time from which runs count. Moving it keeps past alerts out of the baseline."""
    carried: Share = NO_RUNS
    """The part of the baseline that lies before the origin."""
    failures: RunsOverTime = field(default_factory=RunsOverTime)
    marks: list[Mark] = field(default_factory=list)
    """The latest failures, oldest first."""
    muted_ns: int = 0
    """The time of its latest failure that was muted."""
    comes_late: bool = False
    is_inherited: bool = False
    """It is from history format 2, which did not record its check, and has not failed since."""
    episode: Episode | None = None

    @property
    def key(self) -> str:
        return f"{self.group} {self.check}"

    @property
    def last_ns(self) -> int:
        """The time of its latest failure, or of the last run before its origin."""
        return self.failures.starts[-1] if self.failures.runs else self.origin_ns - 1

    def total(self, traffic: Traffic) -> Share:
        """The group's share of the runs up to its latest failure.

        Of later runs, those that failed may still be on their way.
        """
        return self.carried.plus(self._among(traffic, self.failures.runs, self.origin_ns))

    def has_stopped(self, traffic: Traffic, time_ns: int, significance: float = STOPPED) -> bool:
        """Whether, just before this time, the group had been absent for longer than chance explains."""
        if self.episode or time_ns <= self.last_ns:
            return False
        if not (self.failures.runs or self.carried.failed):
            return self.origin_ns > 0  # It has not been seen since its alert cleared.
        absent = traffic.until(self.check, time_ns - 1) - traffic.until(self.check, self.last_ns)
        return self.total(traffic).has_stopped(absent, significance)

    def rise(
        self,
        failure: GroupFailure,
        traffic: Traffic,
        releases: Mapping[str, Traffic],
        models: Mapping[str, Traffic],
        significance: float,
    ) -> Episode | None:
        total = self.total(traffic)
        tested = [
            (_p_value(share, total.without(share)) / allowance, share, start_ns, marks)
            for share, start_ns, marks, allowance in self._candidates(traffic, releases)
            if share.rate >= MIN_RISE * total.without(share).rate
        ]
        p, share, start_ns, marks = min(tested, default=(1.0, NO_RUNS, 0, []))
        if p >= significance or len({mark.sender for mark in marks}) < MIN_SENDERS:
            return None
        usual, end_ns = total.without(share), self.last_ns
        release = self._came_with(total, releases, [(mark.release, mark.time_ns) for mark in marks])
        model = self._came_with(total, models, [(mark.model, mark.time_ns) for mark in marks])
        examples = tuple(mark.trace_id for mark in marks[::-1][:_EXAMPLES])
        regression = Regression(
            self.group,
            failure.title,
            release,
            model,
            not usual.failed,
            examples,
            remedy=failure.remedy or None,
        )
        reading = reading_of(start_ns, end_ns, share, usual, True)
        return Episode(regression, reading, usual, share, calm_after_ns=end_ns, tested_until_ns=end_ns)

    def _among(self, traffic: Traffic, failed: int, start_ns: int) -> Share:
        return Share(failed, traffic.between(self.check, start_ns, self.last_ns))

    def _candidates(
        self, traffic: Traffic, releases: Mapping[str, Traffic]
    ) -> Iterator[tuple[Share, int, list[Mark], float]]:
        """Sets of runs in which the rate may have risen, with their start, latest failures and allowance."""
        starts, before = self.failures.starts, self.failures.before
        # Runs that lie far back are counted coarsely, so it takes more failures to show a rise among them.
        far = range(EXACT + _FAR_BACK_STEP, len(starts), _FAR_BACK_STEP) if self.comes_late else ()
        for back in (*LOOK_BACK, *far):
            if back <= len(starts):
                share = self._among(traffic, self.failures.runs - before[-back], starts[-back])
                yield share, starts[-back], self.marks[-back:], 1
        # A canary has too few of the runs to move the agent's own rate.
        name = max(releases, key=lambda other: releases[other].first_ns)
        if name and self.marks and name == self.marks[-1].release:
            newest = self._among(releases[name], releases[name].failed[self.key], self.origin_ns)
            if newest.failed >= LOOK_BACK[0]:
                marks = [mark for mark in self.marks if mark.release == name]
                yield newest, starts[-newest.failed :][0], marks, _RELEASE_ALLOWANCE

    def _came_with(
        self, total: Share, variants: Mapping[str, Traffic], marks: list[tuple[str, int]]
    ) -> str | None:
        """The release or model that has the failures, unless it had long been running well."""
        shares = {
            name: self._among(variants[name], variants[name].failed[self.key], self.origin_ns)
            for name, _ in marks
            if name and name in variants and variants[name].first_ns >= 0
        }
        p, name = min(
            ((own.p_above(total.without(own)), name) for name, own in shares.items()), default=(1, "")
        )
        if p >= _ATTRIBUTION:
            return None
        times = [time_ns for other, time_ns in marks if other == name]
        lately = self._among(variants[name], len(times), times[0])
        return name if lately.p_above(shares[name].without(lately)) >= _ATTRIBUTION else None


def _p_value(share: Share, usual: Share) -> float:
    return share.p_above(usual) * (_FEW_PENALTY if share.failed < _FEW_FAILURES else 1)


def reading_of(start_ns: int, end_ns: int, share: Share, usual: Share, flagged: bool) -> Reading:
    detail = f"{share.failed:,} of {share.runs:,} runs, against {usual.failed:,} of {usual.runs:,} before"
    return Reading(start_ns, end_ns, share.runs, share.rate, flagged, detail, {"usual_rate": usual.rate})
