"""The arguments and options of the commands that work on the history."""

import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_paef.common.errors import InputError

if TYPE_CHECKING:
    from otel_paef.store.report import Period

_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_EPOCH = datetime.fromtimestamp(0, UTC)

DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="DIR", help="The sidecar's data folder. [default: paef-data]"),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="Only runs from then on: an age such as 30m, 6h or 7d, or a date and time in UTC.",
    ),
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Only runs up to then, written likewise.")]


def period_from(since: str | None, until: str | None) -> "Period":
    from otel_paef.store.report import ALWAYS, Period

    start = _moment("--since", since) if since else ALWAYS.since_ns
    end = _moment("--until", until) if until else ALWAYS.until_ns
    if end < start:
        raise InputError(f"--until {until} is earlier than --since {since}")
    return Period(*(max(ALWAYS.since_ns, min(time_ns, ALWAYS.until_ns)) for time_ns in (start, end)))


def _moment(option: str, text: str) -> int:
    if age := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mhdw])", text.strip().lower()):
        return time.time_ns() - int(float(age[1]) * _SECONDS[age[2]] * 1e9)
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
    except ValueError:
        raise InputError(
            f"{option} takes an age such as 30m, 6h or 7d, or a time such as 2026-03-02T09:00, not {text!r}"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
