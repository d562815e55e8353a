"""Reads what a user knows about their runs: one JSON object or CSV row for each trace."""

import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from otel_paef.calibration import label_table
from otel_paef.common.errors import InputError
from otel_paef.otlp.files import json_stream, values

_FORMS = (
    'Labels are JSON lines, such as {"trace_id": "4bf92f3577b34da6a3ce929d0e0e4736", "failed": true}, '
    "or CSV with those columns"
)
_ROUNDED = re.compile(r"(?i)[0-9.,]*e\+[0-9]+|[0-9]+[.,][0-9]+(e-?[0-9]+)?")
_JSON_START = re.compile(r'(?m)^[\s\[]{0,40}\{\s{0,40}"')


def _hex_id(translate: Callable[[Any], str]) -> BeforeValidator:
    """Takes an id as the trace file spells it, or as otel-paef prints it."""

    def normalise(value: Any) -> Any:
        if isinstance(value, str) and _ROUNDED.fullmatch(value):
            raise ValueError(f"a spreadsheet has rounded the id to {value}. Format the column as text")
        return translate(value) if type(value) in (str, int) else value

    return BeforeValidator(normalise)


def _as_list(value: Any) -> Any:
    return [] if value in (None, "") else [value] if isinstance(value, str) else value


TraceId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$"), _hex_id(values.trace_id)]
SpanId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16}$"), _hex_id(values.span_id)]
SpanIds = Annotated[frozenset[SpanId], BeforeValidator(_as_list)]


class Label(BaseModel):
    """Other fields, such as an annotator's notes, are ignored."""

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


def read_labels(path: Path) -> dict[str, Label]:
    labels: dict[str, Label] = {}
    data = path.read_bytes()
    lines = list(io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace"))
    is_json = _JSON_START.search("".join(lines[:5]))
    rows = json_stream.objects(io.BytesIO("".join(lines).encode())) if is_json else label_table.rows(lines)
    for line, value in rows:
        if isinstance(value, Exception):
            raise InputError(f"{path}, line {line}: {value}. {_FORMS}")
        try:
            label = Label.model_validate(value)
        except ValidationError as error:
            raise InputError(f"{path}, line {line}: {_explain(error)}") from None
        if labels.setdefault(label.trace_id, label) != label:
            raise InputError(f"{path}, line {line}: trace {label.trace_id} already has a different label")
    if not labels:
        raise InputError(f"{path} holds no labels. {_FORMS}")
    return labels


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    name = first["loc"][0]
    if first["type"] == "missing":
        return f"`{name}` is missing. {_FORMS}"
    if first["type"] == "value_error":
        return f"`{name}`: {first['ctx']['error']}"
    expected = {
        "trace_id": "the id of a trace",
        "failed": "true, false or null",
        "root_cause_span_ids": "a list of span ids",
        "failed_span_groups": "a list of lists of span ids",
        "steps_fully_labelled": "true or false",
    }
    return f"`{name}` must be {expected[str(name)]}"
