"""Evaluates the labelled traces once, and works out every figure from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from otel_paef.calibration.accuracy import Figure, Figures, figures, kappa_gain
from otel_paef.calibration.fitting import Fit, LabelledRun, Thresholds, fit
from otel_paef.common.errors import InputError
from otel_paef.common.text import counted
from otel_paef.config.loading import Settings
from otel_paef.judge.teaching import UNTAUGHT, Teaching
from otel_paef.judge.usage import Usage
from otel_paef.model.vocabulary import StepType
from otel_paef.offline.evaluator import Evaluated, FileEvaluator, Progress
from otel_paef.store.label import Label


@dataclass(frozen=True, slots=True)
class JudgeStudy:
    """What the judge adds to the rules, and what it cost."""

    figures: Figures
    """Of the rules and the judge together."""
    kappa_gain: Figure | None
    usage: Usage | None
    """None when its findings were kept from earlier."""


@dataclass(frozen=True, slots=True)
class Study:
    """All that `calibrate` reports."""

    labels: Sequence[Label]
    """Those whose trace was found."""
    thresholds: Thresholds
    rules: Figures
    judge: JudgeStudy | None
    fit: Fit | None
    warnings: Sequence[str]
    has_spans: bool = True
    """False for stored runs, on which no other thresholds can be tried."""

    def count(self, failed: bool | None) -> int:
        return sum(label.failed is failed for label in self.labels)


def study(
    paths: Sequence[Path],
    labels: Mapping[str, Label],
    settings: Settings,
    progress: Progress | None = None,
    teaching: Teaching = UNTAUGHT,
) -> Study:
    runs, mislabelled = [], []
    only = set(map(bytes.fromhex, labels))
    keeps = not settings.judge.enabled  # two judges' answers must not be taken for one's
    with FileEvaluator(
        paths,
        settings,
        only=only,
        annotated=False,
        keeps_judgements=keeps,
        teaching=teaching,
        progress=progress,
    ) as evaluator:
        for evaluated in evaluator:
            label = labels[evaluated.trace.trace_id.hex()]
            runs.append(LabelledRun(label, evaluated.inspection, evaluated.context, evaluated.judgement))
            if _names_no_step(label, evaluated):
                mislabelled.append(label.trace_id)
        warnings = [
            f"Part of the input could not be read: {problem}" for problem in evaluator.traces.problems[:3]
        ]
        warnings += evaluator.rules.warnings()
        unlabelled = len(evaluator.traces) - len(runs)
    if not runs:
        raise InputError("no trace in the files has a label: the trace ids do not match")

    found = {run.label.trace_id for run in runs}
    taught_by = {each.trace_id for its in teaching.values() for each in its.guidelines}
    stepless = [run.label.trace_id for run in runs if run.inspection is None]
    for trace_ids, what in (
        ([name for name in labels if name not in found], "not in the files, and left out"),
        (
            [name for name in stepless if name not in evaluator.errors],
            "without an agent step, so never flagged",
        ),
        (list(evaluator.errors), "on which evaluation raised an error, so never flagged"),
        (mislabelled, "whose root_cause_span_ids name no step's span, so no root cause can match"),
        (
            [name for name in sorted(found) if name in taught_by],
            "whose label taught the judge a guideline, so no fair test of it",
        ),
    ):
        if trace_ids:
            warnings.append(f"{counted(len(trace_ids), 'labelled trace')} {what} (first: {trace_ids[0]}).")
    if unlabelled:
        warnings.append(f"{counted(unlabelled, 'trace')} without a label, left out.")

    thresholds = Thresholds({each: settings.evaluation.threshold(each) for each in StepType}, settings.judge)
    alone = [run.counts(thresholds, with_judge=False) for run in runs]
    judge = None
    if evaluator.judge or any(run.judgement for run in runs):
        usage = evaluator.judge.usage if evaluator.judge else None
        together = [run.counts(thresholds) for run in runs]
        judge = JudgeStudy(figures(together), kappa_gain(alone, together), usage)
        if missed := usage.missed if usage else sum(not run.judgement for run in runs if run.inspection):
            warnings.append(
                f"The judge missed {counted(missed, 'run')}, so these figures understate its effect."
            )
    return Study(
        [run.label for run in runs], thresholds, figures(alone), judge, fit(runs, thresholds), warnings
    )


def _names_no_step(label: Label, evaluated: Evaluated) -> bool:
    evaluation = evaluated.result.evaluation
    if evaluation is None or not label.root_cause_span_ids:
        return False
    return label.root_cause_span_ids.isdisjoint(step.span_id for step in evaluation.steps)
