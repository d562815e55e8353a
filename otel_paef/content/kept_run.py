"""What is kept of one run, and its form as bytes."""

import struct
from typing import NamedTuple, Self

from otel_paef.otlp import wire
from otel_paef.otlp.records import LogRecord, SpanRecord

_LENGTHS = struct.Struct("<3I")


class KeptRun(NamedTuple):
    """A trace's spans and log records as they arrived, with the judge's words about it."""

    spans: list[SpanRecord]
    logs: list[LogRecord]
    reasoning: str = ""
    instruction: str = ""

    def after(self, earlier: Self) -> Self:
        """This run, with what only an earlier version of the trace has.

        If it has all of that one's spans, it is the same run evaluated again, and the earlier reason is void.
        """
        spans = {span.span_id: span for span in (*earlier.spans, *self.spans)}
        judged = self if self.reasoning or len(spans) == len(self.spans) else earlier
        return judged._replace(spans=list(spans.values()), logs=list(dict.fromkeys(earlier.logs + self.logs)))

    def dump(self) -> bytes:
        """The run as bytes: three lengths, the judge's two texts, and OTLP requests of its spans and logs."""
        parts = [text.encode(errors="replace") for text in (self.reasoning, self.instruction)]
        parts.append(wire.join_spans(self.spans))
        logs = wire.join_groups([(self.spans[0].origin, [log.data for log in self.logs])])
        return b"".join((_LENGTHS.pack(*map(len, parts)), *parts, logs))

    @classmethod
    def load(cls, data: bytes) -> Self:
        parts, start = [], _LENGTHS.size
        for length in _LENGTHS.unpack_from(data):
            parts.append(data[start : start + length])
            start += length
        reasoning, instruction, spans = parts
        logs = wire.split_logs(data[start:])
        return cls(wire.resplit_spans(spans), logs, reasoning.decode(), instruction.decode())
