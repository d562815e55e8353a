"""The risk models of a history: files in a data folder, or documents that replicas share."""

from pathlib import Path

import orjson
import sqlalchemy as sa

from otel_paef.risk.model import RiskModel
from otel_paef.risk.model_file import GIVEN, LEARNED, model_json, models_in, parse_model
from otel_paef.store import opening, shared
from otel_paef.store.examples import LabelCounts
from otel_paef.store.settings import Location

_FITTED_TO = "the labels of the learned risk"


def models_at(location: Location) -> list[RiskModel]:
    """The models that the history's sidecars use, in the order in which they try them."""
    if isinstance(location, Path):
        return models_in(location)
    with opening.opened(location) as db:
        return [model for name in (GIVEN, LEARNED) if (model := shared_model(db, name))]


def shared_model(db: sa.Connection, name: str) -> RiskModel | None:
    text = shared.get_value(db, name)
    return parse_model(text.encode(), f"the shared {name}") if text else None


def share_given(db: sa.Connection, model: RiskModel | None) -> None:
    shared.set_value(db, GIVEN, model_json(model).decode() if model else None)


def share_learned(db: sa.Connection, model: RiskModel, fitted_to: LabelCounts) -> None:
    shared.set_value(db, LEARNED, model_json(model).decode())
    shared.set_value(db, _FITTED_TO, orjson.dumps(tuple(fitted_to)).decode())


def fitted_to(db: sa.Connection) -> LabelCounts | None:
    """The labels that the shared model was learned from. None if there is no such model."""
    text = shared.get_value(db, _FITTED_TO)
    return LabelCounts(*orjson.loads(text)) if text else None
