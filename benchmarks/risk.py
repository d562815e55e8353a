"""Scores the risk on tasks that it did not learn from, and the judge's budget when it follows that risk.

    python benchmarks/risk.py FOLDER [NAME...] [--shuffles N]

FOLDER holds NAME.otlp.jsonl.gz files. Beside each is NAME.labels.jsonl, in the format of `otel-paef learn`,
with a `task` that is equal for runs that are not independent. The labels stand in for the judge.
"""

import argparse
import json
import random
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from otel_paef.config.loading import Settings
from otel_paef.core import inspector
from otel_paef.judge.inquiry import inquiry_about
from otel_paef.judge.triage import UNKNOWN_RISK, Lottery, priority_of
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.risk.examples import Example
from otel_paef.risk.features import features_of
from otel_paef.risk.learning import learn
from otel_paef.risk.validation import accuracy

FOLDS = 5
FAILURE_RATE = 0.1
BUDGET = 0.2
HOURS, RUNS_PER_HOUR = 24, 1000
RUNS_PER_ROUND = RUNS_PER_HOUR // 6
"""The sidecar's queue shares a short budget out every ten minutes."""


class Run(NamedTuple):
    example: Example
    task: str
    tokens: int
    """Of its prompt for the judge."""
    features_ms: float
    risk: float | None = None


def read_runs(traces: Path, labels_path: Path) -> Iterator[Run]:
    labels = {each["trace_id"]: each for each in map(json.loads, labels_path.read_text().splitlines())}
    settings, seconds = Settings.model_construct(), []

    def timed_features(*arguments):
        start = time.process_time()
        features = features_of(*arguments)
        seconds.append(time.process_time() - start)
        return features

    evaluator = FileEvaluator([traces], settings, for_learning=True)
    with patch.object(inspector, "features_of", timed_features), evaluator:
        for evaluated in evaluator:
            label, run = labels[evaluated.trace.trace_id.hex()], evaluated.result.evaluation
            if run and label["failed"] is not None and (example := Example.of(run, label["failed"])):
                tokens = inquiry_about([evaluated.inspection.graph], settings.judge).prompt_tokens
                yield Run(example, label["task"], tokens, 1000 * seconds[-1])


def with_held_out_risks(runs: Sequence[Run]) -> Iterator[Run]:
    folds = [zlib.crc32(run.task.encode()) % FOLDS for run in runs]
    for fold in set(folds):
        model = learn([run.example for run, own in zip(runs, folds, strict=True) if own != fold])
        for run in (run for run, own in zip(runs, folds, strict=True) if own == fold):
            yield run._replace(risk=model.risk(run.example.agent, run.example.features))


def is_set_aside(task: str) -> bool:
    """The third of the tasks that chose neither the features nor their priors."""
    return zlib.crc32(f"hold{task}".encode()) % 3 == 0


def traffic_weights(runs: Sequence[Run]) -> np.ndarray:
    """Makes one run in ten a failure."""
    failed = np.array([run.example.failed for run in runs])
    return np.where(failed, FAILURE_RATE / failed.sum(), (1 - FAILURE_RATE) / (~failed).sum())


def ranking(runs: Sequence[Run]) -> tuple[float, float]:
    """The AUC, and the share of the failures in the riskiest fifth."""
    risks = np.array([UNKNOWN_RISK if run.risk is None else run.risk for run in runs])
    failed = np.array([run.example.failed for run in runs])
    found = accuracy(risks, failed, np.ones(len(runs)), np.arange(len(runs)))
    return found.auc, found.found_in_riskiest_fifth


def spend_budget(runs: Sequence[Run], by_risk: bool) -> tuple[float, float]:
    """The share of a day's failures that is judged, and the failure rate that the judged runs imply."""
    draws, weights = random.Random(0), traffic_weights(runs)
    allowance = BUDGET * RUNS_PER_ROUND * np.average([run.tokens for run in runs], weights=weights)
    day = draws.choices(runs, weights, k=HOURS * RUNS_PER_HOUR)
    judged, represents = [], []
    for first in range(0, len(day), RUNS_PER_ROUND):
        waiting = day[first : first + RUNS_PER_ROUND]
        ranked = [(priority_of(TraceVerdict.OK, run.risk if by_risk else None), run) for run in waiting]
        lottery = Lottery((priority, run.tokens) for priority, run in ranked)
        for priority, run in ranked:
            if draws.random() < (chance := lottery.chance(priority, allowance)):
                judged.append(run.example.failed)
                represents.append(1 / chance)
    return sum(judged) / sum(run.example.failed for run in day), np.average(judged, weights=represents)


def passes_by_luck(runs: Sequence[Run], seed: int) -> bool:
    """Whether any agent gets a risk from shuffled labels."""
    labels = random.Random(seed).sample([run.example.failed for run in runs], len(runs))
    model = learn([run.example._replace(failed=label) for run, label in zip(runs, labels, strict=True)])
    return any(not agent.withheld for agent in model.agents)


def figures(runs: Sequence[Run], shuffles: int) -> dict[str, float]:
    return {
        "has risk": fmean(run.risk is not None for run in runs),
        **dict(zip(("AUC", "fifth"), ranking(runs), strict=True)),
        "aside AUC": ranking([run for run in runs if is_set_aside(run.task)])[0],
        "in turn": spend_budget(runs, by_risk=False)[0],
        **dict(zip(("by risk", "rate"), spend_budget(runs, by_risk=True), strict=True)),
        "shuffled": fmean(passes_by_luck(runs, seed) for seed in range(shuffles)),
        "CPU ms": fmean(run.features_ms for run in runs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--shuffles", type=int, default=30)
    arguments = parser.parse_args()
    folder, rows = arguments.folder, {}
    for name in arguments.names or sorted(path.name.split(".")[0] for path in folder.glob("*.labels.jsonl")):
        runs = list(read_runs(folder / f"{name}.otlp.jsonl.gz", folder / f"{name}.labels.jsonl"))
        if len({run.example.failed for run in runs if is_set_aside(run.task)}) == 2:
            rows[name] = figures(list(with_held_out_risks(runs)), arguments.shuffles)
    columns = next(iter(rows.values()))
    rows["mean"] = {column: fmean(row[column] for row in rows.values()) for column in columns}
    print(" " * 16, *(f"{column:>10}" for column in columns))
    for name, row in rows.items():
        print(f"{name:16}", *(f"{value:10.3f}" for value in row.values()))


if __name__ == "__main__":
    main()
