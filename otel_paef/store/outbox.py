"""Alerts and scores that wait to be sent. Each is committed with the alert or run that it tells of."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from otel_paef.measures.readings import Alert, Mode
from otel_paef.model.digest import Digest
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import ToolState, TraceVerdict
from otel_paef.store import run_queries, shared, sql
from otel_paef.store.report import LAST_NS, Period
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.tables import outbox

KEPT_SECONDS = 3 * 86_400
MAX_WAITING = 250_000
"""For each recipient."""
EXAMPLES = 3
_RUNS_SEARCHED = 50


class Recipient(NamedTuple):
    """Whom an outbox is for, and which feed they get."""

    feed: Literal["alerts", "scores"]
    name: str
    """The keyed hash of a webhook's URL, or a backend's name."""


class ExampleSpan(NamedTuple):
    """A span that shows what an alert is about."""

    trace_id: str
    span_id: str


class Announcement(NamedTuple):
    """An alert to send, with its examples."""

    alert: Alert
    examples: tuple[ExampleSpan, ...]


class Score(NamedTuple):
    """A run's verdict."""

    trace_id: str
    first_step: str
    """The span id of its first step. With `time_ns`, it lets a later score replace this one."""
    time_ns: int
    verdict: TraceVerdict
    summary: str
    root_cause: str | None
    groups: tuple[str, ...]
    judged: bool


class Waiting(NamedTuple):
    """One message in an outbox."""

    id: int
    attempts: int
    """How often it has been postponed."""
    message: bytes
    """An `Announcement` or a `Score`, in JSON."""


ANNOUNCEMENT = TypeAdapter(Announcement)
SCORE = TypeAdapter(Score)


