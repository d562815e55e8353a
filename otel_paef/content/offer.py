"""A run on its way from a worker to the content store."""

from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict


class Standing(IntEnum):
    """How firmly a run is kept."""

    HELD = 0
    """While it is among the latest good runs, or in the queue for review."""
    KEPT = 1
    LABELLED = 2


class OfferedRun(NamedTuple):
    """A run's content, with what the store needs to know of it."""

    trace_id: str
    user: str | None
    """As the spans name the user."""
    standing: Standing
    began_at: float
    """When it started or its first span came, whichever is earlier."""
    end_ns: int
    compressed: bytes
    """Of `KeptRun.dump`."""


def standing_of(run: Evaluation, sample_rate: float) -> Standing:
    """How firmly to keep a run.

    The sample goes by the trace's id, so that replicas and later evaluations agree on it.
    """
    is_sampled = crc32(run.trace_id.encode()) < sample_rate * 2**32
    is_wanted = is_sampled or run.verdict in (TraceVerdict.FAILED, TraceVerdict.UNKNOWN)
    return Standing.KEPT if is_wanted else Standing.HELD
