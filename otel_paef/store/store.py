"""Everything that is written to the history, but for outcomes. The caller commits."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

import orjson

from otel_paef.common.hashing import keyed_hash
from otel_paef.measures.monitors import AgentMonitor, Monitor, ToolMonitor
from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.measures.stream import Unwatched
from otel_paef.model.digest import Digest
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis
from otel_paef.store import records
from otel_paef.store.report import Grade
from otel_paef.store.schema import LAST_NS

RUNS_OF_A_TRACE = 8
"""How many of a trace's latest runs a new part is compared with."""
MAX_UNWATCHED = 200
_MAX_TOKENS = 2**32
"""Keeps a sum over every run within SQLite's integers, whatever a span claims."""

_SAVE_RUN = """
INSERT INTO runs (
    id, trace_id, stored_at, cohort, end_ns, verdict, tools, conversation, signals, score, risk, judged,
    correctness
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, (SELECT correctness FROM outcomes WHERE trace_id = ?))
ON CONFLICT (id) DO UPDATE SET
    (stored_at, cohort, end_ns, verdict, tools, conversation, signals, score, risk, judged) = (
        excluded.stored_at, excluded.cohort, excluded.end_ns, excluded.verdict, excluded.tools,
        excluded.conversation, excluded.signals, excluded.score, excluded.risk, excluded.judged
    )
"""
_SAVE_GROUP = """
INSERT INTO groups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)
ON CONFLICT (id) DO UPDATE SET
    step_type = iif(excluded.last_ns >= last_ns, excluded.step_type, step_type),
    evidence = iif(excluded.last_ns >= last_ns, excluded.evidence, evidence),
    first_ns = min(first_ns, excluded.first_ns), last_ns = max(last_ns, excluded.last_ns),
    stored_at = max(stored_at, excluded.stored_at)
"""


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def runs_of(self, trace_id: str) -> Iterator[tuple[int, Evaluation]]:
        """Newest first, each with its row id."""
        rows = self._db.execute(
            """SELECT id, record FROM runs JOIN records ON run = id
                WHERE trace_id = ? ORDER BY id DESC LIMIT ?""",
            (trace_id, RUNS_OF_A_TRACE),
        )
        return ((row, records.decode(record)) for row, record in rows.fetchall())

    def save_run(self, entry: records.Entry, row: int | None, now: float) -> None:
        """Adds a run, or replaces the one in `row`, which keeps its label."""
        digest, run = entry.digest, entry.digest.run
        cohort, end_ns = self._cohort(digest), min(run.end_ns, LAST_NS)
        tools = orjson.dumps(digest.tools).decode()
        signals = orjson.dumps([sign.signal for sign in run.signals]).decode() if run.signals else None
        judged = run.basis is Basis.JUDGE or run.judge_chance is not None
        columns = now, cohort, end_ns, str(run.verdict), tools, run.conversation, signals, run.score, run.risk
        saved = self._db.execute(_SAVE_RUN, (row, run.trace_id, *columns, int(judged), run.trace_id))
        if row is None:
            row = saved.lastrowid
        else:
            self._db.execute("DELETE FROM failures WHERE run = ?", (row,))
        self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", (row, entry.record))
        if digest.groups or run.muted:
            groups, tokens = {group.id: group for group in run.muted} | digest.groups, run.tokens
            occurrence = end_ns, row, cohort, run.user, tokens and min(tokens, _MAX_TOKENS)
            for key, group in groups.items():
                self._db.execute(_SAVE_GROUP, (key, *group[:9], end_ns, end_ns, now))
                self._db.execute("INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?)", (key, *occurrence))

    def _cohort(self, digest: Digest) -> int | None:
        names = digest.run.service, digest.run.agent, digest.run.release or "", digest.model
        query = "SELECT id FROM cohorts WHERE (service, agent, release, model) = (?, ?, ?, ?)"
        if found := self._db.execute(query, names).fetchone():
            return int(found[0])
        return self._db.execute("INSERT INTO cohorts VALUES (NULL, ?, ?, ?, ?)", names).lastrowid

    def save_returns(self, times: Mapping[str, int]) -> None:
        """Notes when groups that had stopped came back."""
        rows = [(min(time_ns, LAST_NS), group) for group, time_ns in times.items()]
        self._db.executemany("UPDATE groups SET returned_ns = ? WHERE id = ?", rows)

    def label(self, trace_id: str, grade: Grade | None) -> bool:
        """Sets or removes a person's label on a trace's runs. Returns False if none is stored."""
        return (
            self._db.execute("UPDATE runs SET label = ? WHERE trace_id = ?", (grade, trace_id)).rowcount > 0
        )

    def title_of(self, group: str) -> str | None:
        row = self._db.execute("SELECT title FROM groups WHERE id = ?", (group,)).fetchone()
        return row[0] if row else None

    def mute(self, group: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO mutes VALUES (?, FALSE)", (group,))

    def unmute(self, group: str) -> bool:
        """Returns False if `mute` had not been called for it."""
        return (
            self._db.execute("DELETE FROM mutes WHERE group_id = ? AND NOT in_settings", (group,)).rowcount
            > 0
        )

    def set_mutes_of_settings(self, groups: Iterable[str]) -> None:
        """Records the sidecar's `muted_groups`, so that a reader without its settings file sees them."""
        self._db.execute("DELETE FROM mutes WHERE in_settings")
        self._db.executemany("INSERT OR IGNORE INTO mutes VALUES (?, TRUE)", [(group,) for group in groups])

    def muted(self) -> frozenset[str]:
        return frozenset(group for (group,) in self._db.execute("SELECT group_id FROM mutes"))

    def save_readings(self, readings: Iterable[tuple[Mode, Subject, Reading]], now: float) -> None:
        self._db.executemany(
            "INSERT INTO readings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (
                    now,
                    mode,
                    *subject,
                    min(r.end_ns, LAST_NS),
                    r.flagged,
                    records.READING.dump_json(r).decode(),
                )
                for mode, subject, r in readings
            ],
        )

    def save_alerts(self, alerts: Iterable[Alert], now: float) -> None:
        self._db.executemany(
            "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?)",
            [
                (now, min(a.reading.end_ns, LAST_NS), a.key, a.raised, records.ALERT.dump_json(a).decode())
                for a in alerts
            ],
        )

    def save_unwatched(self, unwatched: Iterable[Unwatched], now: float) -> None:
        self._db.executemany(
            """INSERT INTO unwatched VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                observations = observations + excluded.observations, stored_at = excluded.stored_at,
                first_ns = min(first_ns, excluded.first_ns), last_ns = max(last_ns, excluded.last_ns)""",
            [(*u.subject[:3], u.observations, *[min(u.last_ns, LAST_NS)] * 2, now) for u in unwatched],
        )
        # A flood of one-off names must not hide a busy agent, nor old names a new one.
        self._db.execute(
            """DELETE FROM unwatched
                WHERE rowid NOT IN (SELECT rowid FROM unwatched ORDER BY observations DESC LIMIT :half)
                AND rowid NOT IN (SELECT rowid FROM unwatched ORDER BY stored_at DESC LIMIT :half)""",
            {"half": MAX_UNWATCHED // 2},
        )

    def save_monitor(self, subject: Subject, monitor: Monitor | None, now: float) -> None:
        if isinstance(monitor, ToolMonitor):
            state = records.TOOL_MONITOR.dump_json(monitor)
        elif isinstance(monitor, AgentMonitor):
            state = records.AGENT_MONITOR.dump_json(monitor)
        else:
            self._db.execute("DELETE FROM monitors WHERE (service, agent, tool) = (?, ?, ?)", subject[:3])
            return
        self._db.execute(
            "INSERT OR REPLACE INTO monitors VALUES (?, ?, ?, ?, ?)", (*subject[:3], now, state.decode())
        )

    def monitors(self) -> Iterator[tuple[Subject, Monitor]]:
        for *names, state in self._db.execute("SELECT service, agent, tool, state FROM monitors"):
            subject = Subject(*names)
            if subject.tool:
                yield subject, records.parse(records.TOOL_MONITOR, state)
            else:
                yield subject, records.parse(records.AGENT_MONITOR, state)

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
