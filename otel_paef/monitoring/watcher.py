"""Reads the history's runs by a cursor, feeds the measures, and raises and clears alerts.

Of the replicas that share a history, the one that holds a lease watches. It works in memory, and saves the
monitors, the alerts, their messages and the cursor in one transaction. So whoever watches next finds each
run either counted or unread, and each alert either sent or still to be raised.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable
from threading import RLock
from uuid import uuid4

import sqlalchemy as sa

from otel_paef.annotation.metrics import Sample
from otel_paef.common.errors import locate
from otel_paef.common.notices import Notices
from otel_paef.common.text import printable
from otel_paef.measures import goal
from otel_paef.measures.readings import Alert, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import News, Stream, in_buckets, paraphrases_for
from otel_paef.model.digest import Digest
from otel_paef.model.results import ToolProfiles
from otel_paef.monitoring.fixes import review_fixes
from otel_paef.monitoring.samples import collect
from otel_paef.store import feed, mutes, shared
from otel_paef.store.errors import DamagedError
from otel_paef.store.outbox import Outbox
from otel_paef.store.outcomes import Outcomes
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.watch_state import WatchState
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

LEASE_SECONDS = 10.0
BATCH = 2000
"""The most runs that are read at once, and put in order of their own time."""
BUCKETS_PER_DAY = 5
_LEASE, _SAVES = "watcher", "watcher's saves"
_EXPECTED_STEPS = 100
"""A longer run is read from its record, so that those in memory stay small."""
_SAVING_SHARE = 0.05
"""With many monitors, saves that hold no alert are spaced out to take this share of the time."""
_LONGEST_UNSAVED_SECONDS = LEASE_SECONDS / 3


class Watcher:
    """Watches the history's runs. Thread-safe. `watch` may wait for the database, and nothing else here does.

    `key` is that of the evaluations' hashes, and `muted` has the groups that the settings mute. `patience`
    is the seconds that it takes to learn that a run is unfinished.
    """

    def __init__(
        self,
        writer: HistoryWriter,
        measures: MeasureSettings,
        history: HistorySettings,
        key: bytes = b"",
        muted: Iterable[str] = (),
        patience: float = 0.0,
    ) -> None:
        self._writer, self._measures, self._history = writer, measures, history
        self._key, self._muted_in_settings, self._patience = key, frozenset(muted), patience
        self.muted = self._muted_in_settings
        """The ids of the muted groups. The same object until they change, and so is `profiles`."""
        self.profiles: ToolProfiles = {}
        self._requests: dict[str, str] = {}
        self._expected: dict[bytes, Digest] = {}
        """By record. Decoding one costs as much as watching it."""
        self._paraphrases = paraphrases_for(measures)
        self._name = uuid4().hex
        self._lock = RLock()
        self._notices = Notices(log)
        self._stream: Stream | None = None
        self._cursor = self._saved_cursor = feed.Cursor()
        self._saves, self._resets = 0, writer.resets
        self._saved_at = self._save_due_at = 0.0
        self._recorded_mutes: frozenset[str] | None = None
        self._unreviewed_daily = Counter[Subject]()
        self._samples: list[Sample] = []
        self._are_samples_stale = True

    @property
    def is_watching(self) -> bool:
        return self._stream is not None

    def mute_in_settings(self, groups: Iterable[str]) -> None:
        """Replaces the groups that the settings mute, from the next `watch` on."""
        self._muted_in_settings = frozenset(groups)

    def expect(self, entry: PreparedRun, request: str | None) -> None:
        """Remembers a run that is about to be stored, and its request if the embedder needs that."""
        if not self.is_watching:
            return
        run = entry.digest.run
        if len(self._expected) < BATCH and len(run.steps) + len(run.decisions) <= _EXPECTED_STEPS:
            self._expected[entry.record] = entry.digest
        if request and self._paraphrases:
            self._requests[run.trace_id] = request

    def watch(self, *, at_leisure: bool = False) -> list[Alert]:
        """Takes up all that is new in the history, if it is this replica's turn. Returns the alerts saved.

        With `at_leisure` it may put off a save that holds no alert. A `HistoryError` loses nothing.
        """
        with self._lock:
            try:
                return self._watch(at_leisure)
            except DamagedError:
                self._writer.tick()  # It moves the file aside.
                return self._watch(at_leisure)

    def resign(self) -> None:
        """Lets another replica take over at once."""
        with self._lock:
            if self._stream and self._writer.is_shared:
                self._stream = None
                self._writer.write(lambda db: shared.lease(db, _LEASE, self._name, 0))

    def samples(self) -> list[Sample]:
        """The measures' metrics. Only the replica that watches has any."""
        if self._are_samples_stale and self._lock.acquire(timeout=0.1):
            try:
                self._samples, self._are_samples_stale = collect(self._stream) if self._stream else [], False
            finally:
                self._lock.release()
        return self._samples

    def _watch(self, at_leisure: bool) -> list[Alert]:
        alerts: list[Alert] = []
        self._are_samples_stale = True
        in_settings = self._muted_in_settings
        alerts += _logged(self._writer.write(self._take_turn))
        self._recorded_mutes = in_settings
        while stream := self._stream:
            is_last = self._read(stream)
            now = time.monotonic()
            is_old = now - self._saved_at > _LONGEST_UNSAVED_SECONDS
            is_due = not at_leisure or (now >= self._save_due_at and (is_old or stream.news))
            if stream.news.alerts or (is_due if is_last else is_old):
                alerts += self._save(stream)
            if is_last:
                break
        return alerts

    def _take_turn(self, db: sa.Connection) -> list[Alert]:
        """Takes or renews the lease, and takes up what users have changed. Returns the alerts of fixes."""
        state = WatchState(db)
        if self._resets != self._writer.resets:
            self._carry_over(db)
        if self._muted_in_settings is not self._recorded_mutes:
            mutes.set_mutes_of_settings(db, self._muted_in_settings)
        if not self._holds_lease(db):
            self._stream = None
            self._requests.clear()
            self._note(mutes.muted(db, self._muted_in_settings), state.profiles())
            return []
        if self._stream is None or self._saves != shared.get_counter(db, _SAVES):
            self._stream = self._restore(db)
        for subject in state.take_relearn_notes():
            self._stream.relearn(subject)
        for subject in state.monitors_idle_since(self._history.cutoff(time.time())):
            if subject not in self._stream.changed:
                self._stream.forget(subject)
        if alerts := review_fixes(db, self.muted):
            state.save_alerts(alerts, time.time())
            Outbox(db, self._writer.recipients).add_alerts(alerts, time.time())
        return alerts

    def _holds_lease(self, db: sa.Connection) -> bool:
        return not self._writer.is_shared or shared.lease(db, _LEASE, self._name, LEASE_SECONDS)

    def _restore(self, db: sa.Connection) -> Stream:
        state, stream = WatchState(db), Stream(self._measures, self._paraphrases, self._patience)
        self._cursor = self._saved_cursor = feed.load_cursor(db)
        for subject, monitor in state.monitors():
            stream.restore(subject, monitor)
        if state.replace_key(self._key):
            # Under a new key every expected field would look missing.
            log.warning("The hash key has changed, so baselines and tool profiles start afresh.")
            for subject, _ in list(stream.monitors()):
                stream.forget(subject)
            self._write(db, stream)
            stream.news = News()
        stream.mute(mutes.muted(db, self._muted_in_settings))
        state.save_patience(self._patience)
        Outbox(db, self._writer.recipients).expire_absent(time.time())
        self._saves, self._saved_at = shared.get_counter(db, _SAVES), time.monotonic()
        if self._writer.is_shared:
            log.info("This replica now watches the history, and raises the alerts.")
        return stream

    def _carry_over(self, db: sa.Connection) -> None:
        """Gives the history that replaced a damaged one the baselines, mutes and alerts in memory."""
        self._resets, self._recorded_mutes = self._writer.resets, None
        for group in self.muted - self._muted_in_settings:
            mutes.mute(db, group)
        if stream := self._stream:
            stream.changed |= {subject: None for subject, _ in stream.monitors()}
            stream.news, self._cursor = News(alerts=list(stream.alerts_up())), feed.Cursor()
            self._write(db, stream)
            self._stream = None

    def _read(self, stream: Stream) -> bool:
        """Takes one batch from the history. Returns whether it was the last."""
        with self._writer.database.read() as db:
            expected, self._expected = self._expected, {}
            changes, cursor = feed.changes(db, self._cursor, BATCH, expected)
            outcomes, cursor_after = feed.new_outcomes(db, cursor)
            muted = mutes.muted(db, self._muted_in_settings)
        if muted != stream.muted:
            stream.mute(muted)
        for change in _in_time(changes):
            try:
                stream.add(
                    change.digest, change.earlier, self._requests.pop(change.digest.run.trace_id, None)
                )
            except Exception as error:
                place = locate(error)
                self._notices.error(place, "A run could not be measured (%s). Spans are not affected.", place)
        is_last = max(cursor.run - self._cursor.run, cursor.revision - self._cursor.revision) < BATCH
        self._cursor = cursor
        if is_last:
            if outcomes:
                self._review_outcomes(stream, outcomes)
            self._cursor = cursor_after
            stream.settle(time.time())
        self._note(muted, stream.profiles)
        return is_last

    def _review_outcomes(self, stream: Stream, new: Counter[Subject]) -> None:
        bucket = self._measures.bucket
        limit, daily = goal.MAX_BUCKETS * bucket, BUCKETS_PER_DAY * bucket
        with self._writer.database.read() as db:
            outcomes = Outcomes(db)
            for agent in sorted(new.keys() & stream.agents.keys()):
                since = stream.agents[agent].first_ns
                stream.review_correctness(agent, outcomes.graded(agent, limit, since))
                stream.review_payoffs(
                    agent, "recent", in_buckets(outcomes.payoffs(agent, limit, since), bucket)
                )
                # At high traffic the latest runs span minutes, and a reward decays over weeks.
                self._unreviewed_daily[agent] += new[agent]
                if self._unreviewed_daily[agent] >= daily:
                    del self._unreviewed_daily[agent]
                    days = outcomes.daily_payoffs(agent, goal.MAX_BUCKETS, daily, since)
                    stream.review_payoffs(agent, "daily", [day for day in days if len(day) >= bucket])

    def _save(self, stream: Stream) -> list[Alert]:
        if not (stream.news or stream.changed or self._cursor != self._saved_cursor):
            return []

        def write_in_turn(db: sa.Connection) -> bool:
            if self._resets != self._writer.resets:
                self._carry_over(db)
                return False
            # Another replica may have watched meanwhile, or a save that seemed to fail may have been made.
            is_ours = self._holds_lease(db) and self._saves == shared.get_counter(db, _SAVES)
            if is_ours:
                self._write(db, stream)
            return is_ours

        started = time.monotonic()
        if not self._writer.write(write_in_turn):
            self._stream = None
            return []
        self._saves, self._saved_cursor, self._saved_at = self._saves + 1, self._cursor, time.monotonic()
        self._save_due_at = started + (self._saved_at - started) / _SAVING_SHARE - 1
        news, stream.news, stream.changed = stream.news, News(), {}
        for subject in news.forgotten:
            del self._unreviewed_daily[subject]
        return _logged(news.alerts)

    def _write(self, db: sa.Connection, stream: Stream) -> None:
        state, now = WatchState(db), time.time()
        state.save(stream.news, stream.changed_monitors(), now)
        Outbox(db, self._writer.recipients).add_alerts(stream.news.alerts, now)
        if self._writer.is_shared:
            state.save_profiles(stream.profiles)
        feed.save_cursor(db, self._cursor)
        shared.draw(db, _SAVES, 1)

    def _note(self, muted: frozenset[str], profiles: ToolProfiles) -> None:
        if muted != self.muted:
            self.muted = muted
        if profiles != self.profiles:
            self.profiles = profiles


def _logged(alerts: list[Alert]) -> list[Alert]:
    for alert in alerts:
        log.log(logging.WARNING if alert.raised else logging.INFO, "Alert %s", printable(str(alert)))
    return alerts


def _in_time(changes: Iterable[feed.RunChange]) -> list[feed.RunChange]:
    """The changes in order of the runs' own time, but never a correction before what it corrects."""
    times: dict[int, int] = {}
    timed = []
    for change in changes:
        times[change.run_id] = max(times.get(change.run_id, 0), change.digest.run.end_ns)
        timed.append((times[change.run_id], change))
    return [change for _, change in sorted(timed, key=lambda each: each[0])]
