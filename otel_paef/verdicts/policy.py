"""The one table that decides what a failing finding means for its run."""

from enum import IntEnum, IntFlag, auto
from functools import cache
from typing import NamedTuple

from otel_paef.model.finding import Impact


class Circumstance(IntFlag):
    """What is known about a step, whatever is found there."""

    NONE = 0
    RECOVERED = auto()
    """A retry or another tool made up for its failure."""
    UNSETTLED = auto()
    """Spans that we have not seen might make up for it."""
    BACKGROUND = auto()
    """It is side work after the answer."""
    EARLIER_TURN = auto()
    """The user was answered, and went on."""
    DELEGATED = auto()
    """It is a sub-agent's, whose caller went on to answer."""
    ANSWERED = auto()
    """The tool gave an answer: a refusal, a report of faults or a partial result."""
    UNCLEAR = auto()
    """Whether its failure matters hangs on a fact that is unknown."""


class Ruling(IntEnum):
    """What a failing finding means for its run, from the gravest."""

    FAILS_RUN = auto()
    UNSETTLED = auto()
    UNKNOWN = auto()
    MINOR = auto()
    """It fails the run only as the cause of a finding that does."""
    RECOVERED = auto()


class PolicyRow(NamedTuple):
    """The ruling for findings of these impacts in this circumstance."""

    impacts: tuple[Impact, ...]
    circumstance: Circumstance
    ruling: Ruling


_ANY = tuple(Impact)
_PASSING = (Impact.TURN, Impact.ATTEMPT)

POLICY = (
    PolicyRow((Impact.ATTEMPT, Impact.STEP), Circumstance.RECOVERED, Ruling.RECOVERED),
    PolicyRow(_ANY, Circumstance.UNSETTLED, Ruling.UNSETTLED),
    PolicyRow((Impact.STEP,), Circumstance.NONE, Ruling.MINOR),
    PolicyRow(_PASSING, Circumstance.BACKGROUND, Ruling.MINOR),
    PolicyRow(_PASSING, Circumstance.EARLIER_TURN, Ruling.MINOR),
    PolicyRow(_PASSING, Circumstance.DELEGATED, Ruling.MINOR),
    PolicyRow((Impact.ATTEMPT,), Circumstance.UNCLEAR, Ruling.UNKNOWN),
    PolicyRow((Impact.ATTEMPT,), Circumstance.ANSWERED, Ruling.MINOR),
    PolicyRow(_ANY, Circumstance.NONE, Ruling.FAILS_RUN),
)
"""The first row that fits decides."""


@cache
def ruling(impact: Impact, circumstances: Circumstance) -> Ruling:
    return next(row.ruling for row in POLICY if impact in row.impacts and row.circumstance in circumstances)
