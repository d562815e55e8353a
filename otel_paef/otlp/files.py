"""Reads the requests in a trace file, whatever its format. A bad place costs only itself."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from otel_paef.otlp import jaeger, json_stream
from otel_paef.otlp.json_codec import from_document, signals_in
from otel_paef.otlp.wire import OtlpError, Rejection, Signal

FORMATS = "OTLP as JSON, JSON lines or protobuf, or a Jaeger or Tempo download, plain or gzipped"

_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
_RESOURCE_TAG = b"\n"
"""A protobuf request starts with this byte, as JSON may; but JSON holds no other control characters."""
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error)
_HEAD_BYTES = 512
_PIECE_BYTES = 16 << 20

Stream = io.BufferedReader | gzip.GzipFile


class Request(NamedTuple):
    place: str
    signal: Signal | None
    """None for protobuf, which does not say."""
    data: bytes
    rejected: Counter[Rejection]


class Unreadable(NamedTuple):
    place: str
    cause: str


def read_requests(file: io.BufferedReader) -> Iterator[Request | Unreadable]:
    try:
        stream: Stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        head = stream.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        if _ZSTD in (head[:4], head[4:8]):
            yield Unreadable("the start", "compressed with zstd")
        elif head[:1] < b"\t" and head[4:5] == _RESOURCE_TAG:
            yield from _protobuf(_length_prefixed(stream))
        elif head.startswith(_RESOURCE_TAG) and _CONTROL.search(head):
            yield from _protobuf(_resources(stream))
        else:
            yield from _json(stream, json.detect_encoding(head))
    except _DAMAGE as error:
        yield _damage(error)


def _damage(error: Exception) -> Unreadable:
    return Unreadable(
        "the end", "the file is cut off" if isinstance(error, EOFError) else "the gzip data is damaged"
    )


def _protobuf(messages: Iterator[bytes]) -> Iterator[Request]:
    for number, message in enumerate(messages, 1):
        yield Request(f"message {number}", None, message, Counter())


def _length_prefixed(stream: Stream) -> Iterator[bytes]:
    """As the Collector's file exporter writes them."""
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


def _json(stream: Stream, encoding: str) -> Iterator[Request | Unreadable]:
    damage = []

    def chunks() -> Iterator[bytes]:
        # Ends quietly, so that what came before the damage is still read.
        try:
            while chunk := stream.read1(json_stream.CHUNK):
                yield chunk
        except _DAMAGE as error:
            damage.append(_damage(error))

    for number, value in json_stream.objects(codecs.iterdecode(chunks(), encoding, "replace")):
        place = f"line {number}"
        for document in _unwrap(value):
            try:
                yield from _requests(place, document)
            except OtlpError as error:
                yield Unreadable(place, str(error))
    yield from damage


def _unwrap(value: Any) -> list[Any]:
    """Takes off what Jaeger's and Tempo's APIs put around traces."""
    if isinstance(value, dict):
        for wrapper in ("trace", "result"):
            if isinstance(value.get(wrapper), dict) and signals_in(value[wrapper]):
                return [value[wrapper]]
        if "batches" in value:
            return [{"resourceSpans": value["batches"]}]
        if isinstance(value.get("data"), list) and any(map(jaeger.is_trace, value["data"])):
            return list(value["data"])
    return [value]


def _requests(place: str, document: Any) -> Iterator[Request]:
    if isinstance(document, OtlpError):
        raise document
    if jaeger.is_trace(document):
        document = jaeger.to_request(document)
    if document == {}:
        return
    if not isinstance(document, dict) or not (signals := signals_in(document)):
        raise OtlpError("JSON without resourceSpans")
    for signal in signals:
        yield Request(place, signal, *from_document(signal, document))
