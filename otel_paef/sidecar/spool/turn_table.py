"""The spool's table of what conversations' turns leave for later ones."""

from hashlib import blake2b
from sqlite3 import Connection

from otel_paef.assembly.conversation import MAX_TURNS
from otel_paef.core.turn_marks import conversation_of, start_of
from otel_paef.sidecar import clock
from otel_paef.sidecar.spool.items import row_checksum
from otel_paef.sidecar.spool.records import DueTrace, StoredTurn


def conversation_key(key: bytes, mark: bytes) -> bytes:
    return blake2b(conversation_of(mark), key=key, digest_size=16).digest()


def save(db: Connection, trace_id: bytes, turn: StoredTurn) -> None:
    conversation, start, record = turn
    row = conversation, trace_id, clock.now(), start, record, row_checksum(conversation, record)
    db.execute("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?)", row)


def turns_before(db: Connection, conversation: bytes, due: DueTrace) -> list[bytes]:
    """The latest earlier turns, oldest first. Damaged ones are left out."""
    rows = db.execute(
        "SELECT CAST(record AS BLOB), checksum FROM turns "
        "WHERE conversation = ? AND start <= ? AND trace_id != ? ORDER BY start DESC LIMIT ?",
        (conversation, start_of(due.turn), due.trace_id, MAX_TURNS),
    ).fetchall()
    return [record for record, stored in reversed(rows) if stored == row_checksum(conversation, record)]
