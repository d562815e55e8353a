"""Takes the parts that are due from the spool, through evaluation, into the export queues."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.notices import Notices
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar.hold.database import StorageError
from otel_paef.sidecar.hold.jobs import Conclude, Concluded, Failure, PartResult, conclude_bare, together
from otel_paef.sidecar.hold.observing import Observing
from otel_paef.sidecar.hold.packing import batch_of
from otel_paef.sidecar.hold.pool import Pool, WorkerLostError
from otel_paef.sidecar.hold.release import OpenTraces, Release, Trigger
from otel_paef.sidecar.hold.rule_watch import RuleWatch
from otel_paef.sidecar.hold.spool import Remainder, Spool
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.telemetry import Telemetry

if TYPE_CHECKING:
    from otel_paef.judge.inquiry import Inquiry
    from otel_paef.judge.judge import Judge

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_MAX_ATTEMPTS = 3
_MAX_WAITING_TOKENS = 10_000_000
"""Of the runs that wait for the judge: about 30 MB, and more than it could read within their deadline."""


class _Track(NamedTuple):
    """Small parts and large ones each have their own workers, so that a small one never waits for a large."""

    large: bool
    pool: Pool
    slots: asyncio.Semaphore


class Releaser:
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
        # One small job more than workers, so that a worker need not wait for the disk.
        self._small = _Track(False, pool, asyncio.Semaphore(settings.workers + 1))
        self._large = _Track(True, pool_for_large, asyncio.Semaphore(settings.workers))
        self._assessments: set[asyncio.Task[Judgement | None]] = set()
        self._waiting_tokens = 0
        telemetry.count(metrics.BROKEN_CONTEXT, by=0)
        telemetry.start_at_zero(metrics.TRACES_RELEASED, Trigger)
        telemetry.start_at_zero(metrics.EVALUATION_ERRORS, ("exception", "timeout", "crash"))

    @property
    def busy(self) -> bool:
        return self._traces.busy or self._finishing > 0

    async def run(self) -> None:
        await self._small.pool.warm_up()
        async with asyncio.TaskGroup() as jobs:
            for track in (self._small, self._large):
                jobs.create_task(self._hand_out(track, jobs))

    def stop_judging(self) -> None:
        self._judge = None
        for assessment in self._assessments:
            assessment.cancel()

    async def _hand_out(self, track: _Track, jobs: asyncio.TaskGroup) -> None:
        while True:
            await track.slots.acquire()
            if releases := self._traces.due(time.monotonic(), track.large):
                jobs.create_task(self._release(track, releases, jobs))
                if self._traces.has_due:
                    continue
            else:
                track.slots.release()
            await asyncio.sleep(_TICK_SECONDS)

    async def _release(self, track: _Track, releases: Sequence[Release], jobs: asyncio.TaskGroup) -> None:
        """Sends on all parts but the runs for the judge, each of which then waits by itself."""
        parts = await self._spool.load(releases)
        each = []
        if plain := [part for part in parts if part.is_plain]:
            each.append(await asyncio.to_thread(conclude_bare, plain, self._settings.batch_bytes))
        if others := [part for part in parts if not part.is_plain]:
            each.append(await self._conclude(track, Conclude(others, for_judge=self._judge is not None)))
        concluded = together(each)
        waiting = [release for release in releases if release.trace_id in concluded.inquiries]
        if turns := [(r, concluded.turns[r.trace_id]) for r in waiting if r.trace_id in concluded.turns]:
            await self._spool.save_turns(turns)
        for release, part in zip(releases, parts, strict=True):
            if release.trace_id in concluded.inquiries:
                self._traces.remembered(release)
                jobs.create_task(
                    self._release_judged(track, release, concluded.inquiries[release.trace_id], part.attempts)
                )
        if finished := [release for release in releases if release.trace_id not in concluded.inquiries]:
            await self._commit(finished, concluded)
        track.slots.release()

    async def _release_judged(
        self, track: _Track, release: Release, inquiry: "Inquiry | None", attempts: int
    ) -> None:
        """The spans wait on disk, so that a large run takes no memory from the others."""
        judgement = await self._ask_judge(inquiry)
        async with track.slots:
            (part,) = await self._spool.load([release])
            job = Conclude([part._replace(attempts=attempts)], judgement=judgement)
            await self._commit([release], await self._conclude(track, job))

    async def _commit(self, releases: Sequence[Release], concluded: Concluded) -> None:
        results = concluded.results
        remainders = {
            r.trace_id: Remainder(r.seen, r.carry, r.duplicates, r.held, concluded.turns.get(r.trace_id))
            for r in results
        }
        held = await self._spool.release(releases, remainders, concluded.batches)
        # A late span that was stored before this commit must be in the index by now: nothing may be
        # awaited in between, here or in the intake.
        for release in releases:
            self._traces.done(release, time.monotonic(), held.get(release.trace_id, ()))
            self._telemetry.count(metrics.TRACES_RELEASED, release.trigger)
        self._finishing += 1
        for result in results:
            await self._report(result)
        self._observing.observe([result for result in results if result.evaluation])
        self._finishing -= 1

    async def _conclude(self, track: _Track, job: Conclude) -> Concluded:
        """Only a part that fails on its own, and without the judge's work, goes out bare."""
        if any(part.attempts >= _MAX_ATTEMPTS for part in job.parts):
            failure = Failure("crash", f"the sidecar ended {_MAX_ATTEMPTS} times while evaluating it")
        else:
            try:
                return await track.pool.run(job, self._observing.lessons)
            except WorkerLostError as error:
                failure = error.failure
        if len(job.parts) > 1:
            return together([await self._conclude(track, job._replace(parts=[part])) for part in job.parts])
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
