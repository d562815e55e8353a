"""What a spool says of the backends of earlier starts, read without changing the file."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from otel_paef.sidecar.spool.database import SIGNS_OF_DAMAGE


class PastBackends(NamedTuple):
    served: list[str]
    """Those that have taken data."""
    before_upgrade: list[str]
    """Those of the last start, in order, if version 0.1.0 made it."""


def past_backends(spool: Path) -> PastBackends:
    """The backends of earlier starts. There are none if the spool is missing or damaged."""
    unchanged = f"{spool.resolve().as_uri()}?mode=ro&immutable=1"
    with suppress(*SIGNS_OF_DAMAGE, MemoryError), closing(sqlite3.connect(unchanged, uri=True)) as db:
        served = db.execute("SELECT backend FROM ledger WHERE entry = 'exported' AND count > 0")
        listed = db.execute("SELECT * FROM backends ORDER BY position").fetchall()
        # Format 1 has only the names. An upgrade leaves the other columns empty until the next start.
        is_of_format_1 = any(set(others) <= {None} for _, _, *others in listed)
        return PastBackends(
            [str(name) for (name,) in served], [str(row[1]) for row in listed if is_of_format_1]
        )
    return PastBackends([], [])
