"""A worker process: evaluates released parts. It imports the core and little else."""

import gc
import resource
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count
from multiprocessing.connection import Connection

from otel_paef.annotation.judge_events import evaluation_events
from otel_paef.assembly.conversation import MAX_TURNS
from otel_paef.common.errors import locate
from otel_paef.common.interpreter import tune_interpreter
from otel_paef.common.time_limit import alarm_after
from otel_paef.core import stages
from otel_paef.core.holdback import Allowance, Held
from otel_paef.judge.inquiry import Inquiry, prepare
from otel_paef.otlp.records import SpanRecord
from otel_paef.sidecar.spool.chunks import held_chunks
from otel_paef.sidecar.spool.copies import without_fingerprints
from otel_paef.sidecar.spool.loaded import HeldPart, Unpacked, overdue_spans, unpack_parts
from otel_paef.sidecar.spool.packing import span_batches
from otel_paef.sidecar.workers.jobs import Conclude, Concluded, Failure, PartResult, Setup, bare

_JOBS_PER_FULL_COLLECTION = 100


class _OutOfTime(BaseException):
    """Not an Exception, so that no `except` in the core swallows it."""


def _interrupt(*_: object) -> None:
    raise _OutOfTime


class _Worker:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.context = stages.Context(setup.evaluation, setup.key)
        self.turns: dict[bytes, bytes] = {}
        """By trace id, what the parts of the job at hand leave for later turns."""

    def conclude(self, job: Conclude) -> Concluded:
        spans, results = [], []
        inquiries: dict[bytes, Inquiry | None] = {}
        self.turns = {}
        left: dict[bytes, list[bytes]] = {}  # by conversation, what this job's parts have left
        for held, unpacked in zip(job.parts, unpack_parts(job.parts), strict=True):
            if held.conversation in left:
                held = held._replace(turns=[*held.turns, *left[held.conversation]][-MAX_TURNS:])
            try:
                if unpacked.spans:
                    with alarm_after(self.setup.timeout):
                        evaluated = self._evaluate(job, held, unpacked)
                    if held.conversation and held.trace_id in self.turns:
                        left.setdefault(held.conversation, []).append(self.turns[held.trace_id])
                    if not isinstance(evaluated, tuple):
                        inquiries[held.trace_id] = evaluated
                        continue
                    outgoing, result = evaluated
                else:
                    outgoing, result = [], bare(held, unpacked)
            except _OutOfTime:
                outgoing, result = (
                    unpacked.spans,
                    bare(held, unpacked, Failure("timeout", "it ran out of time")),
                )
            except Exception as error:
                outgoing, result = unpacked.spans, bare(held, unpacked, Failure("exception", locate(error)))
            spans += outgoing
            results.append(result)
        return Concluded(results, span_batches(spans, self.setup.batch_bytes), inquiries, self.turns)

    def _evaluate(
        self, job: Conclude, held: HeldPart, unpacked: Unpacked
    ) -> tuple[list[SpanRecord], PartResult] | Inquiry | None:
        """The annotated spans with their result, or else the part's entry in `Concluded.inquiries`."""
        part = _trace_part(held, unpacked)
        inspection = stages.inspect(part, self.context)
        if inspection and inspection.turn:
            self.turns[held.trace_id] = inspection.turn
        unjudged = kept = None
        if job.for_judge and inspection and inspection.is_news:
            try:
                inquiry = prepare(inspection.graph, inspection.findings, self.setup.judge, inspection.risk)
            except (Exception, _OutOfTime):
                return None  # The run is concluded by another job, with a time limit of its own.
            if not isinstance(inquiry, Inquiry):
                unjudged = inquiry
            elif _any_step_leaves(inspection, kept := stages.held_back(part, inspection, for_judge=True)):
                return inquiry
        result = stages.conclude(part, inspection, self.context, job.judgement, kept)
        if len(result.spans) + len(result.held.spans) != len(part.spans):
            raise AssertionError("evaluation changed the number of spans")
        events = b""
        if result.judgement and result.evaluation and self.setup.judge.events:
            settings = self.setup.evaluation
            events = evaluation_events(
                part.spans, result.judgement, result.evaluation, settings, time.time_ns()
            )
        return result.spans, PartResult(
            held.trace_id,
            duplicates=unpacked.duplicates,
            carry=result.carry,
            evaluation=result.evaluation,
            request=result.request,
            events=events,
            unjudged=unjudged if result.evaluation else None,
            seen=without_fingerprints(unpacked.seen, result.held.spans),
            held=held_chunks(*result.held),
        )


def _trace_part(held: HeldPart, unpacked: Unpacked) -> stages.Trace:
    may_hold = Allowance(held.may_hold, overdue_spans(held) if held.overdue_chunks else frozenset())
    return stages.Trace(
        held.trace_id, unpacked.spans, unpacked.logs, held.more_expected, held.carry, held.turns, may_hold
    )


def _any_step_leaves(inspection: stages.Inspection, kept: Held) -> bool:
    staying = {span.span_id.hex() for span in kept.spans}
    return not staying or any(not (s.earlier or s.span_id in staying) for s in inspection.graph.steps)


def _serve(connection: Connection) -> None:
    tune_interpreter()
    worker = _Worker(connection.recv())
    if sys.platform == "linux":
        with suppress(ValueError):  # A lower limit is already in force.
            resource.setrlimit(resource.RLIMIT_AS, (worker.setup.memory_bytes, worker.setup.memory_bytes))
    gc.freeze()
    gc.disable()  # A long trace would be searched again and again. Once after each job is enough.
    connection.send(None)
    for number in count(1):
        job, lessons = connection.recv()
        if lessons is not None:
            worker.context = replace(worker.context, **lessons._asdict())
        connection.send(worker.conclude(job))
        # Searching the caches too takes as long as a small job.
        gc.collect(0 if number % _JOBS_PER_FULL_COLLECTION else 2)


def main() -> None:
    # The sidecar stops us, after we have finished what it is waiting for.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, _interrupt)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold prompts.
    try:
        _serve(Connection(int(sys.argv[-1])))
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        sys.exit(f"otel-paef worker: {locate(error)}")


if __name__ == "__main__":
    main()
