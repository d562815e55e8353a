"""An answer that may be unknown."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NoReturn


class Source(StrEnum):
    """Where a fact comes from, strongest first."""

    DECLARED = "declared"
    STRUCTURE = "structure"
    WORDING = "wording"


@dataclass(frozen=True, slots=True)
class Fact:
    """Yes, no or unknown. Unknown is never evidence against the agent, and never an excuse."""

    value: bool | None = None
    source: Source | None = None
    yes: bool = field(init=False, repr=False)
    no: bool = field(init=False, repr=False)
    unknown: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # Fields and not properties, since a few shared facts are asked very often.
        for name, value in (("yes", True), ("no", False), ("unknown", None)):
            object.__setattr__(self, name, self.value is value)

    def __bool__(self) -> NoReturn:
        raise TypeError("a fact may be unknown: test its .yes, .no or .unknown")


UNKNOWN = Fact()
SAYS_YES, SAYS_NO = Fact(True, Source.WORDING), Fact(False, Source.WORDING)
"""What the wording of a text shows."""
