"""When a trace stops waiting. No I/O and no clock: callers say what time it is.

The index holds ids and sizes, never spans. A trace has at most one part out at a time, so that each
part is evaluated with the carry of the one before: `due` hands it out and `done` ends that. The spans
that a part holds back return as chunks, and join the next part.
"""

from array import array
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

from otel_paef.sidecar.schedule.turn_order import TurnOrder
from otel_paef.sidecar.settings import MIB, ServeSettings
from otel_paef.sidecar.spool.records import (
    NOTHING_HELD,
    Arrival,
    ChunkRef,
    DueTrace,
    HeldBack,
    SizeClass,
    Top,
    Trigger,
)

INDEX_BYTES = 96 * MIB
_PRESSURE = 0.8
_PRESSURE_BACKLOG = 256
_BYTES_PER_TRACE = 700
_BYTES_PER_TURN = 600
_BYTES_PER_CHUNK = 150
_FEW_CHUNKS = 4
LARGE_BYTES = MIB
LARGE_SPANS = 500
"""A part with more of either may take seconds to evaluate, and is handed out apart from the small ones."""
_JOB_BYTES = MIB
_JOB_PARTS = {SizeClass.PLAIN: 1024, SizeClass.SMALL: 256, SizeClass.LARGE: 256}
HELD_SILENCES = 3
"""For how many more times `max_quiet` a silent trace keeps what it has held back."""
_HELD_SHARE = 1 / 4
"""Of the spool, for the spans that all traces together hold back."""
_CUTTING_SHORT = (Trigger.AGE, Trigger.SIZE, Trigger.PRESSURE)


