"""What a rule or the judge says about one step."""

from enum import StrEnum
from typing import NamedTuple

from otel_paef.model.problem import NamedProblem
from otel_paef.model.vocabulary import Category, StepType

JUDGE = "judge"

# The scores that rules give. The first two fail under every default threshold, and the others under none.
BROKEN = 1.0
FAULTY = 2.0
DOUBTFUL = 3.0
ODD = 4.0
SOUND = 5.0


class Impact(StrEnum):
    """What a fault damages. `verdicts/policy.py` decides from it whether the run fails."""

    RUN = "run"
    """The whole run, as a wrong change does. Nothing later makes up for it."""
    TURN = "turn"
    """One turn's reply. The user, or the agent that delegated the work, may still get past it."""
    ATTEMPT = "attempt"
    """One call, which a retry or another tool can make up for."""
    STEP = "step"
    """Only its own step, unless a graver fault follows from it."""


class Finding(NamedTuple):
    """What a rule or the judge found at one step.

    No field but `reasoning` holds content. A rule makes findings through `rules.Problem`.
    """

    span_id: str
    rule: str
    score: float
    """From 1 to 5. A step takes the lowest score among its findings."""
    category: Category
    evidence: str
    """One plain sentence. It may name span ids, the application's tools and their arguments."""
    title: str = ""
    """A few words to follow an agent's name, such as "invents `order_id` for `track_order`".

    It has no span id or count, so it is equal for every occurrence of a fault.
    """
    tool: str = ""
    """The tool that it is about. Empty for none, and for a name that the model may have made up."""
    argument: str = ""
    """Likewise, the tool's argument."""
    rests_on: tuple[str, ...] = ()
    """Span ids of the earlier steps that show the fault. It follows from any of them that fails."""
    impact: Impact = Impact.RUN
    scored_as: StepType | None = None
    """Whose threshold applies, when not that of the step's own type."""
    reasoning: str | None = None
    """The start of a judge's own words, under `export_reasoning`. They are never stored."""
    code: str = ""
    """Which of its rule's problems it is. From the judge, the id of a named problem, or else empty."""
    remedy: str = ""
    """A named problem's."""

    def named(self, problem: NamedProblem) -> "Finding":
        return self._replace(code=problem.id, title=problem.title, remedy=problem.remedy)
