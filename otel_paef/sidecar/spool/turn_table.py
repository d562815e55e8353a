"""The spool's table of what conversations' turns leave for later ones."""

import time
from hashlib import blake2b
from sqlite3 import Connection

from otel_paef.assembly.conversation import MAX_TURNS
from otel_paef.core.turn_marks import conversation_of, start_of
from otel_paef.sidecar.spool.items import memory_checksum
from otel_paef.sidecar.spool.records import DueTrace


def conversation_key(key: bytes, mark: bytes) -> bytes:
    return blake2b(conversation_of(mark), key=key, digest_size=16).digest()


def save(db: Connection, key: bytes, release: DueTrace, record: bytes) -> None:
    if release.turn:
        conversation = conversation_key(key, release.turn)
        row = conversation, release.trace_id, time.time(), start_of(release.turn), record
        db.execute(
            "INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?)",
            (*row, memory_checksum(conversation, record)),
        )


def turns_before(db: Connection, conversation: bytes, release: DueTrace) -> list[bytes]:
    """The latest earlier turns and this one's earlier part, oldest first. Damaged ones are left out."""
    rows = db.execute(
        "SELECT CAST(record AS BLOB), checksum FROM turns "
        "WHERE conversation = ? AND (start <= ? OR trace_id = ?) "
        "ORDER BY start DESC LIMIT ?",
        (conversation, start_of(release.turn), release.trace_id, MAX_TURNS),
    ).fetchall()
    return [record for record, stored in reversed(rows) if stored == memory_checksum(conversation, record)]
