"""Tells an identical copy of a span from a new span, by fingerprints of 12 bytes."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from zlib import crc32

from otel_paef.otlp.records import Origin, SpanRecord

MAX_REMEMBERED_SPANS = 100_000
_FINGERPRINT_BYTES = 12

Seen = dict[bytes, None]
"""The fingerprints of a trace's spans, oldest first."""


def fingerprints(origin: Origin, spans: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    """The fingerprints of one origin's spans, which are given as pairs of id and bytes."""
    origin_sum = crc32(origin.scope, crc32(origin.resource))
    return [span_id + crc32(data, origin_sum).to_bytes(4) for span_id, data in spans]


def load_seen(stored: bytes) -> Seen:
    starts = range(0, len(stored), _FINGERPRINT_BYTES)
    return {stored[start : start + _FINGERPRINT_BYTES]: None for start in starts} if stored else {}


def dump_seen(seen: Iterable[bytes]) -> bytes:
    return b"".join(seen)[-MAX_REMEMBERED_SPANS * _FINGERPRINT_BYTES :]


def without_copies(arrived: Sequence[SpanRecord], stored: bytes) -> tuple[list[SpanRecord], bytes]:
    """One trace's spans that copy neither each other nor one seen before, and what is seen with them."""
    seen, spans = load_seen(stored), []
    for span, fingerprint in zip(arrived, _fingerprints_of(arrived), strict=True):
        if fingerprint not in seen:
            seen[fingerprint] = None
            spans.append(span)
    return spans, dump_seen(seen)


def span_ids(stored: bytes) -> set[bytes]:
    return {fingerprint[:8] for fingerprint in load_seen(stored)}


def have_left(stored: bytes, spans: Sequence[SpanRecord]) -> bool:
    return set(_fingerprints_of(spans)).issubset(load_seen(stored))


def _fingerprints_of(spans: Iterable[SpanRecord]) -> list[bytes]:
    found = []
    for origin, alike in groupby(spans, attrgetter("origin")):
        found += fingerprints(origin, map(attrgetter("span_id", "data"), alike))
    return found
