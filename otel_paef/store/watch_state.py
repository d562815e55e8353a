"""What the watcher keeps in the history: monitors, readings and alerts."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from otel_paef.common.hashing import keyed_hash
from otel_paef.measures.monitors import AgentMonitor, Monitor, RunMonitor, ToolMonitor
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.measures.stream import ALL_AGENTS, News, Unwatched
from otel_paef.model.results import ToolKey, ToolProfiles
from otel_paef.store import format_2_rates, shared, sql, tables
from otel_paef.store.records import parse
from otel_paef.store.report import LAST_NS
from otel_paef.store.tables import groups, hash_key, monitors, relearn

MAX_UNWATCHED = 200
READING = TypeAdapter(Reading)
ALERT = TypeAdapter(Alert)
_PROFILES, _PATIENCE = "tool profiles", "watcher's patience"
_NAMES = ("service", "agent", "tool")


class WatchState:
    """The watcher's stored state, in the caller's transaction."""

    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def save(self, news: News, changed: Mapping[Subject, Monitor | None], now: float) -> None:
        """Saves a stream's news and its changed monitors. The caller clears both once that is committed."""
        self._save_readings(news.readings, now)
        self.save_alerts(news.alerts, now)
        self._save_returns(news.returned)
        if news.unwatched:
            self._save_unwatched(news.unwatched, now)
        self._save_monitors(changed, now)

    def _save_returns(self, times: Mapping[str, int]) -> None:
        """Notes when groups that had stopped came back."""
        for group, time_ns in times.items():
            self._db.execute(
                groups.update().where(groups.c.id == group).values(returned_ns=min(time_ns, LAST_NS))
            )

    def _save_readings(self, readings: Iterable[tuple[Mode, Subject, Reading]], now: float) -> None:
        rows = [
            subject._asdict()
            | {
                "stored_at": now,
                "mode": str(mode),
                "end_ns": min(reading.end_ns, LAST_NS),
                "flagged": reading.flagged,
                "reading": READING.dump_json(reading).decode(),
            }
            for mode, subject, reading in readings
        ]
        sql.insert(self._db, tables.readings, rows)

    def save_alerts(self, alerts: Iterable[Alert], now: float) -> None:
        rows = [
            {
                "stored_at": now,
                "end_ns": min(alert.reading.end_ns, LAST_NS),
                "key": alert.key,
                "raised": alert.raised,
                "alert": ALERT.dump_json(alert).decode(),
            }
            for alert in alerts
        ]
        sql.insert(self._db, tables.alerts, rows)

    def _save_unwatched(self, unwatched: Iterable[Unwatched], now: float) -> None:
        table = tables.unwatched
        rows = [
            _names(each.subject)
            | dict.fromkeys(("first_ns", "last_ns"), min(each.last_ns, LAST_NS))
            | {"observations": each.observations, "stored_at": now}
            for each in unwatched
        ]
        sql.upsert(self._db, table, rows, _add_unwatched)
        # A flood of one-off names must not hide a busy agent, nor old names a new one.
        names = [table.c[name] for name in _NAMES]
        kept = (
            sa.select(*names).order_by(by.desc()).limit(MAX_UNWATCHED // 2).correlate(None)
            for by in (table.c.observations, table.c.stored_at)
        )
        self._db.execute(table.delete().where(*(sa.tuple_(*names).not_in(each) for each in kept)))

    def _save_monitors(self, changed: Mapping[Subject, Monitor | None], now: float) -> None:
        rows = []
        for subject, monitor in changed.items():
            if monitor is None:
                self._db.execute(monitors.delete().filter_by(**_names(subject)))
            else:
                state = _kind_of(subject).dump_json(monitor).decode()
                rows.append(_names(subject) | {"stored_at": now, "state": state})
        sql.upsert(self._db, monitors, rows)

    def monitors(self) -> Iterator[tuple[Subject, Monitor]]:
        for row in self._db.execute(sa.select(monitors)).all():
            subject = Subject(*row[:3])
            monitor = parse(_kind_of(subject), row.state)
            if format_2_rates.MARK in row.state:
                monitor.groups = format_2_rates.read_rates(orjson.loads(row.state))
            yield subject, monitor

    def save_profiles(self, profiles: ToolProfiles) -> None:
        """Saves the tool profiles, for the replicas that do not watch."""
        text = orjson.dumps(sorted((*tool, sorted(fields)) for tool, fields in profiles.items())).decode()
        if text != shared.get_value(self._db, _PROFILES):
            shared.set_value(self._db, _PROFILES, text)

    def profiles(self) -> ToolProfiles:
        stored = orjson.loads(shared.get_value(self._db, _PROFILES) or "[]")
        return {ToolKey(*tool): frozenset(fields) for *tool, fields in stored}

    def save_patience(self, seconds: float) -> None:
        shared.set_counter(self._db, _PATIENCE, round(seconds))

    def patience(self) -> int:
        """The seconds that it takes the sidecar to learn that a run is unfinished."""
        return shared.get_counter(self._db, _PATIENCE)

    def monitors_idle_since(self, cutoff: float) -> list[Subject]:
        query = sa.select(*(monitors.c[name] for name in _NAMES)).where(monitors.c.stored_at < cutoff)
        return [Subject(*row) for row in self._db.execute(query)]

    def replace_key(self, key: bytes) -> bool:
        """Notes which key makes the monitors' hashes. True if the stored ones were made with another."""
        fingerprint = key_fingerprint(key)
        earlier = self._db.scalars(hash_key.delete().returning(hash_key.c.fingerprint)).all()
        sql.insert(self._db, hash_key, [{"fingerprint": fingerprint}])
        return list(earlier) not in ([], [fingerprint])

    def ask_to_relearn(self, service: str | None, agent: str | None, tool: str | None) -> list[Subject]:
        """Asks the watcher to discard the baselines that match.

        None matches any. A running sidecar holds the monitors in memory, so it is left a note.
        """
        given = {
            n: value for n, value in zip(_NAMES, (service, agent, tool), strict=True) if value is not None
        }
        deleted = monitors.delete().filter_by(**given).returning(*(monitors.c[name] for name in _NAMES))
        subjects = sorted(Subject(*row) for row in self._db.execute(deleted))
        sql.insert(self._db, relearn, list(map(_names, subjects)))
        return subjects

    def take_relearn_notes(self) -> list[Subject]:
        return [Subject(*row) for row in self._db.execute(relearn.delete().returning(relearn))]


def _kind_of(subject: Subject) -> TypeAdapter[Any]:
    return _adapter(
        ToolMonitor if subject.tool else RunMonitor if subject.agent == ALL_AGENTS else AgentMonitor
    )


@cache
def _adapter(kind: type[Monitor]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def key_fingerprint(key: bytes) -> str:
    return keyed_hash(key, "history")


def _names(subject: Subject) -> dict[str, Any]:
    return dict(zip(_NAMES, subject, strict=False))


def _add_unwatched(stored: Any, new: Any) -> sql.Row:
    return {
        "observations": stored.observations + new.observations,
        "stored_at": new.stored_at,
        "first_ns": sql.least(stored.first_ns, new.first_ns),
        "last_ns": sql.greatest(stored.last_ns, new.last_ns),
    }
