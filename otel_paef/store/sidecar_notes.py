"""What a sidecar leaves in the history for the commands that read it."""

from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.store import shared

_TRACE_URL, _HAS_SPANS = "trace url", "has spans"


class SidecarNotes(NamedTuple):
    """What the runs cannot tell of the sidecar that stored them."""

    trace_url: str | None = None
    """Its link to a trace in the user's backend."""
    has_spans: bool = False
    """Spans have passed through it. With no run stored, none of them was an agent's."""


def read_notes(db: sa.Connection) -> SidecarNotes:
    return SidecarNotes(shared.get_value(db, _TRACE_URL), shared.get_value(db, _HAS_SPANS) is not None)


def write_notes(db: sa.Connection, notes: SidecarNotes) -> None:
    shared.set_value(db, _TRACE_URL, notes.trace_url)
    if notes.has_spans:  # A replica that has had none leaves the others' word standing.
        shared.set_value(db, _HAS_SPANS, "yes")
