"""Scores evaluation against traces whose faults are known, and each check on its own.

    python benchmarks/accuracy.py FOLDER [--checks] [--tasks development|held-out]

FOLDER holds NAME.otlp.jsonl.gz files. Beside each is NAME.truth.jsonl (scripted runs, where every step and
edge is known) or NAME.labels.jsonl (real runs, in the format of `otel-paef calibrate`).
"""

import argparse
import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from otel_paef.config.loading import Settings
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepVerdict, TraceVerdict
from otel_paef.offline.evaluator import FileEvaluator

Label = dict[str, Any]
Observation = tuple[str, bool]

BLAMED = (StepVerdict.ROOT_CAUSE, StepVerdict.PROPAGATED)
NEEDS_A_JUDGE = "wrong_value_chosen"


class Rates:
    def __init__(self) -> None:
        self.counts: Counter[Observation] = Counter()

    def __getitem__(self, figure: str) -> float:
        return self.counts[figure, True] / self.cases(figure)

    def cases(self, figure: str) -> int:
        return self.counts[figure, True] + self.counts[figure, False]

    def __str__(self) -> str:
        figures = sorted({figure for figure, _ in self.counts})
        return "".join(f"  {f:<44}{self[f]:.2f}  {self.counts[f, True]}/{self.cases(f)}\n" for f in figures)


def outcome(evaluation: Evaluation, label: Label) -> Iterator[Observation]:
    if label["failed"] is not None:
        yield "recall" if label["failed"] else "false alarms", evaluation.verdict is TraceVerdict.FAILED


def against_script(evaluation: Evaluation, truth: Label) -> Iterator[Observation]:
    name_of = {
        i: step["span_id"]
        for step in truth["steps"]
        for i in [step["span_id"], *step.get("alt_span_ids", ())]
    }
    found = {name_of.get(step.span_id): step for step in evaluation.steps}
    yield from (("phantom steps", step.span_id not in name_of) for step in evaluation.steps)
    for expected in truth["steps"]:
        step = found.get(expected["span_id"])
        if expected.get("control"):
            continue
        yield "step type", step is not None and step.type in expected["types"]
        state = expected.get("tool_state")
        if state == "failed" or (state and truth["content"]):
            yield "tool state", step is not None and step.tool_state == state
        if expected.get("needs") is not None:
            sources = {name_of.get(edge.source) for edge in step.depends_on} if step else set()
            yield from (("edge recall", need in sources) for need in expected["needs"])
            yield from (("edge precision", source in expected["needs"]) for source in sources)
    for name in {name_of[span_id] for span_id in truth["clean_span_ids"] if span_id in name_of}:
        yield "clean steps blamed", name in found and found[name].verdict in BLAMED
    if truth["scenario"] != NEEDS_A_JUDGE:
        yield from outcome(evaluation, truth)
        roots = truth["root_cause_span_ids"]
        if truth["failed"] and roots:
            yield "root cause", evaluation.root_cause in roots
        for name in truth["propagated_span_ids"]:
            yield "propagation", name in found and found[name].root in roots


def against_labels(evaluation: Evaluation, label: Label) -> Iterator[Observation]:
    yield from outcome(evaluation, label)
    if label["root_cause_span_ids"]:
        yield "suspect", evaluation.suspect in label["root_cause_span_ids"]
        yield "last step, for comparison", evaluation.steps[-1].span_id in label["root_cause_span_ids"]
    if label["steps_fully_labelled"]:
        groups = label["failed_span_groups"]
        marked = {step.span_id for step in evaluation.steps if step.category}
        yield from (("step recall", not marked.isdisjoint(group)) for group in groups)
        yield from (("step precision", any(span_id in group for group in groups)) for span_id in marked)


def check_by_check(evaluation: Evaluation, label: Label) -> Iterator[Observation]:
    if label["failed"] is not None:
        blaming = {step.failure.rule for step in evaluation.steps if step.failure and step.verdict in BLAMED}
        yield from ((f"{check}: run had failed", label["failed"]) for check in blaming)
    if label["steps_fully_labelled"]:
        faulty = {span_id for group in label["failed_span_groups"] for span_id in group}
        for step in evaluation.steps:
            yield from ((f"{check}: step was faulty", step.span_id in faulty) for check in step.checks)


def add_tasks_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tasks",
        choices=("all", "development", "held-out"),
        default="all",
        help="of real runs, a third of the tasks is held out, by a hash of their names",
    )


def is_chosen(label: Label, tasks: str) -> bool:
    if tasks == "all" or "steps" in label:
        return True
    task = str(label.get("task") or label["trace_id"])
    return (hashlib.sha256(task.encode()).digest()[0] % 3 == 0) == (tasks == "held-out")


def read_labels(traces: Path) -> dict[str, Label]:
    name = traces.name.removesuffix(".otlp.jsonl.gz")
    (labels_file,) = (
        path for kind in ("truth", "labels") for path in traces.parent.glob(f"{name}.{kind}.jsonl")
    )
    return {label["trace_id"]: label for label in map(json.loads, labels_file.read_bytes().splitlines())}


def labelled_runs(traces: Path, tasks: str = "all") -> Iterator[tuple[Evaluation, Label]]:
    labels = {trace_id: label for trace_id, label in read_labels(traces).items() if is_chosen(label, tasks)}
    with FileEvaluator([traces], Settings()) as evaluator:
        evaluations = {run.trace.trace_id.hex(): run.result.evaluation for run in evaluator}
    for trace_id, label in labels.items():
        evaluation = evaluations[trace_id]
        assert evaluation, f"{trace_id} was not evaluated: {evaluator.errors.get(trace_id, 'it has no step')}"
        yield evaluation, label


def score(traces: Path, checks: Rates | None = None, tasks: str = "all") -> Rates:
    rates = Rates()
    for evaluation, label in labelled_runs(traces, tasks):
        is_scripted = "steps" in label
        rates.counts.update((against_script if is_scripted else against_labels)(evaluation, label))
        if checks and not is_scripted:
            checks.counts.update(check_by_check(evaluation, label))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", action="store_true", help="also give each check's precision")
    add_tasks_option(parser)
    arguments = parser.parse_args()
    total, checks = Rates(), Rates()
    for traces in sorted(arguments.folder.glob("*.otlp.jsonl.gz")):
        rates = score(traces, checks, arguments.tasks)
        total.counts += rates.counts
        print(f"{traces.name}\n{rates}")
    print(f"all files\n{total}")
    if arguments.checks:
        print(f"each check\n{checks}")


if __name__ == "__main__":
    main()
