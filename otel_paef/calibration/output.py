"""A calibration, for a terminal and as JSON."""

from collections.abc import Iterator
from typing import Any

import yaml
from rich.console import Console
from rich.table import Table

from otel_paef.calibration.accuracy import Figure, Figures
from otel_paef.calibration.fitting import FEWEST_OF_EACH, Fit, Thresholds
from otel_paef.calibration.study import JudgeStudy, Study
from otel_paef.common.text import counted, printable
from otel_paef.judge.usage import RunStatus
from otel_paef.reports.terminal import print_indented

VERSION = 1

_TITLES = {
    "recall": "Recall",
    "false_alarms": "False alarms",
    "kappa": "Kappa",
    "root_cause": "Root cause",
    "suspect": "Suspect",
    "step_recall": "Step recall",
    "step_precision": "Step precision",
}


def as_json(study: Study) -> dict[str, Any]:
    judge, fit = study.judge, study.fit
    return {
        "version": VERSION,
        "runs": {"failed": study.count(True), "passed": study.count(False), "unknown": study.count(None)},
        **_thresholds_json(study.thresholds),
        "checks": _figures_json(study.rules),
        "with_judge": judge and _figures_json(judge.figures),
        "judge": judge
        and {"kappa_gain": _figure_json(judge.kappa_gain), **(judge.usage.as_json() if judge.usage else {})},
        "fit": fit
        and {
            "fitted_on": fit.fitted_on,
            "scored_on": fit.scored_on,
            **_thresholds_json(fit.thresholds),
            "held_out": {"current": _figures_json(fit.before), "fitted": _figures_json(fit.after)},
            "kappa_gain": _figure_json(fit.kappa_gain),
            "recommended": fit.recommended,
        },
        "warnings": list(study.warnings),
    }


def _thresholds_json(thresholds: Thresholds) -> dict[str, Any]:
    judge = thresholds.judge
    chances = {"threshold": judge.threshold, "agent_thresholds": judge.agent_thresholds}
    reads_runs = judge.enabled and not judge.grades_steps
    return {"thresholds": thresholds.steps, "judge_thresholds": chances if reads_runs else None}


def _figures_json(figures: Figures) -> dict[str, Any]:
    return {name: _figure_json(figure) for name, figure in figures.items()}


def _figure_json(figure: Figure | None) -> dict[str, float] | None:
    if figure is None:
        return None
    return {name: round(value, 4) for name, value in figure._asdict().items() if value is not None}


def print_study(console: Console, study: Study) -> None:
    outcomes = f"{study.count(True):,} failed, {study.count(False):,} passed"
    unknown = f", {study.count(None):,} unknown" if study.count(None) else ""
    console.print(f"{counted(len(study.labels), 'labelled run')}: {outcomes}{unknown}. Intervals are at 95%.")
    columns = {"Rules": study.rules} | ({"Rules and judge": study.judge.figures} if study.judge else {})
    _print_table(console, columns)
    if study.judge:
        _print_judge(console, study.judge)
    _print_fit(console, study, study.fit)
    for warning in study.warnings:
        console.print(f"Warning: {printable(warning)}", style="yellow")


def _print_table(console: Console, columns: dict[str, Figures]) -> None:
    table = Table("", *columns, box=None, pad_edge=False)
    for name, title in _TITLES.items():
        row = [figures[name] for figures in columns.values()]
        if any(row) or not name.startswith("step"):
            table.add_row(title, *map(_cell, row))
    console.print()
    print_indented(console, table)
    console.print()


def _cell(figure: Figure | None) -> str:
    if figure is None:
        return "not measured"
    cases = "" if figure.hits is None else f" {figure.hits}/{figure.cases}"
    return f"{figure.value:.2f} ({figure.low:.2f} to {figure.high:.2f}){cases}"


def _change(gain: Figure) -> str:
    reading = "a real gain" if gain.low > 0 else "a real loss" if gain.high < 0 else "which could be chance"
    return f"{gain.value:+.2f} ({gain.low:+.2f} to {gain.high:+.2f}), {reading}"


def _print_judge(console: Console, judge: JudgeStudy) -> None:
    if judge.usage is None:
        console.print("The judge's findings are those that were kept with the runs.")
        return
    console.print(judge.usage.summary())
    if judge.kappa_gain and (judged := judge.usage.runs[RunStatus.JUDGED]):
        price = f"{judge.usage.tokens.total() // judged:,} tokens a run"
        console.print(f"At {price}, it changes kappa by {_change(judge.kappa_gain)}.")
    console.print()


def _print_fit(console: Console, study: Study, fit: Fit | None) -> None:
    if not study.has_spans:
        console.print("These are the verdicts as they were stored. To fit thresholds, give the trace files.")
        return
    if fit is None:
        console.print(f"To fit thresholds, label at least {FEWEST_OF_EACH} failed and as many passed runs.")
        return
    if fit.kappa_gain is None:
        console.print(f"No other thresholds do better on the {fit.fitted_on:,} runs set aside for fitting.")
        return
    moves = printable(", ".join(_moves(study.thresholds, fit.thresholds)))
    console.print(f"Thresholds fitted on {fit.fitted_on:,} runs: {moves}. On the other {fit.scored_on:,}:")
    _print_table(console, {"Current thresholds": fit.before, "Fitted thresholds": fit.after})
    console.print(f"They change kappa by {_change(fit.kappa_gain)}.")
    if not fit.recommended:
        console.print("Keep the current thresholds.")
        return
    section: dict[str, Any] = {"judge": _thresholds_json(fit.thresholds)["judge_thresholds"]}
    if fit.thresholds.steps != study.thresholds.steps:
        section = {
            "evaluation": {"thresholds": {str(name): value for name, value in fit.thresholds.steps.items()}}
        }
    elif not section["judge"] or not fit.thresholds.judge.agent_thresholds:
        section = {"judge": {"threshold": fit.thresholds.judge.threshold}}
    console.print("To use them, put this in your settings file:\n")
    console.print(yaml.safe_dump(section, sort_keys=False), end="", soft_wrap=True)


def _moves(current: Thresholds, fitted: Thresholds) -> Iterator[str]:
    for name, value in fitted.steps.items():
        if value != current.steps[name]:
            yield f"{name} {current.steps[name]:g} to {value:g}"
    if fitted.judge.threshold != current.judge.threshold:
        yield f"the judge's {current.judge.threshold:g} to {fitted.judge.threshold:g}"
    for agent, value in fitted.judge.agent_thresholds.items():
        if value != current.judge.agent_thresholds.get(agent):
            yield f"{value:g} for {agent}"
