"""Measures the whole-run judge on labelled runs, with a model that answers away from the labels.

    python benchmarks/judge_accuracy.py draw FOLDER WORK --split tuning|held-aside|all [--only SET...]
    python benchmarks/judge_accuracy.py score WORK REPLIES [--threshold 0.85] [--tokenizer FILE]

FOLDER holds NAME.otlp.jsonl.gz files with one trace a line, and NAME.labels.jsonl beside each, in the format
of `otel-paef calibrate` with a `task`. A third of the tasks are for tuning and the rest are held aside.
`draw` samples failed and good runs from each set into WORK, and writes the product's requests for them to
WORK/requests.jsonl, shuffled. Give the model that file and nothing else. `score` replays its replies, which
are lines of the OpenAI Batch API's output.
"""

import argparse
import gzip
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from zlib import crc32

import numpy as np
from scipy.stats import mannwhitneyu

from otel_paef.calibration.accuracy import AccuracyCounts, total
from otel_paef.calibration.fitting import LabelledRun, Thresholds
from otel_paef.calibration.labels import read_labels
from otel_paef.chat.completions import BYTES_PER_TOKEN
from otel_paef.config.loading import Settings
from otel_paef.judge.inquiry import inquiry_about
from otel_paef.judge.settings import JudgeSettings
from otel_paef.offline.evaluator import FileEvaluator

SEED = 0
SUFFIX = ".otlp.jsonl.gz"
FIGURES: dict[str, Callable[[AccuracyCounts], tuple[int, int]]] = {
    "caught": lambda sums: (sums.caught, sums.caught + sums.missed),
    "false alarms": lambda sums: (sums.false_alarms, sums.false_alarms + sums.rightly_quiet),
    "root cause": lambda sums: (sums.root_causes_named, sums.root_causes),
}


def sets_in(folder: Path) -> Iterator[tuple[str, Path, Path]]:
    for traces in sorted(folder.glob(f"*{SUFFIX}")):
        name = traces.name.removesuffix(SUFFIX)
        if (labels := folder / f"{name}.labels.jsonl").exists():
            yield name, traces, labels


def sample(labels: list[dict], split: str, failed: int, good: int) -> set[int]:
    """The line numbers of up to that many failed runs and good ones, over as many tasks as can be."""
    splits = ["held-aside" if crc32(str(label["task"]).encode()) % 3 else "tuning" for label in labels]
    lines = [n for n in range(len(labels)) if split in (splits[n], "all")]
    random.Random(SEED).shuffle(lines)
    chosen: set[int] = set()
    for outcome, most in ((True, failed), (False, good)):
        alike = [n for n in lines if labels[n]["failed"] is outcome]
        tasks = [labels[n]["task"] for n in alike]
        repeats = {n: tasks[:place].count(tasks[place]) for place, n in enumerate(alike)}
        chosen.update(sorted(alike, key=repeats.__getitem__)[:most])
    return chosen


def draw(arguments: argparse.Namespace) -> None:
    folder = arguments.work / "sets"
    folder.mkdir(parents=True)
    sizes = {name: list(map(int, counts)) for name, *counts in (each.split(":") for each in arguments.only)}
    for name, traces, labels_file in sets_in(arguments.folder):
        labels = [json.loads(line) for line in labels_file.read_bytes().splitlines()]
        chosen = sample(labels, arguments.split, *(sizes.get(name) or [arguments.each] * 2))
        if not chosen or (sizes and name not in sizes):
            continue
        with gzip.open(traces) as source, gzip.open(folder / traces.name, "wb", compresslevel=1) as target:
            target.writelines(line for number, line in enumerate(source) if number in chosen)
        (folder / labels_file.name).write_text("".join(json.dumps(labels[n]) + "\n" for n in sorted(chosen)))
        failed = sum(labels[n]["failed"] for n in chosen)
        print(f"{name:<20}{failed} failed, {len(chosen) - failed} good")

    requests = arguments.work / "requests.jsonl"
    settings = Settings(judge=JudgeSettings(model=arguments.model, requests_file=requests))
    with FileEvaluator([traces for _, traces, _ in sets_in(folder)], settings) as evaluator:
        runs = sum(1 for _ in evaluator)
    lines = sorted(requests.read_bytes().splitlines(keepends=True))  # by custom id, which is a hash
    requests.write_bytes(b"".join(lines))
    print(f"{len(lines)} requests for {runs} runs, {sum(map(len, lines)):,} bytes: {requests}")


def replay(traces: Path, labels_file: Path, judge: JudgeSettings) -> list[LabelledRun]:
    labels = read_labels(labels_file)
    with FileEvaluator([traces], Settings(judge=judge)) as evaluator:
        return [
            LabelledRun(labels[run.trace.trace_id.hex()], run.inspection, run.context, run.judgement)
            for run in evaluator
        ]


