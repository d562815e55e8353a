"""Builds a report from the history, while a sidecar may be writing to it."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from otel_paef.measures.readings import Mode, Reading, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Evaluation
from otel_paef.store import database, records
from otel_paef.store.dimensions import dimensions
from otel_paef.store.report import FailureGroup, Report, Series
from otel_paef.store.store import ALERT, READING, Store

EVALUATIONS = 200
GROUPS = 200
EXAMPLES = 3
ALERTS = 1000
POINTS = 200


def read_report(
    data_dir: Path, measures: MeasureSettings, evaluations: int = EVALUATIONS, since_ns: int = 0
) -> Report:
    with closing(database.open_existing(data_dir)) as connection:
        try:
            connection.execute("BEGIN")  # One snapshot for all the queries.
            return report_from(connection, measures, evaluations, since_ns)
        except sqlite3.Error as error:
            raise database.HistoryError(f"cannot read the history in {data_dir}: {error}") from error


def report_from(
    db: sqlite3.Connection, measures: MeasureSettings, evaluations: int, since_ns: int = 0
) -> Report:
    totals = db.execute(
        "SELECT verdict, count(*), min(end_ns), max(end_ns) FROM runs WHERE end_ns >= ? GROUP BY verdict",
        (since_ns,),
    ).fetchall()
    alerts = db.execute(
        "SELECT alert FROM alerts WHERE end_ns >= ? ORDER BY id DESC LIMIT ?", (since_ns, ALERTS)
    ).fetchall()
    return Report(
        verdicts={row[0]: row[1] for row in totals},
        start_ns=min((row[2] for row in totals), default=None),
        end_ns=max((row[3] for row in totals), default=None),
        failures=_failures(db, since_ns),
        dimensions=dimensions(_series(db, measures, since_ns), measures),
        alerts=tuple(ALERT.validate_json(alert) for (alert,) in reversed(alerts)),
        evaluations=_latest_runs(db, evaluations, since_ns),
    )


def _latest_runs(db: sqlite3.Connection, limit: int, since_ns: int) -> tuple[Evaluation, ...]:
    rows = db.execute(
        "SELECT id FROM runs WHERE end_ns >= ? ORDER BY verdict = 'failed' DESC, end_ns DESC LIMIT ?",
        (since_ns, limit),
    )
    return tuple(_run(db, row) for (row,) in rows.fetchall())


def _run(db: sqlite3.Connection, row: int) -> Evaluation:
    return records.decode(db.execute("SELECT record FROM runs WHERE id = ?", (row,)).fetchone()[0])


def _failures(db: sqlite3.Connection, since_ns: int) -> tuple[FailureGroup, ...]:
    cause = "service, agent, root_type, root_name, root_category"
    rows = db.execute(
        f"""SELECT {cause}, runs, id, trace_id, end_ns FROM (
                SELECT {cause}, id, trace_id, end_ns,
                    count(*) OVER (PARTITION BY {cause}) AS runs,
                    row_number() OVER (PARTITION BY {cause} ORDER BY end_ns DESC) AS place
                FROM runs WHERE verdict = 'failed' AND end_ns >= ?)
            WHERE place <= ? ORDER BY runs DESC, {cause}, place LIMIT ?""",
        (since_ns, EXAMPLES, GROUPS * EXAMPLES),
    )
    examples = defaultdict[tuple[str, str, str, str, str, int], list[tuple[int, str, int]]](list)
    for row in rows:
        examples[row[:6]].append(row[6:])
    groups = []
    for key, latest in list(examples.items())[:GROUPS]:
        run = _run(db, latest[0][0])
        evidence = next((s.evidence for s in run.steps if s.span_id == run.root_cause), None) or run.summary
        groups.append(FailureGroup(*key, latest[0][2], evidence, tuple(trace for _, trace, _ in latest)))
    return tuple(groups)


def _series(db: sqlite3.Connection, measures: MeasureSettings, since_ns: int) -> dict[Mode, list[Series]]:
    # A long series is thinned to one reading from each stretch: a flagged one, if there is any.
    series = "mode, service, agent, tool, signal"
    rows = db.execute(
        f"""SELECT {series}, reading FROM readings WHERE id IN (
                SELECT max(flagged << 48 | id) & 0xFFFFFFFFFFFF FROM (
                    SELECT {series}, id, flagged, ntile(?) OVER (PARTITION BY {series} ORDER BY id) AS stretch
                    FROM readings WHERE end_ns >= ?)
                GROUP BY {series}, stretch)
            ORDER BY end_ns, id""",
        (POINTS, since_ns),
    )
    stored = defaultdict[tuple[str, Subject], list[Reading]](list)
    for mode, *subject, reading in rows:
        stored[mode, Subject(*subject)].append(READING.validate_json(reading))
    found = defaultdict[Mode, list[Series]](list)
    for owner, monitor in Store(db).monitors():
        for mode, signal, watch in monitor.watches():
            subject, current = owner._replace(signal=signal), watch.current(measures)
            if current and (current.end_ns >= since_ns or watch.alerting):
                earlier = [
                    r for r in stored[mode, subject] if r.end_ns < current.end_ns and not r.provisional
                ]
                found[mode].append(Series(subject, (*earlier, current), watch.alerting))
    return found
