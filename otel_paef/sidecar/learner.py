"""Fits the risk to a history, in a child process that takes scipy's memory with it when it ends."""

from otel_paef.risk.learning import learn
from otel_paef.risk.model import RiskModel
from otel_paef.store import opening
from otel_paef.store.examples import stored_examples
from otel_paef.store.settings import Location


def fit(location: Location) -> RiskModel:
    with opening.opened(location) as db:
        examples = stored_examples(db)
    return learn(examples)
