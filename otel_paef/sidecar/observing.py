"""Feeds evaluations to the history, and has it watched. No fault there may hold up a span."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import is_not, sub
from threading import Lock, Thread
from typing import TypeVar

from otel_paef.annotation.metrics import Sample
from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.config.loading import Settings
from otel_paef.model.results import Evaluation
from otel_paef.model.token_use import TokenUse
from otel_paef.monitoring.samples import history_samples
from otel_paef.monitoring.watcher import Watcher
from otel_paef.sidecar.learning import RiskLearning
from otel_paef.sidecar.workers.jobs import Lessons
from otel_paef.store.errors import HistoryError
from otel_paef.store.outbox import Recipient
from otel_paef.store.records import PreparedRun, with_plausible_time
from otel_paef.store.sidecar_notes import SidecarNotes, write_notes
from otel_paef.store.spending import add_judges_tokens
from otel_paef.store.writer import open_writer

log = logging.getLogger(__name__)

OnEvaluation = Callable[[Evaluation], None]
Evaluated = Sequence[tuple[Evaluation, str | None]]
"""Evaluations, each with its run's request."""
_MAX_UNTOLD = 5000
_SAVE_SECONDS = 1.0
"""How long spans wait for the history, before their runs go to its backlog."""
_STORING_SECONDS = 5.0
"""About the longest that it takes a run which is due to reach the watcher."""
_WAIT_SECONDS = 3.0
"""How long starting and stopping wait for a shared database."""
T = TypeVar("T")


