"""AgentEval's rule: a failing step is propagated from its worst failing parent, or else is a root cause.

Two kinds of failing step take no part in it and count as recovered: those that a retry or another tool
made up for, and those that are too slight to fail a run and that no serious failure follows from.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mode
from typing import NamedTuple

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.model.finding import SOUND, Finding, Impact
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import StepType, StepVerdict
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.settings import EvaluationSettings


class StepScore(NamedTuple):
    """A step's findings, weighed."""

    score: float | None
    type: StepType
    failure: Finding | None = None
    decisive: bool = False


class Blame(NamedTuple):
    verdict: StepVerdict
    source: Step | None = None
    root: Step | None = None


_BLAMELESS, _UNSEEN = Blame(StepVerdict.OK), Blame(StepVerdict.UNKNOWN)


def mark(
    step: Step, step_type: StepType, findings: Sequence[Finding], settings: EvaluationSettings
) -> StepScore:
    if not findings:
        return StepScore(SOUND if step.finished or step.hints.step_type else None, step_type)
    failures = [f for f in findings if f.score < settings.threshold(f.scored_as or step_type)]
    score = min(finding.score for finding in findings)
    if not failures:
        return StepScore(score, step_type)
    worst = min(failures, key=lambda finding: (finding.impact is Impact.STEP, finding.score))
    if step_type is StepType.TOOLSEL and worst.scored_as is StepType.PARAMGEN and not step.hints.step_type:
        step_type = StepType.PARAMGEN
    return StepScore(score, step_type, worst, worst.impact is not Impact.STEP)


def assign_blame(inspection: Inspection, marks: Mapping[Step, StepScore]) -> dict[Step, Blame]:
    graph = inspection.graph
    open_failures = {s for s in graph.steps if marks[s].failure and s.span_id not in inspection.mended}
    serious = {step for step in open_failures if marks[step].decisive}
    for step in reversed(graph.steps) if serious else ():
        if step in serious:
            serious.update(open_failures.intersection(_sources(graph, step, marks)))

    blame: dict[Step, Blame] = {}
    for step in graph.steps:
        if marks[step].failure is None:
            blame[step] = _UNSEEN if marks[step].score is None else _BLAMELESS
        elif step not in open_failures:
            blame[step] = Blame(StepVerdict.RECOVERED)
        elif step.span_id in inspection.unsettled:
            blame[step] = Blame(StepVerdict.UNKNOWN)
        elif sources := [parent for parent in _sources(graph, step, marks) if blame[parent].root]:
            source = min(sources, key=lambda parent: (marks[parent].score, parent.start_ns, parent.span_id))
            blame[step] = Blame(StepVerdict.PROPAGATED, source, blame[source].root)
        elif step in serious:
            blame[step] = Blame(StepVerdict.ROOT_CAUSE, root=step)
        else:
            blame[step] = Blame(StepVerdict.RECOVERED)
    return blame


def _sources(graph: StepGraph, step: Step, marks: Mapping[Step, StepScore]) -> Iterator[Step]:
    """A tool that did as it was asked passes, yet hands on the fault of the step that asked."""
    for parent in graph.parents(step):
        yield parent
        if parent.kind is Kind.TOOL and marks[parent].failure is None:
            yield from (asker for asker in graph.parents(parent) if asker.kind is Kind.MODEL)


def main_root_cause(blame: Mapping[Step, Blame]) -> Step | None:
    """The root cause that took most steps with it; of equals, the first."""
    roots = [found.root for found in blame.values() if found.root]
    return mode(roots) if roots else None
