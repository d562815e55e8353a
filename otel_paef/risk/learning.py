"""Fits a risk model, and withholds it from each agent for which it is not shown to beat chance."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from otel_paef.risk.examples import MIN_GROUPS, MIN_OF_EACH, MIN_OF_EACH_FOR_AGENT, Example
from otel_paef.risk.model import Accuracy, AgentKey, AgentModel, RiskModel
from otel_paef.risk.regression import LogisticRegression, Mask, Vector, moments
from otel_paef.risk.validation import Groups, accuracy, held_out_log_odds, margin_over_chance

HEAVIEST = 8
ENOUGH_WITHOUT_JUDGE = 100
"""With this many labels and outcomes, an agent's accuracy is measured on them alone."""
MARGIN = 1.96
"""By how many standard errors the agents together must beat chance. Each must then pass on its own runs."""
_AUC_WITH_FEW_LABELS = 0.6
"""Enough for one agent, once the agents together have shown that the model works."""
_MARGIN_ALONE = 3.0
"""Enough for one agent, however the others do."""

TOO_FEW_LABELS = f"too few labels. It takes about 100, with at least {MIN_OF_EACH} failed and as many good"
TOO_FEW_REQUESTS = f"the labelled runs have fewer than {MIN_GROUPS} different requests"
NO_BETTER_THAN_CHANCE = "the model is not clearly better than chance. More labels may help"


def learn(examples: Sequence[Example]) -> RiskModel:
    """Fits a risk model. The same examples in the same order always give the same model."""
    by_agent: dict[AgentKey, list[Example]] = defaultdict(list)
    for example in examples:
        by_agent[example.agent].append(example)
    entries = [_counted(agent, by_agent[agent]) for agent in sorted(by_agent)]
    usable = [entry for entry in entries if not entry.withheld]
    if min(sum(entry.failed for entry in usable), sum(entry.good for entry in usable)) < MIN_OF_EACH:
        return RiskModel(tuple(replace(entry, withheld=TOO_FEW_LABELS) for entry in entries))
    groups = _groups(examples, by_agent)
    if len(set(groups)) < MIN_GROUPS:
        return RiskModel(tuple(replace(entry, withheld=TOO_FEW_REQUESTS) for entry in entries))

    regression = LogisticRegression(examples)
    scores = held_out_log_odds(regression, groups)
    by_judge = np.array([example.by_judge for example in examples])
    measured: dict[int, Accuracy] = {}
    for agent, entry in enumerate(entries):
        if not entry.withheld:
            rows = _rows_to_measure(regression.agent_of == agent, by_judge, regression.failed)
            weights = regression.represents[rows]
            measured[agent] = accuracy(scores[rows], regression.failed[rows], weights, groups[rows])

    pass_together = margin_over_chance(list(measured.values())) >= MARGIN
    coefficients = regression.fit(np.ones(len(examples), dtype=bool))
    for agent, found in measured.items():
        entry = replace(entries[agent], accuracy=found)
        if _passes(found, pass_together):
            entries[agent] = _with_weights(entry, regression, coefficients, agent)
        else:
            entries[agent] = replace(entry, withheld=NO_BETTER_THAN_CHANCE)
    if all(entry.withheld for entry in entries):
        return RiskModel(tuple(entries))
    return RiskModel(tuple(entries), _by_name(regression, regression.shared_weights(coefficients)))


def _passes(found: Accuracy, pass_together: bool) -> bool:
    margin = margin_over_chance([found])
    if pass_together:
        return margin >= MARGIN or found.auc >= _AUC_WITH_FEW_LABELS
    return margin >= _MARGIN_ALONE


def _counted(agent: AgentKey, examples: Sequence[Example]) -> AgentModel:
    failed = sum(example.failed for example in examples)
    good, judged = len(examples) - failed, sum(example.by_judge for example in examples)
    withheld = TOO_FEW_LABELS if min(failed, good) < MIN_OF_EACH_FOR_AGENT else None
    return AgentModel(*agent, failed, good, judged, withheld=withheld)


def _groups(examples: Sequence[Example], by_agent: dict[AgentKey, list[Example]]) -> Groups:
    """The group of each example, for cross-validation.

    Runs are grouped by request, unless their agent only ever gets one, as a scheduled job does.
    """
    varied = {agent for agent, own in by_agent.items() if len({example.request for example in own}) > 1}
    numbers: dict[Hashable, int] = {}
    keys = ((example.agent in varied and example.request) or index for index, example in enumerate(examples))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _rows_to_measure(own: Mask, by_judge: Mask, failed: Mask) -> Mask:
    sure = own & ~by_judge
    has_both = min(np.sum(sure & failed), np.sum(sure & ~failed)) >= MIN_OF_EACH
    return sure if has_both and sure.sum() >= ENOUGH_WITHOUT_JUDGE else own


def _with_weights(
    entry: AgentModel, regression: LogisticRegression, coefficients: Vector, agent: int
) -> AgentModel:
    weights, intercept = regression.own_weights(coefficients, agent)
    _, deviation = moments(regression.values[regression.agent_of == agent])
    effects = _by_name(regression, (regression.shared_weights(coefficients) + weights) * deviation)
    heaviest = sorted(effects.items(), key=lambda effect: -abs(effect[1]))[:HEAVIEST]
    return replace(
        entry, intercept=round(intercept, 4), weights=_by_name(regression, weights), heaviest=dict(heaviest)
    )


def _by_name(regression: LogisticRegression, weights: Vector) -> dict[str, float]:
    rounded = zip(regression.names, weights.round(4).tolist(), strict=True)
    return {name: weight for name, weight in rounded if weight}
