"""Times and ages, to and from text. A time is in nanoseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta

DAY_NS = 86_400 * 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AGE = re.compile(r"(\d{1,6}(?:\.\d{1,9})?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


def parse_iso_time(text: str) -> int:
    """Reads an ISO 8601 time, in UTC unless it names a zone. Raises ValueError for any other text."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def timestamp(nanoseconds: int, pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    """The time in UTC, to the second: in ISO 8601 unless another `strftime` pattern is given."""
    return datetime.fromtimestamp(nanoseconds // 10**9, UTC).strftime(pattern)


def parse_age(text: str) -> float | None:
    """The seconds in an age such as `30m` or `7d`. None for any other text."""
    age = _AGE.fullmatch(text.strip().lower())
    return float(age[1]) * _SECONDS[age[2]] if age else None
