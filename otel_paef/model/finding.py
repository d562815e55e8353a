"""What a check or the judge says about one step."""

from dataclasses import dataclass

from otel_paef.model.vocabulary import Category, StepType, ToolState

JUDGE = "judge"

# The scores that checks give. The first two fail under every default threshold, and the others under none.
BROKEN = 1.0
FAULTY = 2.0
DOUBTFUL = 3.0
ODD = 4.0
SOUND = 5.0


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
    cause: str | None = None
    """The span id of an earlier step that this fault follows from. It becomes an edge."""
    tool_state: ToolState | None = None
    """Corrects the tool's state, where only later steps show that its result fell short."""
    reasoning: str | None = None
    """A judge's own words. They may quote content, so they are never stored."""
