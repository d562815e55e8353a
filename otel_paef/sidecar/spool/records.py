"""What the index, the spool and the dispatcher tell each other of a trace's chunks and parts."""

from enum import IntEnum, StrEnum
from typing import NamedTuple


class Top(IntEnum):
    """The highest span seen of a trace."""

    NONE = 0
    REMOTE = 1
    ROOT = 2


class Trigger(StrEnum):
    """Why a trace stopped waiting."""

    SETTLED = "settled"
    REMOTE = "remote"
    QUIET = "quiet"
    AGE = "age"
    SIZE = "size"
    PRESSURE = "pressure"
    FLUSH = "flush"


class SizeClass(IntEnum):
    """The lines in which due parts wait, so that a cheap part never waits behind a costly one."""

    PLAIN = 0
    SMALL = 1
    LARGE = 2


class Summary(NamedTuple):
    """What the index needs to know of a chunk: the spans, or logs, of one trace in one request."""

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
    """None of its spans can be an agent's step."""


class ChunkRef(NamedTuple):
    """Where a chunk is in the spool, and how large it is."""

    id: int
    spans: int
    size: int
    bundle: int = 0
    """The id of the bundle that has its spans, or 0 if it is stored by itself."""


Arrival = tuple[ChunkRef, Summary, Top]
"""A stored chunk, with the top of what its trace has released before."""


class HeldBack(NamedTuple):
    """What a trace's last part held back."""

    chunks: tuple[ChunkRef, ...] = ()
    size: int = 0
    since: float = 0.0
    silences: int = 0
    """How many parts in a row were released for quiet, with no span in between."""


NOTHING_HELD = HeldBack()


class DueTrace(NamedTuple):
    """The chunks of one trace that are due, and why."""

    trace_id: bytes
    chunks: list[ChunkRef]
    trigger: Trigger
    more_expected: bool
    top: Top
    """What late spans may rely on having gone before them."""
    is_plain: bool = False
    """So is each of its chunks."""
    turn: bytes = b""
    may_hold: int = 0
    """How many bytes of undecided spans it may hold back."""
    held: HeldBack = NOTHING_HELD
    """Its chunks are the first of `chunks`."""
    overdue: bool = False
    """The spans in those must leave now."""
