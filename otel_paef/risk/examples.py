"""The labelled runs that a model learns from, and how many it takes."""

from typing import NamedTuple, Self

from otel_paef.model.results import Evaluation, Features
from otel_paef.risk.model import AgentKey

MIN_OF_EACH = 10
"""A model needs this many failed runs and as many good ones, over all agents."""
MIN_GROUPS = 10
"""Likewise, different requests."""
MIN_OF_EACH_FOR_AGENT = 3
MAX_EXAMPLES = 10_000


class Example(NamedTuple):
    """One labelled run, as its features."""

    agent: AgentKey
    request: str | None
    """Equal for the runs of one test case or request, which are not independent."""
    features: Features
    failed: bool
    by_judge: bool = False
    inclusion: float = 1.0
    """The chance that this run had of being labelled, where the choice was ours."""

    @classmethod
    def of(cls, run: Evaluation, failed: bool, by_judge: bool = False) -> Self | None:
        """The example of a run. None if it has no features, as it was never seen whole."""
        if run.features is None:
            return None
        inclusion = (run.judge_inclusion or 1.0) if by_judge else 1.0
        agent = AgentKey(run.service, run.agent)
        return cls(agent, run.case or run.request, run.features, failed, by_judge, inclusion)
