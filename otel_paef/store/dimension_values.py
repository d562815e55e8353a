"""Bounds the values of `history.dimensions`, or an id listed by mistake would make every run a cohort."""

from collections import Counter
from collections.abc import Iterable

import sqlalchemy as sa

from otel_paef.measures.cohorts import Trait
from otel_paef.store import sql
from otel_paef.store.tables import dimension_values

MAX_VALUES = 200
"""For each key. A value gives up its place when no run has had it for `history.retention_days`."""
_REFRESH_SECONDS = 3600
_KNOWN = sa.select(dimension_values.c.key, dimension_values.c.value, dimension_values.c.stored_at)


def admit(db: sa.Connection, traits: Iterable[Trait], now: float) -> set[Trait]:
    """Returns those of the traits that have a place, after giving out the free places in order."""
    if not (wanted := dict.fromkeys(traits)):
        return set()
    seen_at = {(key, value): stored_at for key, value, stored_at in db.execute(_KNOWN)}
    taken = Counter(key for key, _ in seen_at)
    for trait in wanted:
        if trait not in seen_at and taken[trait[0]] < MAX_VALUES:
            taken[trait[0]] += 1
            seen_at[trait] = 0
    admitted = wanted.keys() & seen_at.keys()
    stale = [trait for trait in admitted if seen_at[trait] < now - _REFRESH_SECONDS]
    sql.upsert(db, dimension_values, [{"key": key, "value": value, "stored_at": now} for key, value in stale])
    return admitted
