"""What the judge's chance and its threshold make of the steps that it named."""

from dataclasses import replace

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.model.finding import DOUBTFUL, FAULTY, JUDGE, Finding, Impact
from otel_paef.model.judgement import Judgement
from otel_paef.model.step import Kind
from otel_paef.model.vocabulary import Category
from otel_paef.verdicts.inspection import Inspection


def judges_findings(judgement: Judgement | None, graph: StepGraph) -> list[Finding]:
    """In a run that the judge fails, the first finding is its main one, and fails its step.

    In a run that it passes, the steps that it named are only doubted: they guide the choice of a suspect.
    """
    if judgement is None:
        return []
    findings = list(judgement.findings)
    if judgement.chance is None:
        return findings
    if not judgement.fails_run:
        return [replace(found, score=max(found.score, DOUBTFUL), impact=Impact.STEP) for found in findings]
    if findings:
        return [replace(findings[0], score=min(findings[0].score, FAULTY)), *findings[1:]]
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


def with_judged_repairs(inspection: Inspection, judgement: Judgement | None) -> Inspection:
    """Rules are sure that a call failed, but only infer whether the agent made up for it.

    A judge that has read the whole run knows better. No graver finding is ever lifted.
    """
    if judgement is None or judgement.chance is None or judgement.fails_run:
        return inspection
    if judgement.chance < judgement.recovered_below and inspection.graph.complete:
        graph = inspection.graph
        findings = [
            replace(found, impact=Impact.STEP)
            if found.impact is Impact.ATTEMPT and graph.step(found.span_id).kind is Kind.TOOL
            else found
            for found in inspection.findings
        ]
        return replace(inspection, findings=findings)
    return inspection
