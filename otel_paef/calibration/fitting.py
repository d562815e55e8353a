"""Fits the step thresholds on one half of the labelled runs, and scores them on the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

from otel_paef.calibration.accuracy import Counts, Figure, Figures, compare, figures, kappa, kappa_gain, total
from otel_paef.calibration.labels import Label
from otel_paef.core import stages
from otel_paef.model.finding import Finding
from otel_paef.model.vocabulary import StepType

Thresholds = dict[StepType, float]

FEWEST_OF_EACH = 10
"""Failed runs, and passed ones, below which no thresholds are fitted."""
_CANDIDATES = (1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0)


@dataclass(frozen=True, slots=True)
class LabelledRun:
    label: Label
    inspection: stages.Inspection | None
    context: stages.Context
    judged: Sequence[Finding]

    def counts(self, thresholds: Thresholds, *, with_judge: bool = True) -> Counts:
        """Decides anew from the findings in hand, so the judge is not asked again."""
        if self.inspection is None:
            return compare(None, self.label)
        context = replace(self.context, settings=replace(self.context.settings, thresholds=thresholds))
        return compare(stages.decide(self.inspection, context, self.judged if with_judge else ()), self.label)


@dataclass(frozen=True, slots=True)
class Fit:
    fitted_on: int
    scored_on: int
    thresholds: Thresholds
    before: Figures
    """The held-out half, with the current thresholds."""
    after: Figures
    kappa_gain: Figure | None

    @property
    def recommended(self) -> bool:
        return self.kappa_gain is not None and self.kappa_gain.low > 0


def split(runs: Sequence[LabelledRun]) -> tuple[list[LabelledRun], list[LabelledRun]]:
    """Halves with the same share of failed runs, whatever the order of the files."""
    halves: tuple[list[LabelledRun], list[LabelledRun]] = [], []
    shuffled = sorted(runs, key=lambda run: blake2b(run.label.trace_id.encode()).digest())
    for outcome in (True, False, None):
        for index, run in enumerate(run for run in shuffled if run.label.failed is outcome):
            halves[index % 2].append(run)
    return halves


def fit(runs: Sequence[LabelledRun], current: Thresholds) -> Fit | None:
    """None with too few failed or passed runs. With failed ones alone, failing every step would win."""
    if any(sum(run.label.failed is outcome for run in runs) < FEWEST_OF_EACH for outcome in (True, False)):
        return None
    fitting, held_out = split(runs)
    thresholds = _search([run for run in fitting if run.label.failed is not None], current)
    before = [run.counts(current) for run in held_out]
    after = [run.counts(thresholds) for run in held_out]
    gain = kappa_gain(before, after) if thresholds != current else None
    return Fit(len(fitting), len(held_out), thresholds, figures(before), figures(after), gain)


def _search(runs: Sequence[LabelledRun], current: Thresholds) -> Thresholds:
    """Takes the one change that raises kappa most, until none does. Among equals, the smallest."""

    def merit(thresholds: Thresholds) -> float:
        return round(float(kappa(total([run.counts(thresholds) for run in runs])[:4])), 9)

    findings = [f for run in runs if run.inspection for f in (*run.inspection.findings, *run.judged)]
    scores = {finding.score for finding in findings}

    def moves(step_type: StepType, now: float) -> list[float]:
        """Thresholds with no score between them decide alike, so the nearest stands for them all."""
        nearest_first = sorted(_CANDIDATES, key=lambda value: abs(value - current[step_type]))
        distinct: dict[int, float] = {}
        for value in (now, *nearest_first):
            distinct.setdefault(sum(score < value for score in scores), value)
        return [value for value in distinct.values() if value != now]

    best, best_merit = current, merit(current)
    while True:
        options = [best | {t: value} for t in StepType for value in moves(t, best[t])]
        options.sort(key=lambda option: sum(abs(option[t] - current[t]) for t in StepType))
        merits = [merit(option) for option in options]
        if max(merits, default=best_merit) <= best_merit:
            return best
        best_merit = max(merits)
        best = options[merits.index(best_merit)]
