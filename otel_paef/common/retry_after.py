"""Reads HTTP's `Retry-After` header."""

import time
from email.utils import parsedate_to_datetime


def retry_after_seconds(header: str) -> float | None:
    """The seconds to wait, from a number or a date. None if it is neither."""
    try:
        if header.replace(".", "", 1).isdecimal():
            return float(header)
        return parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
