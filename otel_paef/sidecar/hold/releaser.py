"""Takes the parts that are due from the spool, through evaluation, into the export queues."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.notices import Notices
from otel_paef.model.finding import Finding
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar.hold.database import StorageError
from otel_paef.sidecar.hold.jobs import Conclude, Concluded, Failure, Inspect, PartResult, conclude_bare
from otel_paef.sidecar.hold.observing import Observing
from otel_paef.sidecar.hold.packing import HeldPart, batch_of
from otel_paef.sidecar.hold.pool import Pool, WorkerLostError
from otel_paef.sidecar.hold.release import OpenTraces, Release, Trigger
from otel_paef.sidecar.hold.spool import Memory, Spool
from otel_paef.sidecar.settings import MIB, ServeSettings
from otel_paef.sidecar.telemetry import Telemetry

if TYPE_CHECKING:
    from otel_paef.judge.judge import Judge

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_MAX_ATTEMPTS = 3
_JUDGE_WAITING_BYTES = 32 * MIB
_LEAST_WAITING_BYTES = 32 << 10


class Releaser:
    def __init__(
        self,
        settings: ServeSettings,
        traces: OpenTraces,
        spool: Spool,
        pool: Pool,
        observing: Observing,
        telemetry: Telemetry,
        judge: "Judge | None",
        judge_deadline: float,
    ) -> None:
        self._settings = settings
        self._traces = traces
        self._spool = spool
        self._pool = pool
        self._observing = observing
        self._telemetry = telemetry
        self._judge = judge
        self._judge_deadline = judge_deadline
        self._notices = Notices(log)
        self._hints = Notices(log, every=3600)
        self._finishing = 0
        # One job more than workers, so that a worker need not wait for the disk.
        self._slots = asyncio.Semaphore(settings.workers + 1)
        self._assessments: set[asyncio.Task[list[Finding]]] = set()
        self._waiting_bytes = 0
        telemetry.count(metrics.BROKEN_CONTEXT, by=0)
        telemetry.start_at_zero(metrics.TRACES_RELEASED, Trigger)
        telemetry.start_at_zero(metrics.EVALUATION_ERRORS, ("exception", "timeout", "crash"))

    @property
    def busy(self) -> bool:
        return self._traces.busy or self._finishing > 0

    async def run(self) -> None:
        await self._pool.warm_up()
        async with asyncio.TaskGroup() as jobs:
            while True:
                await self._slots.acquire()
                # A run that waits for the judge must keep no other waiting.
                releases = self._traces.due(time.monotonic(), max_parts=1 if self._judge else 256)
                if releases:
                    jobs.create_task(self._release(releases))
                    if self._traces.has_due:
                        continue
                else:
                    self._slots.release()
                await asyncio.sleep(_TICK_SECONDS)

    def stop_judging(self) -> None:
        self._judge = None
        for assessment in self._assessments:
            assessment.cancel()

    async def _release(self, releases: Sequence[Release]) -> None:
        parts = await self._spool.load(releases)
        judged = {parts[0].trace_id: await self._ask_judge(parts[0], releases[0].size)} if self._judge else {}
        results, batches = await self._conclude(parts, judged)
        memories = {r.trace_id: Memory(r.seen, r.carry, r.duplicates) for r in results}
        await self._spool.release(releases, memories, batches)
        # A late span that was stored before this commit must be in the index by now: nothing may be
        # awaited in between, here or in the intake.
        for release in releases:
            self._traces.done(release, time.monotonic())
            self._telemetry.count(metrics.TRACES_RELEASED, release.trigger)
        self._finishing += 1
        for result in results:
            await self._report(result)
        self._observing.observe(results)
        self._finishing -= 1
        self._slots.release()

    async def _conclude(
        self, parts: Sequence[HeldPart], judged: Mapping[bytes, Sequence[Finding]]
    ) -> Concluded:
        """Only a part that fails on its own goes out bare."""
        if any(part.attempts >= _MAX_ATTEMPTS for part in parts):
            failure = Failure("crash", f"the sidecar ended {_MAX_ATTEMPTS} times while evaluating it")
        else:
            try:
                concluded: Concluded = await self._pool.run(Conclude(parts, judged), self._observing.profiles)
                return concluded
            except WorkerLostError as error:
                failure = error.failure
        if len(parts) == 1:
            return await asyncio.to_thread(conclude_bare, parts[0], failure, self._settings.batch_bytes)
        each = [await self._conclude([part], judged) for part in parts]
        return Concluded([c.results[0] for c in each], [batch for c in each for batch in c.batches])

    async def _ask_judge(self, part: HeldPart, size: int) -> Sequence[Finding]:
        inspected = None
        if part.attempts < _MAX_ATTEMPTS:
            with suppress(WorkerLostError):
                inspected = await self._pool.run(Inspect(part), self._observing.profiles)
        if inspected is None or self._judge is None:
            return ()
        # When too much waits already, the judge gets no time, and counts the run as missed.
        deadline = self._judge_deadline if self._waiting_bytes < _JUDGE_WAITING_BYTES else 0.0
        graph, findings = inspected
        assessment = asyncio.create_task(self._judge.assess(graph, findings, deadline))
        weight = max(size, _LEAST_WAITING_BYTES)
        self._assessments.add(assessment)
        self._waiting_bytes += weight
        self._slots.release()
        await asyncio.wait([assessment])
        self._assessments.remove(assessment)
        await self._slots.acquire()
        self._waiting_bytes -= weight
        return () if assessment.cancelled() or assessment.exception() else assessment.result()

    async def _report(self, result: PartResult) -> None:
        if failure := result.failure:
            self._telemetry.count(metrics.EVALUATION_ERRORS, failure.reason)
            message = "Trace %s goes out without annotations: %s."
            self._notices.warning(failure, message, result.trace_id.hex(), failure.detail)
        if evaluation := result.evaluation:
            self._telemetry.count(
                metrics.TRACES_EVALUATED, evaluation.verdict, str(evaluation.complete).lower()
            )
            if evaluation.broken_context:
                self._telemetry.count(metrics.BROKEN_CONTEXT)
                self._hints.warning(
                    "context",
                    "Trace %s is one lone step. If its agent takes several, the application loses its trace "
                    "context: run the agent inside a span, and pass the context on to threads and tasks.",
                    evaluation.trace_id,
                )
        if result.events:
            try:
                await self._spool.accept((), batch_of(Signal.LOGS, result.events, count_items(result.events)))
            except StorageError as error:
                self._notices.warning("events", "The judge's events are dropped: %s.", error)
