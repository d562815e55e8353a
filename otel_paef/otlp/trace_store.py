"""Gathers the spans of trace files by trace. Memory holds an index; the bytes wait on a shelf."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from otel_paef.common.errors import InputError
from otel_paef.common.folders import files_in
from otel_paef.common.text import counted, printable
from otel_paef.otlp.files.reading import FORMATS, FileRequest, Unreadable, read_requests
from otel_paef.otlp.records import LogRecord, Origin, SpanRecord
from otel_paef.otlp.shelf import Shelf, Ticket
from otel_paef.otlp.wire import Group, OtlpError, Rejection, Signal, end_of_span, log_record, spans_in

MAX_PROBLEMS_KEPT = 100
_REJECTIONS = {Rejection.INVALID_ID: "with an invalid id", Rejection.UNDECODABLE: "that cannot be decoded"}


class FileProblem(NamedTuple):
    """A place in a trace file that could not be read, and why."""

    file: str
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}, {self.place}: {self.cause}"


class StoredTrace(NamedTuple):
    """All the spans and log records of one trace."""

    trace_id: bytes
    spans: list[SpanRecord]
    logs: list[LogRecord]
    log_origins: list[Origin]


class _Entry(NamedTuple):
    ticket: Ticket
    span_id: bytes
    origin: Origin
    parent_id: bytes = b""
    flags: int = 0


@dataclass(slots=True)
class _Index:
    end_ns: int = 0
    spans: dict[bytes, _Entry] = field(default_factory=dict)
    """The first span with each id by that id, and differing copies by the digest of their bytes."""
    logs: dict[bytes, _Entry] = field(default_factory=dict)
    """By the digest of their bytes."""


class TraceStore:
    def __init__(self) -> None:
        self.spans = 0
        self.duplicates = 0
        self.rejected: Counter[Rejection] = Counter()
        self.problem_count = 0
        self.problems: list[FileProblem] = []
        """The first places that could not be read."""
        self._shelf = Shelf()
        self._traces = defaultdict[bytes, _Index](_Index)
        self._origins: dict[Origin, Origin] = {}

    def close(self) -> None:
        self._shelf.close()

    def read_all(self, paths: Sequence[Path], on_progress: Callable[[int, int], None]) -> None:
        """Reads files and folders, and reports the bytes done and the total.

        A folder may hold other things, so a file in it that cannot be read is only noted as a problem.
        """
        files = [(file, file.stat().st_size, file == path) for path in paths for file in files_in(path)]
        total, done = sum(size for _, size, _ in files), 0

        def on_position(position: int) -> None:
            on_progress(done + position, total)

        for file, size, is_named in files:
            self.read(file, on_position, required=is_named)
            done += size

    def read(
        self, path: Path, on_position: Callable[[int], None] | None = None, *, required: bool = True
    ) -> None:
        """Reads one file. Raises InputError for a required file in which nothing can be read."""
        recognised, first_failure, failures = False, None, 0
        earlier_problems = self.problem_count
        with path.open("rb") as file:
            for item in read_requests(file):
                failure = item if isinstance(item, Unreadable) else self._add(path, item)
                if failure is None:
                    recognised = True
                else:
                    self._note(path, failure.place, failure.cause)
                    first_failure, failures = first_failure or failure, failures + 1
                    if not recognised and failures >= MAX_PROBLEMS_KEPT:
                        break
                if on_position and file.seekable():
                    on_position(file.tell())
        if first_failure and not recognised:
            place, cause, looks_like = first_failure
            if required:
                advice = f"It looks like {looks_like}" if looks_like else f"Use {FORMATS}"
                raise InputError(
                    f"{path} is not a trace file that can be read ({place}: {printable(cause)}). {advice}."
                )
            self.problem_count = earlier_problems
            del self.problems[earlier_problems:]
            self._note(path, "the whole file", f"it looks like {looks_like}" if looks_like else cause)

    def add_trace(self, spans: Sequence[SpanRecord], logs: Sequence[LogRecord]) -> None:
        """Adds a trace from a source other than a file. Its log records take the first span's origin."""
        for span in spans:
            self._add_span(span)
        self._add_logs([(spans[0].origin, [log.data for log in logs])])

    def _add(self, path: Path, request: FileRequest) -> Unreadable | None:
        if request.signal is Signal.METRICS:
            return None
        try:
            grouped = request.groups()
        except OtlpError as error:
            return Unreadable(request.place, str(error))
        if request.signal is Signal.LOGS:
            self._add_logs(grouped)
            if lost := request.rejected.total():
                self._note(path, request.place, f"{counted(lost, 'log record')} that cannot be decoded")
            return None
        spans, rejected = spans_in(grouped)
        if request.signal is None and not spans:
            if rejected and not self._add_logs(grouped):
                return Unreadable(request.place, "protobuf without a readable span")
            return None
        for span in spans:
            self._add_span(span)
        for reason, count in (rejected + request.rejected).items():
            self.rejected[reason] += count
            self._note(path, request.place, f"{counted(count, 'span')} {_REJECTIONS[reason]}")
        return None

    def _note(self, path: Path, place: str, cause: str) -> None:
        self.problem_count += 1
        if len(self.problems) < MAX_PROBLEMS_KEPT:
            self.problems.append(FileProblem(str(path), place, cause))

    def _add_span(self, span: SpanRecord) -> None:
        index, key = self._traces[span.trace_id], span.span_id
        if first := index.spans.get(key):
            key = _digest(span.data)
            if key in index.spans or self._shelf.holds(first.ticket, span.data):
                self.duplicates += 1
                return
        self.spans += 1
        origin = self._origins.setdefault(span.origin, span.origin)
        index.spans[key] = _Entry(
            self._shelf.put(span.data), span.span_id, origin, span.parent_id, span.flags
        )
        index.end_ns = max(index.end_ns, end_of_span(span))

    def _add_logs(self, grouped: list[Group]) -> bool:
        found = False
        for origin, items in grouped:
            for record in filter(None, map(log_record, items)):
                found = True
                logs = self._traces[record.trace_id].logs
                if (digest := _digest(record.data)) not in logs:
                    shared = self._origins.setdefault(origin, origin)
                    logs[digest] = _Entry(self._shelf.put(record.data), record.span_id, shared)
        return found

    def trace_ids(self) -> list[bytes]:
        """The traces' ids, in the order in which the files first name them."""
        return list(self._traces)

    def __len__(self) -> int:
        return sum(1 for index in self._traces.values() if index.spans)

    def __iter__(self) -> Iterator[StoredTrace]:
        """Yields the traces in the order in which they ended, as a sidecar would have met them."""
        load = self._shelf.get
        for trace_id, index in sorted(self._traces.items(), key=lambda item: (item[1].end_ns, item[0])):
            if index.spans:
                spans, logs = index.spans.values(), index.logs.values()
                yield StoredTrace(
                    trace_id,
                    [
                        SpanRecord(trace_id, e.span_id, e.parent_id, e.flags, e.origin, load(e.ticket))
                        for e in spans
                    ],
                    [LogRecord(trace_id, e.span_id, load(e.ticket)) for e in logs],
                    [e.origin for e in logs],
                )


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()
