"""The readings of PAEF's measures, and the alerts, in a period."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from otel_paef.measures.readings import Mode, Reading, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.store import records
from otel_paef.store.report import AlertSpell, Period, Series
from otel_paef.store.schema import LAST_NS
from otel_paef.store.store import Store

ALERTS = 1000
POINTS = 200


def spells(db: sqlite3.Connection, period: Period) -> tuple[AlertSpell, ...]:
    """Alerts that were up in the period, oldest first. Past the limit, those that are still up are kept."""
    rows = db.execute(
        """SELECT rise.id, rise.alert, clearing.alert FROM alerts AS rise
            LEFT JOIN alerts AS clearing ON clearing.end_ns <= :until
                AND clearing.id = (SELECT min(id) FROM alerts WHERE key = rise.key AND id > rise.id)
            WHERE rise.raised AND rise.end_ns <= :until AND coalesce(clearing.end_ns >= :since, TRUE)
            ORDER BY clearing.id IS NULL DESC, rise.id DESC LIMIT :limit""",
        {"since": period.since_ns, "until": period.until_ns, "limit": ALERTS},
    )
    return tuple(
        AlertSpell(records.parse(records.ALERT, rise), clearing and records.parse(records.ALERT, clearing))
        for _, rise, clearing in sorted(rows)
    )


def series(
    db: sqlite3.Connection, period: Period, measures: MeasureSettings, alerts: Sequence[AlertSpell]
) -> dict[Mode, list[Series]]:
    stored = _readings(db, period)
    up = {(spell.rise.mode, spell.rise.subject) for spell in alerts if not spell.clearing}
    found = defaultdict[Mode, list[Series]](list)
    for owner, monitor in Store(db).monitors():
        for mode, signal, watch in monitor.watches():
            subject, current = owner._replace(signal=signal), watch.current(measures)
            if current is None:
                continue
            earlier = [r for r in stored[mode, subject] if r.end_ns < current.end_ns and not r.provisional]
            if min(current.end_ns, LAST_NS) > period.until_ns:
                if earlier:
                    found[mode].append(Series(subject, tuple(earlier), (mode, subject) in up))
            elif current.end_ns >= period.since_ns or watch.alerting:
                readings = (*earlier, current)
                found[mode].append(Series(subject, readings, watch.alerting, watch.is_learning(measures)))
    return found


def _readings(db: sqlite3.Connection, period: Period) -> defaultdict[tuple[str, Subject], list[Reading]]:
    """A long series is thinned to one reading from each stretch: a flagged one, if there is any."""
    key = "mode, service, agent, tool, signal"
    rows = db.execute(
        f"""SELECT {key}, reading FROM readings WHERE id IN (
                SELECT max(flagged << 48 | id) & 0xFFFFFFFFFFFF FROM (
                    SELECT {key}, id, flagged, ntile(?) OVER (PARTITION BY {key} ORDER BY id) AS stretch
                    FROM readings WHERE end_ns BETWEEN ? AND ?)
                GROUP BY {key}, stretch)
            ORDER BY end_ns, id""",
        (POINTS, *period),
    )
    stored = defaultdict[tuple[str, Subject], list[Reading]](list)
    for mode, *subject, reading in rows:
        stored[mode, Subject(*subject)].append(records.parse(records.READING, reading))
    return stored
