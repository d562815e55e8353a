"""Hands runs' content to a process of low priority, which keeps it. No fault there may hold up a span."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.annotation.metrics import Sample
from otel_paef.common.children import Child, ChildError
from otel_paef.common.errors import InputError
from otel_paef.common.events import wait_up_to
from otel_paef.common.notices import Notices
from otel_paef.common.text import counted
from otel_paef.config.loading import Settings
from otel_paef.content.offer import OfferedRun, Standing
from otel_paef.content.opening import FILE_NAME
from otel_paef.sidecar.telemetry import sample
from otel_paef.sidecar.workers.jobs import TraceResult
from otel_paef.store.records import with_plausible_time

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 64 << 20
_BYTES_OF_AN_OFFER = 1000
_NICENESS = 5
_CALL_SECONDS = 120.0
_GATHER_SECONDS = 0.2
_RETRY_SECONDS = 2.0
_FLUSH_SECONDS = 5.0
_SWEEP_SECONDS = 60.0


class Keeping:
    """Passes runs to the process that keeps content.

    Runs wait in memory. Without `content.keep`, what an earlier start kept is still deleted in time.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._location = settings.content, settings.history_location
        self._folder = settings.serve.data_dir
        self._may_have_content = bool(settings.history.url) or (self._folder / FILE_NAME).exists()
        self._child = Child("otel_paef.sidecar.content_process", _NICENESS)
        self._waiting: list[OfferedRun] = []
        self._waiting_bytes = 0
        self._arrived, self._idle = asyncio.Event(), asyncio.Event()
        self._idle.set()
        self._lost = 0
        self._notices = Notices(log)

    async def check(self) -> None:
        """Raises InputError if the user's masking function cannot be used."""
        if self._settings.keep and self._settings.mask:
            try:
                await self._call(None)
            except ChildError as error:
                raise InputError(f"content.mask cannot be loaded: {error}") from None

    def offer(self, results: Iterable[TraceResult]) -> None:
        """Queues runs to be kept. When memory is short, good runs give way first."""
        for result in results:
            if not (result.content and result.evaluation):
                continue
            run = result.content._replace(end_ns=with_plausible_time(result.evaluation, time.time()).end_ns)
            is_held = run.standing is Standing.HELD
            if self._waiting_bytes + _size(run) <= MAX_WAITING_BYTES // (2 if is_held else 1):
                self._waiting.append(run)
                self._waiting_bytes += _size(run)
                self._idle.clear()
                self._arrived.set()
            elif not is_held:
                self._lose(Counter(["too many runs wait to be kept"]))

    def samples(self) -> list[Sample]:
        return [sample(metrics.CONTENT_LOST, self._lost)]

    async def run(self) -> None:
        """Works until it is cancelled."""
        while self._settings.keep or self._may_have_content:
            self._arrived.clear()
            if not await self._keep_waiting():
                await asyncio.sleep(_RETRY_SECONDS if self._settings.keep else _SWEEP_SECONDS)
            elif not self._waiting:
                self._idle.set()
                pause = min(_SWEEP_SECONDS, max(1.0, (self._settings.seconds or 600) / 10))
                await wait_up_to(pause, self._arrived)
                await asyncio.sleep(_GATHER_SECONDS)
        self._child.close()
        await asyncio.Event().wait()

    async def flush(self) -> None:
        """Returns when the runs that wait are kept, or after a few seconds."""
        await wait_up_to(_FLUSH_SECONDS, self._idle)

    def close(self) -> None:
        if self._waiting:
            log.warning("Stopped before the content of %s was kept.", counted(len(self._waiting), "run"))
        self._child.close()

    async def _keep_waiting(self) -> bool:
        """Keeps the runs that wait. Returns False if the store cannot be used now."""
        offered = list(self._waiting)
        try:
            done = await self._call(offered)
        except InputError as error:
            if self._settings.keep:
                message = "Content cannot be stored, and spans are not affected: %s."
                self._notices.error("store", message, str(error).rstrip("."))
            return False
        except ChildError as error:
            # One of these runs may be the cause, so none of them is tried again.
            self._take(len(offered))
            self._lose(Counter({f"the keeper failed: {error}": len(offered)}))
            return False
        self._take(done.runs)
        self._lose(done.faults)
        self._may_have_content = not done.is_empty
        return True

    async def _call(self, offered: list[OfferedRun] | None) -> Any:
        arguments = self._settings, self._location, self._folder, offered
        return await self._child.call_async("keep", *arguments, seconds=_CALL_SECONDS)

    def _take(self, count: int) -> None:
        self._waiting_bytes -= sum(map(_size, self._waiting[:count]))
        del self._waiting[:count]

    def _lose(self, faults: Counter[str]) -> None:
        self._lost += faults.total()
        for cause in faults:
            self._notices.warning(cause, "A run's content is not kept, as %s. Spans are not affected.", cause)


def _size(run: OfferedRun) -> int:
    return len(run.compressed) + _BYTES_OF_AN_OFFER
