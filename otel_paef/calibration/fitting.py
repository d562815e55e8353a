"""Fits the thresholds on one half of the labelled runs, and scores them on the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from statistics import median_high

from otel_paef.calibration.accuracy import (
    AccuracyCounts,
    Figure,
    Figures,
    compare,
    figures,
    kappa,
    kappa_gain,
    total,
)
from otel_paef.core import stages
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.judgement import Judgement
from otel_paef.model.vocabulary import StepType
from otel_paef.store.label import Label

FEWEST_OF_EACH = 10
"""Failed runs, and passed ones, below which no thresholds are fitted."""
_CANDIDATES = (1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0)
_CHANCES = tuple(percent / 100 for percent in range(5, 100, 5))


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The thresholds that can be fitted: one for each step type, and the judge's."""

    steps: dict[StepType, float]
    judge: JudgeSettings
    """Its `threshold` and `agent_thresholds` are what counts here."""


@dataclass(frozen=True, slots=True)
class LabelledRun:
    """A run and its label, kept so that it can be scored under other thresholds."""

    label: Label
    inspection: stages.Inspection | None
    context: stages.Context
    judgement: Judgement | None

    def counts(self, thresholds: Thresholds, *, with_judge: bool = True) -> AccuracyCounts:
        """The run's counts under these thresholds. It is decided anew, and the judge is not asked again."""
        if self.inspection is None:
            return compare(None, self.label)
        context = replace(self.context, settings=replace(self.context.settings, thresholds=thresholds.steps))
        graph, judgement = self.inspection.graph, self.judgement if with_judge else None
        if judgement:
            judgement = replace(
                judgement, threshold=thresholds.judge.threshold_for(graph.service, graph.agent)
            )
        return compare(stages.decide(self.inspection, context, judgement), self.label)

    @property
    def agent(self) -> str:
        """The name under which `agent_thresholds` would hold its threshold."""
        return (self.inspection.graph.agent or self.inspection.graph.service) if self.inspection else ""

    @property
    def has_chance(self) -> bool:
        return self.judgement is not None and self.judgement.chance is not None


@dataclass(frozen=True, slots=True)
class Fit:
    """Fitted thresholds, and how the held-out runs fare before and after."""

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
    """Fits the thresholds, and scores them on the held-out runs.

    None with too few failed or passed runs. With failed ones alone, failing every step would win.
    """
    if not _has_enough(runs, FEWEST_OF_EACH):
        return None
    fitting, held_out = split(runs)
    known = [run for run in fitting if run.label.failed is not None]
    thresholds = (_fit_chances if any(run.has_chance for run in known) else _fit_steps)(known, current)
    before = [run.counts(current) for run in held_out]
    after = [run.counts(thresholds) for run in held_out]
    gain = kappa_gain(before, after) if thresholds != current else None
    return Fit(len(fitting), len(held_out), thresholds, figures(before), figures(after), gain)


def _has_enough(runs: Sequence[LabelledRun], fewest: int) -> bool:
    return all(sum(run.label.failed is outcome for run in runs) >= fewest for outcome in (True, False))


def _merit(counts: Sequence[AccuracyCounts]) -> float:
    return round(float(kappa(total(counts)[:4])), 9)


def _fit_chances(runs: Sequence[LabelledRun], current: Thresholds) -> Thresholds:
    """Fits the judge's threshold for all agents, and then for each of several that has enough runs."""

    def best(among: Sequence[LabelledRun], now: float, judge_at: Callable[[float], JudgeSettings]) -> float:
        """The present value if none is better, and otherwise the middle one of the best."""
        options = {value: replace(current, judge=judge_at(value)) for value in (now, *_CHANCES)}
        merits = {value: _merit([run.counts(option) for run in among]) for value, option in options.items()}
        winners = [value for value, merit in merits.items() if merit == max(merits.values())]
        return now if now in winners else median_high(winners)

    shared = best(runs, current.judge.threshold, lambda value: replace(current.judge, threshold=value))
    judge = replace(current.judge, threshold=shared)
    own = dict(judge.agent_thresholds)
    for agent in sorted({run.agent for run in runs} - {""}):
        its_runs = [run for run in runs if run.agent == agent]
        if _has_enough(its_runs, FEWEST_OF_EACH // 2) and its_runs[0].inspection:
            now = judge.threshold_for(its_runs[0].inspection.graph.service, agent)
            fitted = best(its_runs, now, lambda value: replace(judge, threshold=value, agent_thresholds={}))
            own |= {agent: fitted} if fitted != now else {}
    return replace(current, judge=replace(judge, agent_thresholds=own))


def _fit_steps(runs: Sequence[LabelledRun], start: Thresholds) -> Thresholds:
    """Takes the one change that raises kappa most, until none does. Among equals, the smallest."""
    current = start.steps

    def merit(steps: dict[StepType, float]) -> float:
        return _merit([run.counts(replace(start, steps=steps)) for run in runs])

    scores = {finding.score for run in runs if run.inspection for finding in run.inspection.findings}
    scores.update(finding.score for run in runs if run.judgement for finding in run.judgement.findings)

    def moves(step_type: StepType, now: float) -> list[float]:
        """The changes of one threshold that are worth trying.

        Thresholds with no score between them decide alike, so the nearest stands for them all.
        """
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
            return replace(start, steps=best)
        best_merit = max(merits)
        best = options[merits.index(best_merit)]
