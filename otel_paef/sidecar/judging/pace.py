"""Decides when the next item may be asked about, and how many can be. It has no I/O and no clock.

Half of the hour's budget may go at once, so that a burst need not wait. Beyond that, items go at a rate that
can last. When more wait than can be read in time, a lottery chooses enough for the next ten minutes.
"""

import math
from collections import deque
from typing import NamedTuple

from otel_paef.judge.triage import RANDOM_SHARE, UNKNOWN_FIRST
from otel_paef.sidecar.judging.backlog import Item, JudgeBacklog, State

_BURST_SHARE = 0.5
_ROUND_SECONDS = 600.0
_RATIONING_SECONDS = 3600.0
"""How long after a lottery with losers the budget is still taken to be short."""
_MOST_ENTRANTS = 2000
"""So many are decided on at once, since each takes room in the spool."""
_USABLE_WAIT = 0.75
"""The part of `max_wait` that is planned with."""


class Supply(NamedTuple):
    """The budget, in the items' estimated tokens."""

    limit: float
    spent: float
    rate: float
    """A second."""


class Pace:
    def __init__(self, backlog: JudgeBacklog, max_wait: float) -> None:
        self.is_holding_back = False
        """The budget is why the best item waits."""
        self._backlog = backlog
        self._horizon = _USABLE_WAIT * max_wait
        self._round = min(_ROUND_SECONDS, self._horizon)
        self._rationed_at = self._paced_at = -math.inf
        self._paced_tokens = 0
        self._answered_at: float | None = None
        self._answers: deque[tuple[float, float, int]] = deque()
        """Of those that came while more items were ready: when, after how long, and for how many tokens."""

    def next(self, supply: Supply, now: float) -> Item | None:
        """The item to ask about now, if any. Call it only when the judge can take one."""
        backlog = self._backlog
        burst = max(0.0, _BURST_SHARE * supply.limit - supply.spent - backlog.tokens[State.ASKED])
        if backlog.items[State.UNDECIDED] and (allowance := self._allowance(burst, supply.rate, now)):
            if allowance < backlog.tokens[State.UNDECIDED]:
                self._rationed_at = now
            backlog.hold_lottery(allowance, now)
        self.is_holding_back = False
        if not backlog.items[State.READY]:
            return None
        if (tokens := backlog.best().tokens) > burst:
            if supply.rate * (now - self._paced_at) < self._paced_tokens:
                self.is_holding_back = True
                return None
            self._paced_at, self._paced_tokens = now, tokens
        return backlog.take(now)

    def answered(self, tokens: int, now: float) -> None:
        """Learns how fast the judge reads when it has work, which 429s or other replicas may hold down."""
        if self._answered_at is not None:
            self._answers.append((now, now - self._answered_at, tokens))
        self._answered_at = now if self._backlog.items[State.READY] else None

    def failed(self) -> None:
        """Notes a request that failed. An outage says nothing of how fast the judge reads."""
        self._answered_at = None

    def _allowance(self, burst: float, rate: float, now: float) -> float | None:
        """The tokens for a lottery among the undecided items. None while it is better to let more gather."""
        undecided, tokens = self._backlog.items[State.UNDECIDED], self._backlog.tokens
        speed = self._speed(now)
        soon, in_time = (
            min(burst + rate * span, speed * span) - tokens[State.READY]
            for span in (self._round, self._horizon)
        )
        if tokens[State.UNDECIDED] <= soon:
            return math.inf
        if self._backlog.items[State.READY] and len(undecided) < _MOST_ENTRANTS:
            return None
        if tokens[State.UNDECIDED] <= in_time and now - self._rationed_at > _RATIONING_SECONDS:
            return math.inf
        unknown = sum(item.tokens for item in undecided if item.priority >= UNKNOWN_FIRST)
        one = tokens[State.UNDECIDED] / len(undecided)
        return max(soon, one, min(unknown / (1 - RANDOM_SHARE), in_time))

    def _speed(self, now: float) -> float:
        """The tokens that the judge reads in a second.

        Unlimited until it has been behind for a whole round.
        """
        while self._answers and self._answers[0][0] < now - 2 * self._round:
            self._answers.popleft()
        seconds = sum(answer[1] for answer in self._answers)
        return sum(answer[2] for answer in self._answers) / seconds if seconds >= self._round else math.inf
