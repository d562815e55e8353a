"""The muted groups: those that a command muted, and those of the sidecar's settings."""

from collections.abc import Iterable, Set

import sqlalchemy as sa

from otel_paef.store import sql
from otel_paef.store.tables import groups, mutes

_MUTED = sa.select(mutes.c.group_id)


def muted(db: sa.Connection, also: Set[str] = frozenset()) -> frozenset[str]:
    """The muted ids, with those of `also`. A group that is muted by its former id is there under both."""
    given = frozenset(db.scalars(_MUTED)) | also
    return given.union(
        db.scalars(sa.select(groups.c.id).where(groups.c.former_id.in_(given))) if given else ()
    )


def mute(db: sa.Connection, group: str) -> None:
    sql.upsert(db, mutes, [{"group_id": group, "in_settings": False}])


def unmute(db: sa.Connection, group: str) -> bool:
    """Unmutes a group. Returns False if `mute` had not been called for it."""
    former = sa.select(groups.c.former_id).where(groups.c.id == group)
    is_its = (mutes.c.group_id == group) | mutes.c.group_id.in_(former)
    return db.execute(mutes.delete().where(is_its, ~mutes.c.in_settings)).rowcount > 0


def set_mutes_of_settings(db: sa.Connection, ids: Iterable[str]) -> None:
    """Records the sidecar's `muted_groups`, so that a reader without its settings file sees them."""
    db.execute(mutes.delete().where(mutes.c.in_settings))
    sql.upsert(db, mutes, [{"group_id": group, "in_settings": True} for group in ids])
