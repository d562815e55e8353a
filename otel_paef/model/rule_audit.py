"""How the user's own rules fared on a run. It holds no content."""

from enum import StrEnum
from typing import NamedTuple


class RuleOutcome(StrEnum):
    """How one rule's pass over a run ended."""

    QUIET = "quiet"
    FIRED = "fired"
    UNDECIDED = "undecided"
    """Something that it needs is missing: not recorded, or misspelt in the rule."""
    RAISED = "raised"
    SLOW = "slow"


class RuleResult(NamedTuple):
    """One rule's outcome on one run."""

    rule: str
    outcome: RuleOutcome
    reason: str = ""
    """Why it was undecided or gave up, in words that follow a colon."""


class RuleAudit(NamedTuple):
    """The outcomes of the user's rules on one run."""

    results: tuple[RuleResult, ...]
    tools: frozenset[str]
    """The application's tools that this run called or had on offer."""

    @property
    def errors(self) -> list[str]:
        """The rules that gave no finding because they raised or were too slow."""
        return [each.rule for each in self.results if each.outcome in (RuleOutcome.RAISED, RuleOutcome.SLOW)]
