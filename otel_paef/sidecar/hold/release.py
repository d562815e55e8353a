"""When a trace stops waiting. No I/O and no clock: callers say what time it is.

The index holds ids and sizes, never spans. A trace has at most one part out at a time, so that each
part is evaluated with the carry of the one before: `due` hands it out and `done` ends that. The spans
that a part holds back return as pieces, and join the next part.
"""

from array import array
from collections import OrderedDict
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import NamedTuple

from otel_paef.sidecar.hold.turn_order import TurnOrder
from otel_paef.sidecar.settings import MIB, ServeSettings

INDEX_BYTES = 96 * MIB
_PRESSURE = 0.8
_PRESSURE_BACKLOG = 256
_BYTES_PER_TRACE = 800
_BYTES_PER_TURN = 600
_BYTES_PER_PIECE = 32
_FEW_PIECES = 4
LARGE_BYTES = MIB
LARGE_SPANS = 500
"""A part with more of either may take seconds to evaluate, and is handed out apart from the small ones."""
HELD_SILENCES = 3
"""For how many more times `max_quiet` a silent trace keeps what it has held back."""
_HELD_SHARE = 1 / 4
"""Of the spool, for the spans that all traces together hold back."""


class Top(IntEnum):
    """The highest span seen of a trace."""

    NONE = 0
    REMOTE = 1
    ROOT = 2


class Trigger(StrEnum):
    """Why a trace stopped waiting."""

    SETTLED = "settled"
    REMOTE = "remote"
    QUIET = "quiet"
    AGE = "age"
    SIZE = "size"
    PRESSURE = "pressure"
    FLUSH = "flush"


class Outline(NamedTuple):
    """What the rules need to know of a piece: the spans, or logs, of one trace in one request."""

    trace_id: bytes
    spans: int
    size: int
    top: Top = Top.NONE
    span_ids: bytes = b""
    """Eight bytes each, joined."""
    parent_ids: bytes = b""
    """Likewise, the parents that are neither remote nor in the piece."""
    turn: bytes = b""
    """The mark of its conversation and turn, as `core.turn_marks` makes it."""
    is_plain: bool = False
    """None of its spans can be an agent's step. It is not stored, so after a restart a worker looks again."""


class HeldBack(NamedTuple):
    """What a trace's last part held back."""

    pieces: tuple[int, ...] = ()
    size: int = 0
    since: float = 0.0
    silences: int = 0
    """How many parts in a row were released for quiet, with no span in between."""


class Release(NamedTuple):
    """The pieces of one trace that are due, and why."""

    trace_id: bytes
    pieces: list[int]
    size: int
    trigger: Trigger
    more_expected: bool
    top: Top
    """What late spans may rely on having gone before them."""
    turn: bytes = b""
    may_hold: int = 0
    """How many bytes of undecided spans it may hold back."""
    held: HeldBack = HeldBack()
    """Its pieces are the first of `pieces`."""
    overdue: bool = False
    """The spans in those must leave now."""
    is_plain: bool = False
    """So is each of its pieces."""


_NOTHING_HELD = HeldBack()


class _Trace:
    __slots__ = (
        "first",
        "gone",
        "held",
        "is_plain",
        "last",
        "parent_ids",
        "pieces",
        "size",
        "span_ids",
        "spans",
        "top",
        "turn",
    )

    def __init__(self, now: float) -> None:
        self.first = self.last = now
        self.top = self.gone = Top.NONE
        self.spans = self.size = 0
        self.held = _NOTHING_HELD
        self.turn = b""
        self.is_plain = True
        self.pieces = array("q")  # id, spans and size of each
        self.span_ids = bytearray()
        self.parent_ids = bytearray()

    def cost(self) -> int:
        ids = len(self.span_ids) + len(self.parent_ids)
        return (
            _BYTES_PER_TRACE
            + bool(self.turn) * _BYTES_PER_TURN
            + len(self.pieces) // 3 * _BYTES_PER_PIECE
            + ids
        )

    def is_large(self) -> bool:
        return self.size + self.held.size > LARGE_BYTES or self.spans > LARGE_SPANS

    def lacks_only_remote_parents(self) -> bool:
        return set(array("Q", self.parent_ids)) <= set(array("Q", self.span_ids))