@dataclass(slots=True)
class _Trace:
    id: bytes
    first: float
    last: float
    top: Top = Top.NONE
    gone: Top = Top.NONE
    spans: int = 0
    size: int = 0
    held: HeldBack = NOTHING_HELD
    turn: bytes = b""
    is_plain: bool = True
    chunks: list[ChunkRef] = field(default_factory=list)
    span_ids: bytearray = field(default_factory=bytearray)
    parent_ids: bytearray = field(default_factory=bytearray)
    cost: int = 0
    """Its share of the index's bytes."""
    trigger: Trigger | None = None
    """None until it is due. From then on it is in the line of its `size_class`."""
    size_class: SizeClass = SizeClass.PLAIN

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
        self._lines: dict[SizeClass, OrderedDict[bytes, _Trace]] = {
            size_class: OrderedDict() for size_class in SizeClass
        }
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
    def busy(self) -> bool:
        """Whether any part is out, or due and not yet handed out."""
        return bool(self._out) or any(self._lines.values())

    def has_due(self, size_class: SizeClass) -> bool:
        return bool(self._lines[size_class])

    def is_short(self, trace_id: bytes) -> bool:
        """Whether few of its chunks wait, so that its part would not have to read many bundles."""
        trace = self._open.get(trace_id)
        return trace is None or len(trace.chunks) < _FEW_CHUNKS

    def add(self, arrivals: Iterable[Arrival], now: float) -> None:
        for chunk, (trace_id, spans, size, top, span_ids, parent_ids, turn, is_plain), gone in arrivals:
            trace = self._open.get(trace_id) or self._begin(trace_id, now)
            if turn:
                self._mark(trace, turn)
            if top > trace.top:
                trace.top = top
            if gone > trace.gone:
                trace.gone = gone
            trace.is_plain &= is_plain
            trace.spans += spans
            trace.size += size
            trace.chunks.append(chunk)
            if trace.top is not Top.ROOT:
                trace.span_ids += span_ids
                trace.parent_ids += parent_ids
            self._recount(trace)
            self._wait(trace, now)

    def due(self, now: float, size_class: SizeClass) -> list[DueTrace]:
        """The parts for one job: as many as fit, and at least one if any is due."""
        self._promote(now)
        line = self._lines[size_class]
        free: Iterable[bytes] = filterfalse(self._out.__contains__, line)
        if size_class is not SizeClass.PLAIN and self._cost <= _PRESSURE * self._index_bytes:
            free = self._turns.in_order(free, self._is_due, line.__contains__, now)
        chosen: list[_Trace] = []
        room, max_parts = _JOB_BYTES, _JOB_PARTS[size_class]
        for trace in map(line.__getitem__, free):
            room -= trace.size + trace.held.size
            if chosen and (room < 0 or len(chosen) == max_parts):
                break
            chosen.append(trace)
        return [self._cut(trace, now) for trace in chosen]

    def remembered(self, release: DueTrace) -> None:
        """The part's turn is stored, so later turns of its conversation need not wait for the judge."""
        self._turns.remembered(release.trace_id)

    def done(self, release: DueTrace, now: float, held: Sequence[ChunkRef] = ()) -> None:
        """`held` are the chunks that the part held back."""
        self._out.remove(release.trace_id)
        if release.turn:
            self.remembered(release)
        self._held_bytes -= release.held.size
        if held:
            self._hold(release, held, now)
        self._flushed.discard(release.trace_id)
        trace = self._open.get(release.trace_id)
        if trace and release.top > trace.gone:
            trace.gone = release.top
            self._wait(trace, now)

    def flush(self) -> None:
        """Makes every open trace due, with all that it has held back."""
        self._flushed = set(self._out)
        for trace in self._open.values():
            if trace.trigger not in (Trigger.SETTLED, Trigger.REMOTE):
                self._line_up(trace, Trigger.FLUSH)

    def _is_due(self, trace_id: bytes) -> bool:
        return self._open[trace_id].trigger is not None and trace_id not in self._out

    def _begin(self, trace_id: bytes, now: float) -> _Trace:
        trace = self._open[trace_id] = self._by_age[trace_id] = _Trace(trace_id, now, now)
        return trace

    def _recount(self, trace: _Trace) -> None:
        cost = _BYTES_PER_TRACE + _BYTES_PER_CHUNK * len(trace.chunks)
        cost += len(trace.span_ids) + len(trace.parent_ids) + (_BYTES_PER_TURN if trace.turn else 0)
        self._cost += cost - trace.cost
        trace.cost = cost

    def _mark(self, trace: _Trace, turn: bytes) -> None:
        if not trace.turn or turn < trace.turn:
            trace.turn = turn
            self._turns.opened(trace.id, turn)

    def _hold(self, release: DueTrace, held: Sequence[ChunkRef], now: float) -> None:
        trace, before = self._open.get(release.trace_id), release.held
        if trace is None:
            trace = self._begin(release.trace_id, now)
            self._wait(trace, now)
        if release.turn:
            self._mark(trace, release.turn)
        self._recount(trace)
        since = before.since if before.chunks and not release.overdue else now
        silences = before.silences + 1 if release.trigger is Trigger.QUIET else 0
        trace.held = HeldBack(tuple(held), sum(chunk.size for chunk in held), since, silences)
        trace.is_plain = False
        self._held_bytes += trace.held.size
        if trigger := Trigger.FLUSH if trace.id in self._flushed else trace.trigger:
            self._line_up(trace, trigger)

    def _wait(self, trace: _Trace, now: float) -> None:
        trace.last = now
        for queue in self._queues.values():
            if trace.id in queue:
                del queue[trace.id]
        tops = trace.top, trace.gone
        if Top.ROOT in tops:
            self._queues[Trigger.SETTLED][trace.id] = trace
        else:
            self._queues[Trigger.QUIET][trace.id] = trace
            if Top.REMOTE in tops:
                self._queues[Trigger.REMOTE][trace.id] = trace
        if self._too_large(trace.spans, trace.size) and trace.trigger is not Trigger.FLUSH:
            self._line_up(trace, Trigger.SIZE)
        elif trace.trigger:
            self._line_up(trace, trace.trigger)

    def _too_large(self, spans: int, size: int) -> bool:
        return spans > self._settings.max_part_spans or size > self._settings.max_part_bytes

    def _line_up(self, trace: _Trace, trigger: Trigger) -> None:
        """Makes it due. One that is due already keeps its place, unless it now belongs to another class."""
        if trace.size + trace.held.size > LARGE_BYTES or trace.spans > LARGE_SPANS:
            size_class = SizeClass.LARGE
        else:
            # A conversation's traces go in order, which they can only do in one line.
            size_class = SizeClass.PLAIN if trace.is_plain and not trace.turn else SizeClass.SMALL
        if trace.trigger and size_class is not trace.size_class:
            del self._lines[trace.size_class][trace.id]
        trace.trigger, trace.size_class = trigger, size_class
        self._lines[size_class][trace.id] = trace

    def _promote(self, now: float) -> None:
        for trigger, queue in self._queues.items():
            patience, may_lack_more = self._patience[trigger], trigger is not Trigger.REMOTE
            while queue and now - (trace := queue[next(iter(queue))]).last >= patience:
                del queue[trace.id]
                if not trace.trigger and (may_lack_more or trace.gone or trace.lacks_only_remote_parents()):
                    self._line_up(trace, trigger)
        while self._by_age and now - next(iter(self._by_age.values())).first >= self._settings.max_age:
            _, trace = self._by_age.popitem(last=False)
            self._line_up(trace, trace.trigger or Trigger.AGE)
        excess = self._cost - _PRESSURE * self._index_bytes
        while self._by_age and excess > 0 and sum(map(len, self._lines.values())) < _PRESSURE_BACKLOG:
            _, trace = self._by_age.popitem(last=False)
            excess -= trace.cost
            self._line_up(trace, trace.trigger or Trigger.PRESSURE)

    def _cut(self, trace: _Trace, now: float) -> DueTrace:
        trigger, held = trace.trigger, trace.held
        assert trigger is not None
        self._out.add(trace.id)
        del self._lines[trace.size_class][trace.id]
        trace.trigger, trace.held = None, NOTHING_HELD
        stays_open = len(trace.chunks) > 1 and self._too_large(trace.spans, trace.size)
        release = self._cut_head(trace, trigger, now) if stays_open else self._cut_all(trace, trigger, now)
        if trace.turn:
            self._turns.handed_out(trace.id, trace.turn, stays_open)
        if held.chunks:
            release = release._replace(
                chunks=[*held.chunks, *release.chunks],
                held=held._replace(silences=0) if release.chunks else held,
                overdue=now - held.since >= self._settings.hold_seconds,
            )
        if release.more_expected or release.top is Top.NONE:
            release = release._replace(may_hold=self._may_hold(release))
        return release

    def _may_hold(self, release: DueTrace) -> int:
        goes_on = release.more_expected and release.trigger is not Trigger.PRESSURE
        may_go_on = release.trigger is Trigger.QUIET and release.held.silences < HELD_SILENCES
        if not (goes_on or may_go_on) or not self._settings.hold_seconds:
            return 0
        room = int(_HELD_SHARE * self._settings.max_spool_bytes) - self._held_bytes + release.held.size
        return max(0, min(self._settings.max_hold_bytes, room))

    def _cut_all(self, trace: _Trace, trigger: Trigger, now: float) -> DueTrace:
        del self._open[trace.id]
        self._cost -= trace.cost
        for queue in (self._by_age, *self._queues.values()):
            if trace.id in queue:
                del queue[trace.id]
        # A remote parent closes a run only if nothing else is missing.
        closed = trace.top is Top.ROOT or (trace.top is Top.REMOTE and trace.lacks_only_remote_parents())
        only_held = bool(trace.gone) and not trace.chunks  # Nothing has come since the root's part.
        settled = only_held or (closed and now - trace.last >= self._settings.settle)
        early = not settled and trigger in _CUTTING_SHORT
        top = trace.top if closed and trace.top > trace.gone else trace.gone
        return DueTrace(trace.id, trace.chunks, trigger, early, top, trace.is_plain, trace.turn)

    def _cut_head(self, trace: _Trace, trigger: Trigger, now: float) -> DueTrace:
        """The oldest chunks that fit in a part. The rest keeps waiting as it did."""
        head: list[ChunkRef] = []
        spans = size = 0
        for chunk in trace.chunks:
            if head and self._too_large(spans + chunk.spans, size + chunk.size):
                break
            head.append(chunk)
            spans += chunk.spans
            size += chunk.size
        del trace.chunks[: len(head)]
        trace.spans -= spans
        trace.size -= size
        known = set(array("Q", trace.span_ids))
        missing = array("Q", set(array("Q", trace.parent_ids)) - known)
        trace.parent_ids = bytearray(missing[-self._settings.max_part_spans :])
        del trace.span_ids[: -8 * (trace.spans + self._settings.max_part_spans)]
        self._recount(trace)
        trace.first = now
        self._by_age[trace.id] = trace
        self._by_age.move_to_end(trace.id)
        if self._too_large(trace.spans, trace.size) or trigger is Trigger.FLUSH:
            self._line_up(trace, trigger)
        elif not any(trace.id in queue for queue in self._queues.values()):
            self._line_up(trace, Trigger.SETTLED if trace.top is Top.ROOT else Trigger.QUIET)
        return DueTrace(trace.id, head, Trigger.SIZE, True, trace.gone, trace.is_plain, trace.turn)
