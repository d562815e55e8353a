"""A run as the history keeps it: its `Evaluation` as JSON, in a Zstandard frame with a checksum.

The classes in `model/results.py` are the only declaration. A field with a default can be added there freely.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from otel_paef.common.compression import zstd
from otel_paef.model.digest import Digest, digest_of
from otel_paef.model.finding import Finding
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepVerdict
from otel_paef.store.errors import DamagedError, UnreadableError

MAX_STEPS = 2000
"""A record holds the most telling steps of a longer run."""

CLOCK_SLACK_NS = 60 * 10**9
_UNSET_CLOCK_NS = 946_684_800 * 10**9
"""The year 2000. A machine whose clock was never set starts in 1970."""

T = TypeVar("T")
_COMPRESSOR = zstd.ZstdCompressor(  # It takes a lock, and each call is a whole frame.
    options={zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}
)


class PreparedRun(NamedTuple):
    """A run, made ready for the history."""

    digest: Digest
    record: bytes

    @classmethod
    def of(cls, evaluation: Evaluation) -> "PreparedRun":
        return cls(digest_of(evaluation), encode(evaluation))

    @classmethod
    def from_record(cls, record: bytes) -> "PreparedRun":
        return cls(digest_of(decode(record)), record)


def encode(run: Evaluation) -> bytes:
    """A run as its stored record. Equal runs give equal bytes."""
    if run.rule_audit or len(run.steps) > MAX_STEPS or len(run.decisions) > MAX_STEPS:
        steps, decisions = _most_telling(run.steps), run.decisions[:MAX_STEPS]
        run = replace(run, rule_audit=None, steps=steps, decisions=decisions)
    return _COMPRESSOR.compress(orjson.dumps(run, default=_as_json), zstd.ZstdCompressor.FLUSH_FRAME)


def decode(record: bytes) -> Evaluation:
    try:
        text = zstd.decompress(record)
    except (zstd.ZstdError, TypeError) as error:
        raise DamagedError("a run's record fails its checksum") from error
    return parse(_evaluation(), text) if text.startswith(b"{") else from_protobuf(text)


def decode_if_valid(record: bytes) -> Evaluation | None:
    """Decodes a run, or gives None if a fault of ours spoiled it. It must not cost the whole history."""
    try:
        return decode(record)
    except UnreadableError:
        return None


def from_protobuf(message: bytes) -> Evaluation:
    """Reads a record of history format 1 or 2."""
    from google.protobuf.message import DecodeError

    from otel_paef.v1 import evaluation_pb2

    try:
        return _evaluation().validate_python(_plain(evaluation_pb2.Evaluation.FromString(message)))
    except (DecodeError, ValidationError) as error:
        raise DamagedError("a run's record cannot be read") from error


def parse(kind: TypeAdapter[T], text: str | bytes) -> T:
    """Reads a value that was stored as JSON."""
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        raise UnreadableError("a stored run, window or alert cannot be read") from error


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


@cache
def _evaluation() -> TypeAdapter[Evaluation]:
    return TypeAdapter(Evaluation)


def _as_json(value: Any) -> Any:
    """A value in JSON's types. Named tuples keep their names, so that a field can be added anywhere."""
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, float):  # numpy's
        return float(value)
    fields = value._asdict()
    if isinstance(value, Finding):
        del fields["reasoning"]  # It may quote content.
    return fields


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    if not hasattr(value, "DESCRIPTOR"):
        return list(map(_plain, value))
    return {
        field.name: _plain(getattr(value, field.name))
        for field in value.DESCRIPTOR.fields
        if not field.has_presence or value.HasField(field.name)
    }


def _most_telling(steps: tuple[StepResult, ...]) -> tuple[StepResult, ...]:
    """The steps to keep of a long run: root causes, then other failures, then the latest."""
    if len(steps) <= MAX_STEPS:
        return steps
    ranked = sorted(
        range(len(steps)),
        key=lambda i: (steps[i].verdict is StepVerdict.ROOT_CAUSE, steps[i].category is not None, i),
    )
    return tuple(steps[i] for i in sorted(ranked[-MAX_STEPS:]))
