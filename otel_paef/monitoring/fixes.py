"""Alerts when a group that was marked as fixed comes back. One run is enough, since none was expected."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from otel_paef.common.text import counted
from otel_paef.measures.readings import Alert, Mode, Reading, Regression, Subject
from otel_paef.store.fixes import Return, find_return
from otel_paef.store.former_ids import current_id
from otel_paef.store.records import parse
from otel_paef.store.tables import fixes, groups
from otel_paef.store.watch_state import ALERT

_FIXES = sa.select(
    fixes, groups.c.id, groups.c.service, groups.c.agent, groups.c.title, groups.c.remedy, groups.c.stored_at
).join_from(fixes, groups, groups.c.id == current_id(fixes.c.group_id))


def review_fixes(db: sa.Connection, muted: Set[str]) -> list[Alert]:
    """The alerts that rise or clear. The caller saves and sends them in the same transaction."""
    alerts = []
    for fix in db.execute(_FIXES).all():
        is_watched = fix.release is not None and fix.id not in muted
        state = f"{fix.stored_at} {is_watched} {fix.release}"
        if state == fix.reviewed:
            continue
        found, first_cohort = None, fix.first_cohort
        if is_watched:
            found, first_cohort = find_return(db, fix.id, fix.service, fix.release, first_cohort)
        up = parse(ALERT, fix.alert) if fix.alert else None
        if found and not up:
            alerts.append(up := _rise(fix, found))
        elif up and not found:
            why = (
                f"the group is now marked as fixed in {fix.release}"
                if is_watched
                else "the group was muted or unmarked"
            )
            alerts.append(replace(up, raised=False, reading=replace(up.reading, flagged=False, detail=why)))
            up = None
        changes = {
            "reviewed": state,
            "first_cohort": first_cohort,
            "alert": up and ALERT.dump_json(up).decode(),
        }
        db.execute(fixes.update().filter_by(group_id=fix.group_id).values(changes))
    return alerts


def _rise(fix: sa.Row[Any], found: Return) -> Alert:
    detail = f"back in {counted(found.runs, 'run')}, though it was marked as fixed in {fix.release}"
    return Alert(
        Mode.REGRESSION,
        Subject(fix.service, fix.agent, signal="after_fix"),
        True,
        Reading(found.last_ns, found.last_ns, found.runs, 1.0, True, detail),
        Regression(fix.id, fix.title, found.release, trace_ids=found.trace_ids, remedy=fix.remedy or None),
    )
