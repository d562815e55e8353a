"""Explanation validity (PAEF equations 11 and 12): is the stated reason the real one?"""

from collections.abc import Sequence
from math import isfinite

from otel_paef.measures.statistics import spearman
from otel_paef.model.results import Explanation

DECOUPLED_BELOW = 0.5
NEGLIGIBLE_IMPACT = 0.05


def explanation(weights: Sequence[float], impacts: Sequence[float]) -> Explanation | None:
    """Compares each feature's claimed weight with the impact of removing it, in any feature order.

    Signs are ignored: a strong reason against counts as much as a strong reason for.
    None unless both vectors are finite, equally long and not constant.
    """
    if len(weights) != len(impacts) or not all(map(isfinite, (*weights, *impacts))):
        return None
    claimed, measured = [abs(w) for w in weights], [abs(i) for i in impacts]
    correlation = spearman(claimed, measured)
    if correlation is None:
        return None
    score = (correlation + 1) / 2
    _, top_impact = max(zip(claimed, measured, strict=True))
    return Explanation(score, decoupled=score < DECOUPLED_BELOW and top_impact < NEGLIGIBLE_IMPACT)
