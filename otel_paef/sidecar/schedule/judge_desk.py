"""Where the judge's queue meets the spool, which keeps its tickets, its runs and its answers."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from otel_paef.common.children import ChildError
from otel_paef.core.run_state import Silence
from otel_paef.model.judgement import Judgement
from otel_paef.sidecar import clock
from otel_paef.sidecar.schedule.open_traces import JOB_BYTES, JOB_TRACES, OpenTraces, SizeClass
from otel_paef.sidecar.spool.loaded import LoadedTrace
from otel_paef.sidecar.spool.records import DueTrace, Top, Trigger
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.workers.jobs import Job

if TYPE_CHECKING:
    from otel_paef.verdicts.inspection import Inspection

T = TypeVar("T")


class JudgeDesk:
    """Gives the judge's queue its tickets and runs, and stores its answers.

    Also holds the due traces whose spans wait for an answer. The spans stay on disk meanwhile.
    """

    def __init__(self, spool: Spool, traces: OpenTraces, read: Callable[[Job, Any], Awaitable[Any]]) -> None:
        """`read` calls the workers' function of that name."""
        self._spool = spool
        self._traces = traces
        self._read = read
        self.waits: dict[bytes, float] = {}
        """Until when a run's spans wait for its answer."""
        self._held: dict[SizeClass, dict[bytes, DueTrace]] = {size: {} for size in SizeClass}

    async def read(self, trace_ids: Sequence[bytes], function: "Callable[[list[Inspection]], T]") -> T | None:
        """The function's result in a worker, on those of the runs that are kept. None if that fails."""
        chunks_of = self._traces.chunks_of
        asked = [
            DueTrace(each, chunks_of(each), Trigger.QUIET, Silence.QUIET, Top.NONE) for each in trace_ids
        ]
        try:
            result: T = await self._read(Job(await self._spool.load_runs(asked), {}, clock.now()), function)
        except ChildError:
            return None
        return result

    async def answer(self, trace_id: bytes, judgement: Judgement | None, keep: bytes | None = None) -> None:
        """Stores the answer, which is then applied. With `keep`, the run stays under that new ticket."""
        await self._spool.answer(trace_id, _codec().dump_json(judgement) if judgement else None, keep)
        if (judgement or keep is None) and trace_id in self.waits:
            self.waits[trace_id] = 0

    async def restore(self, add: Callable[[bytes, bytes, float], None] | None) -> None:
        """Gives the stored tickets to `add` after a start. With no judge, their runs need not stay."""
        for trace_id, data, offered_at, waits_until in await self._spool.tickets():
            if data is not None and add:
                add(trace_id, data, offered_at)
                if waits_until:
                    self.waits[trace_id] = waits_until
            elif data is not None:
                await self.answer(trace_id, None)

    def hold(self, size: SizeClass, traces: list[DueTrace]) -> list[DueTrace]:
        """Takes those of the traces that have a wait, and returns the others."""
        for due in traces:
            if due.trace_id in self.waits:
                self._held[size][due.trace_id] = due
                self._traces.remembered(due.trace_id)
        return [due for due in traces if due.trace_id not in self.waits]

    def take_answered(self, size: SizeClass, now: float) -> list[DueTrace]:
        """For one job, the held traces that have their answers or have waited long enough."""
        chosen: list[DueTrace] = []
        room = JOB_BYTES
        for due in self._held[size].values():
            if self.waits[due.trace_id] <= now:
                room -= sum([chunk.size for chunk in due.chunks])
                if chosen and (room < 0 or len(chosen) == JOB_TRACES[size]):
                    break
                chosen.append(due)
        for due in chosen:
            del self._held[size][due.trace_id], self.waits[due.trace_id]
        return chosen


def judgements_of(traces: Iterable[LoadedTrace]) -> dict[bytes, Judgement]:
    found = {}
    for trace in traces:
        if trace.kept and trace.kept.judgement:
            with suppress(ValidationError):  # The run then keeps the rules' result.
                found[trace.due.trace_id] = _codec().validate_json(trace.kept.judgement)
    return found


@cache
def _codec() -> TypeAdapter[Judgement]:
    return TypeAdapter(Judgement)
