"""Reads from the spool the parts that are due, with what their traces and conversations left before."""

from collections.abc import Sequence
from sqlite3 import Connection

from otel_paef.sidecar.hold import piece_table, released_table, turn_table
from otel_paef.sidecar.hold.loaded import HeldPart, PlainParts
from otel_paef.sidecar.hold.parts import Release
from otel_paef.sidecar.hold.piece_table import PieceReader

_NO_MEMORY = b"", None


def load(db: Connection, releases: Sequence[Release], key: bytes) -> tuple[PlainParts, list[HeldPart]]:
    """Also notes each attempt, so that a trace that takes the process down is known afterwards."""
    memories = released_table.memories(db, [release.trace_id for release in releases])
    reader = PieceReader(db)
    plain: dict[bytes, bytes] = {}
    items: dict[int, tuple[bytes, set[bytes]]] = {}
    others = []
    for release in releases:
        seen, carry = memories.get(release.trace_id, _NO_MEMORY)
        if not release.is_plain or carry is not None:
            others.append(_held_part(db, reader, release, seen, carry, key))
            continue
        plain[release.trace_id] = seen
        for piece in release.pieces:
            if loaded := reader.read(piece):
                items.setdefault(piece.bundle or piece.id, (loaded.packed, set()))[1].add(release.trace_id)
    return PlainParts(plain, list(items.values())), others


def _held_part(
    db: Connection, reader: PieceReader, release: Release, seen: bytes, carry: bytes | None, key: bytes
) -> HeldPart:
    spans: list[bytes] = []
    logs: list[bytes] = []
    attempts = overdue = 0
    for piece in release.pieces:
        if loaded := reader.read(piece):
            (spans if loaded.spans else logs).append(loaded.packed)
            attempts = max(attempts, loaded.attempts)
            overdue += bool(loaded.spans) and release.overdue and piece in release.held.pieces
    piece_table.note_attempt(db, release.pieces)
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
