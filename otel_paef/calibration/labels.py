"""Reads what a user knows about their runs: one JSON object or CSV row for each trace."""

import io
import json
import re
from pathlib import Path

from pydantic import ValidationError

from otel_paef.calibration import label_table
from otel_paef.common.errors import InputError
from otel_paef.otlp.files import json_stream
from otel_paef.store.label import Label

_FORMS = (
    'Labels are JSON lines, such as {"trace_id": "4bf92f3577b34da6a3ce929d0e0e4736", "failed": true}, '
    "or CSV with those columns"
)
_JSON_START = re.compile(r'(?m)^[\s\[]{0,40}\{\s{0,40}"')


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
        first = labels.setdefault(label.trace_id, label)
        if first is not label and first != label.model_copy(update={"note": first.note}):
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
