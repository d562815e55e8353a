"""Joins trace files with their labels, as examples for the risk model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.common.text import counted
from otel_paef.config.loading import Settings
from otel_paef.judge.settings import JudgeSettings
from otel_paef.offline.evaluator import FileEvaluator, Progress
from otel_paef.risk.examples import MAX_EXAMPLES, Example
from otel_paef.risk.model import AgentKey
from otel_paef.risk.settings import RiskSettings
from otel_paef.store.label import Label


def read_examples(
    paths: Sequence[Path], labels: Mapping[str, Label], settings: Settings, progress: Progress | None = None
) -> tuple[list[Example], list[str]]:
    """Returns the examples, and a warning for each kind of input that is left out. No judge is asked."""
    rules_only = settings.model_copy(update={"judge": JudgeSettings(), "risk": RiskSettings()})
    examples, found, unusable = [], set(), []
    labelled = set(map(bytes.fromhex, labels))
    with FileEvaluator(
        paths, rules_only, only=labelled, for_learning=True, annotated=False, progress=progress
    ) as evaluator:
        for evaluated in evaluator:
            trace_id, run = evaluated.trace.trace_id.hex(), evaluated.result.evaluation
            found.add(trace_id)
            if (failed := labels[trace_id].failed) is None:
                continue
            if run and (example := Example.of(run, failed)):
                examples.append(example)
            else:
                unusable.append(trace_id)
        warnings = [f"Skipped {problem}" for problem in evaluator.traces.problems[:3]]
        warnings += evaluator.rules.warnings()
    if not found:
        raise InputError("no trace in the files has a label: the trace ids do not match")

    for trace_ids, why in (
        ([trace_id for trace_id in labels if trace_id not in found], "not in the files"),
        (unusable, "without a whole agent run"),
    ):
        if trace_ids:
            warnings.append(
                f"Left out {counted(len(trace_ids), 'labelled trace')} {why} (first: {trace_ids[0]})."
            )
    if len(examples) > MAX_EXAMPLES:
        warnings.append(f"Learning from {MAX_EXAMPLES:,} runs: the latest of each agent.")
    return _latest_of_each_agent(examples), warnings


def _latest_of_each_agent(examples: Sequence[Example]) -> list[Example]:
    """At most `MAX_EXAMPLES` of those given, which are oldest first. A busy agent crowds out no other."""
    newer = Counter[AgentKey]()
    ranked = []
    for index in reversed(range(len(examples))):
        newer[examples[index].agent] += 1
        ranked.append((newer[examples[index].agent], index))
    return [examples[index] for index in sorted(index for _, index in sorted(ranked)[:MAX_EXAMPLES])]
