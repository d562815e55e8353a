"""Reads, adds and deletes kept runs, within one transaction."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa

from otel_paef.common.compression import zstd
from otel_paef.common.hashing import keyed_hash
from otel_paef.content.kept_run import KeptRun
from otel_paef.content.offer import OfferedRun, Standing
from otel_paef.content.pieces import DIGEST_BYTES, Packed, unpack
from otel_paef.content.tables import about, forgotten, pieces, runs
from otel_paef.store import sql
from otel_paef.store.errors import DamagedError
from otel_paef.store.report import ALWAYS, Period

T = TypeVar("T")

_BYTES_OF_A_RUN, _BYTES_OF_A_PIECE = 400, 100
"""What a row and its indexes take, beside its content."""
_AT_ONCE = 500
_FORGOTTEN_SECONDS = 90 * 86_400
"""Far longer than a span waits in any queue."""


class ContentStore:
    """The kept runs. One that has expired is never read, even while it waits to be deleted."""

    def __init__(self, db: sa.Connection) -> None:
        self._db = db
        self._now = time.time()
        self.has_changed = False

    def run(self, trace_id: str) -> KeptRun | None:
        query = sa.select(runs.c.digests, runs.c.body).where(runs.c.trace_id == trace_id, self._is_current)
        if not (row := self._db.execute(query).first()):
            return None
        shared = self._rows(sa.select(pieces.c.digest, pieces.c.body), pieces.c.digest, _each(row.digests))
        try:
            return KeptRun.load(unpack(row.body, {digest: zstd.decompress(body) for digest, body in shared}))
        except (zstd.ZstdError, KeyError) as error:
            raise DamagedError(f"trace {trace_id} cannot be unpacked") from error

    def trace_ids(self, period: Period = ALWAYS) -> list[str]:
        """The trace ids of the runs that ended in the period, oldest first."""
        query = sa.select(runs.c.trace_id).where(runs.c.end_ns.between(*period), self._is_current)
        return list(self._db.scalars(query.order_by(runs.c.end_ns)))

    def with_standing(self, standing: Standing) -> list[str]:
        """The trace ids of the runs with this standing, in the order in which they were kept."""
        query = sa.select(runs.c.trace_id).where(runs.c.standing == standing).order_by(runs.c.kept_at)
        return list(self._db.scalars(query))

    def oldest(self, size: int, *, labelled: bool) -> list[str]:
        """The trace ids of the oldest runs that together take about that many bytes, or of a batch."""
        taken = sa.func.length(runs.c.body) + _BYTES_OF_A_RUN
        query = sa.select(runs.c.trace_id, taken).where((runs.c.standing == Standing.LABELLED) == labelled)
        found = []
        for trace_id, its_size in self._db.execute(query.order_by(runs.c.expires_at).limit(_AT_ONCE)).all():
            found.append(trace_id)
            if (size := size - its_size) <= 0:
                break
        return found

    def is_empty(self) -> bool:
        return self._db.scalar(sa.select(runs.c.trace_id).limit(1)) is None

    def size(self) -> int:
        """The bytes of SQLite's pages in use, or of PostgreSQL's rows."""
        if self._db.dialect.name != "sqlite":
            return int(self._db.execute(sa.select(about.c.bytes)).scalar_one())
        pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        query = f"SELECT (page_count - freelist_count) * page_size FROM {pages}"
        return int(self._db.exec_driver_sql(query).scalar_one())

    def is_forgotten(self, run: OfferedRun) -> bool:
        """Whether the run was deleted, or its user's runs were since it began."""
        c = forgotten.c
        is_users = (c.name == self._hash(run.user)) & (c.at >= run.began_at) if run.user else sa.false()
        return self._db.scalar(sa.select(c.name).where((c.name == run.trace_id) | is_users)) is not None

    def add(self, run: OfferedRun, packed: Packed, seconds: float) -> None:
        """Keeps a run in the place of what was kept of its trace, whose standing it does not lower."""
        earlier = self._db.scalar(sa.select(runs.c.standing).where(runs.c.trace_id == run.trace_id))
        self.delete([run.trace_id])
        known = {row.digest for row in self._rows(sa.select(pieces.c.digest), pieces.c.digest, packed.shared)}
        new = {digest: zstd.compress(piece) for digest, piece in packed.shared.items() if digest not in known}
        self._use(known, 1)
        sql.insert(self._db, pieces, [{"digest": key, "uses": 1, "body": body} for key, body in new.items()])
        now, digests = time.time(), b"".join(packed.shared)
        row = {
            "trace_id": run.trace_id,
            "user_hash": self._hash(run.user) if run.user else None,
            "standing": max(int(run.standing), earlier or 0),
            "end_ns": run.end_ns,
            "kept_at": now,
            "expires_at": now + seconds,
            "digests": digests,
            "body": packed.body,
        }
        sql.insert(self._db, runs, [row])
        size_of_pieces = sum(len(body) + _BYTES_OF_A_PIECE for body in new.values())
        self._count(len(digests) + len(packed.body) + _BYTES_OF_A_RUN + size_of_pieces)

    def mark_labelled(self, trace_ids: Iterable[str]) -> None:
        for some in in_batches(trace_ids):
            self._db.execute(
                runs.update().where(runs.c.trace_id.in_(some)).values(standing=Standing.LABELLED)
            )

    def delete(self, trace_ids: Iterable[str]) -> int:
        """Deletes runs, and returns how many had been kept. Pieces go with the last run that uses them."""
        deleting = runs.delete().returning(runs.c.digests, sa.func.length(runs.c.body))
        if not (gone := self._rows(deleting, runs.c.trace_id, trace_ids)):
            return 0
        uses = Counter(digest for digests, _ in gone for digest in _each(digests))
        for times in set(uses.values()):
            self._use([digest for digest, count in uses.items() if count == times], -times)
        unused = pieces.delete().where(pieces.c.uses <= 0).returning(sa.func.length(pieces.c.body))
        size_of_pieces = sum(
            size + _BYTES_OF_A_PIECE for (size,) in self._rows(unused, pieces.c.digest, uses)
        )
        self._count(-size_of_pieces - sum(len(digests) + size + _BYTES_OF_A_RUN for digests, size in gone))
        return len(gone)

    def shorten(self, seconds: float) -> None:
        """Applies an age to the runs that were kept for a longer one."""
        sooner = runs.c.kept_at + seconds
        self._db.execute(runs.update().where(runs.c.expires_at > sooner).values(expires_at=sooner))

    def delete_expired(self) -> int:
        self._db.execute(forgotten.delete().where(forgotten.c.at < self._now - _FORGOTTEN_SECONDS))
        return self.delete(self._db.scalars(sa.select(runs.c.trace_id).where(~self._is_current)).all())

    def forget(self, trace_ids: Collection[str], users: Collection[str]) -> int:
        """Deletes these runs and these users' runs, bars them from coming back, and returns their number."""
        hashes = list(map(self._hash, users))
        theirs = [row.trace_id for row in self._rows(sa.select(runs.c.trace_id), runs.c.user_hash, hashes)]
        names = {*trace_ids, *theirs, *hashes}
        sql.upsert(self._db, forgotten, [{"name": name, "at": self._now} for name in names])
        return self.delete({*trace_ids, *theirs})

    @property
    def _is_current(self) -> sa.ColumnElement[bool]:
        return runs.c.expires_at > self._now

    @cached_property
    def _salt(self) -> bytes:
        return bytes(self._db.execute(sa.select(about.c.salt)).scalar_one())

    def _hash(self, user: str) -> str:
        return keyed_hash(self._salt, user)

    def _rows(self, statement: Any, column: sa.Column[Any], values: Iterable[Any]) -> list[Any]:
        """The statement's result, for the rows that have one of any number of values in that column."""
        results = (self._db.execute(statement.where(column.in_(some))) for some in in_batches(values))
        return [row for result in results for row in result]

    def _use(self, digests: Iterable[bytes], times: int) -> None:
        for some in in_batches(digests):
            self._db.execute(
                pieces.update().where(pieces.c.digest.in_(some)).values(uses=pieces.c.uses + times)
            )

    def _count(self, added_bytes: int) -> None:
        self.has_changed = True
        self._db.execute(about.update().values(bytes=about.c.bytes + added_bytes))


def _each(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]


def in_batches(values: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(values)
    while batch := list(islice(rest, _AT_ONCE)):
        yield batch
