"""Reads and writes runs, readings, alerts and the monitors' state."""

import sqlite3
from collections.abc import Iterable, Iterator

from pydantic import TypeAdapter, ValidationError

from otel_paef.common.hashing import keyed_hash
from otel_paef.measures.monitors import AgentMonitor, Monitor, ToolMonitor
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation
from otel_paef.store import records
from otel_paef.store.database import LAST_NS, HistoryError

READING = TypeAdapter(Reading)
ALERT = TypeAdapter(Alert)
_AGENT = TypeAdapter(AgentMonitor)
_TOOL = TypeAdapter(ToolMonitor)
RUNS_OF_A_TRACE = 8
"""How many of a trace's latest runs a new part is compared with."""


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def runs_of(self, trace_id: str) -> Iterator[tuple[int, Evaluation]]:
        """Newest first, each with its row id."""
        rows = self._db.execute(
            "SELECT id, record FROM runs WHERE trace_id = ? ORDER BY id DESC LIMIT ?",
            (trace_id, RUNS_OF_A_TRACE),
        )
        return ((row, records.decode(record)) for row, record in rows.fetchall())

    def save_run(self, run: Evaluation, row: int | None, now: float) -> None:
        root = next((step for step in run.steps if step.span_id == run.root_cause), None)
        cause = (root.type, places(run)[root.span_id].tool, root.category or "") if root else ("", "", "")
        place = run.trace_id, run.service, run.agent, min(run.end_ns, LAST_NS)
        self._db.execute(
            "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (row, now, *place, run.verdict, *cause, records.encode(run)),
        )

    def save_readings(self, readings: Iterable[tuple[Mode, Subject, Reading]], now: float) -> None:
        self._db.executemany(
            "INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (now, mode, *subject, min(r.end_ns, LAST_NS), r.flagged, READING.dump_json(r).decode())
                for mode, subject, r in readings
            ],
        )

    def save_alerts(self, alerts: Iterable[Alert], now: float) -> None:
        self._db.executemany(
            "INSERT INTO alerts VALUES (NULL, ?, ?, ?)",
            [(now, min(a.reading.end_ns, LAST_NS), ALERT.dump_json(a).decode()) for a in alerts],
        )

    def save_monitor(self, subject: Subject, monitor: Monitor | None, now: float) -> None:
        if isinstance(monitor, ToolMonitor):
            state = _TOOL.dump_json(monitor)
        elif isinstance(monitor, AgentMonitor):
            state = _AGENT.dump_json(monitor)
        else:
            self._db.execute("DELETE FROM monitors WHERE (service, agent, tool) = (?, ?, ?)", subject[:3])
            return
        self._db.execute(
            "INSERT OR REPLACE INTO monitors VALUES (?, ?, ?, ?, ?)", (*subject[:3], now, state.decode())
        )

    def monitors(self) -> Iterator[tuple[Subject, Monitor]]:
        for service, agent, tool, state in self._db.execute(
            "SELECT service, agent, tool, state FROM monitors"
        ):
            subject = Subject(service, agent, tool)
            try:
                yield subject, _TOOL.validate_json(state) if tool else _AGENT.validate_json(state)
            except ValidationError as error:
                raise HistoryError(
                    f"the stored windows of {subject} are damaged. `otel-paef relearn --all` discards them."
                ) from error

    def monitors_idle_since(self, cutoff: float) -> list[Subject]:
        rows = self._db.execute("SELECT service, agent, tool FROM monitors WHERE stored_at < ?", (cutoff,))
        return [Subject(*row) for row in rows]

    def replace_key(self, key: bytes) -> bool:
        """Note which key makes the hashes. True if the stored ones were made with another."""
        fingerprint = keyed_hash(key, "history")
        earlier = self._db.execute("DELETE FROM hash_key RETURNING fingerprint").fetchall()
        self._db.execute("INSERT INTO hash_key VALUES (?)", (fingerprint,))
        return earlier not in ([], [(fingerprint,)])

    def ask_to_relearn(self, service: str | None, agent: str | None, tool: str | None) -> list[Subject]:
        """None matches any. A running sidecar holds the monitors in memory, so it is left a note."""
        rows = self._db.execute(
            "DELETE FROM monitors WHERE service = coalesce(?, service) AND agent = coalesce(?, agent) "
            "AND tool = coalesce(?, tool) RETURNING service, agent, tool",
            (service, agent, tool),
        ).fetchall()
        self._db.executemany("INSERT INTO relearn VALUES (?, ?, ?)", rows)
        return sorted(Subject(*row) for row in rows)

    def take_relearn_notes(self) -> list[Subject]:
        if not self._db.execute("SELECT 1 FROM relearn").fetchone():
            return []
        return [Subject(*row) for row in self._db.execute("DELETE FROM relearn RETURNING *").fetchall()]
