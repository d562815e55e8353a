"""Saves runs, and watches those that the history's feed gives back."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

import sqlalchemy as sa

from otel_paef.annotation.metrics import Sample
from otel_paef.common.text import printable
from otel_paef.measures import goal
from otel_paef.measures.readings import Alert, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import News, Stream, in_buckets
from otel_paef.model.digest import Digest
from otel_paef.model.results import Evaluation, StepResult, ToolProfiles
from otel_paef.store import examples, feed, mutes
from otel_paef.store.history import History
from otel_paef.store.outbox import Outbox, Recipient
from otel_paef.store.outcomes import Outcomes, ReportedOutcome
from otel_paef.store.records import Entry
from otel_paef.store.reordering import ReorderBuffer
from otel_paef.store.report import HistoryReport
from otel_paef.store.samples import collect
from otel_paef.store.settings import HistorySettings
from otel_paef.store.watch_state import WatchState
from otel_paef.store.writer import open_writer

if TYPE_CHECKING:
    from otel_paef.measures.paraphrases import Paraphrases

logger = logging.getLogger(__name__)

SAVED_PER_TICK = 50
REQUEST_CHARACTERS = 2000
BUCKETS_PER_DAY = 5
T = TypeVar("T")


class _Held(NamedTuple):
    part: Evaluation
    new_calls: Sequence[StepResult]
    whole: Digest | None
    """The run, if this is the evaluation that completed it."""
    request: str | None


class Observer:
    """Thread-safe. Without `data_dir` nothing outlives it.

    A run waits `hold` seconds before it enters the windows, so that they get runs in span-time order.
    With a hold or a folder, call `tick` about once a second. `key` is that of the evaluations' hashes,
    and `muted` has the groups that the settings mute. Alerts and scores wait in the outbox for `recipients`.
    """

    def __init__(
        self,
        measures: MeasureSettings | None = None,
        history: HistorySettings | None = None,
        data_dir: Path | None = None,
        hold: float = 0.0,
        key: bytes = b"",
        muted: Iterable[str] = (),
        recipients: Iterable[Recipient] = (),
    ) -> None:
        self._measures, self._history = measures or MeasureSettings(), history or HistorySettings()
        self._stream = Stream(self._measures, _paraphrases(self._measures))
        self.writer = open_writer(self._history, data_dir, key, recipients)
        self._key, self._muted_in_settings = key, tuple(muted)
        self._lasting = data_dir is not None
        self._reordering = ReorderBuffer[_Held](hold)
        self._lock = RLock()
        self._unreviewed_daily = Counter[Subject]()
        self._outcomes_accepted = 0
        self._samples: list[Sample] | None = None
        self._closed = False
        self._unsaved: list[Entry] = []
        self._requests: dict[str, str] = {}
        self._resets = self.writer.resets
        self._cursor = feed.Cursor()
        self._db: sa.Connection
        self._commit(self._restore)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def observe(self, evaluation: Evaluation, request: str | None = None) -> list[Alert]:
        """Takes a run. Returns the alerts that rose or cleared."""
        self.save(Entry.of(evaluation, request))
        return self.measure()

    def save(self, entry: Entry) -> None:
        """The first half of `observe`. Many runs cost less when all are saved, and then all measured."""
        with self._lock:
            self._unsaved.append(entry)
            if entry.request and self._measures.embedding_model:
                self._requests[entry.digest.run.trace_id] = entry.request[:REQUEST_CHARACTERS]

    def measure(self) -> list[Alert]:
        """The second half of `observe`, for all the runs that are due."""
        self.commit()
        return self._commit(lambda: self._measure(time.monotonic()))

    def commit(self) -> None:
        """Shows readers what has been saved."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, []
            self.writer.save(unsaved)

    def add_outcomes(self, outcomes: Sequence[ReportedOutcome]) -> int:
        """Commit outcomes. Returns how many belong to a run that is known."""
        matched = self.writer.add_outcomes(outcomes)
        with self._lock:
            self._outcomes_accepted += len(outcomes)
            self._samples = None
        return matched

    def in_outbox(self, change: Callable[[Outbox], T]) -> T:
        """Reads or changes the outbox, and commits."""
        return self.writer.write(lambda db: change(Outbox(db, self.writer.recipients)))

    def tick(self) -> list[Alert]:
        """Measure the runs that are due, take up the user's changes, delete what is too old, and commit."""
        self.commit()
        self.writer.tick()
        self._commit(self._tidy)
        return self._commit(lambda: self._catch_up(time.monotonic(), SAVED_PER_TICK))

    def flush(self) -> list[Alert]:
        """Measure everything that is held, and commit."""
        self.commit()
        self.writer.flush()
        return self._commit(lambda: self._catch_up(math.inf, None))

    def close(self) -> list[Alert]:
        with self._lock:
            if self._closed:
                return []
            try:
                return self.flush()
            finally:
                self._closed = True
                self.writer.close()

    def profiles(self) -> ToolProfiles:
        """The same object until a profile changes."""
        return self._stream.profiles

    def muted(self) -> frozenset[str]:
        """The ids of the muted groups. The same object until they change."""
        return self._stream.muted

    def count_labels(self) -> examples.LabelCounts:
        with self.writer.database.read() as db:
            return examples.count_labels(db)

    def samples(self) -> list[Sample]:
        """The current values of the metrics in `annotation.measure_metrics`."""
        with self._lock:
            if self._samples is None:
                self._samples = collect(self._stream, self._outcomes_accepted, self.writer.resets)
            return self._samples

    def report(self, evaluations: int = 0) -> HistoryReport:
        with self._lock:
            self.flush()
            with self.writer.database.read() as db:
                return History(db).report(self._measures, evaluations=evaluations)

    @property
    def _store(self) -> WatchState:
        return WatchState(self._db)

    @property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self._db)

    @property
    def _outbox(self) -> Outbox:
        return Outbox(self._db, self.writer.recipients)

    def _commit(self, change: Callable[[], T]) -> T:
        def in_transaction(db: sa.Connection) -> T:
            self._db, self._samples = db, None
            if self._resets != self.writer.resets:
                self._resets, self._cursor = self.writer.resets, feed.Cursor()
                self._save_afresh()
            return change()

        with self._lock:
            return self.writer.write(in_transaction)

    def _save_afresh(self) -> None:
        """After damage, the baselines and the alerts that are up are whole in memory."""
        self._stream.changed |= {subject: None for subject, _ in self._stream.monitors()}
        self._stream.news.alerts.clear()
        self._save_alerts(list(self._stream.alerts_up()))
        for group in self._stream.muted.difference(self._muted_in_settings):
            mutes.mute(self._db, group)
        self._begin()

    def _restore(self) -> None:
        self._cursor = feed.load_cursor(self._db)
        for subject, monitor in list(self._store.monitors()):
            self._stream.restore(subject, monitor)
        self._begin()

    def _begin(self) -> None:
        self._outbox.expire_absent(time.time())
        mutes.set_mutes_of_settings(self._db, self._muted_in_settings)
        self._stream.mute(mutes.muted(self._db))
        if self._store.replace_key(self._key):
            # Under a new key every expected field would look missing.
            logger.warning("The hash key has changed, so baselines and tool profiles start afresh.")
            for subject, _ in list(self._stream.monitors()):
                self._stream.forget(subject)
        self._publish()

    def _tidy(self) -> None:
        for subject in self._store.take_relearn_notes():
            self._stream.relearn(subject)
        for subject in self._store.monitors_idle_since(self._history.cutoff(time.time())):
            if subject not in self._stream.changed:
                self._stream.forget(subject)
        if (muted := mutes.muted(self._db)) != self._stream.muted:
            self._stream.mute(muted)

    def _read_feed(self) -> None:
        start = self._cursor
        while True:
            found, cursor = feed.changes(self._db, self._cursor, 500)
            if cursor == self._cursor:
                break
            self._cursor = cursor
            for _, _, digest, earlier in found:
                run, known = digest.run, {call.span_id for call in earlier.calls} if earlier else set()
                is_new = run.complete and not (earlier and earlier.run.complete)
                calls = [call for call in digest.calls if call.span_id not in known]
                held = _Held(run, calls, digest if is_new else None, self._requests.pop(run.trace_id, None))
                self._reordering.add(held, run.end_ns, time.monotonic())
        if self._cursor != start:
            feed.save_cursor(self._db, self._cursor)

    def _measure(self, now: float) -> list[Alert]:
        self._read_feed()
        for part, new_calls, whole, request in self._reordering.due(now):
            self._stream.add_calls(part, new_calls)
            if whole:
                self._stream.add_run(whole, request)
        return self._publish()

    def _catch_up(self, now: float, most_saved: int | None) -> list[Alert]:
        alerts = self._measure(now)
        unreviewed, self._cursor = feed.new_outcomes(self._db, self._cursor)
        for agent, new in unreviewed.items():
            self._review(agent, new)
        alerts += self._publish()
        for subject in list(islice(self._stream.changed, most_saved)):
            self._save_monitor(subject)
        return alerts

    def _review(self, agent: Subject, new: int) -> None:
        if agent not in self._stream.agents:
            return
        since, bucket = self._stream.agents[agent].first_ns, self._measures.bucket
        limit = goal.MAX_BUCKETS * bucket
        self._stream.review_correctness(agent, self._outcomes.graded(agent, limit, since))
        payoffs = self._outcomes.payoffs(agent, limit, since)
        self._stream.review_payoffs(agent, "recent", in_buckets(payoffs, bucket))
        # At high traffic the latest runs span minutes, and a reward decays over weeks.
        self._unreviewed_daily[agent] += new
        if self._unreviewed_daily[agent] >= BUCKETS_PER_DAY * bucket:
            del self._unreviewed_daily[agent]
            days = self._outcomes.daily_payoffs(agent, goal.MAX_BUCKETS, BUCKETS_PER_DAY * bucket, since)
            self._stream.review_payoffs(agent, "daily", [day for day in days if len(day) >= bucket])

    def _publish(self) -> list[Alert]:
        if not (news := self._stream.news):
            return []
        store, now = self._store, time.time()
        self._stream.news = News()
        for alert in news.alerts if self._lasting else ():
            logger.log(logging.WARNING if alert.raised else logging.INFO, "Alert %s", printable(str(alert)))
        store.save_readings(news.readings, now)
        self._save_alerts(news.alerts)
        store.save_returns(news.returned)
        if news.unwatched:
            store.save_unwatched(news.unwatched, now)
        for subject in news.forgotten:
            self._unreviewed_daily.pop(subject, None)
            self._save_monitor(subject)
        # An alert and the state behind it are committed together, so that a crash cannot repeat it.
        for alert in news.alerts:
            self._save_monitor(alert.subject._replace(signal=""))
        return news.alerts

    def _save_alerts(self, alerts: Sequence[Alert]) -> None:
        self._store.save_alerts(alerts, time.time())
        self._outbox.add_alerts(alerts, time.time())

    def _save_monitor(self, subject: Subject) -> None:
        self._store.save_monitor(subject, self._stream.monitor(subject), time.time())
        self._stream.changed.pop(subject, None)


def _paraphrases(settings: MeasureSettings) -> "Paraphrases | None":
    if not settings.embedding_model:
        return None
    from otel_paef.measures.paraphrases import Paraphrases, load_embedder

    return Paraphrases(load_embedder(settings.embedding_model), settings.paraphrase_similarity)
