"""Reads what a user knows about their runs: one JSON object for each trace."""

import io
import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from otel_paef.common.errors import InputError
from otel_paef.otlp.files import json_stream
from otel_paef.otlp.wire import OtlpError

EXAMPLE = '{"trace_id": "4bf92f3577b34da6a3ce929d0e0e4736", "failed": true}'


def _hex_id(digits: int) -> BeforeValidator:
    # Python's SDK prints ids with `0x`, and Jaeger without their leading zeros.
    def normalise(value: Any) -> Any:
        text = value.strip().lower().removeprefix("0x") if isinstance(value, str) else None
        return text.zfill(digits) if text else value

    return BeforeValidator(normalise)


def _as_list(value: Any) -> Any:
    return [] if value in (None, "") else [value] if isinstance(value, str) else value


TraceId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$"), _hex_id(32)]
SpanId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16}$"), _hex_id(16)]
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
    lines = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace")
    for line, value in json_stream.objects(lines):
        if isinstance(value, OtlpError):
            raise InputError(f"{path}, line {line}: {value}. Each label is one object, such as {EXAMPLE}")
        try:
            label = Label.model_validate(value)
        except ValidationError as error:
            raise InputError(f"{path}, line {line}: {_explain(error)}") from None
        if labels.setdefault(label.trace_id, label) != label:
            raise InputError(f"{path}, line {line}: trace {label.trace_id} already has a different label")
    if not labels:
        raise InputError(f"{path} holds no labels. Each is one line, such as {EXAMPLE}")
    return labels


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    name = first["loc"][0]
    if first["type"] == "missing":
        return f"`{name}` is missing. A label looks like {EXAMPLE}"
    expected = {
        "trace_id": "32 hex digits, in quotes",
        "failed": "true, false or null",
        "root_cause_span_ids": "a list of span ids, each 16 hex digits in quotes",
        "failed_span_groups": "a list of lists of span ids, each 16 hex digits in quotes",
        "steps_fully_labelled": "true or false",
    }
    return f"`{name}` must be {expected[str(name)]}"
