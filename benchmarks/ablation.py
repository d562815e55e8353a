"""Removes each rule and each entry of the lexicons in turn, and shows which verdicts change.

    python -m benchmarks.ablation FOLDER... [--tasks development|held-out]

A FOLDER is as for `benchmarks/accuracy.py`, or has an `expected.jsonl` whose lines give a `case` (a trace
file without its `.otlp.jsonl.gz`) and its acceptable `verdict`s. The runs in `tests/verdicts/kinds.yaml`
always take part. For each set, `+3/-1` means that a part makes three runs right and one wrong.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.accuracy import add_tasks_option, is_chosen, read_labels
from otel_paef.common.lexicon import LexiconEntry
from otel_paef.config.loading import Settings
from otel_paef.core import stages
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.lexicon import WORDING
from otel_paef.model.results import Evaluation
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.testing.spans import TRACE_ID
from otel_paef.verdicts.settings import EvaluationSettings
from tests.support.scenarios import play
from tests.verdicts.test_kinds import KINDS

ENTRIES = {f"wording.{k}": v for k, v in WORDING.items()} | {f"text.{k}": v for k, v in TEXTS.items()}
WORST_FIRST = ("failed", "recovered", "unknown", "ok")
CACHES = {
    value
    for name, module in sys.modules.items()
    if name.startswith(("otel_paef.dialects", "otel_paef.facts", "otel_paef.rules"))
    for value in vars(module).values()
    if hasattr(value, "cache_clear")
}
"""They may hold what was read while an entry was switched the other way."""


class Sample(NamedTuple):
    set: str
    traces: Sequence[stages.Trace]
    is_right: Callable[[list[Evaluation]], bool]


class Switch:
    """Notes whether an entry matched, and can make it match nothing."""

    def __init__(self, entry: LexiconEntry) -> None:
        self.is_on, self.matched = True, False
        for method, nothing in (("occurs_in", False), ("match", None)):  # the others ask `occurs_in` first
            setattr(entry, method, partial(self._call, getattr(entry, method), nothing))

    def _call(self, method: Callable[[str], Any], nothing: Any, text: str) -> Any:
        result = method(text) if self.is_on else nothing
        self.matched |= bool(result)
        return result


def traces_in(traces: Path) -> list[stages.Trace]:
    with FileEvaluator([traces], Settings()) as runs:
        return [stages.Trace(trace.trace_id, trace.spans, trace.logs) for trace in runs.traces]


def agrees_with_label(label: dict[str, Any], runs: list[Evaluation]) -> bool:
    if "steps" in label and label["failed"] and label["root_cause_span_ids"]:
        return any(run.root_cause in label["root_cause_span_ids"] for run in runs)
    return any(run.verdict == "failed" for run in runs) == label["failed"]


def has_verdict(acceptable: Sequence[str], runs: list[Evaluation]) -> bool:
    return min((run.verdict for run in runs), key=WORST_FIRST.index, default=None) in acceptable


def samples(folders: Sequence[Path], tasks: str) -> Iterator[Sample]:
    for group, acceptable in (("failed", ["failed"]), ("fine", ["ok", "recovered", "unknown"])):
        for scenario in KINDS[group].values():
            trace = stages.Trace(TRACE_ID, [span.record() for span in play(scenario).spans])
            yield Sample("kinds", [trace], partial(has_verdict, acceptable))
    for folder in folders:
        if (listed := folder / "expected.jsonl").exists():
            for case in map(json.loads, listed.read_bytes().splitlines()):
                its = traces_in(folder / f"{case['case']}.otlp.jsonl.gz")
                yield Sample(folder.name, its, partial(has_verdict, case["verdict"]))
        for traces in sorted(folder.glob("*.otlp.jsonl.gz")):
            labels = read_labels(traces)
            for trace in traces_in(traces):
                label = labels.get(trace.trace_id.hex())
                if label and label["failed"] is not None and is_chosen(label, tasks):
                    name = folder.name if "steps" in label else traces.name.partition(".")[0]
                    yield Sample(name, [trace], partial(agrees_with_label, label))


def evaluate(sample: Sample, disabled: tuple[str, ...] = ()) -> list[Evaluation]:
    for cache in CACHES:
        cache.cache_clear()
    context = stages.Context(EvaluationSettings(disabled_checks=disabled), b"key")
    inspections = (stages.inspect(trace, context) for trace in sample.traces)
    return [stages.decide(inspection, context) for inspection in inspections if inspection]


def ablations(sample: Sample, switches: dict[str, Switch]) -> Iterator[tuple[str, bool]]:
    """Each part whose removal changes this sample's result, and whether it is right with that part."""
    for switch in switches.values():
        switch.matched = False
    runs = evaluate(sample)
    is_right = sample.is_right(runs)
    for name in [name for name, switch in switches.items() if switch.matched]:
        switches[name].is_on = False
        if sample.is_right(evaluate(sample)) != is_right:
            yield name, is_right
        switches[name].is_on = True
    for name in {check for run in runs for step in run.steps if step.category for check in step.checks}:
        if sample.is_right(evaluate(sample, (name,))) != is_right:
            yield f"rule.{name}", is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*")
    add_tasks_option(parser)
    arguments = parser.parse_args()
    switches = {name: Switch(entry) for name, entry in ENTRIES.items()}
    effects: dict[str, dict[str, Counter[bool]]] = defaultdict(lambda: defaultdict(Counter))
    for sample in samples(arguments.folders, arguments.tasks):
        for name, helps in ablations(sample, switches):
            effects[name][sample.set][helps] += 1
    for name in (*(f"rule.{rule.name}" for rule in BUILT_IN_RULES), *ENTRIES):
        changes = (f"{where} +{counts[True]}/-{counts[False]}" for where, counts in effects[name].items())
        print(f"{name:<32}{', '.join(changes) or 'no change'}")


if __name__ == "__main__":
    main()
