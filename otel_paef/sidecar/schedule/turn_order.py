"""Lets the turns of a conversation be evaluated in the order in which they began.

Turns that are due together go into one job, in order. A turn waits while another job has one of its
conversation, and for a limited time while an earlier turn is still arriving or settling.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile

from otel_paef.assembly.conversation import MISSING_TURN, MISTIMED_TURN
from otel_paef.core.turn_marks import conversation_of, start_of, start_within_skew

_Test = Callable[[bytes], bool]
"""Takes a trace id."""

MAX_OPEN_TURNS = 256
"""An id that more open traces share is a constant in the application, and they do not wait for each other."""


class TurnOrder:
    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._conversation: dict[bytes, bytes] = {}
        """Of each open trace that has one."""
        self._starts: dict[bytes, dict[bytes, bytes]] = {}
        """By conversation, the start of each of its open traces."""
        self._out: dict[bytes, bytes] = {}
        """The mark of each trace that is being evaluated."""
        self._mistimed: set[bytes] = set()
        """The open traces that arrived after a turn which starts just after them."""
        self._waiting_since: dict[bytes, float] = {}

    def opened(self, trace_id: bytes, mark: bytes) -> None:
        self._close(trace_id)
        conversation = self._conversation[trace_id] = conversation_of(mark)
        starts = self._starts.setdefault(conversation, {})
        out = (start_of(other) for other in self._out.values() if conversation_of(other) == conversation)
        start, limit = start_of(mark), start_within_skew(mark)
        if len(starts) > MAX_OPEN_TURNS or any(start < other <= limit for other in (*starts.values(), *out)):
            self._mistimed.add(trace_id)
        starts[trace_id] = start

    def overtaken(self, trace_id: bytes, mark: bytes) -> bytes | None:
        """What stands for a turn that this one would lack, were it evaluated now."""
        starts, own = self._starts.get(conversation_of(mark), {}), start_of(mark)
        if len(starts) <= MAX_OPEN_TURNS and any(
            start < own and other not in self._out for other, start in starts.items()
        ):
            return MISSING_TURN
        return MISTIMED_TURN if trace_id in self._mistimed else None

    def handed_out(self, trace_id: bytes, mark: bytes, is_open: bool) -> None:
        if mark:
            self._out[trace_id] = mark
        if not is_open:
            self._close(trace_id)

    def remembered(self, trace_id: bytes) -> None:
        self._out.pop(trace_id, None)

    def in_order(
        self, due: Iterable[bytes], is_due: _Test, ends_soon: _Test, fits: _Test, now: float
    ) -> Iterator[bytes]:
        """Those of the due traces that may go now, in a job that `fits` them and may not fit others."""
        busy = set(map(conversation_of, self._out.values()))
        for trace_id in due:
            conversation = self._conversation.get(trace_id)
            if conversation is None or len(self._starts[conversation]) > MAX_OPEN_TURNS:
                yield trace_id
            elif conversation not in busy:
                busy.add(conversation)
                yield from takewhile(
                    fits, self._next_turns(self._starts[conversation], is_due, ends_soon, now)
                )

    def _next_turns(
        self, starts: dict[bytes, bytes], is_due: _Test, ends_soon: _Test, now: float
    ) -> Iterator[bytes]:
        is_awaited = False
        for trace_id in sorted(starts, key=starts.__getitem__):
            if not is_due(trace_id):
                is_awaited = is_awaited or ends_soon(trace_id)
            elif not is_awaited or now - self._waiting_since.setdefault(trace_id, now) >= self._patience:
                yield trace_id

    def _close(self, trace_id: bytes) -> None:
        self._waiting_since.pop(trace_id, None)
        self._mistimed.discard(trace_id)
        if (conversation := self._conversation.pop(trace_id, None)) is not None:
            del self._starts[conversation][trace_id]
            if not self._starts[conversation]:
                del self._starts[conversation]
