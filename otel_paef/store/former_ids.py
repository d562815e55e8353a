"""Keeps the ids that groups had before history format 3 working.

Only a group of a user's own rule has another id now. The first run that fails in it shows which.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from otel_paef.store.tables import failures, groups, problem_edits


def current_id(group: Any) -> sa.ColumnElement[str]:
    """The id of the group that has this id, had it, or has been merged with it."""
    renamed = sa.select(groups.c.id).where(groups.c.former_id == group, groups.c.id != group).limit(1)
    merged = sa.select(problem_edits.c.id).where(problem_edits.c.edited_id == group)
    return sa.func.coalesce(
        renamed.correlate_except(groups).scalar_subquery(),
        merged.correlate_except(problem_edits).scalar_subquery(),
        group,
    )


def look_up_id(db: sa.Connection, group: str) -> str:
    """The value of `current_id`."""
    return db.execute(sa.select(current_id(group))).scalar_one()


def adopt(db: sa.Connection, saved: Iterable[Mapping[str, Any]]) -> None:
    """Moves what is stored under the former ids of these rows of `groups` to their ids."""
    by_former_id = {row["former_id"]: row["id"] for row in saved if row["former_id"] != row["id"]}
    if not by_former_id:
        return
    for old in db.execute(sa.select(groups).where(groups.c.id.in_(by_former_id))).all():
        new = by_former_id[old.id]
        db.execute(failures.update().where(failures.c.group_id == old.id).values(group_id=new))
        db.execute(groups.delete().where(groups.c.id == old.id))
        first_ns = sa.case((groups.c.first_ns < old.first_ns, groups.c.first_ns), else_=old.first_ns)
        kept = {"former_id": old.id, "first_ns": first_ns, "returned_ns": old.returned_ns}
        db.execute(groups.update().where(groups.c.id == new).values(kept))
