"""The history's one writer: takes evaluations and outcomes, feeds the measures, and keeps their state."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple, Self

from otel_paef.annotation.metrics import Sample
from otel_paef.common.text import printable
from otel_paef.measures import goal
from otel_paef.measures.readings import Alert, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.measures.stream import Stream, in_buckets
from otel_paef.model.results import Evaluation, StepResult, ToolProfiles
from otel_paef.store import database, reader, records
from otel_paef.store.holding import Holding
from otel_paef.store.outcomes import Outcome, Outcomes
from otel_paef.store.report import Report
from otel_paef.store.samples import collect
from otel_paef.store.settings import HistorySettings
from otel_paef.store.store import Store

if TYPE_CHECKING:
    from otel_paef.measures.paraphrases import Paraphrases

logger = logging.getLogger(__name__)

SAVED_PER_TICK = 50
REQUEST_CHARACTERS = 2000
BUCKETS_PER_DAY = 5


class _Held(NamedTuple):
    part: Evaluation
    new_steps: Sequence[StepResult]
    whole: Evaluation | None
    """The run, if this is the part that completed it."""
    request: str | None


class Observer:
    """Thread-safe. Without `data_dir` nothing outlives it.

    A run waits `hold` seconds before it enters the windows, so that they get runs in span-time order.
    With a hold or a folder, call `tick` about once a second. `key` is that of the evaluations' hashes.
    """

    def __init__(
        self,
        measures: MeasureSettings | None = None,
        history: HistorySettings | None = None,
        data_dir: Path | None = None,
        hold: float = 0.0,
        key: bytes = b"",
    ) -> None:
        self._measures, self._history = measures or MeasureSettings(), history or HistorySettings()
        self._stream = Stream(self._measures, _paraphrases(self._measures))
        self._db = database.open_for_writing(data_dir)
        self._store, self._outcomes = Store(self._db), Outcomes(self._db)
        self._lasting = data_dir is not None
        self._holding = Holding[_Held](hold)
        self._lock = RLock()
        self._unreviewed = Counter[Subject]()
        self._unreviewed_daily = Counter[Subject]()
        self._outcomes_accepted = 0
        self._samples: list[Sample] | None = None
        self._closed = False
        for subject, monitor in self._store.monitors():
            self._stream.restore(subject, monitor)
        with self._transaction():
            if self._store.replace_key(key):
                # Under a new key every expected field would look missing.
                logger.warning("The hash key has changed, so baselines and tool profiles start afresh.")
                for subject, _ in list(self._stream.monitors()):
                    self._stream.forget(subject)
                self._catch_up(math.inf, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def observe(self, evaluation: Evaluation, request: str | None = None) -> list[Alert]:
        """Take a run or a part of one. Returns the alerts that rose or cleared."""
        with self._lock:
            self._samples = None
            text = request[:REQUEST_CHARACTERS] if request and self._measures.embedding_model else None
            now = time.monotonic()
            self._holding.add(self._store_part(evaluation, text), evaluation.end_ns, now)
            self._measure(now)
            return self._publish()

    def add_outcomes(self, outcomes: Sequence[Outcome]) -> int:
        """Commit outcomes. Returns how many belong to a run that is known."""
        with self._transaction():
            agents = [self._add_outcome(outcome) for outcome in outcomes]
        with self._lock:
            self._unreviewed.update(filter(None, agents))
            self._outcomes_accepted += len(outcomes)
        return len(outcomes) - agents.count(None)

    def tick(self) -> list[Alert]:
        """Measure the runs that are due, review new outcomes, delete what is too old, and commit."""
        with self._transaction():
            for subject in self._store.take_relearn_notes():
                self._stream.relearn(subject)
            for subject in self._store.monitors_idle_since(self._history.cutoff(time.time())):
                if subject not in self._stream.changed:
                    self._stream.forget(subject)
            database.prune(self._db, self._history, time.time())
            return self._catch_up(time.monotonic(), SAVED_PER_TICK)

    def flush(self) -> list[Alert]:
        """Measure everything that is held, and commit."""
        with self._transaction():
            return self._catch_up(math.inf, None)

    def close(self) -> list[Alert]:
        with self._lock:
            if self._closed:
                return []
            try:
                return self.flush()
            finally:
                self._closed = True
                self._db.close()

    def profiles(self) -> ToolProfiles:
        """The same object until a profile changes."""
        return self._stream.profiles

    def samples(self) -> list[Sample]:
        """The current values of the metrics in `annotation.measure_metrics`."""
        with self._lock:
            if self._samples is None:
                self._samples = collect(self._stream, self._outcomes_accepted)
            return self._samples

    def report(self, evaluations: int = reader.EVALUATIONS) -> Report:
        with self._lock:
            self.flush()
            return reader.report_from(self._db, self._measures, evaluations)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._db:
            self._samples = None
            yield

    def _store_part(self, part: Evaluation, request: str | None) -> _Held:
        for row, stored in self._store.runs_of(part.trace_id):
            if records.is_same_run(stored, part):
                run, known = records.merge(stored, part), {step.span_id for step in stored.steps}
                self._store.save_run(run, row, time.time())
                new_steps = [step for step in part.steps if step.span_id not in known]
                return _Held(part, new_steps, run if part.complete and not stored.complete else None, request)
        self._store.save_run(part, None, time.time())
        return _Held(part, part.steps, part if part.complete else None, request)

    def _add_outcome(self, outcome: Outcome) -> Subject | None:
        if agent := self._outcomes.save(outcome, time.time()):
            return agent
        for _, run in self._store.runs_of(outcome.trace_id):
            self._outcomes.join(run)
            return Subject(run.service, run.agent)
        return None

    def _measure(self, now: float) -> None:
        for part, new_steps, whole, request in self._holding.due(now):
            self._stream.add_calls(part, new_steps)
            if whole:
                self._stream.add_run(whole, request)
                if self._outcomes.join(whole):
                    self._unreviewed[Subject(whole.service, whole.agent)] += 1

    def _catch_up(self, now: float, most_saved: int | None) -> list[Alert]:
        self._measure(now)
        while self._unreviewed:
            self._review(*self._unreviewed.popitem())
        alerts = self._publish()
        for subject in list(islice(self._stream.changed, most_saved)):
            self._save(subject)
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
        stream = self._stream
        if not (stream.readings or stream.alerts):
            return []
        readings, alerts, stream.readings, stream.alerts = stream.readings, stream.alerts, [], []
        for alert in alerts if self._lasting else ():
            logger.log(logging.WARNING if alert.raised else logging.INFO, "Alert %s", printable(str(alert)))
        self._store.save_readings(readings, time.time())
        self._store.save_alerts(alerts, time.time())
        # An alert and the state behind it are committed together, so that a crash cannot repeat it.
        for alert in alerts:
            self._save(alert.subject._replace(signal=""))
        return alerts

    def _save(self, subject: Subject) -> None:
        self._store.save_monitor(subject, self._stream.monitor(subject), time.time())
        self._stream.changed.pop(subject, None)


def _paraphrases(settings: MeasureSettings) -> "Paraphrases | None":
    if not settings.embedding_model:
        return None
    from otel_paef.measures.paraphrases import Paraphrases, load_embedder

    return Paraphrases(load_embedder(settings.embedding_model), settings.paraphrase_similarity)
