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


def score_step(
    step: Step, findings: Sequence[Finding], inspection: Inspection, settings: EvaluationSettings
) -> StepScore:
    step_type = inspection.graph.type_of(step)
    if not findings:
        return StepScore(SOUND if step.finished or step.hints.step_type else None, step_type)
    failures = [f for f in findings if f.score < settings.threshold(f.scored_as or step_type)]
    score = min(finding.score for finding in findings)
    if not failures:
        return StepScore(score, step_type)
    worst = min(failures, key=lambda finding: (inspection.ruling(finding).value, finding.score))
    if step_type is StepType.TOOLSEL and worst.scored_as is StepType.PARAMGEN and not step.hints.step_type:
        step_type = StepType.PARAMGEN
    rests_on = tuple(span_id for finding in failures for span_id in finding.rests_on)
    return StepScore(score, step_type, worst, inspection.ruling(worst), rests_on)


def assign_blame(
    graph: StepGraph, scores: Mapping[Step, StepScore], origin: Step | None = None
) -> dict[Step, Blame]:
    """`origin` is where a judge that read the whole run says it went wrong.

    The judge saw the lesser faults before it, so it can follow only from one that fails the run by itself.
    """

    def sources(step: Step) -> list[Step]:
        found = _sources(graph, step, scores)
        return [other for other in found if step is not origin or scores[other].ruling is Ruling.FAILS_RUN]

    serious = {step for step in graph.steps if scores[step].ruling is Ruling.FAILS_RUN}
    for step in reversed(graph.steps) if serious else ():
        if step in serious:
            serious.update(s for s in sources(step) if scores[s].ruling in (Ruling.MINOR, Ruling.UNKNOWN))

    blame: dict[Step, Blame] = {}
    for step in graph.steps:
        ruling = scores[step].ruling
        if ruling is None:
            blame[step] = _UNKNOWN if scores[step].score is None else _BLAMELESS
        elif ruling in (Ruling.RECOVERED, Ruling.UNSETTLED):
            blame[step] = _RECOVERED if ruling is Ruling.RECOVERED else _UNKNOWN
        elif failing := [parent for parent in sources(step) if blame[parent].root]:
            source = min(failing, key=lambda parent: (scores[parent].score, parent.start_ns, parent.span_id))
            blame[step] = Blame(StepVerdict.PROPAGATED, source, blame[source].root)
        elif step in serious:
            blame[step] = Blame(StepVerdict.ROOT_CAUSE, root=step)
        else:
            blame[step] = _UNKNOWN if ruling is Ruling.UNKNOWN else _RECOVERED
    return blame


def _sources(graph: StepGraph, step: Step, scores: Mapping[Step, StepScore]) -> Iterator[Step]:
    """The steps whose fault this one can inherit."""
    for parent in graph.parents(step):
        yield parent
        # A tool that did as it was asked passes, yet hands on the fault of the step that asked.
        if parent.kind is Kind.TOOL and scores[parent].failure is None:
            yield from (asker for asker in graph.parents(parent) if asker.kind is Kind.MODEL)
    if step.hints.depends_on is None or step.earlier:
        earlier = (graph.step(span_id) for span_id in scores[step].rests_on if span_id in graph)
        yield from (other for other in earlier if graph.position[other] < graph.position[step])


def main_root_cause(blame: Mapping[Step, Blame]) -> Step | None:
    """The root cause that took most steps with it; of equals, the first."""
    roots = [found.root for found in blame.values() if found.root]
    return mode(roots) if roots else None
