"""Keeps what the turns of each conversation have left, while the traces of files are inspected in order."""

from bisect import insort
from collections.abc import Container

from otel_paef.assembly.conversation import MAX_TURNS, MISSING_TURN, MISTIMED_TURN
from otel_paef.common.lazy import lazy
from otel_paef.core import stages
from otel_paef.core.turn_marks import conversation_of, start_of, turn_mark
from otel_paef.otlp.trace_store import StoredTrace
from otel_paef.otlp.wire import attribute_keys


class MarkedTrace:
    """A stored trace with its turn mark. Finding that reads every byte, so it is put off until needed."""

    def __init__(self, stored: StoredTrace) -> None:
        self.stored = stored

    @lazy
    def mark(self) -> bytes:
        return turn_mark(self.stored.spans, attribute_keys(self.stored.spans).keys)


class RememberedTurns:
    """What each conversation's turns have left so far.

    `mistimed` and `lacking_a_turn` are the ids of traces whose earlier turns may not all be known.
    """

    def __init__(self, mistimed: Container[bytes], lacking_a_turn: Container[bytes]) -> None:
        self._mistimed, self._lacking_a_turn = mistimed, lacking_a_turn
        self._left: dict[bytes, list[tuple[bytes, bytes]]] = {}

    def conversation_of(self, trace: MarkedTrace) -> bytes:
        """A trace's conversation.

        Empty for a trace outside any, and for all until some turn has left something.
        """
        return conversation_of(trace.mark) if self._left else b""

    def with_turns(self, trace: MarkedTrace) -> stages.Trace:
        """The trace as the core takes it, with what is known by now."""
        trace_id, spans, logs, _ = trace.stored
        left = self._left.get(self.conversation_of(trace), ())
        turns = [turn for start, turn in left if start <= start_of(trace.mark)]
        if trace_id in self._mistimed:
            turns.append(MISTIMED_TURN)
        if trace_id in self._lacking_a_turn:
            turns += [MISSING_TURN, MISTIMED_TURN]  # so that no rule concludes from what it lacks
        return stages.Trace(trace_id, spans, logs, turns=turns)

    def add(self, trace: MarkedTrace, inspection: stages.Inspection | None) -> None:
        if inspection and inspection.turn and trace.mark:
            left = self._left.setdefault(conversation_of(trace.mark), [])
            insort(left, (start_of(trace.mark), inspection.turn))
            del left[:-MAX_TURNS]
