"""Labels and labelled runs from a sidecar's history, for `calibrate` and `learn`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from otel_paef.calibration.accuracy import compare, figures, kappa_gain
from otel_paef.calibration.fitting import Thresholds
from otel_paef.calibration.labels import read_labels
from otel_paef.calibration.study import JudgeStudy, Study
from otel_paef.common.errors import InputError
from otel_paef.common.text import counted
from otel_paef.config.loading import Settings
from otel_paef.model.digest import digest_of, fails_by_rule
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepType, TraceVerdict
from otel_paef.risk.examples import Example
from otel_paef.store import opening
from otel_paef.store.examples import stored_examples
from otel_paef.store.history import open_history
from otel_paef.store.label import Label
from otel_paef.store.run_queries import RunFilter


def labels_from(settings: Settings, path: Path | None, data_dir: Path | None) -> dict[str, Label]:
    """The file's labels, over the history's. The history is read if it was named, or if there is no file."""
    labels = read_labels(path) if path else {}
    if data_dir or not path:
        with open_history(settings.history_location) as history:
            labels = history.labels() | labels
    if not labels:
        raise InputError(
            "the history has no labels yet. Give runs one with `otel-paef label`, or give --labels"
        )
    return labels


def stored_study(settings: Settings, labels: Mapping[str, Label]) -> Study:
    """Scores the verdicts that the sidecar gave. Without the spans, no other thresholds can be tried."""
    runs, warnings = _labelled_runs(settings, labels)
    together = [compare(run, label) for run, label in runs]
    alone = [compare(_without_judge(run), label) for run, label in runs]
    judged = sum(digest_of(run).is_judged for run, _ in runs)
    if 0 < judged < len(runs):
        warnings.append(
            f"The judge read only {judged:,} of these runs, so the figures understate its effect."
        )
    thresholds = Thresholds({each: settings.evaluation.threshold(each) for each in StepType}, settings.judge)
    judge = JudgeStudy(figures(together), kappa_gain(alone, together), None) if judged else None
    return Study([label for _, label in runs], thresholds, figures(alone), judge, None, warnings, False)


def examples_in_history(settings: Settings, labels: Mapping[str, Label]) -> tuple[list[Example], list[str]]:
    """What `serve` learns from. With labels, just the stored runs that have one."""
    warnings: list[str] = []
    if labels:
        runs, warnings = _labelled_runs(settings, labels)
        known = (Example.of(run, label.failed) for run, label in runs if label.failed is not None)
        examples = list(filter(None, known))
    else:
        with opening.opened(settings.history_location) as db:
            examples = stored_examples(db)
    if not examples:
        raise InputError(
            "the history has no whole run with a label, an outcome or the judge's verdict. "
            "Runs count only if `serve` stored them with risk.learn on."
        )
    return examples, warnings


def _labelled_runs(
    settings: Settings, labels: Mapping[str, Label]
) -> tuple[list[tuple[Evaluation, Label]], list[str]]:
    """The stored run of each labelled trace. Of several, it is the one that failed."""
    runs, absent = [], []
    with open_history(settings.history_location) as history:
        for trace_id, label in labels.items():
            if stored := [each.evaluation for each in history.runs(RunFilter(trace_id=trace_id)).runs]:
                runs.append((max(stored, key=lambda run: run.verdict is TraceVerdict.FAILED), label))
            else:
                absent.append(trace_id)
    if not runs:
        raise InputError("no labelled trace is in the history: give the trace files, as FILE")
    left_out = f"{counted(len(absent), 'labelled trace')} not in the history, and left out"
    return runs, [f"{left_out} (first: {absent[0]})."] if absent else []


def _without_judge(run: Evaluation) -> Evaluation:
    """The run with only the failures that a rule found."""
    if not digest_of(run).is_judged:
        return run
    steps = tuple(filter(fails_by_rule, run.steps))
    if not steps:
        return replace(run, verdict=TraceVerdict.OK, steps=(), root_cause=None, suspect=None)
    blamed = [step.span_id for step in steps]
    return replace(run, steps=steps, root_cause=run.root_cause if run.root_cause in blamed else blamed[0])
