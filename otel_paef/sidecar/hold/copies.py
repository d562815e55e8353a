"""Tells an identical copy of a span from a new span, by fingerprints of 12 bytes."""

from collections.abc import Iterable, Sequence
from zlib import crc32

from otel_paef.otlp.records import SpanRecord

MAX_REMEMBERED_SPANS = 100_000
_FINGERPRINT_BYTES = 12


def without_copies(arrived: Sequence[SpanRecord], seen: bytes) -> tuple[list[SpanRecord], bytes]:
    """One trace's spans that copy neither each other nor one that is `seen`, and what is seen with them."""
    by_fingerprint = dict(zip(_fingerprints_of(arrived), arrived, strict=True))
    if seen:
        for fingerprint in _fingerprints_in(seen):
            by_fingerprint.pop(fingerprint, None)
    seen += b"".join(by_fingerprint)
    return list(by_fingerprint.values()), seen[-MAX_REMEMBERED_SPANS * _FINGERPRINT_BYTES :]


def without_fingerprints(seen: bytes, spans: Sequence[SpanRecord]) -> bytes:
    """A span that is held back has not left, and must not count as its own copy next time."""
    if not spans:
        return seen
    held = set(_fingerprints_of(spans))
    return b"".join([fingerprint for fingerprint in _fingerprints_in(seen) if fingerprint not in held])


def have_left(seen: bytes, spans: Sequence[SpanRecord]) -> bool:
    return set(_fingerprints_of(spans)).issubset(_fingerprints_in(seen))


def _fingerprints_of(spans: Iterable[SpanRecord]) -> list[bytes]:
    fingerprints, origin, origin_sum = [], None, 0
    for span in spans:
        if span.origin is not origin:
            origin = span.origin
            origin_sum = crc32(origin.scope, crc32(origin.resource))
        fingerprints.append(span.span_id + crc32(span.data, origin_sum).to_bytes(4))
    return fingerprints


def _fingerprints_in(seen: bytes) -> list[bytes]:
    return [seen[start : start + _FINGERPRINT_BYTES] for start in range(0, len(seen), _FINGERPRINT_BYTES)]
