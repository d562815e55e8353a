"""A fitted risk model, and the risk that it gives a run. It needs neither numpy nor the hash key."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from otel_paef.model.results import Features


class AgentKey(NamedTuple):
    """Names one agent of one service."""

    service: str
    agent: str


@dataclass(frozen=True, slots=True)
class Accuracy:
    """A model's accuracy by cross-validation. No run is scored by a model that learned from its request."""

    auc: float
    """The chance that a failed run gets a higher risk than a good one."""
    standard_error: float
    found_in_riskiest_fifth: float
    """The share of the failures, if one run in ten fails."""


@dataclass(frozen=True, slots=True)
class AgentModel:
    """One agent's weights, with the labels behind them and their measured accuracy."""

    service: str
    agent: str
    failed: int
    """How many failed runs it learned from. Likewise `good`."""
    good: int
    judged: int
    """How many of these only the judge had labelled."""
    accuracy: Accuracy | None = None
    """None with too few labels to measure it."""
    withheld: str | None = None
    """Why the agent's runs get no risk."""
    intercept: float = 0.0
    weights: dict[str, float] = field(default_factory=dict)
    """They add to those that all agents share."""
    heaviest: dict[str, float] = field(default_factory=dict)
    """The features that move its runs' risk most, each with the log odds for one standard deviation."""


@dataclass(frozen=True)
class RiskModel:
    """The weights that all agents share, and each agent's own."""

    agents: tuple[AgentModel, ...] = ()
    shared_weights: dict[str, float] = field(default_factory=dict)

    def risk(self, agent: AgentKey, features: Features) -> float | None:
        """A run's risk from 0 to 1, as if half of all runs failed. None unless it is proved on the agent."""
        if (own := self._proven.get(agent)) is None:
            return None
        log_odds = own.intercept + sum(
            value * (self.shared_weights.get(name, 0.0) + own.weights.get(name, 0.0))
            for name, value in zip(*features, strict=True)
        )
        return round((1 + math.tanh(log_odds / 2)) / 2, 4)

    @cached_property
    def _proven(self) -> dict[AgentKey, AgentModel]:
        return {AgentKey(a.service, a.agent): a for a in self.agents if a.accuracy and not a.withheld}


def first_risk(models: Iterable[RiskModel], agent: AgentKey, features: Features) -> float | None:
    """The risk from the first of the models that gives one."""
    return next((risk for model in models if (risk := model.risk(agent, features)) is not None), None)


def agents_in_use(models: Iterable[RiskModel]) -> list[AgentModel]:
    """For each agent, the entry that `first_risk` uses, or else the last that says why there is none."""
    chosen: dict[AgentKey, AgentModel] = {}
    for entry in (entry for model in models for entry in model.agents):
        key = AgentKey(entry.service, entry.agent)
        if key not in chosen or chosen[key].withheld:
            chosen[key] = entry
    return sorted(chosen.values(), key=lambda entry: (bool(entry.withheld), -entry.failed - entry.good))
