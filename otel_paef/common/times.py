"""Times in nanoseconds since 1970, to and from text."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_iso_time(text: str) -> int:
    """From ISO 8601, in UTC unless it names a zone. Raises ValueError for any other text."""
    moment = datetime.fromisoformat(text)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def timestamp(nanoseconds: int, pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    """The time in UTC, to the second: in ISO 8601 unless another `strftime` pattern is given."""
    return datetime.fromtimestamp(nanoseconds // 10**9, UTC).strftime(pattern)