class OpenTraces:
    """The traces that are waiting, and when each falls due."""

    def __init__(self, settings: ServeSettings, index_bytes: int = INDEX_BYTES) -> None:
        self._settings = settings
        self._index_bytes = index_bytes
        self._cost = 0
        self._open: dict[bytes, _Trace] = {}
        self._by_age: OrderedDict[bytes, _Trace] = OrderedDict()
        self._patience = {
            Trigger.SETTLED: settings.settle,
            Trigger.REMOTE: max(settings.remote_quiet, settings.settle),
            Trigger.QUIET: max(settings.max_quiet, settings.settle),
        }
        # Each queue is in order of last arrival, so only its head can be due.
        self._queues: dict[Trigger, OrderedDict[bytes, _Trace]] = {
            trigger: OrderedDict() for trigger in self._patience
        }
        self._ready: OrderedDict[bytes, Trigger] = OrderedDict()
        self._large: dict[bytes, None] = {}
        """The open traces whose next part is large, in the order in which they became so."""
        self._out: set[bytes] = set()
        self._flushed: set[bytes] = set()
        """The traces that had a part out at the last flush."""
        self._held_bytes = 0
        self._turns = TurnOrder(settings.remote_quiet)

    def __len__(self) -> int:
        return len(self._open)

    @property
    def full(self) -> bool:
        return self._cost >= self._index_bytes

    @property
    def has_due(self) -> bool:
        return bool(self._ready)

    @property
    def busy(self) -> bool:
        """Whether any part is out, or due and not yet handed out."""
        return bool(self._ready or self._out)

    def is_short(self, trace_id: bytes) -> bool:
        """Whether few of its pieces wait, so that its part would not have to read many bundles."""
        trace = self._open.get(trace_id)
        return trace is None or len(trace.pieces) // 3 < _FEW_PIECES

    def add(self, piece: int, outline: Outline, now: float, gone: Top = Top.NONE) -> None:
        """`gone` is the top of the trace's parts released so far."""
        trace_id = outline.trace_id
        trace = self._open.get(trace_id) or self._begin(trace_id, now)
        self._cost -= trace.cost()
        self._mark(trace_id, trace, outline.turn)
        trace.top = max(trace.top, outline.top)
        trace.gone = max(trace.gone, gone)
        trace.is_plain &= outline.is_plain
        trace.spans += outline.spans
        trace.size += outline.size
        trace.pieces.extend((piece, outline.spans, outline.size))
        if trace.top is not Top.ROOT:
            trace.span_ids += outline.span_ids
            trace.parent_ids += outline.parent_ids
        self._cost += trace.cost()
        self._note_size(trace_id, trace)
        self._wait(trace_id, trace, now)

    def due(
        self, now: float, large: bool = False, max_bytes: int = MIB, max_parts: int = 256
    ) -> list[Release]:
        """The small or the large parts to release, within the limits unless one exceeds them alone."""

        def fits(trace_id: bytes) -> bool:
            return (trace_id in self._large) is large

        self._promote(now)
        chosen: list[bytes] = []
        free = filter(self._is_ready, self._large if large else self._ready)
        is_crowded = self._cost > _PRESSURE * self._index_bytes
        for trace_id in (
            filter(fits, free) if is_crowded else self._turns.in_order(free, self._is_ready, fits, now)
        ):
            max_bytes -= self._open[trace_id].size + self._open[trace_id].held.size
            if chosen and (max_bytes < 0 or len(chosen) == max_parts):
                break
            chosen.append(trace_id)
        return [self._cut(trace_id, now) for trace_id in chosen]

    def remembered(self, release: Release) -> None:
        """The part's turn is stored, so later turns of its conversation need not wait for the judge."""
        self._turns.remembered(release.trace_id)

    def done(self, release: Release, now: float, held: Sequence[tuple[int, Outline]] = ()) -> None:
        """`held` are the pieces that the part held back, each with its id."""
        self._out.remove(release.trace_id)
        self._turns.remembered(release.trace_id)
        self._held_bytes -= release.held.size
        if held:
            self._hold(release, held, now)
        self._flushed.discard(release.trace_id)
        trace = self._open.get(release.trace_id)
        if trace and release.top > trace.gone:
            trace.gone = release.top
            self._wait(release.trace_id, trace, now)

    def flush(self) -> None:
        """Makes every open trace due, with all that it has held back."""
        self._flushed = set(self._out)
        for trace_id in self._open:
            if self._ready.get(trace_id) not in (Trigger.SETTLED, Trigger.REMOTE):
                self._ready[trace_id] = Trigger.FLUSH

    def _is_ready(self, trace_id: bytes) -> bool:
        return trace_id in self._ready and trace_id not in self._out

    def _note_size(self, trace_id: bytes, trace: _Trace) -> None:
        if trace.is_large():
            self._large[trace_id] = None

    def _begin(self, trace_id: bytes, now: float) -> _Trace:
        trace = self._open[trace_id] = self._by_age[trace_id] = _Trace(now)
        self._cost += trace.cost()
        return trace

    def _mark(self, trace_id: bytes, trace: _Trace, turn: bytes) -> None:
        if turn and (not trace.turn or turn < trace.turn):
            trace.turn = turn
            self._turns.opened(trace_id, turn)

    def _hold(self, release: Release, held: Sequence[tuple[int, Outline]], now: float) -> None:
        trace_id, before = release.trace_id, release.held
        trace = self._open.get(trace_id)
        if trace is None:
            trace = self._begin(trace_id, now)
            self._wait(trace_id, trace, now)
        self._cost -= trace.cost()
        self._mark(trace_id, trace, release.turn)
        self._cost += trace.cost()
        since = before.since if before.pieces and not release.overdue else now
        silences = before.silences + 1 if release.trigger is Trigger.QUIET else 0
        size = sum(outline.size for _, outline in held)
        trace.held = HeldBack(tuple(piece for piece, _ in held), size, since, silences)
        self._note_size(trace_id, trace)
        self._held_bytes += size
        if trace_id in self._flushed:
            self._ready[trace_id] = Trigger.FLUSH

    def _wait(self, trace_id: bytes, trace: _Trace, now: float) -> None:
        trace.last = now
        top = max(trace.top, trace.gone)
        for queue in self._queues.values():
            queue.pop(trace_id, None)
        self._queues[Trigger.SETTLED if top is Top.ROOT else Trigger.QUIET][trace_id] = trace
        if top is Top.REMOTE:
            self._queues[Trigger.REMOTE][trace_id] = trace
        if self._too_large(trace.spans, trace.size) and self._ready.get(trace_id) is not Trigger.FLUSH:
            self._ready[trace_id] = Trigger.SIZE

    def _too_large(self, spans: int, size: int) -> bool:
        return spans > self._settings.max_part_spans or size > self._settings.max_part_bytes

    def _promote(self, now: float) -> None:
        for trigger, queue in self._queues.items():
            while queue and now - next(iter(queue.values())).last >= self._patience[trigger]:
                trace_id, trace = queue.popitem(last=False)
                if trigger is not Trigger.REMOTE or trace.gone or trace.lacks_only_remote_parents():
                    self._ready.setdefault(trace_id, trigger)
        while self._by_age and now - next(iter(self._by_age.values())).first >= self._settings.max_age:
            self._ready.setdefault(self._by_age.popitem(last=False)[0], Trigger.AGE)
        excess = self._cost - _PRESSURE * self._index_bytes
        while self._by_age and excess > 0 and len(self._ready) < _PRESSURE_BACKLOG:
            trace_id, trace = self._by_age.popitem(last=False)
            excess -= trace.cost()
            self._ready.setdefault(trace_id, Trigger.PRESSURE)

    def _cut(self, trace_id: bytes, now: float) -> Release:
        trace = self._open[trace_id]
        trigger = self._ready[trace_id]
        self._out.add(trace_id)
        self._cost -= trace.cost()
        if self._too_large(trace.spans, trace.size) and len(trace.pieces) > 3:
            release = self._cut_head(trace_id, trace, now)
        else:
            release = self._cut_all(trace_id, trace, trigger, now)
        self._turns.handed_out(trace_id, trace.turn, is_open=trace_id in self._open)
        held, trace.held = trace.held, _NOTHING_HELD
        self._large.pop(trace_id, None)
        if trace_id in self._open:
            self._note_size(trace_id, trace)
        if release.pieces:
            held = held._replace(silences=0)
        return release._replace(
            pieces=[*held.pieces, *release.pieces],
            size=held.size + release.size,
            turn=trace.turn,
            may_hold=self._may_hold(release, held),
            held=held,
            overdue=bool(held.pieces) and now - held.since >= self._settings.hold_seconds,
            is_plain=trace.is_plain and not held.pieces,
        )

    def _may_hold(self, release: Release, held: HeldBack) -> int:
        goes_on = release.more_expected and release.trigger is not Trigger.PRESSURE
        may_go_on = release.trigger is Trigger.QUIET and held.silences < HELD_SILENCES
        if not (goes_on or (may_go_on and release.top is Top.NONE)) or not self._settings.hold_seconds:
            return 0
        room = int(_HELD_SHARE * self._settings.max_spool_bytes) - self._held_bytes + held.size
        return max(0, min(self._settings.max_hold_bytes, room))

    def _cut_all(self, trace_id: bytes, trace: _Trace, trigger: Trigger, now: float) -> Release:
        del self._open[trace_id], self._ready[trace_id]
        for queue in (self._by_age, *self._queues.values()):
            queue.pop(trace_id, None)
        # A remote parent closes a run only if nothing else is missing.
        closed = trace.top is Top.ROOT or (trace.top is Top.REMOTE and trace.lacks_only_remote_parents())
        only_held = bool(trace.gone) and not trace.pieces  # Nothing has come since the root's part.
        settled = only_held or (closed and now - trace.last >= self._settings.settle)
        early = trigger in (Trigger.AGE, Trigger.SIZE, Trigger.PRESSURE) and not settled
        top = max(trace.gone, trace.top if closed else Top.NONE)
        return Release(trace_id, trace.pieces[::3].tolist(), trace.size, trigger, early, top)

    def _cut_head(self, trace_id: bytes, trace: _Trace, now: float) -> Release:
        """The oldest pieces that fit in a part. The rest keeps waiting as it did."""
        pieces = trace.pieces
        end, spans, size = 3, pieces[1], pieces[2]
        while not self._too_large(spans + pieces[end + 1], size + pieces[end + 2]):
            spans += pieces[end + 1]
            size += pieces[end + 2]
            end += 3
        head = pieces[:end:3].tolist()
        del pieces[:end]
        trace.spans -= spans
        trace.size -= size
        known = set(array("Q", trace.span_ids))
        missing = array("Q", set(array("Q", trace.parent_ids)) - known)
        trace.parent_ids = bytearray(missing[-self._settings.max_part_spans :])
        del trace.span_ids[: -8 * (trace.spans + self._settings.max_part_spans)]
        self._cost += trace.cost()
        trace.first = now
        self._by_age[trace_id] = trace
        self._by_age.move_to_end(trace_id)
        still_waits = any(trace_id in queue for queue in self._queues.values())
        if self._too_large(trace.spans, trace.size) or self._ready[trace_id] is Trigger.FLUSH:
            self._ready.move_to_end(trace_id)
        elif still_waits:
            del self._ready[trace_id]
        else:
            self._ready[trace_id] = Trigger.SETTLED if trace.top is Top.ROOT else Trigger.QUIET
        return Release(trace_id, head, size, Trigger.SIZE, True, trace.gone)
