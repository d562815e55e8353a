"""What one new step of a case comes to."""

from enum import StrEnum
from typing import NamedTuple


class TrialResult(StrEnum):
    """What a new step comes to, from the gravest."""

    FAILS = "fails"
    UNDECIDED = "undecided"
    PASSES = "passes"


class TrialOutcome(NamedTuple):
    result: TrialResult
    reason: str
    """One sentence, which quotes no content."""
    reasoning: str = ""
    """A judge's own words, which may."""


SAME_AS_GOOD_RUN = TrialOutcome(TrialResult.PASSES, "It does what the good run did.")
