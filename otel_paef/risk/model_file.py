"""A risk model as a JSON file, and the two of them that a data folder can hold."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError

from otel_paef.common.errors import InputError
from otel_paef.common.outputs import write_whole
from otel_paef.risk.model import AgentModel, RiskModel

FORMAT = "otel-paef risk model"
VERSION = 1
MAX_BYTES = 64 << 20
_MAX_WEIGHT = 1e6
LEARNED = "risk-learned.json"
GIVEN = "risk-given.json"
"""A copy of the sidecar's `--risk-model`, so that `report` can show it."""


class _Contents(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    agents: tuple[AgentModel, ...]
    shared_weights: dict[str, float]


def write_model(path: Path, model: RiskModel) -> None:
    write_whole(path, model_json(model))


def model_json(model: RiskModel) -> bytes:
    document = {"format": FORMAT, "version": VERSION, **asdict(model)}
    return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_model(path: Path) -> RiskModel:
    with path.open("rb") as file:
        return parse_model(file.read(MAX_BYTES + 1), str(path))


def parse_model(data: bytes, source: str) -> RiskModel:
    """Reads a model from JSON. `source` names it in errors."""
    document = _read_json(data, source)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{source} is not a risk model. `otel-paef learn` writes one")
    if document.get("version") != VERSION:
        raise InputError(f"{source} is from another version of otel-paef. Run `otel-paef learn` again")
    try:
        contents = _Contents.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{source} is a damaged risk model ({place}: {first['msg']})") from None
    weights = [*contents.shared_weights.values()]
    weights += (weight for entry in contents.agents for weight in (entry.intercept, *entry.weights.values()))
    if any(abs(weight) > _MAX_WEIGHT for weight in weights):
        raise InputError(f"{source} is a damaged risk model (a weight is out of range)")
    return RiskModel(contents.agents, contents.shared_weights)


def models_in(data_dir: Path) -> list[RiskModel]:
    """The models that the folder's sidecar uses, in the order in which it tries them."""
    return [read_model(path) for name in (GIVEN, LEARNED) if (path := data_dir / name).exists()]


def _read_json(data: bytes, source: str) -> Any:
    if len(data) > MAX_BYTES:
        raise InputError(f"{source} is not a risk model: it is larger than {MAX_BYTES >> 20} MiB")
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise InputError(f"{source} is not a risk model, or is cut short: it is not valid JSON") from None
