"""What the watcher keeps in the history: monitors, readings and alerts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from otel_paef.common.hashing import keyed_hash
from otel_paef.measures.monitors import AgentMonitor, Monitor, ToolMonitor
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.measures.stream import Unwatched
from otel_paef.store import sql, tables
from otel_paef.store.records import parse
from otel_paef.store.report import LAST_NS
from otel_paef.store.tables import groups, hash_key, monitors, relearn

MAX_UNWATCHED = 200
READING = TypeAdapter(Reading)
ALERT = TypeAdapter(Alert)
_AGENT_MONITOR = TypeAdapter(AgentMonitor)
_TOOL_MONITOR = TypeAdapter(ToolMonitor)
_NAMES = ("service", "agent", "tool")


class WatchState:
    """In the caller's transaction."""

    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def save_returns(self, times: Mapping[str, int]) -> None:
        """Notes when groups that had stopped came back."""
        for group, time_ns in times.items():
            self._db.execute(
                groups.update().where(groups.c.id == group).values(returned_ns=min(time_ns, LAST_NS))
            )

    def save_readings(self, readings: Iterable[tuple[Mode, Subject, Reading]], now: float) -> None:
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

    def save_unwatched(self, unwatched: Iterable[Unwatched], now: float) -> None:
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

    def save_monitor(self, subject: Subject, monitor: Monitor | None, now: float) -> None:
        if isinstance(monitor, ToolMonitor):
            state = _TOOL_MONITOR.dump_json(monitor)
        elif isinstance(monitor, AgentMonitor):
            state = _AGENT_MONITOR.dump_json(monitor)
        else:
            self._db.execute(monitors.delete().filter_by(**_names(subject)))
            return
        sql.upsert(self._db, monitors, [_names(subject) | {"stored_at": now, "state": state.decode()}])

    def monitors(self) -> Iterator[tuple[Subject, Monitor]]:
        for row in self._db.execute(sa.select(monitors)).all():
            subject = Subject(*row[:3])
            yield (
                subject,
                parse(_TOOL_MONITOR, row.state) if subject.tool else parse(_AGENT_MONITOR, row.state),
            )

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
        """None matches any. A running sidecar holds the monitors in memory, so it is left a note."""
        given = {
            n: value for n, value in zip(_NAMES, (service, agent, tool), strict=True) if value is not None
        }
        deleted = monitors.delete().filter_by(**given).returning(*(monitors.c[name] for name in _NAMES))
        subjects = sorted(Subject(*row) for row in self._db.execute(deleted))
        sql.insert(self._db, relearn, list(map(_names, subjects)))
        return subjects

    def take_relearn_notes(self) -> list[Subject]:
        return [Subject(*row) for row in self._db.execute(relearn.delete().returning(relearn))]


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
