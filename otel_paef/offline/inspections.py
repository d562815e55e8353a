"""Inspects the traces of files on several cores, with the results that one core would give, in order.

Child processes draft batches of the next traces. While the first in line is with a child, this process
drafts later ones itself. A draft that does not stand when its turn comes, or that a child failed to
deliver, is made again here.
"""

import pickle
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple

from otel_paef.common.children import Child, spare_cores
from otel_paef.core import stages
from otel_paef.model.results import ToolProfiles
from otel_paef.offline import drafts
from otel_paef.offline.drafts import Draft, draft_of
from otel_paef.offline.earlier_turns import MarkedTrace, RememberedTurns
from otel_paef.otlp.shelf import Shelf, Ticket
from otel_paef.otlp.trace_store import StoredTrace

SPANS_FOR_A_CHILD = 2500
"""Fewer are inspected sooner than a process starts."""
BATCH_WEIGHT = 4 << 20
"""A trace's weight is its bytes, and `_SPAN_WEIGHT` for each span. A batch takes some 50 ms."""
_SPAN_WEIGHT = 8 << 10
_HEAVIEST_DRAFTED = 4 * BATCH_WEIGHT
"""A heavier trace waits for its turn, so that memory never holds several, nor copies of one."""
_BATCHES_FOR_A_CHILD = 2
_MOST_CHILDREN = 4
"""More would wait for this process, which reads the files and observes each run."""
_SECONDS_FOR_A_CALL = 600
_SWITCH_SECONDS = 0.0005
"""A child's thread needs the interpreter several times between two batches. By default it waits 5 ms each."""


class Inspected(NamedTuple):
    """A trace's final draft, with what it was made from."""

    stored: StoredTrace
    trace: stages.Trace
    context: stages.Context
    draft: Draft


@dataclass(slots=True)
class _Place:
    """A trace that waits in line, and what has been done for it."""

    trace: MarkedTrace
    weight: int
    conversation: bytes
    draft: Draft | None = None
    batch: Future[list[bytes | None]] | None = None
    index: int = 0
    """Its place in the batch."""


class _Drafter:
    """A child process that drafts."""

    def __init__(self, context: stages.Context) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        self.child = Child(drafts.__name__)
        self._set_up = self.child.submit("set_up", context, seconds=_SECONDS_FOR_A_CALL)
        self._batches: deque[Future[list[bytes | None]]] = deque()

    def has_room(self) -> bool:
        """Whether it can take more work. It cannot before it has started, nor after it has failed."""
        while self._batches and self._batches[0].done() and not self._batches[0].exception():
            self._batches.popleft()
        if any(batch.done() for batch in self._batches) or len(self._batches) >= _BATCHES_FOR_A_CHILD:
            return False
        return self._set_up.done() and not self._set_up.exception()

    def take(self, places: list[_Place], turns: RememberedTurns, profiles: ToolProfiles) -> None:
        traces = [turns.with_turns(place.trace) for place in places]
        batch = self.child.submit("packed_drafts", traces, profiles, seconds=_SECONDS_FOR_A_CALL)
        self._batches.append(batch)
        for index, place in enumerate(places):
            place.batch, place.index = batch, index


class _Line:
    """The next traces in order, up to a weight."""

    def __init__(self, upcoming: Iterator[MarkedTrace], turns: RememberedTurns, room: int) -> None:
        self.places: deque[_Place] = deque()
        self._upcoming, self._turns, self._room = upcoming, turns, room
        self._conversations: Counter[bytes] = Counter()

    def extend(self, weight: int) -> list[_Place]:
        """Adds traces until those that are worth drafting now have this weight, and returns those."""
        worth_drafting = []
        while weight > 0 and self._room > 0 and (trace := next(self._upcoming, None)):
            own = _weight(trace.stored)
            place = _Place(trace, own, self._turns.conversation_of(trace))
            awaits_a_turn = place.conversation and place.conversation in self._conversations
            if own <= _HEAVIEST_DRAFTED and not awaits_a_turn:
                worth_drafting.append(place)
                weight -= own
            self.places.append(place)
            self._conversations[place.conversation] += 1
            self._room -= own
        return worth_drafting

    def pop(self) -> _Place:
        place = self.places.popleft()
        self._conversations[place.conversation] -= 1
        if not self._conversations[place.conversation]:
            del self._conversations[place.conversation]
        self._room += place.weight
        return place


class Inspections:
    """Inspects traces on several cores.

    With `repeats`, drafts are kept, so that going over the traces again seldom inspects one again.
    """

    def __init__(self, context: stages.Context, repeats: bool) -> None:
        self._context = context
        self._drafters: list[_Drafter] = []
        self._shelf = Shelf() if repeats else None
        self._kept: dict[bytes, Ticket] = {}

    def expect(self, spans: int) -> None:
        """Starts as many children as this many spans are worth. They get ready while the files are read."""
        wanted = min(spans // SPANS_FOR_A_CHILD, _MOST_CHILDREN)
        # Python rules may keep state from run to run, and have their own process already.
        if len(self._drafters) < wanted and not any(self._context.settings.rulebook.python_rules):
            while len(self._drafters) < min(wanted, spare_cores()):
                self._drafters.append(_Drafter(self._context))

    def close(self) -> None:
        self._end_children()
        if self._shelf:
            self._shelf.close()

    def in_order(
        self, traces: Iterator[MarkedTrace], turns: RememberedTurns, profiles: Callable[[], ToolProfiles]
    ) -> Iterator[Inspected]:
        """Yields each trace's inspection, in order.

        Each is inspected with the `profiles` of the moment when it is asked for.
        """
        room = 2 * _BATCHES_FOR_A_CHILD * len(self._drafters) * BATCH_WEIGHT
        line = _Line(traces, turns, room + BATCH_WEIGHT if room else 1)
        while True:
            if (current := profiles()) is not self._context.profiles:
                self._context = replace(self._context, profiles=current)
            for drafter in self._drafters:
                if drafter.has_room() and (places := line.extend(BATCH_WEIGHT)):
                    drafter.take(places, turns, current)
            if not line.places:
                line.extend(1)
            if not line.places:
                break
            batch = line.places[0].batch
            if batch and not batch.done() and (places := line.extend(1)):
                places[0].draft = draft_of(turns.with_turns(places[0].trace), self._context)
            else:
                yield self._finish(line.pop(), turns)
        self._end_children()

    def _finish(self, place: _Place, turns: RememberedTurns) -> Inspected:
        trace, packed = turns.with_turns(place.trace), None
        if self._shelf and (ticket := self._kept.get(trace.trace_id)):
            packed = self._shelf.get(ticket)
        elif place.batch and not place.batch.exception():
            packed = place.batch.result()[place.index]
        draft = pickle.loads(packed) if packed else place.draft
        if not (draft and draft.stands(trace.turns, self._context.profiles)):
            draft, packed = draft_of(trace, self._context), None
        if self._shelf and trace.trace_id not in self._kept and (packed := packed or draft.packed()):
            self._kept[trace.trace_id] = self._shelf.put(packed)
        turns.add(place.trace, draft.inspection)
        return Inspected(place.trace.stored, trace, self._context, draft)

    def _end_children(self) -> None:
        while self._drafters:
            self._drafters.pop().child.close()


def _weight(trace: StoredTrace) -> int:
    return sum([_SPAN_WEIGHT + len(span.data) for span in trace.spans]) + sum(
        [len(log.data) for log in trace.logs]
    )
