"""What the schedule, the spool and the workers tell each other of a trace."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import NamedTuple

from otel_paef.core.run_state import Silence


class Top(IntEnum):
    """The highest span seen of a trace."""

    NONE = 0
    REMOTE = 1
    ROOT = 2


class Trigger(StrEnum):
    """Why a trace is due."""

    SETTLED = "settled"
    REMOTE = "remote"
    QUIET = "quiet"
    AGE = "age"
    SIZE = "size"
    PRESSURE = "pressure"
    FLUSH = "flush"


class Summary(NamedTuple):
    """What the schedule needs to know of a chunk."""

    trace_id: bytes
    spans: int
    size: int
    top: Top = Top.NONE
    span_ids: bytes = b""
    """Eight bytes each, joined."""
    parent_ids: bytes = b""
    """Likewise, the parents that are neither remote nor in the chunk. None is listed beside a root."""
    turn: bytes = b""
    """The mark of its conversation and turn, as `core.turn_marks` makes it."""
    is_plain: bool = False
    """Whether none of its spans can be an agent's step."""


class Chunk(NamedTuple):
    """The spans, or the log records, of one trace in one request, packed for the spool."""

    summary: Summary
    packed: bytes


class ChunkRef(NamedTuple):
    """Where a chunk is in the spool, and how large it is."""

    id: int
    spans: int
    size: int
    bundle: int = 0
    """The id of the bundle that has its spans, or 0 if it is stored by itself."""


class Past(NamedTuple):
    """What has left of a trace: its highest span, and how many bytes of it the spool has kept."""

    top: Top = Top.NONE
    kept_bytes: int = 0


NO_PAST = Past()
Arrival = tuple[ChunkRef, Summary, Past, float]
"""A stored chunk, with its trace's past and the time at which it came."""


class Reminder(NamedTuple):
    """A kept run that must be evaluated again, though no span has come."""

    trace_id: bytes
    past: Past
    last: float
    """When its latest span came."""
    is_evicted: bool
    """Whether it must leave the spool, for lack of room or for its age."""


class DueTrace(NamedTuple):
    """A trace whose waiting chunks must leave now."""

    trace_id: bytes
    chunks: list[ChunkRef]
    trigger: Trigger
    silence: Silence
    top: Top
    """What late spans may rely on having gone before them."""
    first: float = 0.0
    """When the first of the chunks came."""
    last: float = 0.0
    is_plain: bool = False
    """Whether none of its spans can be an agent's step."""
    turn: bytes = b""
    is_evicted: bool = False
    overtaken_turn: bytes | None = None
    """`MISSING_TURN` or `MISTIMED_TURN`, if it is evaluated before a turn that may have come first."""


class StoredTurn(NamedTuple):
    """What a turn leaves for the later turns of its conversation."""

    conversation: bytes
    start: bytes
    record: bytes


class Keep(NamedTuple):
    """How a run stays in the spool after an evaluation."""

    state: bytes
    chunks: Sequence[Chunk]
    """What joins it: the spans that leave now, as they came, and their log records."""
    size: int
    """Of the whole run, unpacked."""
    due_at: float | None
    """When to evaluate it again if nothing comes. None if it stays only for the judge."""
    answers: int | None
    """How many answers of the judge the evaluation knew of. None if the run was not kept before."""
    ticket: bytes | None = None
    """A new place in the judge's queue."""
    is_concluded: bool = False
    """Whether evaluating it again would say nothing new, unless something comes."""


class Remainder(NamedTuple):
    """What a trace leaves in the spool when its waiting spans go."""

    seen: bytes
    state: bytes | None
    """For late spans, once the run is no longer kept."""
    duplicates: int
    verdict_spans: int = 0
    turn: StoredTurn | None = None
    keep: Keep | None = None