def mean_over_sets(shares: list[tuple[int, int]]) -> str:
    """The 95% interval is from a posterior for each set, with one made-up hit and one miss spread over them.

    A bootstrap would take a set without a false alarm for a certainty. The sets are taken as given.
    """
    shares = [share for share in shares if share[1]]
    if not shares:
        return "not measured"
    generator = np.random.default_rng(SEED)
    prior = 1 / len(shares)
    rates = [generator.beta(hits + prior, cases - hits + prior, 10_000) for hits, cases in shares]
    low, high = np.quantile(np.mean(rates, axis=0), [0.025, 0.975])
    mean = fmean(hits / cases for hits, cases in shares)
    return f"{mean:.3f} ({min(low, mean):.2f} to {max(high, mean):.2f})"


def means(counts: dict[str, AccuracyCounts]) -> str:
    """Sets with failed runs alone count for the root cause only, since no alarm there can be false."""
    mixed = [
        sums for sums in counts.values() if FIGURES["caught"](sums)[1] and FIGURES["false alarms"](sums)[1]
    ]
    among = {"caught": mixed, "false alarms": mixed, "root cause": list(counts.values())}
    return "".join(f"{mean_over_sets(list(map(FIGURES[name], among[name]))):<24}" for name in FIGURES)


def auc(runs: list[LabelledRun]) -> str:
    failed, good = (
        [run.judgement.chance for run in runs if run.judgement and run.label.failed is outcome]
        for outcome in (True, False)
    )
    return f"{mannwhitneyu(failed, good).statistic / len(failed) / len(good):.2f}" if failed and good else "-"


def request_tokens(runs: list[LabelledRun], judge: JudgeSettings, count: Callable[[str], int]) -> list[int]:
    questions = [inquiry_about([run.inspection.graph], judge).questions[0] for run in runs if run.inspection]
    return [count(each.instructions + each.record + json.dumps(each.schema())) for each in questions]


def token_counter(tokenizer_file: Path | None) -> Callable[[str], int]:
    if tokenizer_file is None:
        return lambda text: len(text.encode()) // BYTES_PER_TOKEN
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(tokenizer_file)).compile()
    return lambda text: len(tokenizer.encode(text).ids)


def without_rules(run: LabelledRun) -> LabelledRun:
    return replace(run, inspection=run.inspection and replace(run.inspection, findings=[]))


def score(arguments: argparse.Namespace) -> None:
    judge = JudgeSettings(model="replayed", replies_file=arguments.replies, threshold=arguments.threshold)
    sets = {name: replay(traces, labels, judge) for name, traces, labels in sets_in(arguments.work / "sets")}
    count = token_counter(arguments.tokenizer)

    def counts(
        threshold: float, with_judge: bool = True, with_rules: bool = True
    ) -> dict[str, AccuracyCounts]:
        thresholds = Thresholds({}, replace(judge, threshold=threshold))
        return {
            name: total(
                [
                    (run if with_rules else without_rules(run)).counts(thresholds, with_judge=with_judge)
                    for run in runs
                ]
            )
            for name, runs in sets.items()
        }

    print(f"Rules and judge, at a threshold of {judge.threshold:g}")
    titles = ("judged", *FIGURES, "judge's AUC", "request tokens: mean, most")
    print(f"{'':<20}" + "".join(f"{title:<14}" for title in titles))
    for name, sums in counts(judge.threshold).items():
        runs, tokens = sets[name], request_tokens(sets[name], judge, count) or [0]
        shares = [
            (sum(run.has_chance for run in runs), len(runs)),
            *(share(sums) for share in FIGURES.values()),
        ]
        cells = [*(f"{hits}/{cases}" if cases else "-" for hits, cases in shares), auc(runs)]
        print(
            f"{name:<20}"
            + "".join(f"{cell:<14}" for cell in cells)
            + f"{fmean(tokens):,.0f}, {max(tokens):,}"
        )
    if not arguments.tokenizer:
        print(f"Tokens are a high estimate, at {BYTES_PER_TOKEN} bytes each. --tokenizer counts them.")

    print(f"\n{'Means over sets':<20}" + "".join(f"{name:<24}" for name in FIGURES))
    print(f"{'rules and judge':<20}{means(counts(judge.threshold))}")
    print(f"{'rules alone':<20}{means(counts(judge.threshold, with_judge=False))}")
    print(f"{'judge alone':<20}{means(counts(judge.threshold, with_rules=False))}")
    for threshold in (0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9) if arguments.sweep else ():
        print(f"{f'both, at {threshold:g}':<20}{means(counts(threshold))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    drawing = commands.add_parser("draw")
    drawing.set_defaults(run=draw)
    drawing.add_argument("folder", type=Path)
    drawing.add_argument("work", type=Path, help="a new folder")
    drawing.add_argument("--split", choices=("tuning", "held-aside", "all"), required=True)
    drawing.add_argument("--each", type=int, default=10, help="failed runs, and good ones, from each set")
    drawing.add_argument("--only", nargs="+", default=[], metavar="SET[:FAILED:GOOD]")
    drawing.add_argument("--model", default="judge", help="the model that the requests name")
    scoring = commands.add_parser("score")
    scoring.set_defaults(run=score)
    scoring.add_argument("work", type=Path)
    scoring.add_argument("replies", type=Path)
    scoring.add_argument("--threshold", type=float, default=JudgeSettings().threshold)
    scoring.add_argument("--sweep", action="store_true", help="try other thresholds; for the tuning split")
    scoring.add_argument(
        "--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json to count tokens with"
    )
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
