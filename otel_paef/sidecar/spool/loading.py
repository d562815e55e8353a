"""Reads from the spool the parts that are due, with what their traces and conversations left before."""

from collections.abc import Sequence
from sqlite3 import Connection

from otel_paef.sidecar.spool import chunk_table, released_table, turn_table
from otel_paef.sidecar.spool.chunk_table import ChunkReader
from otel_paef.sidecar.spool.loaded import HeldPart, PlainParts
from otel_paef.sidecar.spool.records import DueTrace

_NO_MEMORY = b"", None


def load(db: Connection, releases: Sequence[DueTrace], key: bytes) -> tuple[PlainParts, list[HeldPart]]:
    """Also notes each attempt, so that a trace that takes the process down is known afterwards."""
    memories = released_table.memories(db, [release.trace_id for release in releases])
    reader = ChunkReader(db)
    plain: dict[bytes, bytes] = {}
    items: dict[int, tuple[bytes, set[bytes]]] = {}
    others = []
    for release in releases:
        seen, carry = memories.get(release.trace_id, _NO_MEMORY)
        if not release.is_plain or carry is not None:
            others.append(_held_part(db, reader, release, seen, carry, key))
            continue
        plain[release.trace_id] = seen
        for chunk in release.chunks:
            if loaded := reader.read(chunk):
                items.setdefault(chunk.bundle or chunk.id, (loaded.packed, set()))[1].add(release.trace_id)
    return PlainParts(plain, list(items.values())), others


def _held_part(
    db: Connection, reader: ChunkReader, release: DueTrace, seen: bytes, carry: bytes | None, key: bytes
) -> HeldPart:
    spans: list[bytes] = []
    logs: list[bytes] = []
    attempts = overdue = 0
    for chunk in release.chunks:
        if loaded := reader.read(chunk):
            (spans if loaded.spans else logs).append(loaded.packed)
            attempts = max(attempts, loaded.attempts)
            overdue += bool(loaded.spans) and release.overdue and chunk in release.held.chunks
    chunk_table.note_attempt(db, release.chunks)
    conversation = turn_table.conversation_key(key, release.turn) if release.turn else b""
    return HeldPart(
        release.trace_id,
        release.more_expected,
        spans,
        logs,
        seen,
        carry,
        attempts,
        release.may_hold,
        overdue if release.may_hold else 0,
        conversation,
        turn_table.turns_before(db, conversation, release) if conversation else (),
    )
