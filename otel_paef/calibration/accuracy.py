"""Compares evaluations with labels. Every interval is at 95%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from otel_paef.measures import rates
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import FAILING, TraceVerdict
from otel_paef.store.label import Label

_RESAMPLES = 2000


class AccuracyCounts(NamedTuple):
    """One run's share of each figure. Summed, those of many runs."""

    caught: int
    missed: int
    false_alarms: int
    rightly_quiet: int
    root_causes: int
    root_causes_named: int
    suspects_named: int
    failing_steps: int
    failing_steps_found: int
    blamed_steps: int
    blamed_steps_right: int


class Figure(NamedTuple):
    """A measured value, with its interval and the number of cases behind it."""

    value: float
    low: float
    high: float
    hits: int | None
    cases: int


Figures = dict[str, Figure | None]
"""None where the labels do not allow the figure."""


def compare(evaluation: Evaluation | None, label: Label) -> AccuracyCounts:
    """Counts how one run's evaluation agrees with its label.

    A run without an evaluation, or with an unknown verdict, raised no alarm and named nothing.
    """
    flagged = evaluation is not None and evaluation.verdict is TraceVerdict.FAILED
    roots = frozenset() if label.failed is False else label.root_cause_span_ids
    blamed = {step.span_id for step in evaluation.steps if step.verdict in FAILING} if evaluation else set()
    groups = [group for group in label.failed_span_groups if group]
    reviewed = blamed if label.steps_fully_labelled else set()
    return AccuracyCounts(
        caught=label.failed is True and flagged,
        missed=label.failed is True and not flagged,
        false_alarms=label.failed is False and flagged,
        rightly_quiet=label.failed is False and not flagged,
        root_causes=bool(roots),
        root_causes_named=evaluation is not None and flagged and evaluation.root_cause in roots,
        suspects_named=evaluation is not None and evaluation.suspect in roots,
        failing_steps=len(groups),
        failing_steps_found=sum(not blamed.isdisjoint(group) for group in groups),
        blamed_steps=len(reviewed),
        blamed_steps_right=len(reviewed & frozenset().union(*groups)),
    )


def total(runs: Sequence[AccuracyCounts]) -> AccuracyCounts:
    return AccuracyCounts(
        *(sum(run[column] for run in runs) for column in range(len(AccuracyCounts._fields)))
    )


def figures(runs: Sequence[AccuracyCounts]) -> Figures:
    sums = total(runs)
    return {
        "recall": wilson(sums.caught, sums.caught + sums.missed),
        "false_alarms": wilson(sums.false_alarms, sums.false_alarms + sums.rightly_quiet),
        "kappa": _kappa_figure(sums),
        "root_cause": wilson(sums.root_causes_named, sums.root_causes),
        "suspect": wilson(sums.suspects_named, sums.root_causes),
        "step_recall": _over_steps([(run.failing_steps_found, run.failing_steps) for run in runs]),
        "step_precision": _over_steps([(run.blamed_steps_right, run.blamed_steps) for run in runs]),
    }


def wilson(hits: int, cases: int) -> Figure | None:
    """A rate over independent cases, with Wilson's interval."""
    return Figure(*rates.wilson(hits / cases, cases), hits, cases) if cases else None


def _over_steps(runs: Sequence[tuple[int, int]]) -> Figure | None:
    """A rate over steps, with its interval.

    The steps of one run fail together, so they count for less than as many independent cases.
    """
    runs = [run for run in runs if run[1]]
    if not runs:
        return None
    hits, cases = sum(run[0] for run in runs), sum(run[1] for run in runs)
    rate, effective_cases = hits / cases, float(len(runs))
    if len(runs) > 1 and 0 < hits < cases:
        spread = sum((hit - rate * case) ** 2 for hit, case in runs) * len(runs) / (len(runs) - 1)
        effective_cases = cases / max(spread / (cases * rate * (1 - rate)), 1.0)
    return Figure(*rates.wilson(rate, effective_cases), hits, cases)


def kappa(table: Sequence[int] | NDArray[np.float64]) -> NDArray[np.float64]:
    """Cohen's kappa of (caught, missed, false alarms, rightly quiet), along the last axis."""
    caught, missed, false_alarms, quiet = np.moveaxis(np.asarray(table, dtype=float), -1, 0)
    chance = (caught + false_alarms) * (false_alarms + quiet) + (caught + missed) * (missed + quiet)
    return np.asarray(2 * (caught * quiet - missed * false_alarms) / chance)


def _has_both_outcomes(sums: AccuracyCounts) -> bool:
    return bool(sums.caught + sums.missed and sums.false_alarms + sums.rightly_quiet)


def _kappa_figure(sums: AccuracyCounts) -> Figure | None:
    if not _has_both_outcomes(sums):
        return None
    # Drawn from the Jeffreys posterior: a bootstrap would call ten right answers out of ten a certainty.
    tables = np.random.default_rng(0).dirichlet(np.add(sums[:4], 0.5), _RESAMPLES)
    return _interval(float(kappa(sums[:4])), kappa(tables), sum(sums[:4]))


def kappa_gain(before: Sequence[AccuracyCounts], after: Sequence[AccuracyCounts]) -> Figure | None:
    """The change in kappa on the same runs, by a paired Bayesian bootstrap."""
    if not _has_both_outcomes(total(before)):
        return None
    pairs = np.array([(*old[:4], *new[:4]) for old, new in zip(before, after, strict=True) if any(old[:4])])
    # Each outcome, with each way in which two verdicts can agree or differ. Unseen ones stay possible.
    cells = np.eye(4)
    kinds = np.array([(*cells[a], *cells[b]) for row in ((0, 1), (2, 3)) for a in row for b in row])
    seen = (pairs[:, None, :] == kinds).all(axis=2).sum(axis=0)
    tables = np.random.default_rng(0).dirichlet(seen + 0.5, _RESAMPLES) @ kinds
    gain = kappa(total(after)[:4]) - kappa(total(before)[:4])
    return _interval(float(gain), kappa(tables[:, 4:]) - kappa(tables[:, :4]), len(pairs))


def _interval(value: float, draws: NDArray[np.float64], cases: int) -> Figure:
    low, high = np.quantile(draws, [0.025, 0.975])
    return Figure(value, min(float(low), value), max(float(high), value), None, cases)
