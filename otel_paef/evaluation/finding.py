"""What a check or the judge says about one step."""

from dataclasses import dataclass

from otel_paef.vocabulary import Category, StepType

JUDGE = "judge"


@dataclass(frozen=True, slots=True)
class Finding:
    span_id: str
    check: str
    score: float
    """From 1 to 5. A step takes the lowest score among its findings."""
    category: Category
    evidence: str
    """One plain sentence. It may name span ids, known tools and schema fields, and quotes no content."""
    scored_as: StepType | None = None
    """Whose threshold applies, when not that of the step's own type."""
    decisive: bool = True
    """Whether a failure here that nothing mends is enough to fail the run."""
