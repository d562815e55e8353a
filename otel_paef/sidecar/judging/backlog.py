"""What waits for the judge, and in which order. It has no I/O and no clock.

An item is one run, or the turns of one conversation. It is always in one state:

    IDLE ─ due ─ UNDECIDED ─ lottery ─ READY ─ take ─ ASKED ─ answered ─ IDLE, if it is a conversation
                                         └──── RESTING ─────────┘ failed for now

A new turn sends its conversation back to IDLE. An item leaves when it loses its lottery, or `max_wait` after
it was due, and no turn stays longer than `hold`.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from otel_paef.judge.inquiry import MOST_TURNS
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.triage import Admission, Lottery
from otel_paef.judge.usage import RunStatus
from otel_paef.sidecar.judging.tickets import Candidate

_LONGEST_REST = 300.0


class State(Enum):
    """Where an item is on its way to the judge."""

    IDLE = auto()
    UNDECIDED = auto()
    READY = auto()
    ASKED = auto()
    RESTING = auto()


class QueuedRun(NamedTuple):
    """A run in the backlog."""

    trace_id: bytes
    candidate: Candidate
    at: float
    """When it was offered."""


class TicketChange(NamedTuple):
    """A ticket that the spool must rewrite, or end."""

    run: QueuedRun
    stays: bool = False
    status: RunStatus | None = None
    """Why it ends unjudged."""


@dataclass(eq=False, slots=True)
class Item:
    """The runs that the judge reads in one request."""

    name: str
    """What its draw depends on."""
    runs: dict[bytes, QueuedRun] = field(default_factory=dict)
    state: State | None = None
    since: float = 0.0
    """When it came into its state."""
    priority: float = 0.0
    tokens: int = 0
    failures: int = 0
    stamp: int = -1
    """Entries of the heaps that have another stamp are out of date."""

    @property
    def unjudged(self) -> list[QueuedRun]:
        return [run for run in self.runs.values() if not run.candidate.is_judged]


class JudgeBacklog:
    def __init__(self, settings: JudgeSettings) -> None:
        self.items: dict[State, dict[Item, None]] = {state: {} for state in State}
        """Oldest first."""
        self.tokens = dict.fromkeys(State, 0)
        self._idle, self._max_wait = settings.conversation_idle, settings.max_wait
        self._hold = self._idle + 2 * self._max_wait
        self._item_of: dict[bytes, Item] = {}
        self._conversations: dict[str, Item] = {}
        self._timers: list[tuple[float, int, Item]] = []
        self._ready: list[tuple[float, float, int, Item]] = []
        self._stamps = count()
        self._changes: deque[TicketChange] = deque()

    def __len__(self) -> int:
        return len(self._item_of)

    def holds(self, run: QueuedRun) -> bool:
        """Whether the run still waits. It does not once it has been evicted, or offered anew."""
        return (item := self._item_of.get(run.trace_id)) is not None and item.runs[run.trace_id] is run

    def take_changes(self, most: int) -> list[TicketChange]:
        """The oldest changes, without those that later events have overtaken."""
        changes = [self._changes.popleft() for _ in range(min(most, len(self._changes)))]
        return [c for c in changes if (self.holds(c.run) if c.stays else c.run.trace_id not in self._item_of)]

    def add(self, run: QueuedRun, now: float) -> None:
        self.remove(run.trace_id, now)
        name = run.candidate.conversation
        item = self._conversations.get(name)
        if item is None or len(item.runs) >= MOST_TURNS:
            item = Item(name or run.trace_id.hex())
        if name:
            self._conversations[name] = item
        item.runs[run.trace_id] = run
        self._item_of[run.trace_id] = item
        if item.state is not State.ASKED:
            self._move(item, State.IDLE, now)
            # Not before `advance`: a start adds a conversation's turns one by one.
            heapq.heappush(self._timers, (now, item.stamp, item))

    def remove(self, trace_id: bytes, now: float) -> QueuedRun | None:
        if (item := self._item_of.pop(trace_id, None)) is None:
            return None
        run = item.runs.pop(trace_id)
        if item.state is not State.ASKED:
            self.refile(item, now)
        return run

    def advance(self, now: float) -> None:
        """Moves on the items whose time has come."""
        while self._timers and self._timers[0][0] <= now:
            _, stamp, item = heapq.heappop(self._timers)
            if stamp == item.stamp:
                self.refile(item, now)
        # Out-of-date entries would otherwise pile up for an hour.
        if len(self._timers) + len(self._ready) > 4 * len(self) + 1000:
            self._timers = sorted(entry for entry in self._timers if entry[1] == entry[2].stamp)
            self._ready = sorted(entry for entry in self._ready if entry[2] == entry[3].stamp)

    def hold_lottery(self, allowance: float, now: float) -> None:
        """Decides on every undecided item, so that the winners cost `allowance` on average."""
        entrants = list(self.items[State.UNDECIDED])
        lottery = Lottery((item.priority, item.tokens) for item in entrants)
        for item in entrants:
            if (won := lottery.draw(item.name, item.priority, allowance)) is None:
                self._end(item, RunStatus.OVER_BUDGET, now)
                continue
            for run in item.unjudged:
                # A turn that has won before needed both wins, and its conversation has only one draw.
                before = run.candidate.admission or won
                admission = Admission(min(before.chance, won.chance), before.for_priority or won.for_priority)
                run.candidate.admission = admission
                if admission != Admission():
                    self._changes.append(TicketChange(run, stays=True))
            self._move(item, State.READY, now)

    def take(self, now: float) -> Item:
        """The ready item with the highest priority; of equals, the oldest."""
        item = self.best()
        self._move(item, State.ASKED, now)
        return item

    def best(self) -> Item:
        while self._ready[0][2] != self._ready[0][3].stamp:
            heapq.heappop(self._ready)
        return self._ready[0][3]

    def rest(self, item: Item, now: float) -> None:
        """Puts an asked item back after a failure that may pass. Each rest is longer than the last."""
        item.failures += 1
        if item.unjudged:
            self._move(item, State.RESTING, now)
        else:
            self.refile(item, now)

    def refile(self, item: Item, now: float) -> None:
        """Puts an item into the state that its runs and the time call for."""
        for run in [run for run in item.runs.values() if now >= run.at + self._hold]:
            self._drop(item, run, RunStatus.DEADLINE)
        unjudged, due = item.unjudged, self._due(item)
        if not item.runs or now >= due + self._max_wait:
            is_wanted = any(run.candidate.is_wanted for run in item.runs.values())
            self._end(item, RunStatus.DEADLINE if is_wanted else RunStatus.NOT_SELECTED, now)
        elif not unjudged or now < due or not any(run.candidate.is_wanted for run in item.runs.values()):
            self._move(item, State.IDLE, now)
        else:
            is_admitted = all(run.candidate.admission for run in unjudged)
            self._move(item, State.READY if is_admitted else State.UNDECIDED, now)

    def _due(self, item: Item) -> float:
        """When an item is ready for the judge.

        A conversation that never falls quiet is still read once in every `max_wait`.
        """
        last = max((run.at for run in item.runs.values()), default=-math.inf)
        if not any(run.candidate.conversation for run in item.runs.values()):
            return last
        return min([last, *(run.at + self._max_wait for run in item.unjudged)]) + self._idle

    def _move(self, item: Item, state: State | None, now: float) -> None:
        if item.state:
            del self.items[item.state][item]
            self.tokens[item.state] -= item.tokens
        item.state, item.since, item.stamp = state, now, next(self._stamps)
        if state is None:
            return
        item.priority = max(run.candidate.priority for run in item.unjudged or item.runs.values())
        item.tokens = max(run.candidate.tokens for run in item.runs.values())
        self.items[state][item] = None
        self.tokens[state] += item.tokens
        if state is State.READY:
            heapq.heappush(self._ready, (-item.priority, self._due(item), item.stamp, item))
        if state is not State.ASKED:
            heapq.heappush(self._timers, (min(self._times(item, now)), item.stamp, item))

    def _times(self, item: Item, now: float) -> Iterator[float]:
        """When its state may have to change."""
        due = self._due(item)
        yield due if due > now else due + self._max_wait
        yield min(run.at for run in item.runs.values()) + self._hold
        if item.state is State.RESTING:
            yield now + min(2.0 ** min(item.failures, 10), _LONGEST_REST)

    def _end(self, item: Item, status: RunStatus, now: float) -> None:
        for run in list(item.runs.values()):
            self._drop(item, run, status)
        if self._conversations.get(item.name) is item:
            del self._conversations[item.name]
        self._move(item, None, now)

    def _drop(self, item: Item, run: QueuedRun, status: RunStatus) -> None:
        del item.runs[run.trace_id], self._item_of[run.trace_id]
        self._changes.append(TicketChange(run, status=None if run.candidate.is_judged else status))
