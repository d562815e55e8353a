"""Takes the parts that are due from the spool, through evaluation, into the export queues."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.notices import Notices
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.rule_watch import RuleWatch
from otel_paef.sidecar.schedule.open_traces import OpenTraces
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.database import StorageError
from otel_paef.sidecar.spool.loaded import HeldPart, Remainder, pass_on
from otel_paef.sidecar.spool.packing import Batch, batch_of
from otel_paef.sidecar.spool.records import DueTrace, SizeClass, Trigger
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.telemetry import Telemetry
from otel_paef.sidecar.workers.jobs import Conclude, Concluded, Failure, PartResult, conclude_bare, together
from otel_paef.sidecar.workers.pool import Pool, WorkerLostError

if TYPE_CHECKING:
    from otel_paef.judge.inquiry import Inquiry
    from otel_paef.judge.judge import Judge

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_MAX_ATTEMPTS = 3
_MAX_WAITING_TOKENS = 10_000_000
"""Of the runs that wait for the judge: about 30 MB, and more than it could read within their deadline."""


class _Crew(NamedTuple):
    """The workers of one size_class, and its limit on jobs under way."""

    pool: Pool
    slots: asyncio.Semaphore


class Dispatcher:
    def __init__(
        self,
        settings: ServeSettings,
        traces: OpenTraces,
        spool: Spool,
        pool: Pool,
        pool_for_large: Pool,
        observing: Observing,
        telemetry: Telemetry,
        rules: RuleWatch,
        judge: "Judge | None",
        judge_deadline: float,
    ) -> None:
        self._settings = settings
        self._traces = traces
        self._spool = spool
        self._observing = observing
        self._telemetry = telemetry
        self._rules = rules
        self._judge = judge
        self._judge_deadline = judge_deadline
        self._notices = Notices(log)
        self._hints = Notices(log, every=3600)
        self._finishing = 0
        # One job more than workers, so that a worker need not wait for the disk. A plain part needs a
        # worker only when an earlier part of its trace had an agent.
        self._crews = {
            SizeClass.PLAIN: _Crew(pool, asyncio.Semaphore(settings.workers + 1)),
            SizeClass.SMALL: _Crew(pool, asyncio.Semaphore(settings.workers + 1)),
            SizeClass.LARGE: _Crew(pool_for_large, asyncio.Semaphore(settings.workers)),
        }
        self._assessments: set[asyncio.Task[Judgement | None]] = set()
        self._waiting_tokens = 0
        telemetry.count(metrics.BROKEN_CONTEXT, by=0)
        telemetry.start_at_zero(metrics.TRACES_RELEASED, Trigger)
        telemetry.start_at_zero(metrics.EVALUATION_ERRORS, ("exception", "timeout", "crash"))

    @property
    def busy(self) -> bool:
        return self._traces.busy or self._finishing > 0

    async def run(self) -> None:
        await self._crews[SizeClass.SMALL].pool.warm_up()
        async with asyncio.TaskGroup() as jobs:
            for size_class in SizeClass:
                jobs.create_task(self._hand_out(size_class, jobs))

    def stop_judging(self) -> None:
        self._judge = None
        for assessment in self._assessments:
            assessment.cancel()

    async def _hand_out(self, size_class: SizeClass, jobs: asyncio.TaskGroup) -> None:
        crew = self._crews[size_class]
        while True:
            await crew.slots.acquire()
            if releases := self._traces.due(time.monotonic(), size_class):
                jobs.create_task(self._release(crew, releases, jobs))
                if self._traces.has_due(size_class):
                    continue
            else:
                crew.slots.release()
            await asyncio.sleep(_TICK_SECONDS)

    async def _release(self, crew: _Crew, releases: Sequence[DueTrace], jobs: asyncio.TaskGroup) -> None:
        plain, parts = await self._spool.load(releases)
        if plain.seen:
            passed = await asyncio.to_thread(pass_on, plain, self._settings.batch_bytes)
            await self._commit([release for release in releases if release.trace_id in plain.seen], *passed)
        if parts:
            await self._evaluate(crew, [r for r in releases if r.trace_id not in plain.seen], parts, jobs)
        crew.slots.release()

    async def _evaluate(
        self, crew: _Crew, releases: Sequence[DueTrace], parts: Sequence[HeldPart], jobs: asyncio.TaskGroup
    ) -> None:
        """Sends on all parts but the runs for the judge, each of which then waits by itself."""
        concluded = await self._conclude(crew, Conclude(parts, for_judge=self._judge is not None))
        waiting = [release for release in releases if release.trace_id in concluded.inquiries]
        if turns := [(r, concluded.turns[r.trace_id]) for r in waiting if r.trace_id in concluded.turns]:
            await self._spool.save_turns(turns)
        for release, part in zip(releases, parts, strict=True):
            if release.trace_id in concluded.inquiries:
                self._traces.remembered(release)
                jobs.create_task(
                    self._release_judged(crew, release, concluded.inquiries[release.trace_id], part.attempts)
                )
        if finished := [release for release in releases if release.trace_id not in concluded.inquiries]:
            await self._finish(finished, concluded)

    async def _release_judged(
        self, crew: _Crew, release: DueTrace, inquiry: "Inquiry | None", attempts: int
    ) -> None:
        """The spans wait on disk, so that a large run takes no memory from the others."""
        judgement = await self._ask_judge(inquiry)
        async with crew.slots:
            _, (part,) = await self._spool.load([release._replace(is_plain=False)])
            job = Conclude([part._replace(attempts=attempts)], judgement=judgement)
            await self._finish([release], await self._conclude(crew, job))

    async def _commit(
        self, releases: Sequence[DueTrace], remainders: Mapping[bytes, Remainder], batches: Sequence[Batch]
    ) -> None:
        held = await self._spool.release(releases, remainders, batches)
        # A late span that was stored before this commit is in the index by now, so `done` finds it.
        now = time.monotonic()
        for release in releases:
            self._traces.done(release, now, held.get(release.trace_id, ()))
        for trigger, count in Counter([release.trigger for release in releases]).items():
            self._telemetry.count(metrics.TRACES_RELEASED, trigger, by=count)

    async def _finish(self, releases: Sequence[DueTrace], concluded: Concluded) -> None:
        results = concluded.results
        remainders = {
            r.trace_id: Remainder(r.seen, r.carry, r.duplicates, r.held, concluded.turns.get(r.trace_id))
            for r in results
        }
        await self._commit(releases, remainders, concluded.batches)
        self._finishing += 1
        for result in results:
            await self._report(result)
        self._observing.observe([result for result in results if result.evaluation])
        self._finishing -= 1

    async def _conclude(self, crew: _Crew, job: Conclude) -> Concluded:
        """Only a part that fails on its own, and without the judge's work, goes out bare."""
        if any(part.attempts >= _MAX_ATTEMPTS for part in job.parts):
            failure = Failure("crash", f"the sidecar ended {_MAX_ATTEMPTS} times while evaluating it")
        else:
            try:
                return await crew.pool.run(job, self._observing.lessons)
            except WorkerLostError as error:
                failure = error.failure
        if len(job.parts) > 1:
            return together([await self._conclude(crew, job._replace(parts=[part])) for part in job.parts])
        if job.for_judge:
            return Concluded([], [], {job.parts[0].trace_id: None}, {})
        return await asyncio.to_thread(conclude_bare, job.parts, self._settings.batch_bytes, failure)

    async def _ask_judge(self, inquiry: "Inquiry | None") -> Judgement | None:
        if self._judge is None:
            return None
        if inquiry is None:
            self._notices.warning(
                "inquiry", "A run could not be prepared for the judge; it keeps the rules' result."
            )
            self._judge.usage.runs[RunStatus.FAILED] += 1
            return None
        if self._waiting_tokens >= _MAX_WAITING_TOKENS:
            self._judge.usage.runs[RunStatus.DEADLINE] += 1
            return None
        assessment = asyncio.create_task(self._judge.assess(inquiry, self._judge_deadline))
        self._assessments.add(assessment)
        self._waiting_tokens += inquiry.tokens
        await asyncio.wait([assessment])
        self._assessments.remove(assessment)
        self._waiting_tokens -= inquiry.tokens
        return None if assessment.cancelled() else assessment.result()

    async def _report(self, result: PartResult) -> None:
        if result.unjudged and self._judge:
            self._judge.usage.runs[result.unjudged] += 1
        if failure := result.failure:
            self._telemetry.count(metrics.EVALUATION_ERRORS, failure.reason)
            message = "Trace %s goes out without annotations: %s."
            self._notices.warning(failure, message, result.trace_id.hex(), failure.detail)
        if evaluation := result.evaluation:
            self._telemetry.count(
                metrics.TRACES_EVALUATED, evaluation.verdict, str(evaluation.complete).lower()
            )
            self._rules.add(evaluation)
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
