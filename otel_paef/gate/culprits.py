"""Which failure groups got worse, with runs that show it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_paef.gate.pairing import CaseRuns, failed
from otel_paef.gate.statistics import ROUNDING
from otel_paef.model.group import Group
from otel_paef.model.grouping import group_of
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepVerdict

SHOWN = 3
_BEST_SCORE = 5.0


class ExampleRun(NamedTuple):
    """A run, and the step in it, that shows a culprit."""

    case: str
    trace_id: str
    step: StepResult


@dataclass(slots=True)
class Culprit:
    """A failure group that got worse in the candidate."""

    group: Group
    root_cause: bool
    """Otherwise the step lost points in runs that did not fail from it."""
    baseline: float = 0.0
    """The share of runs that have it, each case weighing the same."""
    candidate: float = 0.0
    added_loss: float = 0.0
    examples: list[ExampleRun] = field(default_factory=list)


def culprits(cases: Sequence[CaseRuns]) -> list[Culprit]:
    found: dict[tuple[str, bool], Culprit] = {}
    examples = defaultdict(list)
    for case in cases:
        seen_before = set()
        for runs, is_candidate in ((case.baseline, False), (case.candidate, True)):
            weight = 1 / len(runs) / len(cases)
            for run in runs:
                for key, (group, step) in dict(_faults(run)).items():
                    culprit = found.setdefault(key, Culprit(group, root_cause=key[1]))
                    loss = weight * (_BEST_SCORE - (step.score or 1.0))
                    if is_candidate:
                        culprit.group = group
                        culprit.candidate += weight
                        culprit.added_loss += loss
                        examples[key].append((key in seen_before, ExampleRun(case.name, run.trace_id, step)))
                    else:
                        culprit.baseline += weight
                        culprit.added_loss -= loss
                        seen_before.add(key)
    for key, marked in examples.items():
        marked.sort(key=lambda example: example[0])  # cases in which the fault is new come first
        found[key].examples = list({example.case: example for _, example in marked}.values())[:SHOWN]

    roots = [c for c in found.values() if c.root_cause and c.candidate > c.baseline + ROUNDING]
    others = [c for c in found.values() if not c.root_cause and c.added_loss > ROUNDING]
    # A failed run outweighs the most that a step can lose in a run that passes.
    ranked = [((c.candidate - c.baseline) * _BEST_SCORE, c) for c in roots]
    ranked += [(c.added_loss, c) for c in others]
    ranked.sort(key=lambda entry: -entry[0])
    return [culprit for size, culprit in ranked[:SHOWN] if size >= ranked[0][0] / 4]


def _faults(run: Evaluation) -> Iterator[tuple[tuple[str, bool], tuple[Group, StepResult]]]:
    """A run's faults by group. The worst step comes last."""
    place = places(run)
    for step in sorted(run.steps, key=lambda step: -(step.score or _BEST_SCORE)):
        root_cause = step.verdict is StepVerdict.ROOT_CAUSE and failed(run)
        lost_points = step.score is not None and step.score < _BEST_SCORE
        if root_cause or (lost_points and step.verdict is not StepVerdict.PROPAGATED):
            finding = step.failure or min(step.findings, key=lambda found: found.score, default=None)
            group, unnamed = (group_of(s, place[step.span_id], step, finding) for s in (run.service, ""))
            # Two builds of one agent may run under different service names.
            yield (unnamed.id, root_cause), (group, step)
