"""AgentEval's rule: a failing step is propagated from its worst failing parent, or else is a root cause.

A failing step that the policy lets pass takes no part in it, unless a failure of the run follows from it.

It departs from the paper twice. Only a failing parent can be the source, where the paper takes the lowest of
all. And a tool that did as it was asked hands on its asker's fault, so one wrong argument is one root cause.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mode
from typing import NamedTuple

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.model.finding import SOUND, Finding
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import StepType, StepVerdict
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.policy import Ruling
from otel_paef.verdicts.settings import EvaluationSettings


class StepScore(NamedTuple):
    """A step's findings, weighed."""

    score: float | None
    type: StepType
    failure: Finding | None = None
    """The gravest finding that is below its threshold."""
    ruling: Ruling | None = None
    rests_on: tuple[str, ...] = ()
    """What any of its failing findings rests on."""


class Blame(NamedTuple):
    """A step's verdict, with the step that its failure came from and the one at which it began."""

    verdict: StepVerdict
    source: Step | None = None
    root: Step | None = None


_BLAMELESS, _UNKNOWN, _RECOVERED = map(Blame, (StepVerdict.OK, StepVerdict.UNKNOWN, StepVerdict.RECOVERED))
_CAN_SPREAD = (Ruling.FAILS_RUN, Ruling.UNKNOWN, Ruling.MINOR)
_SOUND = {step_type: StepScore(SOUND, step_type) for step_type in StepType}
_UNSCORED = {step_type: StepScore(None, step_type) for step_type in StepType}


def score_steps(
    findings: Mapping[str, Sequence[Finding]], inspection: Inspection, settings: EvaluationSettings
) -> dict[Step, StepScore]:
    """Weighs each step's findings. `findings` are by span id. The steps keep the graph's order."""
    graph, scores = inspection.graph, {}
    for step in graph.steps:
        if step.span_id in findings:
            scores[step] = _weigh(step, findings[step.span_id], inspection, settings)
        else:
            scores[step] = (_SOUND if step.finished or step.hints.step_type else _UNSCORED)[graph.types[step]]
    return scores


def _weigh(
    step: Step, findings: Sequence[Finding], inspection: Inspection, settings: EvaluationSettings
) -> StepScore:
    step_type = inspection.graph.types[step]
    score, worst, gravest = findings[0].score, None, None
    rests_on: list[str] = []
    for finding in findings:
        score = min(score, finding.score)
        if finding.score < settings.threshold(finding.scored_as or step_type):
            rests_on += finding.rests_on
            gravity = inspection.ruling(finding), finding.score
            if gravest is None or gravity < gravest:
                worst, gravest = finding, gravity
    if worst is None:
        return StepScore(score, step_type)
    if step_type is StepType.TOOLSEL and worst.scored_as is StepType.PARAMGEN and not step.hints.step_type:
        step_type = StepType.PARAMGEN
    return StepScore(score, step_type, worst, inspection.ruling(worst), tuple(rests_on))


def assign_blame(
    graph: StepGraph, scores: Mapping[Step, StepScore], origin: Step | None = None
) -> dict[Step, Blame]:
    """Gives each step its verdict. `origin` is where a judge that read the whole run says it went wrong.

    The judge saw the lesser faults before it, so it can follow only from one that fails the run by itself.
    """
    blame, failing = {}, []
    for step, found in scores.items():
        if found.ruling is None:
            blame[step] = _UNKNOWN if found.score is None else _BLAMELESS
        else:
            blame[step] = _UNKNOWN if found.ruling in (Ruling.UNSETTLED, Ruling.UNKNOWN) else _RECOVERED
            if found.ruling in _CAN_SPREAD:
                failing.append(step)
    if failing and (serious := {step for step in failing if scores[step].ruling is Ruling.FAILS_RUN}):
        sources = {}
        for step in failing:
            rulings = (Ruling.FAILS_RUN,) if step is origin else _CAN_SPREAD
            sources[step] = [s for s in _sources(graph, step, scores) if scores[s].ruling in rulings]
        for step in reversed(failing):
            if step in serious:
                serious.update(sources[step])
        for step in failing:
            if parents := [parent for parent in sources[step] if blame[parent].root]:
                source = min(parents, key=lambda other: (scores[other].score, other.start_ns, other.span_id))
                blame[step] = Blame(StepVerdict.PROPAGATED, source, blame[source].root)
            elif step in serious:
                blame[step] = Blame(StepVerdict.ROOT_CAUSE, root=step)
    return blame


def _sources(graph: StepGraph, step: Step, scores: Mapping[Step, StepScore]) -> Iterator[Step]:
    """The steps whose fault this one can inherit."""
    for parent in graph.parents(step):
        yield parent
        # A tool that did as it was asked passes, yet hands on the fault of the step that asked.
        if parent.kind is Kind.TOOL and scores[parent].failure is None:
            yield from (asker for asker in graph.parents(parent) if asker.kind is Kind.MODEL)
    for span_id in scores[step].rests_on if step.hints.depends_on is None else ():
        if span_id in graph and graph.position[other := graph.step(span_id)] < graph.position[step]:
            yield other


def main_root_cause(blame: Mapping[Step, Blame]) -> Step | None:
    """The root cause that took most steps with it; of equals, the first."""
    roots = [found.root for found in blame.values() if found.root]
    return mode(roots) if roots else None
