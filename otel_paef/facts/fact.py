"""An answer that may be unknown."""

from dataclasses import dataclass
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

    @property
    def yes(self) -> bool:
        return self.value is True

    @property
    def no(self) -> bool:
        return self.value is False

    @property
    def unknown(self) -> bool:
        return self.value is None

    def __bool__(self) -> NoReturn:
        raise TypeError("a fact may be unknown: test its .yes, .no or .unknown")


UNKNOWN = Fact()
