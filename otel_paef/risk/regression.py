"""Logistic regression in which all agents share weights, and each adds smaller ones of its own.

So an agent with few labels borrows from the others, and one with many can differ from them.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse
from scipy.special import expit

from otel_paef.risk.examples import Example
from otel_paef.risk.kinds import kind_of

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]

MAX_VOCABULARY = 4000
JUDGE_WEIGHT = 0.5
"""What the judge's verdict counts for, beside a label or a reported outcome."""
_OWN_SPREAD = 0.4
"""Of an agent's own weights, as a share of the shared ones'."""
_AGENT_INTERCEPT_SPREAD = 0.8
_INTERCEPT_SPREAD = 10.0
_MIN_DEVIATION = 0.1
"""Keeps an amount that hardly varies from being magnified."""
_MAX_ITERATIONS = 200


class LogisticRegression:
    """The examples as a matrix, scaled so that one penalty of 1 gives each kind of feature its spread."""

    def __init__(self, examples: Sequence[Example]) -> None:
        seen = Counter(name for example in examples for name in example.features.names)
        self.names = sorted(name for name, runs in seen.most_common(MAX_VOCABULARY) if runs > 1)
        numbers = {agent: number for number, agent in enumerate(sorted({e.agent for e in examples}))}
        self.agent_of = np.array([numbers[example.agent] for example in examples])
        """Each example's agent, by its place among the sorted agents."""
        self.failed = np.array([example.failed for example in examples])
        self.represents = np.array([1 / example.inclusion for example in examples])
        """How many runs each example stands for."""
        self._trust = np.array([JUDGE_WEIGHT if example.by_judge else 1.0 for example in examples])
        self.values = self._values(examples)

        kinds = list(map(kind_of, self.names))
        is_amount = np.array([kind.is_amount for kind in kinds], dtype=bool)
        mean, deviation = moments(self.values)
        self._centre = mean * is_amount
        spread = np.array([kind.spread for kind in kinds])
        self._scale = spread / np.where(is_amount, np.maximum(deviation, _MIN_DEVIATION), 1)
        expected = [kind.mean / kind.spread for kind in kinds]
        ones = sparse.csr_array(np.ones((len(examples), 1)))
        scaled = (self.values - ones @ sparse.csr_array(self._centre[None, :])) * self._scale
        shared = sparse.hstack([scaled, ones * _INTERCEPT_SPREAD])
        own = sparse.hstack([scaled * _OWN_SPREAD, ones * _AGENT_INTERCEPT_SPREAD]).tocoo()
        # Each agent gets a column only for the features that its runs have.
        places = self.agent_of[own.row] * own.shape[1] + own.col
        self._own_places, columns = np.unique(places, return_inverse=True)
        self._design = sparse.hstack([shared, sparse.coo_array((own.data, (own.row, columns)))]).tocsr()
        self._prior = np.pad(expected, (0, self._design.shape[1] - len(expected)))

    def fit(self, taught: Mask) -> Vector:
        """The coefficients. Failed and good runs weigh the same in all, since labels seldom come at random.

        The budget chooses runs by their features alone, which leaves the slopes unbiased. So only the
        balance of the two classes allows for it, and the many risky runs keep their full weight.
        """
        design, failed, trust = self._design[taught], self.failed[taught], self._trust[taught]
        rate = np.clip(np.average(failed, weights=trust * self.represents[taught]), 1e-3, 1 - 1e-3)
        weight = trust * np.where(failed, 0.5 / rate, 0.5 / (1 - rate))
        transposed = design.T.tocsr()

        def loss(coefficients: Vector) -> tuple[float, Vector]:
            log_odds = design @ coefficients
            misfit = weight @ (np.logaddexp(0, log_odds) - failed * log_odds)
            slope = transposed @ (weight * (expit(log_odds) - failed))
            surprise = coefficients - self._prior
            return misfit + surprise @ surprise / 2, slope + surprise

        options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-7}
        found: Vector = optimize.minimize(loss, self._prior, jac=True, method="L-BFGS-B", options=options).x
        return found

    def log_odds(self, coefficients: Vector, rows: Mask) -> Vector:
        found: Vector = self._design[rows] @ coefficients
        return found

    def shared_weights(self, coefficients: Vector) -> Vector:
        """The shared weights for the features' values as they are, in the order of `names`."""
        found: Vector = coefficients[: len(self.names)] * self._scale
        return found

    def own_weights(self, coefficients: Vector, agent: int) -> tuple[Vector, float]:
        """What an agent adds to the shared weights, and its whole intercept."""
        width = len(self.names) + 1
        is_own = self._own_places // width == agent
        own = np.zeros(width)
        own[self._own_places[is_own] % width] = coefficients[width:][is_own]
        weights = own[:-1] * self._scale * _OWN_SPREAD
        intercept = coefficients[width - 1] * _INTERCEPT_SPREAD + own[-1] * _AGENT_INTERCEPT_SPREAD
        return weights, float(intercept - (self.shared_weights(coefficients) + weights) @ self._centre)

    def _values(self, examples: Sequence[Example]) -> sparse.csr_array:
        column_of = {name: column for column, name in enumerate(self.names)}
        values, columns, row_ends = [], [], [0]
        for example in examples:
            for name, value in zip(*example.features, strict=True):
                if name in column_of:
                    values.append(value)
                    columns.append(column_of[name])
            row_ends.append(len(values))
        return sparse.csr_array((values, columns, row_ends), (len(examples), len(self.names)), dtype=float)


def moments(values: sparse.csr_array) -> tuple[Vector, Vector]:
    """Each column's mean and standard deviation."""
    mean = values.mean(axis=0)
    return mean, np.sqrt(np.maximum(0, values.power(2).mean(axis=0) - mean**2))
