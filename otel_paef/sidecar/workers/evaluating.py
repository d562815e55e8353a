"""A worker's job: evaluates each trace whole, with the spans that have left and those that leave now."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from otel_paef.annotation.judge_events import evaluation_events
from otel_paef.assembly.conversation import MAX_TURNS
from otel_paef.common.errors import locate
from otel_paef.common.time_limit import AGAIN_SECONDS, alarms
from otel_paef.content.kept_run import KeptRun
from otel_paef.content.offer import OfferedRun, standing_of
from otel_paef.core import stages
from otel_paef.core.revisions import Moment, Revision, Wait, revise, with_departed_root
from otel_paef.core.run_state import MAX_RUN_SPANS, RunState, Silence
from otel_paef.core.turn_marks import start_of
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.otlp.records import LogRecord, SpanRecord
from otel_paef.otlp.span import Span
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar.spool.chunks import whole_chunks
from otel_paef.sidecar.spool.copies import span_ids
from otel_paef.sidecar.spool.loaded import LoadedTrace, Unpacked, unpack_logs, unpack_waiting
from otel_paef.sidecar.spool.packing import Batch, batch_of, pack, span_batches, unpack_spans
from otel_paef.sidecar.spool.records import Keep, Remainder, StoredTurn
from otel_paef.sidecar.workers.jobs import Failure, Job, JobResult, Setup, Ticket, TraceResult, bare

T = TypeVar("T")
_ALARM_SECONDS = 0.05
"""How often a job that has outlasted one trace's time limit looks at the clock."""


class _OutOfTime(BaseException):
    """Ends a slow evaluation. It is no Exception, so that no `except` in the core swallows it."""


@dataclass(slots=True)
class _Run:
    """One trace on its way through the stages."""

    loaded: LoadedTrace
    waiting: Unpacked
    failure: Failure | None = None
    seconds: float = 0.0
    """How much of its time limit it has used."""
    trace: stages.Trace = field(init=False)
    state: RunState = field(init=False)
    moment: Moment = field(init=False)
    size: int = field(init=False)
    new_logs: list[LogRecord] = field(init=False)
    inspection: stages.Inspection | None = None


