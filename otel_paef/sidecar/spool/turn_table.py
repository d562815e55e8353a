"""The spool's table of what conversations' turns leave for later ones."""

from hashlib import blake2b
from sqlite3 import Connection

from otel_paef.assembly.conversation import MAX_TURNS, MISSING_TURN, MISTIMED_TURN
from otel_paef.core.turn_marks import conversation_of, start_of, start_within_skew
from otel_paef.sidecar import clock
from otel_paef.sidecar.spool.items import row_checksum
from otel_paef.sidecar.spool.records import DueTrace, StoredTurn


def conversation_key(key: bytes, mark: bytes) -> bytes:
    return blake2b(conversation_of(mark), key=key, digest_size=16).digest()


def save(db: Connection, trace_id: bytes, turn: StoredTurn) -> None:
    conversation, start, record = turn
    row = conversation, trace_id, clock.now(), start, record, row_checksum(conversation, record)
    db.execute("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?)", row)


def turns_before(db: Connection, conversation: bytes, due: DueTrace, arrived: float) -> list[bytes]:
    """The latest earlier turns, oldest first, and then a stand-in if there may be another."""
    rows = db.execute(
        "SELECT CAST(record AS BLOB), checksum FROM turns "
        "WHERE conversation = ? AND start <= ? AND trace_id != ? ORDER BY start DESC LIMIT ?",
        (conversation, start_of(due.turn), due.trace_id, MAX_TURNS),
    ).fetchall()
    turns = [record for record, stored in reversed(rows) if stored == row_checksum(conversation, record)]
    is_forgotten = db.execute("SELECT 1 FROM forgotten WHERE conversation = ?", (conversation,)).fetchone()
    if is_forgotten or len(turns) < len(rows):
        turns.append(MISSING_TURN)
    elif due.overtaken_turn is not None:
        turns.append(due.overtaken_turn)
    elif _is_mistimed(db, conversation, due, arrived):
        turns.append(MISTIMED_TURN)
    return turns


def _is_mistimed(db: Connection, conversation: bytes, due: DueTrace, arrived: float) -> bool:
    """Whether a turn that arrived before this one starts just after it."""
    found = db.execute(
        "SELECT 1 FROM turns "
        "WHERE conversation = ? AND start > ? AND start <= ? AND at < ? AND trace_id != ?",
        (conversation, start_of(due.turn), start_within_skew(due.turn), arrived, due.trace_id),
    )
    return found.fetchone() is not None
