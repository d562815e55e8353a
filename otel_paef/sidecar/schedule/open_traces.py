"""Decides when a trace's spans stop waiting. No I/O and no clock: callers say what time it is.

It holds ids and sizes, never spans. A trace is with at most one job at a time, so that each evaluation
knows what the one before has sent: `due` hands it out and `done` ends that.
"""

from array import array
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from itertools import filterfalse

from otel_paef.core.run_state import MAX_RUN_SPANS, Silence
from otel_paef.sidecar.schedule.turn_order import TurnOrder
from otel_paef.sidecar.settings import MIB, ServeSettings
from otel_paef.sidecar.spool.records import NO_PAST, Arrival, ChunkRef, DueTrace, Past, Reminder, Top, Trigger

INDEX_BYTES = 96 * MIB
_PRESSURE = 0.8
_PRESSURE_BACKLOG = 256
_BYTES_PER_TRACE = 700
_BYTES_PER_TURN = 600
_BYTES_PER_CHUNK = 150
_FEW_CHUNKS = 4
LARGE_BYTES = MIB
LARGE_SPANS = 500
"""A trace with more of either may take seconds to evaluate, and is handed out apart from the small ones."""
JOB_BYTES = 4 * MIB


class SizeClass(IntEnum):
    """The queues in which due traces wait, so that a cheap one never waits behind a costly one."""

    PLAIN = 0
    SMALL = 1
    LARGE = 2


JOB_TRACES = {SizeClass.PLAIN: 1024, SizeClass.SMALL: 256, SizeClass.LARGE: 256}


@dataclass(slots=True)
class _Trace:
    id: bytes
    first: float
    last: float
    top: Top = Top.NONE
    past: Past = NO_PAST
    spans: int = 0
    size: int = 0
    turn: bytes = b""
    is_plain: bool = True
    is_evicted: bool = False
    chunks: list[ChunkRef] = field(default_factory=list)
    span_ids: bytearray = field(default_factory=bytearray)
    parent_ids: bytearray = field(default_factory=bytearray)
    cost: int = 0
    """Its share of the index's bytes."""
    trigger: Trigger | None = None
    """None until it is due. From then on it is in the queue of its `size_class`."""
    size_class: SizeClass = SizeClass.PLAIN

    def closing_top(self) -> Top:
        """Its highest span so far. One with a remote parent counts only if nothing else is missing."""
        if self.top is Top.ROOT:
            return Top.ROOT
        if self.top is Top.REMOTE and not set(array("Q", self.parent_ids)) <= set(array("Q", self.span_ids)):
            return self.past.top
        return max(self.top, self.past.top)


