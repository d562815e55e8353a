"""The messages between the sidecar and its workers."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from otel_paef.model.finding import Finding
from otel_paef.model.results import Evaluation
from otel_paef.sidecar.hold.packing import Batch, HeldPart, Unpacked, span_batches, unpack_part
from otel_paef.verdicts.settings import EvaluationSettings


class Setup(NamedTuple):
    evaluation: EvaluationSettings
    key: bytes
    timeout: float
    memory_bytes: int
    batch_bytes: int
    judge_events: bool


class Inspect(NamedTuple):
    """Answered with the graph and findings for the judge, or None."""

    part: HeldPart


class Conclude(NamedTuple):
    parts: Sequence[HeldPart]
    judged: Mapping[bytes, Sequence[Finding]]


class Failure(NamedTuple):
    reason: Literal["exception", "timeout", "crash"]
    detail: str


class PartResult(NamedTuple):
    trace_id: bytes
    seen: bytes
    carry: bytes | None
    duplicates: int
    failure: Failure | None = None
    evaluation: Evaluation | None = None
    request: str | None = None
    events: bytes = b""
    """The judge's verdicts, as a request of log records."""


class Concluded(NamedTuple):
    results: list[PartResult]
    batches: list[Batch]


def bare(held: HeldPart, unpacked: Unpacked, failure: Failure | None = None) -> PartResult:
    return PartResult(held.trace_id, unpacked.seen, held.carry, unpacked.duplicates, failure)


def conclude_bare(held: HeldPart, failure: Failure, batch_bytes: int) -> Concluded:
    """Needs no worker."""
    unpacked = unpack_part(held)
    return Concluded([bare(held, unpacked, failure)], span_batches(unpacked.spans, batch_bytes))
