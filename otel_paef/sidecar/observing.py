"""Feeds evaluations to the history. No fault there may hold up a span."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import is_not
from typing import TypeVar

from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.model.results import Evaluation
from otel_paef.sidecar.learning import RiskLearning
from otel_paef.sidecar.workers.jobs import Lessons
from otel_paef.store.observer import Observer
from otel_paef.store.records import Entry, with_plausible_time

log = logging.getLogger(__name__)

OnEvaluation = Callable[[Evaluation], None]
MAX_WAITING = 5000
T = TypeVar("T")


class Observing:
    def __init__(self, observer: Observer, risk: RiskLearning, on_evaluation: OnEvaluation | None) -> None:
        self._observer = observer
        self._risk = risk
        self._on_evaluation = on_evaluation
        self._thread = ThreadPoolExecutor(1, "history")
        self._notices = Notices(log)
        self._taken = self._done = 0
        self._lessons = Lessons(observer.profiles(), observer.muted(), risk.models)

    @property
    def lessons(self) -> Lessons:
        """The same object until something in it changes."""
        latest = Lessons(self._observer.profiles(), self._observer.muted(), self._risk.models)
        if any(map(is_not, latest, self._lessons)):
            self._lessons = latest
        return self._lessons

    def observe(self, runs: Sequence[tuple[Evaluation, str | None]]) -> asyncio.Future[None]:
        """Takes evaluations, each with its run's request. The future is done once they are saved."""
        if self._taken - self._done >= MAX_WAITING:
            self._notices.error("behind", "The history lags, and misses runs. Spans are not affected.")
            runs = ()
        self._taken += len(runs)
        return asyncio.wrap_future(self._thread.submit(self._observe, runs))

    async def tick(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.tick)

    async def flush(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.flush)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.close)
        self._thread.shutdown()

    def _observe(self, evaluated: Sequence[tuple[Evaluation, str | None]]) -> None:
        """Stage by stage, so that a stage's code stays in the CPU's caches. A bad run costs only itself."""
        now = time.time()
        entries = [self._guard(_entry, evaluation, request, now) for evaluation, request in evaluated]
        for entry in filter(None, entries):
            self._guard(self._observer.save, entry)
        self._guard(self._observer.measure)
        self._done += len(evaluated)
        if self._on_evaluation:
            for evaluation, _ in evaluated:
                self._guard(self._on_evaluation, evaluation)
        self._guard(self._observer.commit)

    def _guard(self, function: Callable[..., T], *arguments: object) -> T | None:
        try:
            return function(*arguments)
        except Exception as error:
            place = locate(error)
            self._notices.error(place, "A run could not be recorded (%s). Spans are not affected.", place)
            return None


def _entry(evaluation: Evaluation, request: str | None, now: float) -> Entry:
    return Entry.of(with_plausible_time(evaluation, now), request)
