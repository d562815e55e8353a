"""What can go wrong with the history."""

import sqlite3

from otel_paef.common.errors import InputError

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class HistoryError(InputError):
    pass


class DamagedError(sqlite3.DatabaseError):
    """SQLite could read the file, but what it holds makes no sense."""


def is_damage(error: BaseException) -> bool:
    """Whether the file itself is broken, as against a full disk, a lock or a bug."""
    if isinstance(error, DamagedError):
        return True
    if not isinstance(error, sqlite3.DatabaseError):
        return False
    # Python raises this one itself, with no code from SQLite.
    is_bad_text = str(error).startswith("Could not decode to UTF-8")
    return is_bad_text or getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
