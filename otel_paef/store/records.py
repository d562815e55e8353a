"""An evaluation as the history keeps it: one record for a run, however many parts it came in."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message
from pydantic import TypeAdapter, ValidationError

from otel_paef.common.compression import zstd
from otel_paef.measures.monitors import AgentMonitor, ToolMonitor
from otel_paef.measures.readings import Alert, Reading
from otel_paef.model.digest import Digest, digest_of
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepVerdict, TraceVerdict
from otel_paef.store.encoding import to_protobuf
from otel_paef.store.errors import DamagedError
from otel_paef.v1 import evaluation_pb2

MAX_STEPS = 2000
"""Bounds the work of merging each further part of an endless run."""

CLOCK_SLACK_NS = 60 * 10**9
_UNSET_CLOCK_NS = 946_684_800 * 10**9
"""The year 2000. A machine whose clock was never set starts in 1970."""

T = TypeVar("T")
READING = TypeAdapter(Reading)
ALERT = TypeAdapter(Alert)
AGENT_MONITOR = TypeAdapter(AgentMonitor)
TOOL_MONITOR = TypeAdapter(ToolMonitor)
_EVALUATION = TypeAdapter(Evaluation)
_COMPRESSOR = zstd.ZstdCompressor(  # It takes a lock, and each call is a whole frame.
    options={zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
)
_SEVERITY = [TraceVerdict.UNKNOWN, TraceVerdict.OK, TraceVerdict.RECOVERED, TraceVerdict.FAILED]


class Entry(NamedTuple):
    """A run, or a part of one, made ready for the history."""

    digest: Digest
    record: bytes
    request: str | None
    """What the user asked, for the embedder. It is never stored."""

    @classmethod
    def of(cls, evaluation: Evaluation, request: str | None = None) -> "Entry":
        return cls(digest_of(evaluation), encode(evaluation), request)


def encode(run: Evaluation) -> bytes:
    if len(run.steps) > MAX_STEPS or len(run.decisions) > MAX_STEPS:
        run = replace(run, steps=_most_telling(run.steps), decisions=run.decisions[:MAX_STEPS])
    return _COMPRESSOR.compress(to_protobuf(run), zstd.ZstdCompressor.FLUSH_FRAME)


def decode(record: bytes) -> Evaluation:
    try:
        return from_protobuf(zstd.decompress(record))
    except (zstd.ZstdError, TypeError) as error:
        raise DamagedError("a run's record fails its checksum") from error


def from_protobuf(message: bytes) -> Evaluation:
    try:
        return _EVALUATION.validate_python(_plain(evaluation_pb2.Evaluation.FromString(message)))
    except (DecodeError, ValidationError) as error:
        raise DamagedError("a run's record cannot be read") from error


def parse(kind: TypeAdapter[T], text: str) -> T:
    """A stored reading, alert or monitor."""
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        raise DamagedError("a stored window or alert cannot be read") from error


def with_plausible_time(run: Evaluation, arrived: float) -> Evaluation:
    """The run, moved to the time of its arrival if it is stamped later than that, or by an unset clock."""
    shift = int(arrived * 1e9) - run.end_ns
    if shift >= -CLOCK_SLACK_NS and run.end_ns >= _UNSET_CLOCK_NS:
        return run
    # When a single span's clock is wrong, the run's start is right as it is.
    start_is_wrong = not _UNSET_CLOCK_NS <= run.start_ns <= run.end_ns + shift
    moved = shift if start_is_wrong else 0

    def move(time_ns: int) -> int:
        return max(0, min(time_ns + moved, run.end_ns + shift))

    steps = tuple(replace(s, start_ns=move(s.start_ns), end_ns=move(s.end_ns)) for s in run.steps)
    return replace(run, start_ns=move(run.start_ns), end_ns=run.end_ns + shift, steps=steps)


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {
            field.name: _plain(getattr(value, field.name))
            for field in value.DESCRIPTOR.fields
            if not field.has_presence or value.HasField(field.name)
        }
    return value if isinstance(value, str | int | float) else [_plain(item) for item in value]


def _most_telling(steps: tuple[StepResult, ...]) -> tuple[StepResult, ...]:
    """Root causes, then other failures, then the latest steps."""
    if len(steps) <= MAX_STEPS:
        return steps
    ranked = sorted(
        range(len(steps)),
        key=lambda i: (steps[i].verdict is StepVerdict.ROOT_CAUSE, steps[i].category is not None, i),
    )
    return tuple(steps[i] for i in sorted(ranked[-MAX_STEPS:]))


def is_same_run(stored: Evaluation, part: Evaluation) -> bool:
    """For two evaluations of one trace. Only a second whole run under another top span is a new run."""
    if not (stored.complete and part.complete) or stored.top_span_id == part.top_span_id:
        return True
    return not {step.span_id for step in stored.steps}.isdisjoint(step.span_id for step in part.steps)


def _highest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)


def merge(stored: Evaluation, part: Evaluation) -> Evaluation:
    """The whole part names the run; the part that fared worst gives its verdict."""
    main = stored if stored.complete else part
    worst = max(stored, part, key=lambda run: (_SEVERITY.index(run.verdict), run.complete))
    steps = {step.span_id: step for step in (*stored.steps, *part.steps)}
    decisions = {decision.span_id: decision for decision in (*stored.decisions, *part.decisions)}
    cascades = [run.cascade for run in (stored, part) if run.cascade]
    return replace(
        main,
        start_ns=min(stored.start_ns, part.start_ns),
        end_ns=max(stored.end_ns, part.end_ns),
        steps=tuple(steps.values()),
        decisions=tuple(decisions.values()),
        verdict=worst.verdict,
        summary=worst.summary,
        root_cause=worst.root_cause,
        suspect=worst.suspect,
        score=min((run.score for run in (stored, part) if run.score is not None), default=None),
        cascade=min(cascades, key=lambda cascade: (not cascade.flagged, cascade.score), default=None),
        request=stored.request or part.request,
        category=part.category or stored.category,
        answer_shape=part.answer_shape or stored.answer_shape,
        release=main.release or stored.release or part.release,
        user=stored.user or part.user,
        conversation=stored.conversation or part.conversation,
        signals=stored.signals or part.signals,
        risk=_highest(stored.risk, part.risk),
        judge_chance=_highest(stored.judge_chance, part.judge_chance),
        rule_errors=tuple(dict.fromkeys((*stored.rule_errors, *part.rule_errors))),
        muted=tuple({group.id: group for group in (*stored.muted, *part.muted)}.values()),
    )