class Observing:
    """Saves runs on one thread. Watching has threads of its own, as it may have to wait for the database."""

    def __init__(
        self,
        settings: Settings,
        key: bytes,
        recipients: Iterable[Recipient],
        risk: RiskLearning,
        on_evaluation: OnEvaluation | None,
    ) -> None:
        self.writer = open_writer(settings.history, settings.serve.data_dir, key, recipients)
        muted, patience = settings.evaluation.muted_groups, settings.serve.max_quiet + _STORING_SECONDS
        try:
            self.watcher = Watcher(self.writer, settings.measures, settings.history, key, muted, patience)
        except BaseException:
            self.writer.close()
            raise
        self.judges_tokens: Callable[[], Sequence[TokenUse]] = tuple
        """Gives what the judge has used since the start. It is called on the event loop."""
        self._saved_tokens: dict[str, TokenUse] = {}
        self._saving_tokens = Lock()
        self.notes = SidecarNotes(settings.webhooks.trace_url)
        """Saved with the next tick."""
        self._saved_notes: tuple[SidecarNotes, int] | None = None
        self._risk = risk
        self._on_evaluation = on_evaluation
        self._untold: deque[Evaluation] = deque(maxlen=_MAX_UNTOLD if on_evaluation else 0)
        self._thread, self._backlog_thread = (
            ThreadPoolExecutor(1, "history"),
            ThreadPoolExecutor(1, "backlog"),
        )
        self._late_save: asyncio.Future[None] | None = None
        self._notices = Notices(log)
        self._watching = self._start(self.watcher.watch, self._save_notes)
        self._watching.join(_WAIT_SECONDS)  # The first runs need the mutes and the tool profiles.
        self._lessons = Lessons(self.watcher.profiles, self.watcher.muted, risk.models)

    @property
    def lessons(self) -> Lessons:
        """What the history adds to the settings. It is the same object until something in it changes."""
        latest = Lessons(self.watcher.profiles, self.watcher.muted, self._risk.models)
        if any(map(is_not, latest, self._lessons)):
            self._lessons = latest
        return self._lessons

    async def observe(self, runs: Evaluated) -> None:
        """Stores runs.

        Returns once the runs are on disk: in the history or, while that is slow, in its backlog.
        """
        now = time.time()
        self._untold.extend(evaluation for evaluation, _ in runs)
        if not self._late_save or self._late_save.done():
            saving = asyncio.wrap_future(self._thread.submit(self._save, runs, now))
            await asyncio.wait([saving], timeout=_SAVE_SECONDS)
            if saving.done():
                return
            self._late_save = saving
        postponing = self._backlog_thread.submit(self._keep, self.writer.postpone, runs, now)
        await asyncio.wait([asyncio.wrap_future(postponing)], timeout=_WAIT_SECONDS)

    def samples(self) -> list[Sample]:
        return [*history_samples(self.writer), *self.watcher.samples()]

    def tick(self) -> None:
        if not self._watching.is_alive():
            # In this order, so that no run is deleted before it is watched.
            self._watching = self._start(
                partial(self.watcher.watch, at_leisure=True),
                self.writer.tick,
                self._token_saver(),
                self._save_notes,
            )

    async def flush(self) -> None:
        """Returns when all runs are stored and watched, or when a shared database has had its time."""
        await self._after_saves(self.writer.flush, self.watcher.watch, self._token_saver())

    async def close(self) -> None:
        await self._after_saves(
            self.writer.flush, self.watcher.watch, self.watcher.resign, self._token_saver()
        )
        await asyncio.to_thread(self._backlog_thread.shutdown)
        await asyncio.wrap_future(self._thread.submit(self._guard, self.writer.close))
        self._thread.shutdown()

    def _save_notes(self) -> None:
        if (latest := (self.notes, self.writer.resets)) != self._saved_notes:
            self.writer.write(lambda db: write_notes(db, latest[0]))
            self._saved_notes = latest

    def _token_saver(self) -> Callable[[], None]:
        """Adds to the history what the judge has used until now. What one cannot save, the next does."""
        totals = self.judges_tokens()

        def save() -> None:
            with self._saving_tokens:
                added = (_without(total, self._saved_tokens.get(total.model)) for total in totals)
                if new := [use for use in added if use.input + use.output > 0]:
                    self.writer.write(lambda db: add_judges_tokens(db, new, time.time()))
                    self._saved_tokens |= {total.model: total for total in totals}

        return save

    async def _after_saves(self, *calls: Callable[[], object]) -> None:
        await asyncio.wrap_future(self._thread.submit(self._tell))
        threads = self._watching, self._start(*calls)
        deadline = time.monotonic() + _WAIT_SECONDS
        for thread in threads:
            await asyncio.to_thread(
                thread.join, deadline - time.monotonic() if self.writer.is_shared else None
            )

    def _start(self, *calls: Callable[[], object]) -> Thread:
        """Makes the calls on a daemon thread, which a database that hangs cannot keep from exiting."""

        def call_each() -> None:
            for call in calls:
                try:
                    call()
                except Exception as error:
                    cause = str(error).rstrip(".") if isinstance(error, HistoryError) else locate(error)
                    message = "Alerts are delayed, and spans are not affected: %s."
                    self._notices.error(type(error).__name__, message, cause)

        thread = Thread(target=call_each, name="watcher", daemon=True)
        thread.start()
        return thread

    def _save(self, runs: Evaluated, now: float) -> None:
        self._keep(self.writer.save, runs, now)
        self._tell()

    def _keep(self, write: Callable[[list[PreparedRun]], None], runs: Evaluated, now: float) -> None:
        """A bad run costs only itself."""
        entries = []
        for evaluation, request in runs:
            if entry := self._guard(_entry, evaluation, now):
                self.watcher.expect(entry, request)
                entries.append(entry)
        self._guard(write, entries)

    def _tell(self) -> None:
        while self._on_evaluation and self._untold:
            self._guard(self._on_evaluation, self._untold.popleft())

    def _guard(self, function: Callable[..., T], *arguments: object) -> T | None:
        try:
            return function(*arguments)
        except Exception as error:
            place = locate(error)
            self._notices.error(place, "A run could not be recorded (%s). Spans are not affected.", place)
            return None


def _entry(evaluation: Evaluation, now: float) -> PreparedRun:
    return PreparedRun.of(with_plausible_time(evaluation, now))


def _without(total: TokenUse, saved: TokenUse | None) -> TokenUse:
    return TokenUse(total.model, *map(sub, total[1:], saved[1:])) if saved else total
