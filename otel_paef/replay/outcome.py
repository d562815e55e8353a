"""What one new step of a case comes to."""

from enum import StrEnum
from typing import NamedTuple


class Result(StrEnum):
    """What a new step comes to, from the gravest."""

    FAILS = "fails"
    UNDECIDED = "undecided"
    PASSES = "passes"


class Outcome(NamedTuple):
    result: Result
    reason: str
    """One sentence, which quotes no content."""
    reasoning: str = ""
    """A judge's own words, which may."""


SAME_AS_GOOD_RUN = Outcome(Result.PASSES, "It does what the good run did.")
