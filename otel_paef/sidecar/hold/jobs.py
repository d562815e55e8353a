"""The messages between the sidecar and its workers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation, ToolProfiles
from otel_paef.risk.model import RiskModel
from otel_paef.sidecar.hold.packing import Batch, HeldPart, Piece, Unpacked, span_batches, unpack_part
from otel_paef.verdicts.settings import EvaluationSettings

if TYPE_CHECKING:
    from otel_paef.judge.case import Case


class Lessons(NamedTuple):
    """What the history adds to the settings. A worker is sent it only when it has changed."""

    profiles: ToolProfiles
    muted: frozenset[str]
    risk_models: tuple[RiskModel, ...]


class Setup(NamedTuple):
    evaluation: EvaluationSettings
    key: bytes
    timeout: float
    memory_bytes: int
    batch_bytes: int
    judge: JudgeSettings


class Conclude(NamedTuple):
    parts: Sequence[HeldPart]
    for_judge: bool = False
    """A run that the judge should see is not concluded, and comes back as a case."""
    judgement: Judgement | None = None
    """For a job of one part."""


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
    unjudged: RunStatus | None = None
    """Why the judge need not be asked about this run."""
    held: Sequence[Piece] = ()
    """The undecided spans and their log records, which wait for the trace's next part."""


class Concluded(NamedTuple):
    results: list[PartResult]
    batches: list[Batch]
    cases: "dict[bytes, Case | None]"
    """By trace id, the parts that are not concluded yet. None where the case could not be prepared."""
    turns: dict[bytes, bytes]
    """By trace id, what the parts leave for their conversations' later turns."""


def bare(held: HeldPart, unpacked: Unpacked, failure: Failure | None = None) -> PartResult:
    return PartResult(held.trace_id, unpacked.seen, held.carry, unpacked.duplicates, failure)


def conclude_bare(held: HeldPart, failure: Failure, batch_bytes: int) -> Concluded:
    """Needs no worker."""
    unpacked = unpack_part(held)
    return Concluded([bare(held, unpacked, failure)], span_batches(unpacked.spans, batch_bytes), {}, {})
