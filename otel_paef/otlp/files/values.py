"""Ids, times and attributes as saved files spell them, in the form that OTLP/JSON gives them."""

import re
from base64 import b64decode
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from otel_paef.common.times import parse_iso_time
from otel_paef.otlp.records import SPAN_ID_BYTES, TRACE_ID_BYTES

MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What translating a record raises when a field is missing or has the wrong type."""

_HEX = re.compile("[0-9a-f]+")
_BASE64 = re.compile("[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,9})?")


def trace_id(value: Any) -> str:
    return _hex_id(value, TRACE_ID_BYTES)


def span_id(value: Any) -> str:
    return _hex_id(value, SPAN_ID_BYTES)


def _hex_id(value: Any, size: int) -> str:
    """The id itself where it fits into OTLP's, and otherwise its hash. Empty for no id."""
    if value is None:
        return ""
    if type(value) is int:
        value = f"{value:x}"
    text = value.strip()
    if _BASE64.fullmatch(text):
        text = b64decode(text).hex()
    digits: str = text.lower().removeprefix("0x")
    if digits.count("-") == 4:  # a UUID
        digits = digits.replace("-", "")
    if 2 * size < len(digits) <= len(str(256**size)) and digits.isdecimal():
        digits = f"{int(digits):x}"
    if not digits.strip("0"):
        return ""
    if not _HEX.fullmatch(digits):
        digits = text
    elif len(digits) <= 2 * size:
        return digits.zfill(2 * size)
    return blake2b(digits.encode(errors="replace"), digest_size=size).hexdigest()


def time_ns(value: Any) -> int:
    """A time in nanoseconds.

    From ISO 8601 (UTC unless it says otherwise), a Unix time, or JavaScript's [seconds, nanoseconds].
    """
    if not value:
        return 0
    if isinstance(value, list):
        seconds, nanoseconds = value
        return int(seconds) * 10**9 + int(nanoseconds)
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return parse_iso_time(value)
    return int(Decimal(str(value)) * unit_ns(float(value)))


def unit_ns(unix_time: float) -> int:
    """The nanoseconds in the unit of a Unix time.

    Seconds, milliseconds, microseconds or nanoseconds: only one puts a time between 1973 and 5138.
    """
    return next((unit for unit in (10**9, 10**6, 10**3) if unix_time * unit < 10**20), 1)


def attributes(source: dict[str, Any] | None) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": any_value(value)} for key, value in (source or {}).items() if value is not None
    ]


def any_value(value: Any) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": value}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [any_value(item) for item in value]}}
        case dict():
            pairs = [{"key": key, "value": any_value(item)} for key, item in value.items()]
            return {"kvlistValue": {"values": pairs}}
    return {}


def span_request(span: dict[str, Any] | None, resource: Any = None, scope: Any = None) -> dict[str, Any]:
    """A request with one span. None stands for an unreadable span, which is counted as such."""
    scopes = [{"scope": scope, "spans": [span]}]
    return {"resourceSpans": [{"resource": {"attributes": attributes(resource)}, "scopeSpans": scopes}]}