@dataclass(slots=True)
class Evaluator:
    """Does a worker's jobs. `on_alarm` must be the process's handler of SIGALRM."""

    setup: Setup
    context: stages.Context
    _deadline: float = math.inf
    """When the run at hand will have used its time."""

    def on_alarm(self, *_: object) -> None:
        if (now := time.monotonic()) >= self._deadline:
            self._deadline = now + AGAIN_SECONDS
            raise _OutOfTime

    def evaluate(self, job: Job) -> JobResult:
        """Evaluates a job's traces.

        Stage by stage, so that a stage's code stays in the CPU's caches. A bad trace costs only itself.
        """
        results: list[TraceResult] = []
        leaving: list[SpanRecord] = []
        events: list[Batch] = []
        with self._alarms():
            runs = self._inspect_all(job)
            conclusions = [self._attempt(self._conclude, run, job) for run in runs]
        for run, concluded in zip(runs, conclusions, strict=True):
            if not concluded:
                assert run.failure
                concluded = bare(run.loaded, run.waiting, run.failure), run.waiting.spans, []
            results.append(concluded[0])
            leaving += concluded[1]
            events += concluded[2]
        return JobResult(results, span_batches(leaving, self.setup.serve.batch_bytes) + events)

    def read(self, job: Job, function: Callable[[list[stages.Inspection]], T]) -> T | None:
        """Calls a function on the inspected runs.

        None if a run or the function overruns, or a run cannot be inspected.
        """
        with self._alarms(), suppress(_OutOfTime):
            runs = self._inspect_all(job)
            if not any(run.failure for run in runs):
                inspections = [run.inspection for run in runs if run.inspection]
                return self._within(self.setup.serve.evaluation_timeout, function, inspections)
        return None

    def _alarms(self) -> AbstractContextManager[None]:
        """One timer for a whole job, since no run can use up its time before the job has."""
        return alarms(self.setup.serve.evaluation_timeout, _ALARM_SECONDS)

    def _within(self, seconds: float, function: Callable[..., T], *arguments: object) -> T:
        self._deadline = time.monotonic() + seconds
        try:
            return function(*arguments)
        finally:
            self._deadline = math.inf

    def _attempt(self, stage: Callable[..., T], run: _Run, *arguments: object) -> T | None:
        """Takes a run through a stage, within what is left of its time. None once the run has failed."""
        if run.failure:
            return None
        began = time.monotonic()
        try:
            return self._within(self.setup.serve.evaluation_timeout - run.seconds, stage, run, *arguments)
        except _OutOfTime:
            run.failure = Failure("timeout", "it ran out of time")
        except Exception as error:
            run.failure = Failure("exception", locate(error))
        finally:
            run.seconds += time.monotonic() - began
        return None

    def _inspect_all(self, job: Job) -> list[_Run]:
        runs = list(map(_Run, job.traces, unpack_waiting(job.traces)))
        decoded = [self._attempt(self._decode, run, job.now) for run in runs]
        found = [self._attempt(self._read, *pair) for pair in zip(runs, decoded, strict=True)]
        turns: dict[bytes, list[bytes]] = {}  # by conversation, what this job's traces have left
        for run, steps in zip(runs, found, strict=True):
            conversation = run.loaded.conversation
            run.inspection = self._attempt(self._examine, run, steps, turns.get(conversation, []))
            if conversation and run.inspection and run.inspection.turn:
                turns.setdefault(conversation, []).append(run.inspection.turn)
        return runs

    def _decode(self, run: _Run, now: float) -> list[Span]:
        loaded, waiting, serve = run.loaded, run.waiting, self.setup.serve
        due, kept = loaded.due, loaded.kept
        run.state = state = RunState.load(loaded.state)
        left, logs, run.new_logs = [], waiting.logs, waiting.logs
        if kept:
            left = [span for packed in kept.spans for span in unpack_spans(packed)]
            known = dict.fromkeys(unpack_logs(kept.logs))
            run.new_logs = [log for log in logs if log not in known]
            logs = [*known, *run.new_logs]
        spans = left + waiting.spans
        run.size = sum([len(span.data) for span in spans]) + sum([len(log.data) for log in logs])
        is_last = (
            due.is_evicted
            or now >= (kept.since if kept else now) + serve.hold_seconds
            or run.size > serve.max_hold_bytes
            or len(spans) > MAX_RUN_SPANS
        )
        if due.top and due.silence >= Silence.QUIET and loaded.seen and state.is_first_run:
            spans = with_departed_root(spans, span_ids(loaded.seen))
        run.moment = Moment(due.silence, len(spans) - len(waiting.spans), bool(due.top), is_last)
        is_fragment = state.lacks_spans or (is_last and due.silence is Silence.NONE)
        run.trace = stages.Trace(due.trace_id, spans, logs, loaded.turns, is_fragment)
        return stages.decode(run.trace)

    def _read(self, _: _Run, spans: list[Span]) -> stages.ReadTrace | None:
        return stages.read(spans, self.context)

    def _examine(
        self, run: _Run, found: stages.ReadTrace | None, new_turns: list[bytes]
    ) -> stages.Inspection | None:
        if new_turns:  # One that is evaluated again is in the spool already.
            turns = list(dict.fromkeys([*run.trace.turns, *new_turns]))[-MAX_TURNS:]
            run.trace = replace(run.trace, turns=turns)
        return stages.examine(run.trace, found, self.context)

    def _conclude(self, run: _Run, job: Job) -> tuple[TraceResult, list[SpanRecord], list[Batch]]:
        """The result, the spans that leave, and the judge's events."""
        loaded, waiting, state = run.loaded, run.waiting, run.state
        due, kept = loaded.due, loaded.kept
        has_grown = not state.offered_whole and state.offered_spans != len(run.trace.spans)
        judgement = None if has_grown else job.judgements.get(due.trace_id)
        revision = revise(run.trace, run.inspection, self.context, state, run.moment, judgement)
        evaluation, turn = revision.evaluation, None
        if revision.turn and loaded.conversation:
            turn = StoredTurn(loaded.conversation, start_of(due.turn), revision.turn)

        offered = self._offer(run, revision) if has_grown else None
        ticket = offered if isinstance(offered, Ticket) else None
        if evaluation and offered is not None:
            for each in (state, revision.state):
                each.offered_spans, each.offered_whole = len(run.trace.spans), evaluation.complete
        answers = kept.answers if kept else None
        if ticket and ticket.waits and job.may_wait and waiting.spans:
            keep = Keep(state.dump(), (), run.size, None, answers, ticket.data)
            return TraceResult(due, Remainder(b"", None, 0, turn=turn, keep=keep), waits=True), [], []

        remainder = Remainder(
            waiting.seen, revision.afterwards.dump(), waiting.duplicates, revision.verdict_spans, turn
        )
        if revision.wait or ticket or (kept and kept.has_ticket and not due.is_evicted):
            chunks, due_at = whole_chunks(waiting.spans, run.new_logs), self._due_at(run, revision, job.now)
            keep = Keep(revision.state.dump(), chunks, run.size, due_at, answers, ticket and ticket.data)
            remainder = remainder._replace(keep=keep._replace(is_concluded=revision.wait is Wait.IN_CASE))
        events = []
        if evaluation and revision.judgement and self.setup.judge_events:
            settings, now_ns = self.setup.evaluation, int(job.now * 1e9)
            request = evaluation_events(run.trace.spans, revision.judgement, evaluation, settings, now_ns)
            events = [batch_of(Signal.LOGS, request, count_items(request))] if request else []
        passed_over = offered if isinstance(offered, RunStatus) else None
        content = self._content(run, revision, judgement, job.now)
        result = TraceResult(due, remainder, None, evaluation, revision.request, passed_over, content=content)
        return result, revision.spans, events

    def _content(
        self, run: _Run, revision: Revision, judgement: Judgement | None, now: float
    ) -> OfferedRun | None:
        evaluation, rate = revision.evaluation, self.setup.content_sample_rate
        if rate is None or not (evaluation and run.inspection):
            return None
        due, kept, said = run.loaded.due, run.loaded.kept, judgement or Judgement(())
        began_at = min(evaluation.start_ns / 1e9, kept.since if kept else now, due.first or now)
        with suppress(MemoryError):  # The spans need what memory is left.
            content = KeptRun(list(run.trace.spans), list(run.trace.logs), said.reasoning, said.instruction)
            user, standing = run.inspection.identity.user, standing_of(evaluation, rate)
            return OfferedRun(
                evaluation.trace_id, user, standing, began_at, evaluation.end_ns, pack(content.dump())
            )
        return None

    def _offer(self, run: _Run, revision: Revision) -> Ticket | RunStatus | None:
        """The run's ticket for the judge. None where there is no judge, or nothing for it to read."""
        offer = self.setup.offer
        if not (offer and run.inspection and revision.evaluation):
            return None
        try:
            is_readable = not (run.trace.is_fragment or run.loaded.due.is_evicted)
            return offer(run.inspection, revision.evaluation) if is_readable else None
        except Exception:
            return RunStatus.FAILED

    def _due_at(self, run: _Run, revision: Revision, now: float) -> float | None:
        due, kept, serve = run.loaded.due, run.loaded.kept, self.setup.serve
        limit = (kept.since if kept else now) + serve.hold_seconds
        if revision.wait in (Wait.UNTIL_QUIET, Wait.IN_CASE):
            settles = due.top and due.silence is Silence.NONE
            return min(limit, due.last + (serve.settle if settles else serve.quiet_seconds))
        return limit if revision.wait else None
