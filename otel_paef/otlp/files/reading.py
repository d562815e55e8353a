"""Reads the requests in a trace file, whatever its format. A bad place costs only itself."""

import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from otel_paef.otlp.files import documents, flat_spans, json_stream
from otel_paef.otlp.files.look_alikes import looks_like
from otel_paef.otlp.json_codec import from_document, signals_in
from otel_paef.otlp.wire import Group, OtlpError, Rejection, Signal, groups, join_groups

FORMATS = (
    "OTLP as JSON or protobuf, the Python SDK's console output, a JSON list of spans, "
    "or a download from Jaeger, Tempo, Zipkin, Langfuse or Phoenix"
)

_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
_RESOURCE_TAG = b"\n"
"""A protobuf request starts with this byte, as JSON may; but JSON holds no other control characters."""
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error)
_HEAD_BYTES = 512
_SAMPLE_BYTES = 4096
_MAX_FOREIGN_HELD = 10_000
_PIECE_BYTES = 16 << 20

Stream = io.BufferedReader | gzip.GzipFile


class FileRequest(NamedTuple):
    """One OTLP request from a file, and where in the file it stood."""

    place: str
    signal: Signal | None
    """None for protobuf, which does not say."""
    content: bytes | list[Group]
    """Protobuf as it stood in the file, or what was converted from JSON."""
    rejected: Counter[Rejection]

    @property
    def data(self) -> bytes:
        """The request in protobuf."""
        return self.content if isinstance(self.content, bytes) else join_groups(self.content)

    def groups(self) -> list[Group]:
        """The request's records, scope by scope. Raises OtlpError if it is no request after all."""
        return list(groups(self.content)) if isinstance(self.content, bytes) else self.content


class Unreadable(NamedTuple):
    """A place in a file that could not be read, and why."""

    place: str
    cause: str
    looks_like: str | None = None
    """What kind of file this seems to be, in case none of it can be read."""


def read_requests(file: io.BufferedReader) -> Iterator[FileRequest | Unreadable]:
    try:
        stream: Stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        sample = stream.peek(_SAMPLE_BYTES)[:_SAMPLE_BYTES]
        head = sample[:_HEAD_BYTES]
        if _ZSTD in (head[:4], head[4:8]):
            yield Unreadable("the start", "compressed with zstd")
        elif head[:1] < b"\t" and head[4:5] == _RESOURCE_TAG:
            yield from _protobuf(_length_prefixed(stream))
        elif head.startswith(_RESOURCE_TAG) and _CONTROL.search(_COLOUR.sub(b"", head)):
            yield from _protobuf(_resources(stream))
        else:
            encoding = json.detect_encoding(head)
            kind = cache(lambda: looks_like(sample.decode(encoding, "replace")))
            for item in _json(stream, encoding):
                yield item._replace(looks_like=kind()) if isinstance(item, Unreadable) else item
    except _DAMAGE as error:
        yield _damage(error)


def _damage(error: Exception) -> Unreadable:
    return Unreadable(
        "the end", "the file is cut off" if isinstance(error, EOFError) else "the gzip data is damaged"
    )


def _protobuf(messages: Iterator[bytes]) -> Iterator[FileRequest]:
    for number, message in enumerate(messages, 1):
        yield FileRequest(f"message {number}", None, message, Counter())


def _length_prefixed(stream: Stream) -> Iterator[bytes]:
    """The requests of a file that puts a length before each, as the Collector's file exporter does."""
    while first := stream.read(1):
        yield _read_exactly(stream, int.from_bytes(first + _read_exactly(stream, 3)))


def _resources(stream: Stream) -> Iterator[bytes]:
    """A bare request, or several end to end, as one small request for each resource."""
    while (header := stream.read(1)) == _RESOURCE_TAG:
        length = 0
        for shift in range(0, 35, 7):
            header += _read_exactly(stream, 1)
            length |= (header[-1] & 0x7F) << shift
            if header[-1] < 0x80:
                break
        yield header + _read_exactly(stream, length)
    if header:
        yield header + stream.read()


def _read_exactly(stream: Stream, length: int) -> bytes:
    # In pieces, since a damaged length may claim gigabytes.
    pieces = []
    while length:
        pieces.append(stream.read(min(length, _PIECE_BYTES)))
        if not pieces[-1]:
            raise EOFError
        length -= len(pieces[-1])
    return b"".join(pieces)


class _UpToDamage(io.RawIOBase):
    """A stream that ends quietly where it is damaged, so that what came before is still read."""

    def __init__(self, stream: Stream) -> None:
        self.damage: Unreadable | None = None
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            # `readinto1` would read on past its buffered bytes, and lose them if that fails.
            data = b"" if self.damage else self._stream.read1(len(buffer))
        except _DAMAGE as error:
            self.damage, data = _damage(error), b""
        buffer[: len(data)] = data
        return len(data)


def _json(stream: Stream, encoding: str) -> Iterator[FileRequest | Unreadable]:
    source = _UpToDamage(stream)
    yield from _requests(json_stream.objects(io.BufferedReader(source, json_stream.CHUNK), encoding))
    if source.damage:
        yield source.damage


def _requests(objects: Iterator[tuple[int, Any]]) -> Iterator[FileRequest | Unreadable]:
    # Other text is damage, except in console output, where it is what else the program printed.
    # It is held until a span tells which of the two the file is.
    foreign: list[Unreadable] = []
    is_console = False
    for number, value in objects:
        place = f"line {number}"
        if isinstance(value, dict) and flat_spans.is_console_record(value):
            is_console, foreign = True, []
        for document in [value] if isinstance(value, OtlpError) else documents.translate(value):
            if isinstance(document, json_stream.ForeignTextError):
                if not is_console:
                    foreign.append(Unreadable(place, str(document)))
                if len(foreign) < _MAX_FOREIGN_HELD:
                    continue
                results = []
            else:
                results = list(_convert(place, document))
            if not any(isinstance(each, FileRequest) and each.signal is Signal.METRICS for each in results):
                yield from foreign
                foreign = []
            yield from results
    yield from foreign


def _convert(place: str, document: documents.Translated) -> Iterator[FileRequest | Unreadable]:
    if isinstance(document, OtlpError):
        yield Unreadable(place, str(document))
        return
    try:
        for signal in signals_in(document):
            yield FileRequest(place, signal, *from_document(signal, document))
    except OtlpError as error:
        yield Unreadable(place, str(error))
