"""Failure rates and scores of the two builds, whole and by step type, each with its two tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from statistics import fmean
from typing import NamedTuple

from otel_paef.gate.pairing import CaseRuns, Runs, failed
from otel_paef.gate.settings import GateSettings
from otel_paef.gate.statistics import ROUNDING, Trials, bootstrap_p, history_limit, permutation_p
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepType, StepVerdict


class Status(StrEnum):
    """The outcome of one of the gate's tests."""

    PASS = "pass"
    WARNING = "warning"
    REGRESSION = "regression"
    UNDECIDED = "undecided"


class GateMeasure(NamedTuple):
    """A rate or score of a run, by which two builds are compared."""

    key: str
    """Its name in the history."""
    title: str
    of: Callable[[Evaluation], float | None]
    is_rate: bool
    """Rates are better when lower, scores when higher."""
    step_type: StepType | None = None


def _failed_at(step_type: StepType, run: Evaluation) -> float:
    return failed(run) and any(
        step.type is step_type and step.verdict is StepVerdict.ROOT_CAUSE for step in run.steps
    )


def _score_at(step_type: StepType, run: Evaluation) -> float | None:
    scores = [step.score for step in run.steps if step.type is step_type and step.score is not None]
    return fmean(scores) if scores else None


FAILURE_RATE = GateMeasure("failure_rate", "Failure rate", failed, True)
MEASURES = (
    FAILURE_RATE,
    GateMeasure("score", "Workflow score", lambda run: run.score, False),
    *(
        GateMeasure(f"failure_rate.{t}", f"Failures from {t}", partial(_failed_at, t), True, t)
        for t in StepType
    ),
    *(GateMeasure(f"score.{t}", f"{t} score", partial(_score_at, t), False, t) for t in StepType),
)


@dataclass(frozen=True, slots=True)
class Comparison:
    """One measure in both builds, and whether the candidate is worse."""

    measure: GateMeasure
    cases: int
    baseline: float
    candidate: float
    p: float | None
    """None when the candidate is no worse, so that there is nothing to test."""
    alpha: float
    history_limit: float | None
    status: Status


def compare(
    cases: Sequence[CaseRuns], earlier: Sequence[Mapping[str, float]], settings: GateSettings
) -> list[Comparison]:
    present = {s.type for case in cases for run in (*case.baseline, *case.candidate) for s in run.steps}
    measured = [
        (measure, trials)
        for measure in MEASURES
        if measure.step_type in (None, *present) and (trials := _trials(measure, cases))
    ]
    comparisons = []
    for measure, trials in measured:
        alpha = settings.alpha / 2 / (1 if measure is FAILURE_RATE else len(measured) - 1)
        past = [build[measure.key] for build in earlier if measure.key in build]
        comparisons.append(_compare(measure, trials, past, alpha, settings))
    return comparisons


def _trials(measure: GateMeasure, cases: Sequence[CaseRuns]) -> list[Trials]:
    """Each case's values of a measure in both builds, signed so that higher is better."""

    def values(runs: Runs) -> list[float]:
        return [_sign(measure) * value for run in runs if (value := measure.of(run)) is not None]

    both = ((values(case.baseline), values(case.candidate)) for case in cases)
    return [(before, after) for before, after in both if before and after]


def _sign(measure: GateMeasure) -> float:
    return -1.0 if measure.is_rate else 1.0


def _compare(
    measure: GateMeasure, trials: list[Trials], past: list[float], alpha: float, settings: GateSettings
) -> Comparison:
    sign = _sign(measure)
    tolerance = ROUNDING + (0 if measure.is_rate else settings.score_tolerance)
    baseline = fmean(fmean(before) for before, _ in trials)
    candidate = fmean(fmean(after) for _, after in trials)

    p = None
    suspicious = False
    if candidate < baseline - ROUNDING:
        p = bootstrap_p([fmean(after) - fmean(before) for before, after in trials])
        if p < settings.alpha:
            suspicious = measure is FAILURE_RATE
            p = max(p, permutation_p(trials))
    significant = p is not None and p < alpha and candidate < baseline - tolerance

    signed_past = [sign * value for value in past]
    limit = history_limit(signed_past)
    unusual = limit is not None and candidate < min(limit - ROUNDING, fmean(signed_past) - tolerance)

    if significant and (unusual or limit is None):
        status = Status.REGRESSION
    # With ten measures by step type, one of them is past two sigma in most builds: alone that is no news.
    elif significant or suspicious or (unusual and measure.step_type is None):
        status = Status.WARNING
    else:
        status = Status.PASS
    shown_limit = None if limit is None else sign * limit + 0.0
    return Comparison(measure, len(trials), abs(baseline), abs(candidate), p, alpha, shown_limit, status)
