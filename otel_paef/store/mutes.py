"""The muted groups: those that a command muted, and those of the sidecar's settings."""

from collections.abc import Iterable

import sqlalchemy as sa

from otel_paef.store import sql
from otel_paef.store.tables import mutes

_MUTED = sa.select(mutes.c.group_id)


def muted(db: sa.Connection) -> frozenset[str]:
    return frozenset(db.scalars(_MUTED))


def mute(db: sa.Connection, group: str) -> None:
    sql.upsert(db, mutes, [{"group_id": group, "in_settings": False}])


def unmute(db: sa.Connection, group: str) -> bool:
    """Returns False if `mute` had not been called for it."""
    return db.execute(mutes.delete().where(mutes.c.group_id == group, ~mutes.c.in_settings)).rowcount > 0


def set_mutes_of_settings(db: sa.Connection, groups: Iterable[str]) -> None:
    """Records the sidecar's `muted_groups`, so that a reader without its settings file sees them."""
    db.execute(mutes.delete().where(mutes.c.in_settings))
    sql.upsert(db, mutes, [{"group_id": group, "in_settings": True} for group in groups])
