"""Reads the times and ids that users type, in a command or in a request to the API."""

import re
import time

from otel_paef.common.errors import InputError
from otel_paef.common.times import parse_age, parse_iso_time
from otel_paef.model.group import GROUP_ID
from otel_paef.store.report import ALWAYS, Period


def parse_period(since: str | None, until: str | None, prefix: str = "") -> Period:
    """Reads a period. `prefix` goes before the words `since` and `until` in an error."""
    start = _moment(f"{prefix}since", since) if since else ALWAYS.since_ns
    end = _moment(f"{prefix}until", until) if until else ALWAYS.until_ns
    if since and until and end < start:
        raise InputError(f"{prefix}until {until} is earlier than {prefix}since {since}")
    return Period(*(max(ALWAYS.since_ns, min(time_ns, ALWAYS.until_ns)) for time_ns in (start, end)))


def parse_trace_id(text: str) -> str:
    """Reads a trace's id. Jaeger leaves leading zeros out, and some backends show an id as a UUID."""
    digits = text.strip().lower().removeprefix("0x").replace("-", "")
    if GROUP_ID.fullmatch(digits):
        raise InputError(
            f"{digits} is a group, not a trace; `otel-paef show {digits}` lists its latest traces"
        )
    if not re.fullmatch("[0-9a-f]{16,32}", digits):
        raise InputError(f"a trace id has 32 hex digits, unlike {text!r}")
    return digits.zfill(32)


def parse_trace_start(text: str) -> str:
    """A trace's id, or its first digits as a list shows them."""
    digits = text.strip().lower()
    return digits if re.fullmatch("[0-9a-f]{8,15}", digits) else parse_trace_id(text)


def parse_group_id(text: str) -> str:
    if not GROUP_ID.fullmatch(group := text.strip().lower()):
        raise InputError(f"{group!r} is not a group's id; `otel-paef report` lists the groups")
    return group


def _moment(name: str, text: str) -> int:
    if (age := parse_age(text)) is not None:
        return time.time_ns() - int(age * 1e9)
    try:
        return parse_iso_time(text.strip().upper().removesuffix(" UTC"))
    except ValueError:
        raise InputError(
            f"{name} takes an age such as 30m, 6h or 7d, or a time such as 2026-03-02T09:00, not {text!r}"
        ) from None