class Outbox:
    """The outboxes, in the caller's transaction."""

    def __init__(self, db: sa.Connection, recipients: Sequence[Recipient]) -> None:
        self._db, self._recipients = db, recipients

    def add_alerts(self, alerts: Iterable[Alert], now: float) -> None:
        if webhooks := self._recipients_of("alerts"):
            announcements = (Announcement(a, self._examples(a) if a.raised else ()) for a in alerts)
            self._add(webhooks, [(None, ANNOUNCEMENT.dump_json(each)) for each in announcements], now)

    def add_scores(self, digests: Sequence[Digest], now: float) -> None:
        """Queues scores. Each replaces its run's earlier score, if that still waits."""
        if digests and (backends := self._recipients_of("scores")):
            scores = {
                score.trace_id + score.first_step: SCORE.dump_json(score) for score in map(_score, digests)
            }
            names = [backend.name for backend in backends]
            self._db.execute(outbox.delete().where(outbox.c.run.in_(scores), outbox.c.name.in_(names)))
            self._add(backends, list(scores.items()), now)

    def claim(self, recipient: Recipient, sender: str, seconds: float) -> bool:
        """Whether this sender alone may send to the recipient for so long. 0 seconds ends the claim."""
        return shared.lease(self._db, " ".join(recipient), sender, seconds)

    def readdress(self, recipient: Recipient, former_name: str) -> None:
        """Gives a recipient what waits under another name."""
        former = _is_for(recipient._replace(name=former_name))
        self._db.execute(outbox.update().where(former).values(name=recipient.name))

    def newest(self, recipient: Recipient, now: float) -> int | None:
        """The id of the latest item that is due."""
        query = sa.select(outbox.c.id).where(_is_for(recipient), outbox.c.due_at <= now)
        return self._db.execute(query.order_by(outbox.c.id.desc()).limit(1)).scalar()

    def due(self, recipient: Recipient, now: float, last_id: int, limit: int) -> list[Waiting]:
        """The items that are due, oldest first."""
        query = sa.select(outbox.c.id, outbox.c.attempts, outbox.c.message).where(
            _is_for(recipient), outbox.c.due_at <= now, outbox.c.id <= last_id
        )
        return list(map(Waiting._make, self._db.execute(query.order_by(outbox.c.id).limit(limit))))

    def remove(self, items: Iterable[Waiting]) -> None:
        # A history that was replaced meanwhile uses the ids again.
        if rows := [{"item": item.id, "text": item.message} for item in items]:
            same = (outbox.c.id == sa.bindparam("item"), outbox.c.message == sa.bindparam("text"))
            self._db.execute(outbox.delete().where(*same), rows)

    def postpone(self, item: Waiting, until: float) -> None:
        change = outbox.update().values(due_at=until, attempts=outbox.c.attempts + 1)
        self._db.execute(change.where(outbox.c.id == item.id))

    def expire(self, recipient: Recipient, now: float) -> int:
        """Deletes what is too old or too much, and returns how many items that was."""
        newest_first = sa.select(outbox.c.id).where(_is_for(recipient)).order_by(outbox.c.id.desc())
        surplus = self._db.scalar(newest_first.limit(1).offset(MAX_WAITING)) or 0
        expired = (outbox.c.stored_at < now - KEPT_SECONDS) | (outbox.c.id <= surplus)
        return self._db.execute(outbox.delete().where(_is_for(recipient), expired)).rowcount

    def expire_absent(self, now: float) -> None:
        """Like `expire`, for the recipients that the settings no longer name."""
        stored = self._db.execute(sa.select(outbox.c.feed, outbox.c.name).distinct()).all()
        for recipient in set(map(Recipient._make, stored)).difference(self._recipients):
            self.expire(recipient, now)

    def _recipients_of(self, feed: str) -> list[Recipient]:
        return [recipient for recipient in self._recipients if recipient.feed == feed]

    def _add(
        self, recipients: Sequence[Recipient], messages: Sequence[tuple[str | None, bytes]], now: float
    ) -> None:
        rows = [
            {
                **recipient._asdict(),
                "run": run,
                "message": message,
                "stored_at": now,
                "due_at": 0,
                "attempts": 0,
            }
            for run, message in messages
            for recipient in recipients
        ]
        sql.insert(self._db, outbox, rows)

    def _examples(self, alert: Alert) -> tuple[ExampleSpan, ...]:
        """A regression's own runs, or else the window's latest, with those that show the fault first."""
        if alert.regression:
            traces = (RunFilter(trace_id=trace_id) for trace_id in alert.regression.trace_ids)
            runs = [run for wanted in traces for run in self._runs(wanted, 1)]
        else:
            window = Period(min(alert.reading.start_ns, LAST_NS), min(alert.reading.end_ns, LAST_NS))
            service, agent, tool, _ = alert.subject
            # A tool may belong to a sub-agent, and runs are filed under their top agent.
            wanted = RunFilter(window, service=service, agent=None if tool else agent, tool=tool or None)
            runs = sorted(self._runs(wanted, _RUNS_SEARCHED), key=lambda run: not _shows(alert, run))
        return tuple(ExampleSpan(run.trace_id, run.root_cause or run.top_span_id) for run in runs[:EXAMPLES])

    def _runs(self, wanted: RunFilter, limit: int) -> list[Evaluation]:
        return [stored.evaluation for stored in run_queries.page(self._db, wanted, limit, None).runs]


def _is_for(recipient: Recipient) -> sa.ColumnElement[bool]:
    return (outbox.c.feed == recipient.feed) & (outbox.c.name == recipient.name)


def _score(digest: Digest) -> Score:
    run = digest.run
    first = run.steps[0] if run.steps else None
    return Score(
        run.trace_id,
        first.span_id if first else run.top_span_id,
        first.start_ns if first else run.start_ns,
        run.verdict,
        run.summary,
        run.root_cause,
        tuple(digest.groups),
        run.judge_chance is not None,
    )


def _shows(alert: Alert, run: Evaluation) -> bool:
    """Whether the run has the alert's fault. Most modes are about a whole window, and no one run does."""
    match alert.mode:
        case Mode.CASCADE:
            return run.cascade is not None and run.cascade.flagged
        case Mode.TOOL_DEGRADATION:
            return (alert.subject.tool, ToolState.PARTIAL) in ((s.name, s.tool_state) for s in run.steps)
        case Mode.DECOUPLING:
            return any(each.explanation and each.explanation.decoupled for each in run.decisions)
    return False
