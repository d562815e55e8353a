"""Takes the traces that are due from the spool, through evaluation, into the export queues."""

import asyncio
import logging
import math
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.children import ChildError, ChildTimeoutError
from otel_paef.common.notices import Notices
from otel_paef.model.vocabulary import Basis
from otel_paef.sidecar import clock
from otel_paef.sidecar.keeping import Keeping
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.rule_watch import RuleWatch
from otel_paef.sidecar.schedule.judge_desk import JudgeDesk, JudgeQueue, judgements_of
from otel_paef.sidecar.schedule.open_traces import OpenTraces, SizeClass
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.loaded import LoadedTrace, pass_on
from otel_paef.sidecar.spool.packing import Batch
from otel_paef.sidecar.spool.records import DueTrace, Remainder, Trigger
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.telemetry import Telemetry
from otel_paef.sidecar.workers.jobs import Failure, Job, JobResult, TraceResult, all_bare
from otel_paef.sidecar.workers.pool import Pool

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3
_ANSWERED_AT_ONCE = 32
_HISTORY_SECONDS = 1.0
"""How long spans wait for their runs to be in the history, so that a kill loses no verdict."""
_LAG_SECONDS = 10.0


class Dispatcher:
    def __init__(
        self,
        settings: ServeSettings,
        traces: OpenTraces,
        spool: Spool,
        pools: tuple[Pool, Pool],
        observing: Observing,
        keeping: Keeping,
        telemetry: Telemetry,
        rules: RuleWatch,
        judge: JudgeQueue | None,
    ) -> None:
        """`pools` are the workers for small traces, and those for large ones."""
        self.desk = JudgeDesk(spool, traces, self._read)
        self.rules = rules
        self._settings = settings
        self._traces = traces
        self._spool = spool
        self._observing = observing
        self._keeping = keeping
        self._telemetry = telemetry
        self._judge = judge
        self._may_wait = True
        self._history_lags_until = 0.0
        self._notices = Notices(log)
        self._hints = Notices(log, every=3600)
        # Large jobs cost less for each span. A seventh of the shortest wait is not missed.
        self._tick = min(1.0, max(0.1, min(settings.settle, settings.max_quiet, settings.max_age) / 7))
        self._hurry = {size: asyncio.Event() for size in SizeClass}
        self._answered: dict[SizeClass, deque[DueTrace]] = {size: deque() for size in SizeClass}
        small, large = pools
        self._pools = {SizeClass.PLAIN: small, SizeClass.SMALL: small, SizeClass.LARGE: large}
        # More jobs than workers, so that a worker need not wait for the disk or the history.
        spare = {SizeClass.PLAIN: 1, SizeClass.SMALL: 2, SizeClass.LARGE: 0}
        self._slots = {size: asyncio.Semaphore(settings.workers + spare[size]) for size in SizeClass}
        telemetry.count(metrics.BROKEN_CONTEXT, by=0)
        telemetry.count(metrics.VERDICT_SPANS, by=0)
        telemetry.start_at_zero(metrics.TRACES_RELEASED, Trigger)
        telemetry.start_at_zero(metrics.EVALUATION_ERRORS, ("exception", "timeout", "crash"))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            for size in SizeClass:
                self._tasks.create_task(self._hand_out(size))
            while True:
                self._traces.remind(await self._spool.reminders(clock.now()))
                await asyncio.sleep(self._tick)

    async def flush(self, with_kept_runs: bool) -> None:
        """Makes every waiting trace due, and perhaps every kept run that is still open."""
        if with_kept_runs:
            self._traces.remind(await self._spool.reminders(math.inf), Trigger.FLUSH)
        self._traces.flush()
        for hurry in self._hurry.values():
            hurry.set()

    def stop_waiting_for_the_judge(self) -> None:
        self._may_wait = False
        self.desk.end_waits()

    async def _hand_out(self, size: SizeClass) -> None:
        slots, hurry = self._slots[size], self._hurry[size]
        while True:
            await slots.acquire()
            if traces := self._traces.due(clock.now(), size):
                self._tasks.create_task(self._release(size, traces, self._may_wait))
                if self._traces.has_due(size):
                    continue
            else:
                slots.release()
            hurry.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(hurry.wait(), self._tick)

    async def _release(self, size: SizeClass, traces: Sequence[DueTrace], may_wait: bool) -> None:
        """Does a job, and gives back the slot that was taken for it."""
        if not traces:
            self._slots[size].release()
            return
        held = [due for due in traces if self.desk.holds(due.trace_id)]  # before the last start
        for due in held:
            self._wait_for_judge(size, due)
        plain, others = await self._spool.load([due for due in traces if due not in held] if held else traces)
        if plain.memories:
            passed = await asyncio.to_thread(pass_on, plain, self._settings.batch_bytes)
            await self._commit([due for due in traces if due.trace_id in plain.memories], *passed)
        if others:
            await self._evaluate(size, others, self._judge.patience() if self._judge and may_wait else 0)
        self._slots[size].release()
        if self._traces.has_due(size):  # A turn may have waited for this job.
            self._hurry[size].set()

    async def _evaluate(self, size: SizeClass, traces: Sequence[LoadedTrace], patience: float) -> None:
        job = Job(traces, judgements_of(traces), clock.now(), may_wait=patience > 0)
        results, batches = await self._run(self._pools[size], job)
        if waiting := [result for result in results if result.waits]:
            limits = [min(clock.now() + patience, r.due.first + self._settings.max_age) for r in waiting]
            pairs = list(zip(waiting, limits, strict=True))
            await self._spool.hold_for_judge([(r.due, r.remainder, until) for r, until in pairs])
            for result, until in pairs:
                self.desk.hold(result.due.trace_id, until)
                self._report(result)
                self._wait_for_judge(size, result.due)
        if leaving := [result for result in results if not result.waits]:
            await self._record(leaving)
            self._keeping.offer(leaving)
            await self._commit(
                [r.due for r in leaving], {r.due.trace_id: r.remainder for r in leaving}, batches
            )
            ticketed = {trace.due.trace_id for trace in traces if trace.kept and trace.kept.has_ticket}
            for result in leaving:
                self._report(result)
                if self._judge and not result.remainder.keep and result.due.trace_id in ticketed:
                    self._judge.remove(result.due.trace_id)

    def _wait_for_judge(self, size: SizeClass, due: DueTrace) -> None:
        """The spans wait on disk, so that a large run takes no memory from the others."""

        async def release_later() -> None:
            await self.desk.until_answered(due.trace_id)
            waited, most = self._answered[size], 1 if size is SizeClass.LARGE else _ANSWERED_AT_ONCE
            waited.append(due)
            await self._slots[size].acquire()
            # Those whose wait has ended meanwhile share a job.
            job = [waited.popleft() for _ in range(min(len(waited), most))]
            await self._release(size, job, may_wait=False)

        self._traces.remembered(due.trace_id)
        self._tasks.create_task(release_later())
        if not self._may_wait:
            self.desk.end_waits()

    async def _run(self, pool: Pool, job: Job) -> JobResult:
        """Only a trace that fails on its own goes out bare."""
        if any(trace.attempts >= _MAX_ATTEMPTS for trace in job.traces):
            failure = Failure("crash", f"the sidecar ended {_MAX_ATTEMPTS} times while evaluating it")
        else:
            try:
                result: JobResult = await pool.call("evaluate", self._observing.lessons, job)
                return result
            except ChildError as error:
                failure = Failure("timeout" if isinstance(error, ChildTimeoutError) else "crash", str(error))
        if len(job.traces) == 1:
            return await asyncio.to_thread(all_bare, job.traces, self._settings.batch_bytes, failure)
        each = [await self._run(pool, job._replace(traces=[trace])) for trace in job.traces]
        return JobResult([r for one in each for r in one.traces], [b for one in each for b in one.batches])

    async def _read(self, job: Job, function: Any) -> Any:
        """The workers for large traces read for the judge, so that no small trace waits for that."""
        return await self._pools[SizeClass.LARGE].call("read", self._observing.lessons, job, function)

    async def _record(self, results: Sequence[TraceResult]) -> None:
        """Sends the evaluations to the history. After it has been slow, spans do not wait for it."""
        if runs := [(result.evaluation, result.request) for result in results if result.evaluation]:
            saved = self._observing.observe(runs)
            if clock.now() >= self._history_lags_until:
                await asyncio.wait([saved], timeout=_HISTORY_SECONDS)
                if not saved.done():
                    self._history_lags_until = clock.now() + _LAG_SECONDS

    async def _commit(
        self, traces: Sequence[DueTrace], remainders: Mapping[bytes, Remainder], batches: Sequence[Batch]
    ) -> None:
        await self._spool.release(traces, remainders, batches)
        # A late span that was stored before this commit is in the schedule by now, so `done` finds it.
        for due in traces:
            keep = remainders[due.trace_id].keep
            self._traces.done(due, keep.size if keep else 0)
        for trigger, count in Counter([due.trigger for due in traces if due.chunks]).items():
            self._telemetry.count(metrics.TRACES_RELEASED, trigger, by=count)

    def _report(self, result: TraceResult) -> None:
        trace_id, keep = result.due.trace_id, result.remainder.keep
        if self._judge and keep and keep.ticket is not None:
            self._judge.add(trace_id, keep.ticket, clock.now())
        if self._judge and result.passed_over:
            self._judge.passed_over(result.passed_over)
        if verdict_spans := result.remainder.verdict_spans:
            self._telemetry.count(metrics.VERDICT_SPANS, by=verdict_spans)
        if failure := result.failure:
            self._telemetry.count(metrics.EVALUATION_ERRORS, failure.reason)
            message = "Trace %s goes out without annotations: %s."
            self._notices.warning(failure, message, trace_id.hex(), failure.detail)
        if evaluation := result.evaluation:
            complete = str(evaluation.complete).lower()
            self._telemetry.count(metrics.TRACES_EVALUATED, evaluation.verdict, complete)
            if not (evaluation.revision and evaluation.basis is Basis.JUDGE):  # The rules found the same.
                self.rules.add(evaluation)
            if evaluation.broken_context:
                self._telemetry.count(metrics.BROKEN_CONTEXT)
                self._hints.warning(
                    "context",
                    "Trace %s is one lone step. If its agent takes several, the application loses its trace "
                    "context: run the agent inside a span, and pass the context on to threads and tasks.",
                    evaluation.trace_id,
                )
