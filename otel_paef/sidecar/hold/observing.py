"""Feeds evaluations to the history. No fault there may hold up a span."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import is_not

from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.model.results import Evaluation
from otel_paef.sidecar.hold.jobs import Lessons, PartResult
from otel_paef.sidecar.hold.learning import RiskLearning
from otel_paef.store.observer import Observer
from otel_paef.store.records import with_plausible_time

log = logging.getLogger(__name__)

OnEvaluation = Callable[[Evaluation], None]
MAX_WAITING = 5000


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

    def observe(self, results: Sequence[PartResult]) -> None:
        """Returns at once. `flush` and `close` come after all that it has taken."""
        if not results:
            return
        if self._taken - self._done >= MAX_WAITING:
            self._notices.error("behind", "The history lags, and misses runs. Spans are not affected.")
            return
        self._taken += len(results)
        self._thread.submit(self._observe, results)

    async def tick(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.tick)

    async def flush(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.flush)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.close)
        self._thread.shutdown()

    def _observe(self, results: Sequence[PartResult]) -> None:
        for result in results:
            self._done += 1
            if result.evaluation:
                self._guard(self._record, result.evaluation, result.request)
                if self._on_evaluation:
                    self._guard(self._on_evaluation, result.evaluation)
        self._guard(self._observer.commit)

    def _record(self, evaluation: Evaluation, request: str | None) -> None:
        self._observer.observe(with_plausible_time(evaluation, time.time()), request)

    def _guard(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            function(*arguments)
        except Exception as error:
            place = locate(error)
            self._notices.error(place, "A run could not be recorded (%s). Spans are not affected.", place)
