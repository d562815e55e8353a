"""Takes the traces that are due from the spool, through evaluation, into the export queues."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.children import ChildError, ChildTimeoutError
from otel_paef.common.notices import Notices
from otel_paef.model.vocabulary import Basis
from otel_paef.sidecar import clock
from otel_paef.sidecar.keeping import Keeping
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.rule_watch import RuleWatch
from otel_paef.sidecar.schedule.judge_desk import JudgeDesk, judgements_of
from otel_paef.sidecar.schedule.open_traces import OpenTraces, SizeClass
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.chunk_table import MAX_ATTEMPTS
from otel_paef.sidecar.spool.loaded import LoadedTrace, pass_on
from otel_paef.sidecar.spool.packing import Batch
from otel_paef.sidecar.spool.records import DueTrace, Remainder, Trigger
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.telemetry import Telemetry
from otel_paef.sidecar.workers.jobs import Failure, Job, JobResult, TraceResult, all_bare
from otel_paef.sidecar.workers.pool import Pool

if TYPE_CHECKING:
    from otel_paef.sidecar.judging.queue import JudgeQueue

log = logging.getLogger(__name__)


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
        judge: "JudgeQueue | None",
    ) -> None:
        """Takes `pools`: the workers for small traces, and those for large ones."""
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
        self._notices = Notices(log)
        self._hints = Notices(log, every=3600)
        # Large jobs cost less for each span. A seventh of the shortest wait is not missed.
        self._tick = min(1.0, max(0.1, min(settings.settle, settings.max_quiet, settings.max_age) / 7))
        self._ticked_at = 0.0
        self._jobs: asyncio.TaskGroup | None = None
        small, large = pools
        self._pools = {SizeClass.PLAIN: small, SizeClass.SMALL: small, SizeClass.LARGE: large}
        # More jobs than workers, so that a worker need not wait for the disk or the history.
        spare = {SizeClass.PLAIN: 1, SizeClass.SMALL: 2, SizeClass.LARGE: 0}
        self._free_slots = {size: settings.workers + spare[size] for size in SizeClass}
        telemetry.count(metrics.BROKEN_CONTEXT, by=0)
        telemetry.count(metrics.VERDICT_SPANS, by=0)
        telemetry.start_at_zero(metrics.TRACES_RELEASED, Trigger)
        telemetry.start_at_zero(metrics.EVALUATION_ERRORS, ("exception", "timeout", "crash"))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._jobs:
            try:
                while True:
                    self._traces.remind(await self._spool.reminders(clock.now()))
                    self._ticked_at = clock.now()
                    self._hand_out()
                    await asyncio.sleep(self._tick)
            finally:
                self._jobs = None

    async def flush(self, with_kept_runs: bool) -> None:
        """Makes every waiting trace due, and perhaps every kept run that is still open."""
        if with_kept_runs:
            self._traces.remind(await self._spool.reminders(math.inf), Trigger.FLUSH)
        self._traces.flush()
        self._hand_out()

    def stop_waiting_for_the_judge(self) -> None:
        self._may_wait = False
        self._hand_out()

    def _hand_out(self) -> None:
        """Starts jobs for what was due at the last tick. What falls due after it gathers for the next."""
        now = self._ticked_at
        for size in SizeClass:
            while self._jobs and self._free_slots[size]:
                if traces := self.desk.take_answered(size, now if self._may_wait else math.inf):
                    may_wait = False
                elif traces := self._traces.due(now, size):
                    # Some may have begun their wait before the last start.
                    traces, may_wait = self.desk.hold(size, traces), self._may_wait
                else:
                    break
                self._free_slots[size] -= 1
                self._jobs.create_task(self._release(size, traces, may_wait))

    async def _release(self, size: SizeClass, traces: Sequence[DueTrace], may_wait: bool) -> None:
        """Does a job, and gives back the slot that was taken for it."""
        plain, others = await self._spool.load(traces)
        if plain.memories:
            passed = await asyncio.to_thread(pass_on, plain, self._settings.batch_bytes)
            await self._commit([due for due in traces if due.trace_id in plain.memories], *passed)
        if others:
            await self._evaluate(size, others, self._judge.patience() if self._judge and may_wait else 0)
        self._free_slots[size] += 1
        self._hand_out()

    async def _evaluate(self, size: SizeClass, traces: Sequence[LoadedTrace], patience: float) -> None:
        job = Job(traces, judgements_of(traces), clock.now(), may_wait=patience > 0)
        results, batches = await self._run(self._pools[size], job)
        if waiting := [result for result in results if result.waits]:
            max_age = self._settings.max_age
            ends = {r.due.trace_id: min(clock.now() + patience, r.due.first + max_age) for r in waiting}
            await self._spool.hold_for_judge([(r.due, r.remainder, ends[r.due.trace_id]) for r in waiting])
            self.desk.waits |= ends
            self.desk.hold(size, [result.due for result in waiting])
            for result in waiting:
                self._report(result)
        if leaving := [result for result in results if not result.waits]:
            # The history comes first, so that a kill repeats a save and loses none.
            if runs := [(result.evaluation, result.request) for result in leaving if result.evaluation]:
                await self._observing.observe(runs)
            self._keeping.offer(leaving)
            await self._commit(
                [r.due for r in leaving], {r.due.trace_id: r.remainder for r in leaving}, batches
            )
            ticketed = {trace.due.trace_id for trace in traces if trace.kept and trace.kept.has_ticket}
            for result in leaving:
                self._report(result)
                if self._judge and not result.remainder.keep and result.due.trace_id in ticketed:
                    self._judge.remove(result.due.trace_id)

    async def _run(self, pool: Pool, job: Job) -> JobResult:
        """Has a worker do a job. Only a trace that fails on its own goes out bare."""
        attempts, lessons = max(trace.attempts for trace in job.traces), self._observing.lessons
        is_alone, is_last = len(job.traces) == 1, attempts == MAX_ATTEMPTS - 1
        failure = Failure("crash", f"the sidecar ended {MAX_ATTEMPTS} times while evaluating it")
        try:
            if is_last and is_alone:
                # An empty job first, so that a restart while the worker starts is not held against the trace.
                await pool.call("evaluate", lessons, job._replace(traces=[]))
                await self._spool.note_last_attempt(job.traces[0].due)
            if attempts < MAX_ATTEMPTS - 1 or (is_last and is_alone):
                result: JobResult = await pool.call("evaluate", lessons, job)
                return result
        except ChildError as error:
            failure = Failure("timeout" if isinstance(error, ChildTimeoutError) else "crash", str(error))
        if is_alone:
            return await asyncio.to_thread(all_bare, job.traces, self._settings.batch_bytes, failure)
        each = [await self._run(pool, job._replace(traces=[trace])) for trace in job.traces]
        return JobResult([r for one in each for r in one.traces], [b for one in each for b in one.batches])

    async def _read(self, job: Job, function: Any) -> Any:
        """Has a worker read runs for the judge.

        The workers for large traces read for the judge, so that no small trace waits for that.
        """
        return await self._pools[SizeClass.LARGE].call("read", self._observing.lessons, job, function)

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
            self._judge.count(result.passed_over)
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
