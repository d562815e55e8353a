"""What the judge's chance and its threshold make of the steps that it named."""

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.model.finding import DOUBTFUL, FAULTY, JUDGE, Finding, Impact
from otel_paef.model.judgement import Judgement
from otel_paef.model.vocabulary import Category


def judges_findings(judgement: Judgement | None, graph: StepGraph) -> list[Finding]:
    """The judge's findings, as its threshold leaves them.

    In a run that the judge fails, the first finding is its main one, and fails its step.
    The later steps that it named carried that fault on, and the earlier ones are only doubted. So are all
    those in a run that it passes, where they guide the choice of a suspect.
    """
    if judgement is None:
        return []
    findings = list(judgement.findings)
    if judgement.chance is None:
        return findings
    if not judgement.fails_run:
        return list(map(_doubted, findings))
    main, *rest = findings or [_without_a_step(judgement.chance, graph)]
    place = graph.position[graph.step(main.span_id)]

    def named(finding: Finding) -> Finding:
        return finding.named(judgement.problem) if judgement.problem else finding

    def other(finding: Finding) -> Finding:
        if graph.position[graph.step(finding.span_id)] < place:
            return _doubted(finding)
        return named(finding)._replace(rests_on=(main.span_id,))

    return [named(main)._replace(score=min(main.score, FAULTY)), *map(other, rest)]


def _without_a_step(chance: float, graph: StepGraph) -> Finding:
    last = graph.answer or graph.steps[-1]
    evidence = f"The judge put the chance that the run failed at {chance:.0%}, and named no step."
    category, step_type = Category.UNCLASSIFIED, graph.type_of(last)
    return Finding(last.span_id, JUDGE, FAULTY, category, evidence, "fails its task", scored_as=step_type)


def _doubted(finding: Finding) -> Finding:
    return finding._replace(score=max(finding.score, DOUBTFUL), impact=Impact.STEP)
