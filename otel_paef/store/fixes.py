"""The groups that a user has marked as fixed in a release, and the runs in which they came back."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.store import sql
from otel_paef.store.former_ids import current_id
from otel_paef.store.tables import cohorts, failures, fixes, runs

MAX_RELEASE = 256
_VERSION = re.compile(r"v?(\d{1,9}(?:\.\d{1,9})+)")
_EXAMPLES = 3


class Return(NamedTuple):
    """The runs of a group in the release that was to fix it, or in a later one."""

    runs: int
    release: str
    """That of the latest."""
    last_ns: int
    trace_ids: tuple[str, ...]


def mark(db: sa.Connection, group: str, release: str | None) -> None:
    """Marks a group as fixed in a release.

    None takes the mark off. The row stays until the watcher has cleared its alert.
    """
    sql.upsert(db, fixes, [{"group_id": group, "release": release, "first_cohort": None}])


def fixed_in(db: sa.Connection, groups: Iterable[str]) -> dict[str, str]:
    group = current_id(fixes.c.group_id)
    query = sa.select(group, fixes.c.release).where(group.in_(list(groups)), fixes.c.release.is_not(None))
    return {row[0]: row[1] for row in db.execute(query)}


def find_return(
    db: sa.Connection, group: str, service: str, release: str, first_cohort: int | None
) -> tuple[Return | None, int | None]:
    """Finds the runs in which a fixed group came back.

    Also gives the release's first cohort, by which its place is known once its own runs have expired.
    """
    by_release = defaultdict[str, list[int]](list)
    for name, cohort in db.execute(sa.select(cohorts.c.release, cohorts.c.id).filter_by(service=service)):
        by_release[name].append(cohort)
    if first_cohort is None:
        first_cohort = min(by_release.get(release, ()), default=None)
    later = {
        cohort: name
        for name, own in by_release.items()
        if name and _is_as_late(name, min(own), release, first_cohort)
        for cohort in own
    }
    wanted = sql.json_rows([(cohort,) for cohort in later], id=sa.BigInteger)
    in_them = failures.c.group_id == group, failures.c.cohort.in_(sa.select(wanted.c.id))
    count = db.scalar(sa.select(sa.func.count()).where(*in_them)) if later else 0
    if not count:
        return None, first_cohort
    latest = db.execute(
        sa.select(failures.c.cohort, failures.c.end_ns, runs.c.trace_id)
        .join(runs, runs.c.id == failures.c.run)
        .where(*in_them)
        .order_by(failures.c.end_ns.desc())
        .limit(_EXAMPLES)
    ).all()
    found = Return(count, later[latest[0].cohort], latest[0].end_ns, tuple(row.trace_id for row in latest))
    return found, first_cohort


def _is_as_late(name: str, first_cohort: int, fixed: str, fixed_cohort: int | None) -> bool:
    """Whether a release is the fixing one, or later.

    Version numbers go by their value, and other names by when they were first seen.
    """
    numbers = [tuple(map(int, m[1].split("."))) for m in map(_VERSION.fullmatch, (name, fixed)) if m]
    if len(numbers) == 2:
        return numbers[0] >= numbers[1]
    return name == fixed or (fixed_cohort is not None and first_cohort >= fixed_cohort)
