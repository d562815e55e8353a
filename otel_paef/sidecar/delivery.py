"""What a backend's answer means for the data, whatever the protocol."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

SENDER_HEADER = "x-paef-sender"
"""Carries a random id of this process, by which it knows its own exports if they come back."""


class Disposition(Enum):
    DELIVERED = auto()
    REFUSED = auto()
    """The payload itself is at fault."""
    TOO_LARGE = auto()
    PERHAPS_TOO_LARGE = auto()
    """Or the backend is throttling: smaller requests are tried, and nothing is dropped."""
    RETRY = auto()
    """A passing fault, by OTLP's rules."""
    HOLD = auto()
    """A fault that someone must mend, such as an expired key. It says nothing about the payload."""
    NO_SUCH_SERVICE = auto()


class Reply(NamedTuple):
    verdict: Disposition
    status: str = ""
    """In our own words. A backend's message may echo a prompt or a key."""
    rejected: int = 0
    retry_after: float | None = None


class Transport(Protocol):
    async def send(self, request: bytes) -> Reply: ...

    async def close(self) -> None: ...
