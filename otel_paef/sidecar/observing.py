"""Feeds evaluations to the history. No fault there may hold up a span."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from otel_paef.history.observer import Observer
from otel_paef.results import Evaluation, ToolProfiles
from otel_paef.sidecar.jobs import PartResult
from otel_paef.sidecar.notices import Notices, whereabouts

log = logging.getLogger(__name__)

OnEvaluation = Callable[[Evaluation], None]


class Observing:
    def __init__(self, observer: Observer, on_evaluation: OnEvaluation | None) -> None:
        self._observer = observer
        self._on_evaluation = on_evaluation
        self._thread = ThreadPoolExecutor(1, "history")
        self._notices = Notices(log)

    @property
    def profiles(self) -> ToolProfiles:
        return self._observer.profiles()

    async def observe(self, results: Sequence[PartResult]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._observe, results)

    async def tick(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.tick)

    async def flush(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.flush)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._guard, self._observer.close)
        self._thread.shutdown()

    def _observe(self, results: Sequence[PartResult]) -> None:
        for result in results:
            if result.evaluation:
                self._guard(self._observer.observe, result.evaluation, result.request)
                if self._on_evaluation:
                    self._guard(self._on_evaluation, result.evaluation)

    def _guard(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            function(*arguments)
        except Exception as error:
            place = whereabouts(error)
            self._notices.error(place, "A run could not be recorded (%s). Spans are not affected.", place)
