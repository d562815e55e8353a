"""The judge's spending by the minute, as all replicas count it."""

import sqlalchemy as sa

from otel_paef.store import shared, sql
from otel_paef.store.errors import HistoryError
from otel_paef.store.tables import counters
from otel_paef.store.writer import HistoryWriter

_PREFIX = "judge's tokens in minute "
_KEPT_MINUTES = 120
_IS_OURS = counters.c.name.startswith(_PREFIX)


class SharedLedger:
    """A `chat.budget.Ledger` in the history. Its methods block, and raise OSError while that is down."""

    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer

    def add(self, minute: int, tokens: int) -> None:
        def add(db: sa.Connection) -> None:
            sql.upsert(db, counters, [{"name": _name(minute), "value": tokens}], shared.add_up)
            db.execute(counters.delete().where(_IS_OURS, counters.c.name < _name(minute - _KEPT_MINUTES)))

        try:
            self._writer.write(add)
        except HistoryError as error:
            raise OSError(str(error)) from error

    def since(self, minute: int) -> dict[int, int]:
        try:
            with self._writer.database.read() as db:
                rows = db.execute(sa.select(counters).where(_IS_OURS, counters.c.name >= _name(minute))).all()
        except HistoryError as error:
            raise OSError(str(error)) from error
        return {int(name.removeprefix(_PREFIX)): tokens for name, tokens in rows}


def _name(minute: int) -> str:
    return f"{_PREFIX}{max(0, minute):010d}"
