"""Reads due traces from the spool, with what their runs and conversations have left before."""

from collections.abc import Sequence
from sqlite3 import Connection

from otel_paef.sidecar.spool import chunk_table, kept_table, trace_table, turn_table
from otel_paef.sidecar.spool.chunk_table import ChunkReader
from otel_paef.sidecar.spool.loaded import LoadedTrace, PlainTraces
from otel_paef.sidecar.spool.records import DueTrace

_NO_MEMORY = b"", None


def load(db: Connection, traces: Sequence[DueTrace], key: bytes) -> tuple[PlainTraces, list[LoadedTrace]]:
    """Loads due traces. It notes each attempt, so that a trace that takes the process down is known later."""
    trace_ids = [due.trace_id for due in traces]
    memories, kept = trace_table.memories(db, trace_ids), kept_table.among(db, trace_ids)
    reader = ChunkReader(db)
    plain = {}
    items: dict[int, tuple[bytes, set[bytes]]] = {}
    others = []
    for due in traces:
        memory = memories.get(due.trace_id, _NO_MEMORY)
        lapses = kept.get(due.trace_id) and not due.chunks
        if not lapses and (due.trace_id in kept or not due.is_plain):
            others.append(_whole(db, reader, due, memory, due.trace_id in kept, key))
            chunk_table.note_attempt(db, due.chunks, chunk_table.MAX_ATTEMPTS - 1)
        else:
            plain[due.trace_id] = memory
            for chunk in due.chunks:
                if loaded := reader.read(chunk):
                    items.setdefault(chunk.bundle or chunk.id, (loaded.packed, set()))[1].add(due.trace_id)
    return PlainTraces(plain, list(items.values())), others


def load_runs(db: Connection, traces: Sequence[DueTrace], key: bytes) -> list[LoadedTrace]:
    """Loads those runs that are kept, each with the chunks that still wait. It changes nothing."""
    reader, kept = ChunkReader(db), kept_table.among(db, [due.trace_id for due in traces])
    memories = trace_table.memories(db, list(kept))
    found = [due for due in traces if due.trace_id in kept]
    return [_whole(db, reader, due, memories.get(due.trace_id, _NO_MEMORY), True, key) for due in found]


def _whole(
    db: Connection,
    reader: ChunkReader,
    due: DueTrace,
    memory: tuple[bytes, bytes | None],
    is_kept: bool,
    key: bytes,
) -> LoadedTrace:
    spans: list[bytes] = []
    logs: list[bytes] = []
    attempts = 0
    for loaded in filter(None, map(reader.read, due.chunks)):
        (spans if loaded.spans else logs).append(loaded.packed)
        attempts = max(attempts, loaded.attempts)
    trace = LoadedTrace(due, spans, logs, *memory, attempts)
    if is_kept:
        trace = kept_table.join(db, trace)
    if not trace.due.turn:
        return trace
    conversation = turn_table.conversation_key(key, trace.due.turn)
    arrived = trace.kept.since if trace.kept else trace.due.first
    turns = turn_table.turns_before(db, conversation, trace.due, arrived)
    return trace._replace(conversation=conversation, turns=turns)
