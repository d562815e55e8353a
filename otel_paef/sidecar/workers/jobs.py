"""The messages between the sidecar and its workers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation, ToolProfiles
from otel_paef.risk.model import RiskModel
from otel_paef.sidecar.spool.chunks import Chunk
from otel_paef.sidecar.spool.loaded import HeldPart, Unpacked, unpack_parts
from otel_paef.sidecar.spool.packing import Batch, span_batches
from otel_paef.verdicts.settings import EvaluationSettings

if TYPE_CHECKING:
    from otel_paef.judge.inquiry import Inquiry


class Lessons(NamedTuple):
    """What the history adds to the settings. A worker is sent it only when it has changed."""

    profiles: ToolProfiles
    muted: frozenset[str]
    risk_models: tuple[RiskModel, ...]


class Setup(NamedTuple):
    """What a worker is told once, when it starts."""

    evaluation: EvaluationSettings
    key: bytes
    timeout: float
    memory_bytes: int
    batch_bytes: int
    judge: JudgeSettings


class Conclude(NamedTuple):
    """A job: evaluate these parts of traces."""

    parts: Sequence[HeldPart]
    for_judge: bool = False
    """A run that the judge should see is not concluded, and comes back as an inquiry."""
    judgement: Judgement | None = None
    """For a job of one part."""


class Failure(NamedTuple):
    """Why a part could not be evaluated."""

    reason: Literal["exception", "timeout", "crash"]
    detail: str


class PartResult(NamedTuple):
    """What a worker found for one part of a trace."""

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
    held: Sequence[Chunk] = ()
    """The undecided spans and their log records, which wait for the trace's next part."""


class Concluded(NamedTuple):
    """A worker's answer to a `Conclude` job."""

    results: list[PartResult]
    batches: list[Batch]
    inquiries: "dict[bytes, Inquiry | None]"
    """By trace id, the parts that are not concluded yet. None where the inquiry could not be prepared."""
    turns: dict[bytes, bytes]
    """By trace id, what the parts leave for their conversations' later turns."""


def bare(held: HeldPart, unpacked: Unpacked, failure: Failure | None = None) -> PartResult:
    return PartResult(held.trace_id, unpacked.seen, held.carry, unpacked.duplicates, failure)


def conclude_bare(parts: Sequence[HeldPart], batch_bytes: int, failure: Failure) -> Concluded:
    """Needs no worker."""
    unpacked = unpack_parts(parts)
    results = [bare(held, its, failure) for held, its in zip(parts, unpacked, strict=True)]
    spans = [span for part in unpacked for span in part.spans]
    return Concluded(results, span_batches(spans, batch_bytes), {}, {})


def together(each: Sequence[Concluded]) -> Concluded:
    return Concluded(
        [result for one in each for result in one.results],
        [batch for one in each for batch in one.batches],
        {trace_id: inquiry for one in each for trace_id, inquiry in one.inquiries.items()},
        {trace_id: turn for one in each for trace_id, turn in one.turns.items()},
    )
