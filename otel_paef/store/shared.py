"""Small things that replicas share through the history: counters, documents and leases."""

from typing import Any

import sqlalchemy as sa

from otel_paef.store import sql
from otel_paef.store.tables import counters, documents, leases

_NAME: sa.BindParameter[str] = sa.bindparam("wanted")
_COUNTER = sa.select(counters.c.value).where(counters.c.name == _NAME)
_DOCUMENT = sa.select(documents.c.value).where(documents.c.name == _NAME)
_LEASE = sa.select(leases.c.holder, leases.c.until).where(leases.c.name == _NAME)
_CLOCK = sa.select(sql.clock())


def now(db: sa.Connection) -> float:
    """The time by the database's clock."""
    return float(db.execute(_CLOCK).scalar_one())


def get_counter(db: sa.Connection, name: str) -> int:
    return db.scalar(_COUNTER, {"wanted": name}) or 0


def set_counter(db: sa.Connection, name: str, value: int) -> None:
    sql.upsert(db, counters, [{"name": name, "value": value}])


def draw(db: sa.Connection, name: str, amount: int) -> range:
    """That many numbers which the counter has never given."""
    if not amount:
        return range(0)
    sql.upsert(db, counters, [{"name": name, "value": amount}], add_up)
    last = get_counter(db, name)
    return range(last - amount + 1, last + 1)


def add_up(stored: Any, new: Any) -> sql.Row:
    """The merge that adds to a counter."""
    return {"value": stored.value + new.value}


def get_value(db: sa.Connection, name: str) -> str | None:
    value: str | None = db.scalar(_DOCUMENT, {"wanted": name})
    return value


def set_value(db: sa.Connection, name: str, value: str | None) -> None:
    """Stores a document, or with None deletes it."""
    if value is None:
        db.execute(documents.delete().where(documents.c.name == name))
    else:
        sql.upsert(db, documents, [{"name": name, "value": value}])


def lease(db: sa.Connection, name: str, holder: str, seconds: float) -> bool:
    """Takes or renews a lease, unless another holder's still runs. A lease for 0 seconds gives it up."""
    held, time = db.execute(_LEASE, {"wanted": name}).first(), now(db)
    if held and held.holder != holder and held.until > time:
        return False
    sql.upsert(db, leases, [{"name": name, "holder": holder, "until": time + seconds}])
    return True
