"""Where the judge's queue meets the spool, which keeps its tickets, its runs and its answers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from otel_paef.common.children import ChildError
from otel_paef.core.run_state import Silence
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.sidecar import clock
from otel_paef.sidecar.schedule.open_traces import OpenTraces
from otel_paef.sidecar.spool.loaded import LoadedTrace
from otel_paef.sidecar.spool.records import DueTrace, Top, Trigger
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.workers.jobs import Job

if TYPE_CHECKING:
    from otel_paef.verdicts.inspection import Inspection

T = TypeVar("T")


class JudgeQueue(Protocol):
    """Chooses which runs the judge reads, and when."""

    def add(self, trace_id: bytes, data: bytes, at: float) -> None:
        """Takes a ticket that is on disk, in the place of any earlier one. A start repeats them all."""

    def remove(self, trace_id: bytes) -> None:
        """Forgets a run whose spans are no longer in the spool."""

    def passed_over(self, status: RunStatus) -> None:
        """Counts a run that got no ticket."""

    def patience(self) -> float:
        """Seconds for which the spans of a run that is offered now may wait for its answer."""

    async def run(self, desk: "JudgeDesk") -> None:
        """Works until it is cancelled."""


class JudgeDesk:
    def __init__(self, spool: Spool, traces: OpenTraces, read: Callable[[Job, Any], Awaitable[Any]]) -> None:
        """`read` calls the workers' function of that name."""
        self._spool = spool
        self._traces = traces
        self._read = read
        self._waits: dict[bytes, tuple[float, asyncio.Event]] = {}
        """For each run whose spans wait for an answer: until when, and what ends that early."""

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
        if (judgement or keep is None) and trace_id in self._waits:
            self._waits[trace_id][1].set()

    async def restore(self, queue: JudgeQueue | None) -> None:
        """Gives the queue its tickets back after a start. With no judge, their runs need not stay."""
        for trace_id, data, offered_at, waits_until in await self._spool.tickets():
            if data is not None and queue:
                queue.add(trace_id, data, offered_at)
                if waits_until:
                    self.hold(trace_id, waits_until)
            elif data is not None:
                await self.answer(trace_id, None)

    def hold(self, trace_id: bytes, until: float) -> None:
        self._waits[trace_id] = until, asyncio.Event()

    def holds(self, trace_id: bytes) -> bool:
        return trace_id in self._waits

    async def until_answered(self, trace_id: bytes) -> None:
        """Returns when a run that it holds has its answer, or has waited long enough."""
        until, answered = self._waits[trace_id]
        with suppress(TimeoutError):
            await asyncio.wait_for(answered.wait(), until - clock.now())
        del self._waits[trace_id]

    def end_waits(self) -> None:
        for _, answered in self._waits.values():
            answered.set()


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
