"""The messages between the sidecar and its workers."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from otel_paef.content.offer import OfferedRun
from otel_paef.core.run_state import RunState
from otel_paef.judge.usage import RunStatus
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation, ToolProfiles
from otel_paef.risk.model import RiskModel
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.loaded import LoadedTrace, Unpacked, unpack_waiting
from otel_paef.sidecar.spool.packing import Batch, span_batches
from otel_paef.sidecar.spool.records import DueTrace, Remainder
from otel_paef.verdicts.settings import EvaluationSettings

if TYPE_CHECKING:
    from otel_paef.verdicts.inspection import Inspection


class Lessons(NamedTuple):
    """What the history adds to the settings. A worker is sent it only when it has changed."""

    profiles: ToolProfiles
    muted: frozenset[str]
    risk_models: tuple[RiskModel, ...]


class Ticket(NamedTuple):
    """A run's place in the judge's queue."""

    data: bytes
    """What the queue needs to know of the run. It holds no content."""
    waits: bool
    """Whether the run's spans should wait for the answer."""


Offer = Callable[["Inspection", Evaluation], Ticket | RunStatus]
"""Says in a worker whether the judge should see a run, or else why not."""


class Setup(NamedTuple):
    """What a worker is told once, when it starts."""

    evaluation: EvaluationSettings
    serve: ServeSettings
    key: bytes
    dimensions: tuple[str, ...] = ()
    offer: Offer | None = None
    judge_events: bool = False
    content_sample_rate: float | None = None
    """None unless content is kept."""


class Job(NamedTuple):
    """Traces for a worker to evaluate."""

    traces: Sequence[LoadedTrace]
    judgements: dict[bytes, Judgement]
    """By trace id."""
    now: float
    may_wait: bool = False
    """Whether spans may go on waiting for the judge."""


class Failure(NamedTuple):
    """Why a trace could not be evaluated."""

    reason: Literal["exception", "timeout", "crash"]
    detail: str


class TraceResult(NamedTuple):
    """What a worker made of one trace."""

    due: DueTrace
    remainder: Remainder
    failure: Failure | None = None
    evaluation: Evaluation | None = None
    """None unless the history should learn something."""
    request: str | None = None
    passed_over: RunStatus | None = None
    """Why the judge need not be asked about this run."""
    waits: bool = False
    """Whether its spans stay in their chunks, for the judge."""
    content: OfferedRun | None = None


class JobResult(NamedTuple):
    """A worker's answer to a job."""

    traces: list[TraceResult]
    batches: list[Batch]


def bare(trace: LoadedTrace, waiting: Unpacked, failure: Failure) -> TraceResult:
    """The result for a trace whose spans leave as they came."""
    state = RunState.load(trace.state).without_spans().dump()
    return TraceResult(trace.due, Remainder(waiting.seen, state, waiting.duplicates), failure)


def all_bare(traces: Sequence[LoadedTrace], batch_bytes: int, failure: Failure) -> JobResult:
    """The result of a job that no worker could do."""
    waiting = unpack_waiting(traces)
    results = [bare(trace, its, failure) for trace, its in zip(traces, waiting, strict=True)]
    return JobResult(results, span_batches([span for its in waiting for span in its.spans], batch_bytes))
