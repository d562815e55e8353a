"""What the sidecar calls in a worker process. It imports the core and little else."""

import gc
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TypeVar

from otel_paef.common.interpreter import tune_allocator, tune_interpreter
from otel_paef.core.stages import Context, Inspection
from otel_paef.sidecar.workers.evaluating import Evaluator
from otel_paef.sidecar.workers.jobs import Job, JobResult, Lessons, Setup

T = TypeVar("T")

_JOBS_PER_FULL_COLLECTION = 100
_jobs = count(1)
_evaluator: Evaluator


def set_up(setup: Setup) -> None:
    global _evaluator
    _evaluator = Evaluator(setup, Context(setup.evaluation, setup.key, dimensions=setup.dimensions))
    signal.signal(signal.SIGALRM, _evaluator.on_alarm)
    tune_interpreter()
    tune_allocator()
    if sys.platform == "linux":
        with suppress(ValueError):  # A lower limit is already in force.
            resource.setrlimit(resource.RLIMIT_AS, (setup.serve.worker_memory_bytes,) * 2)
    gc.freeze()
    gc.disable()  # A long trace would be searched again and again. Once after each job is enough.


def learn(lessons: Lessons) -> None:
    _evaluator.context = replace(_evaluator.context, **lessons._asdict())


def evaluate(job: Job) -> JobResult:
    return _collecting(_evaluator.evaluate(job))


def read(job: Job, function: Callable[[list[Inspection]], T]) -> T | None:
    return _collecting(_evaluator.read(job, function))


def _collecting(result: T) -> T:
    # Searching the caches too takes as long as a small job.
    gc.collect(0 if next(_jobs) % _JOBS_PER_FULL_COLLECTION else 2)
    return result
