"""The readings of PAEF's measures, and the alerts, in a period."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from otel_paef.measures.readings import Mode, Reading, Subject
from otel_paef.measures.settings import MeasureSettings
from otel_paef.store import tables
from otel_paef.store.records import parse
from otel_paef.store.report import LAST_NS, AlertSpell, Period, Series
from otel_paef.store.watch_state import ALERT, READING, WatchState

ALERTS = 1000
POINTS = 200
_FLAGGED = 1 << 48


def spells(db: sa.Connection, period: Period) -> tuple[AlertSpell, ...]:
    """Alerts that were up in the period, oldest first. Past the limit, those that are still up are kept."""
    rise, clearing, later = (tables.alerts.alias() for _ in range(3))
    following = sa.select(sa.func.min(later.c.id)).where(later.c.key == rise.c.key, later.c.id > rise.c.id)
    clears = (clearing.c.id == following.correlate(rise).scalar_subquery()) & (
        clearing.c.end_ns <= period.until_ns
    )
    is_up = clearing.c.id.is_(None)
    rows = db.execute(
        sa.select(rise.c.id, rise.c.alert, clearing.c.alert)
        .outerjoin_from(rise, clearing, clears)
        .where(
            rise.c.raised, rise.c.end_ns <= period.until_ns, is_up | (clearing.c.end_ns >= period.since_ns)
        )
        .order_by(is_up.desc(), rise.c.id.desc())
        .limit(ALERTS)
    )
    return tuple(
        AlertSpell(parse(ALERT, rise), clearing and parse(ALERT, clearing))
        for _, rise, clearing in sorted(rows)
    )


def series(
    db: sa.Connection,
    period: Period,
    measures: MeasureSettings,
    alerts: Sequence[AlertSpell],
    service: str | None = None,
) -> dict[Mode, list[Series]]:
    """Each mode's readings in a period.

    A mode that is measured only outside the period has an empty list, and one that never was has none.
    """
    stored = _readings(db, period, service)
    up = {(spell.rise.mode, spell.rise.subject) for spell in alerts if not spell.clearing}
    found: dict[Mode, list[Series]] = {}
    for owner, monitor in WatchState(db).monitors():
        if service not in (None, owner.service):
            continue
        for mode, signal, watch in monitor.watches():
            subject, current = owner._replace(signal=signal), watch.current(measures)
            if current is None:
                continue
            found.setdefault(mode, [])
            earlier = [r for r in stored[mode, subject] if r.end_ns < current.end_ns and not r.provisional]
            if min(current.end_ns, LAST_NS) > period.until_ns:
                if earlier:
                    found[mode].append(Series(subject, tuple(earlier), (mode, subject) in up))
            elif current.end_ns >= period.since_ns or watch.alerting:
                readings = (*earlier, current)
                found[mode].append(Series(subject, readings, watch.alerting, watch.is_learning(measures)))
    return found


def _readings(
    db: sa.Connection, period: Period, service: str | None
) -> defaultdict[tuple[str, Subject], list[Reading]]:
    """The stored readings of each series.

    A long series is thinned to one reading from each stretch: a flagged one, if there is any.
    """
    c = tables.readings.c
    key = c.mode, c.service, c.agent, c.tool, c.signal
    flag = sa.literal(_FLAGGED, sa.BigInteger)
    stretch = sa.func.ntile(POINTS).over(partition_by=key, order_by=c.id).label("stretch")
    rank = (c.id + sa.case((c.flagged, flag), else_=0)).label("rank")
    wanted = c.end_ns.between(*period), sa.true() if service is None else c.service == service
    each = sa.select(*key, stretch, rank).where(*wanted).subquery()
    chosen = sa.select(sa.func.max(each.c.rank) % flag).group_by(*list(each.c)[:-1])
    rows = db.execute(sa.select(*key, c.reading).where(c.id.in_(chosen)).order_by(c.end_ns, c.id))
    stored = defaultdict[tuple[str, Subject], list[Reading]](list)
    for mode, *subject, reading in rows:
        stored[mode, Subject(*subject)].append(parse(READING, reading))
    return stored
