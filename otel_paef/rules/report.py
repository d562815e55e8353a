"""Builds a check's finding."""

from otel_paef.model.finding import Finding, Impact
from otel_paef.model.vocabulary import Category, StepType


def report(
    span_id: str,
    rule: str,
    score: float,
    category: Category,
    evidence: str,
    scored_as: StepType | None = None,
    decisive: bool = True,
    cause: str | None = None,
) -> Finding:
    return Finding(
        span_id,
        rule,
        score,
        category,
        evidence,
        title=f"fails `{rule}`",
        rests_on=(cause,) if cause else (),
        impact=Impact.ATTEMPT if decisive else Impact.STEP,
        scored_as=scored_as,
    )