class OpenTraces:
    """The traces whose spans wait, and when each falls due."""

    def __init__(self, settings: ServeSettings, started: float = 0.0, index_bytes: int = INDEX_BYTES) -> None:
        """Starts with no open trace.

        A trace settles no sooner than if its last span had come when the sidecar `started`.
        """
        self._settings = settings
        self._started = started
        self._index_bytes = index_bytes
        self._most_at_once = (
            max(settings.max_part_spans, MAX_RUN_SPANS),
            max(settings.max_part_bytes, settings.max_hold_bytes),
        )
        self._cost = 0
        self._open: dict[bytes, _Trace] = {}
        self._by_age: OrderedDict[bytes, _Trace] = OrderedDict()
        self._patience = {
            Trigger.SETTLED: settings.settle,
            Trigger.REMOTE: max(settings.remote_quiet, settings.settle),
            Trigger.QUIET: settings.quiet_seconds,
        }
        # Each is in order of last arrival, so only its head can be due.
        self._timers: dict[Trigger, OrderedDict[bytes, _Trace]] = {t: OrderedDict() for t in self._patience}
        self._due: dict[SizeClass, OrderedDict[bytes, _Trace]] = {size: OrderedDict() for size in SizeClass}
        self._out: dict[bytes, DueTrace] = {}
        self._turns = TurnOrder(min(settings.remote_quiet, settings.max_age))

    def __len__(self) -> int:
        return len(self._open)

    @property
    def full(self) -> bool:
        return self._cost >= self._index_bytes

    @property
    def busy(self) -> bool:
        """Whether any trace is with a job, or due and not yet handed out."""
        return bool(self._out) or any(self._due.values())

    def is_short(self, trace_id: bytes) -> bool:
        """Whether few of its chunks wait, so that releasing it would not have to read many bundles."""
        trace = self._open.get(trace_id)
        return trace is None or len(trace.chunks) < _FEW_CHUNKS

    def chunks_of(self, trace_id: bytes) -> list[ChunkRef]:
        found = self._out.get(trace_id), self._open.get(trace_id)
        return [chunk for trace in found if trace for chunk in trace.chunks]

    def add(self, arrivals: Iterable[Arrival]) -> None:
        for chunk, (trace_id, spans, size, top, span_ids, parent_ids, turn, is_plain), past, at in arrivals:
            trace = self._open.get(trace_id) or self._begin(trace_id, at)
            if turn and (not trace.turn or turn < trace.turn):
                trace.turn = turn
                self._turns.opened(trace_id, turn)
            if top > trace.top:
                trace.top = top
            if past is not NO_PAST:
                trace.past = past
            if not trace.chunks:  # It may have been due as a kept run.
                trace.first = at
            trace.last = at
            trace.is_plain &= is_plain
            trace.spans += spans
            trace.size += size
            trace.chunks.append(chunk)
            if trace.top is not Top.ROOT:
                trace.span_ids += span_ids
                trace.parent_ids += parent_ids
            self._recount(trace)
            self._wait(trace)

    def remind(self, reminders: Iterable[Reminder], trigger: Trigger = Trigger.QUIET) -> None:
        """Makes kept runs due. One whose new spans wait will be evaluated anyway, unless it is evicted."""
        for trace_id, past, last, is_evicted in reminders:
            if trace_id not in self._out and (is_evicted or trace_id not in self._open):
                trace = self._open.get(trace_id) or self._begin(trace_id, last)
                trace.past, trace.is_plain, trace.is_evicted = past, False, is_evicted
                self._make_due(trace, Trigger.PRESSURE if is_evicted else trigger)

    def due(self, now: float, size_class: SizeClass) -> list[DueTrace]:
        """The traces for one job: as many as fit, and at least one if any is due."""
        self._promote(now)
        queue = self._due[size_class]
        free: Iterable[bytes] = filterfalse(self._out.__contains__, queue)
        if size_class is not SizeClass.PLAIN and self._cost <= _PRESSURE * self._index_bytes:
            ends_soon = partial(self._may_end_soon, now)
            free = self._turns.in_order(free, self._is_due, ends_soon, queue.__contains__, now)
        chosen: list[_Trace] = []
        room, most = JOB_BYTES, JOB_TRACES[size_class]
        for trace in map(queue.__getitem__, free):
            room -= trace.size + trace.past.kept_bytes
            if chosen and (room < 0 or len(chosen) == most):
                break
            chosen.append(trace)
        return [self._hand_out(trace, now) for trace in chosen]

    def remembered(self, trace_id: bytes) -> None:
        """Says that the trace's turn is stored, so later turns of its conversation need not wait for it."""
        self._turns.remembered(trace_id)

    def done(self, due: DueTrace, kept_bytes: int = 0) -> None:
        del self._out[due.trace_id]
        if due.turn:
            self.remembered(due.trace_id)
        if trace := self._open.get(due.trace_id):
            trace.past = Past(max(due.top, trace.past.top), kept_bytes)
            self._wait(trace)

    def flush(self) -> None:
        for trace in self._open.values():
            self._make_due(trace, Trigger.FLUSH)

    def _is_due(self, trace_id: bytes) -> bool:
        return self._open[trace_id].trigger is not None and trace_id not in self._out

    def _may_end_soon(self, now: float, trace_id: bytes) -> bool:
        trace = self._open[trace_id]
        return now < trace.last + self._settings.settle or trace.closing_top() is not Top.NONE

    def _begin(self, trace_id: bytes, now: float) -> _Trace:
        trace = self._open[trace_id] = self._by_age[trace_id] = _Trace(trace_id, now, now)
        return trace

    def _recount(self, trace: _Trace) -> None:
        cost = _BYTES_PER_TRACE + _BYTES_PER_CHUNK * len(trace.chunks)
        cost += len(trace.span_ids) + len(trace.parent_ids) + (_BYTES_PER_TURN if trace.turn else 0)
        self._cost += cost - trace.cost
        trace.cost = cost

    def _wait(self, trace: _Trace) -> None:
        self._stop_timers(trace)
        tops = trace.top, trace.past.top
        if Top.ROOT in tops:
            self._timers[Trigger.SETTLED][trace.id] = trace
        else:
            self._timers[Trigger.QUIET][trace.id] = trace
            if Top.REMOTE in tops:
                self._timers[Trigger.REMOTE][trace.id] = trace
        if trace.trigger in self._timers:  # It was due for its silence, which has ended.
            del self._due[trace.size_class][trace.id]
            trace.trigger = None
        if trace.trigger:
            self._make_due(trace, trace.trigger)
        elif trace.spans > self._settings.max_part_spans or trace.size > self._settings.max_part_bytes:
            self._make_due(trace, Trigger.SIZE)

    def _stop_timers(self, trace: _Trace) -> None:
        for timer in self._timers.values():
            if trace.id in timer:
                del timer[trace.id]

    def _make_due(self, trace: _Trace, trigger: Trigger) -> None:
        """Puts a trace in the queue of its size class.

        One that is due already keeps its place, unless it now belongs to another class.
        """
        if trace.size + trace.past.kept_bytes > LARGE_BYTES or trace.spans > LARGE_SPANS:
            size_class = SizeClass.LARGE
        elif trace.is_plain and not (trace.turn or trace.past.kept_bytes):
            size_class = SizeClass.PLAIN
        else:  # A conversation's traces go in order, which they can only do in one queue.
            size_class = SizeClass.SMALL
        if trace.trigger and size_class is not trace.size_class:
            del self._due[trace.size_class][trace.id]
        trace.trigger, trace.size_class = trigger, size_class
        self._due[size_class][trace.id] = trace

    def _promote(self, now: float) -> None:
        for trigger, timer in self._timers.items():
            silent_since = now - self._patience[trigger]
            if trigger is not Trigger.QUIET and silent_since < self._started:
                continue  # Senders are still retrying what they could not deliver.
            while timer and (trace := timer[next(iter(timer))]).last <= silent_since:
                del timer[trace.id]
                if not trace.trigger and (trigger is not Trigger.REMOTE or trace.closing_top()):
                    self._make_due(trace, trigger)
        while self._by_age and now - next(iter(self._by_age.values())).first >= self._settings.max_age:
            self._cut_short(Trigger.AGE)
        excess = self._cost - _PRESSURE * self._index_bytes
        while self._by_age and excess > 0 and sum(map(len, self._due.values())) < _PRESSURE_BACKLOG:
            excess -= self._cut_short(Trigger.PRESSURE).cost

    def _cut_short(self, trigger: Trigger) -> _Trace:
        """Makes the oldest trace due for good."""
        _, trace = self._by_age.popitem(last=False)
        if not trace.trigger or trace.trigger in self._timers:
            self._make_due(trace, trigger)
        return trace

    def _hand_out(self, trace: _Trace, now: float) -> DueTrace:
        trigger, top, chunks = trace.trigger, trace.closing_top(), self._first_chunks(trace)
        assert trigger is not None
        stays_open = len(chunks) < len(trace.chunks)
        if stays_open:
            trace.chunks = trace.chunks[len(chunks) :]
            trace.spans -= sum(chunk.spans for chunk in chunks)
            trace.size -= sum(chunk.size for chunk in chunks)
            self._recount(trace)
            top, silence = trace.past.top, Silence.NONE
        else:
            del self._open[trace.id], self._due[trace.size_class][trace.id]
            self._by_age.pop(trace.id, None)
            self._stop_timers(trace)
            self._cost -= trace.cost
            silence = Silence.FLUSHED if trigger is Trigger.FLUSH else self._silence(trace, top, now)
        overtaken_turn = self._turns.overtaken(trace.id, trace.turn) if trace.turn else None
        if trace.turn:
            self._turns.handed_out(trace.id, trace.turn, stays_open)
        due = self._out[trace.id] = DueTrace(
            *(trace.id, chunks, trigger, silence, top, trace.first, trace.last),
            *(trace.is_plain, trace.turn, trace.is_evicted, overtaken_turn),
        )
        return due

    def _silence(self, trace: _Trace, top: Top, now: float) -> Silence:
        if now >= trace.last + self._patience[Trigger.QUIET]:
            return Silence.QUIET
        return Silence.SETTLED if top and now >= trace.last + self._settings.settle else Silence.NONE

    def _first_chunks(self, trace: _Trace) -> list[ChunkRef]:
        """The chunks to read: all, unless more have piled up than a worker should read at once."""
        spans, size = self._most_at_once
        if trace.spans > spans or trace.size > size:
            for count, chunk in enumerate(trace.chunks):
                spans, size = spans - chunk.spans, size - chunk.size
                if count and min(spans, size) < 0:
                    return trace.chunks[:count]
        return trace.chunks
