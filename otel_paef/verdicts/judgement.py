"""What the judge's chance and its threshold make of the steps that it named."""

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.model.finding import DOUBTFUL, FAULTY, JUDGE, Finding, Impact
from otel_paef.model.judgement import Judgement
from otel_paef.model.vocabulary import Category


def judges_findings(judgement: Judgement | None, graph: StepGraph) -> list[Finding]:
    """In a run that the judge fails, the first finding is its main one, and fails its step.

    Steps that it named before that one are only doubted. So are all those in a run that it passes, where
    they guide the choice of a suspect.
    """
    if judgement is None:
        return []
    findings = list(judgement.findings)
    if judgement.chance is None:
        return findings
    if not judgement.fails_run:
        return list(map(_doubted, findings))
    if findings:
        main, *rest = findings
        place = graph.position[graph.step(main.span_id)]
        rest = [_doubted(f) if graph.position[graph.step(f.span_id)] < place else f for f in rest]
        return [main._replace(score=min(main.score, FAULTY)), *rest]
    last = graph.answer or graph.steps[-1]
    evidence = f"The judge put the chance that the run failed at {judgement.chance:.0%}, and named no step."
    return [
        Finding(
            last.span_id,
            JUDGE,
            FAULTY,
            Category.UNCLASSIFIED,
            evidence,
            "fails its task",
            scored_as=graph.type_of(last),
        )
    ]


def _doubted(finding: Finding) -> Finding:
    return finding._replace(score=max(finding.score, DOUBTFUL), impact=Impact.STEP)
