"""What a person says of a run. It is the same in the history and in a file of labels."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints

from otel_paef.otlp.files import values
from otel_paef.store.report import Grade

MAX_NOTE = 2000
_ROUNDED = re.compile(r"(?i)[0-9.,]*e\+[0-9]+|[0-9]+[.,][0-9]+(e-?[0-9]+)?")


def _hex_id(translate: Callable[[Any], str]) -> BeforeValidator:
    """Takes an id as the trace file spells it, or as otel-paef prints it."""

    def normalise(value: Any) -> Any:
        if isinstance(value, str) and _ROUNDED.fullmatch(value):
            raise ValueError(f"a spreadsheet has rounded the id to {value}. Format the column as text")
        return translate(value) if type(value) in (str, int) else value

    return BeforeValidator(normalise)


def _as_list(value: Any) -> Any:
    return [] if value in (None, "") else [value] if isinstance(value, str) else value


def _as_note(value: Any) -> str | None:
    return value.strip().encode(errors="replace").decode() or None if isinstance(value, str) else None


TraceId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$"), _hex_id(values.trace_id)]
SpanId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16}$"), _hex_id(values.span_id)]
SpanIds = Annotated[frozenset[SpanId], BeforeValidator(_as_list)]


class Label(BaseModel):
    """One trace's label. Other fields are ignored."""

    model_config = ConfigDict(frozen=True)

    trace_id: TraceId
    failed: bool | None
    """Null where nobody knows."""
    root_cause_span_ids: SpanIds = frozenset()
    """Naming any one of them is right."""
    failed_span_groups: Annotated[tuple[SpanIds, ...], BeforeValidator(_as_list)] = ()
    """The spans of each failing step."""
    steps_fully_labelled: bool | None = False
    """Every step was reviewed, so a step in no group is sound."""
    note: Annotated[str | None, BeforeValidator(_as_note)] = None
    """Why, in the person's own words."""

    @property
    def grade(self) -> Grade | None:
        return None if self.failed is None else "bad" if self.failed else "good"
