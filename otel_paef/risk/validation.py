"""Measures how well a regression ranks the runs of requests that it did not learn from."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from otel_paef.risk.model import Accuracy
from otel_paef.risk.regression import LogisticRegression, Mask, Vector

Groups = NDArray[np.intp]
"""For each run, a number that it shares with the runs that are not independent of it."""

FOLDS = 10
_RISKIEST_SHARE = 0.2
_FAILURE_RATE = 0.1
_FOLD_DEPENDENCE = 1.25
"""The folds' fits share most of their runs, so on shuffled labels the AUC varies this much more than the
formula for independent scores says."""


def held_out_log_odds(regression: LogisticRegression, groups: Groups) -> Vector:
    """Each run's score from a fit that left its whole group out."""
    runs = np.bincount(groups)
    agent = np.bincount(groups, regression.agent_of) / runs
    failure_rate = np.bincount(groups, regression.failed) / runs
    # Dealt out in this order, every fold gets its share of each agent and of the failures.
    fold_of_group = np.argsort(np.lexsort((failure_rate, agent))) % FOLDS
    scores = np.zeros(len(groups))
    for fold in np.unique(fold_of_group):
        held_out = fold_of_group[groups] == fold
        scores[held_out] = regression.log_odds(regression.fit(~held_out), held_out)
    return scores


def accuracy(scores: Vector, failed: Mask, weights: Vector, groups: Groups) -> Accuracy:
    """The AUC of some scores, with its standard error.

    The AUC's standard error is DeLong's, summed within groups as Obuchowski (1997) does.
    It is never taken as less than that of an AUC by chance, which a few lucky runs would undercut.
    """
    share = np.where(failed, weights / weights[failed].sum(), weights / weights[~failed].sum())
    good_below = _share_below(scores, scores[~failed], share[~failed])
    failed_above = 1 - _share_below(scores, scores[failed], share[failed])
    auc = float(share[failed] @ good_below[failed])
    influence = share * (np.where(failed, good_below, failed_above) - auc)
    variance = max(np.sum(np.bincount(groups, influence) ** 2), share @ share / 12)

    traffic = share * np.where(failed, _FAILURE_RATE, 1 - _FAILURE_RATE)
    _, rank = np.unique(-scores, return_inverse=True)
    looked_at = np.cumsum(np.r_[0, np.bincount(rank, traffic)])
    found = np.interp(_RISKIEST_SHARE, looked_at, np.cumsum(np.r_[0, np.bincount(rank, share * failed)]))
    standard_error = _FOLD_DEPENDENCE * math.sqrt(variance)
    return Accuracy(round(auc, 4), round(standard_error, 4), round(float(found), 4))


def margin_over_chance(accuracies: Sequence[Accuracy]) -> float:
    """By how many standard errors the AUCs' mean, weighted by their precision, lies above one half."""
    precision = sum(each.standard_error**-2 for each in accuracies)
    return sum((each.auc - 0.5) / each.standard_error**2 for each in accuracies) / math.sqrt(precision)


def _share_below(scores: Vector, others: Vector, shares: Vector) -> Vector:
    """For each score, the share of the others that are lower. Ties count half."""
    order = np.argsort(others)
    running = np.cumsum(np.r_[0, shares[order]])
    below, up_to = (np.searchsorted(others[order], scores, side) for side in ("left", "right"))
    found: Vector = (running[below] + running[up_to]) / 2
    return found
