"""What a backend's answer means for the data, whatever the protocol."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

SENDER_HEADER = "x-paef-sender"
"""Carries a random id of this process, by which it knows its own exports if they come back."""


class Disposition(Enum):
    """What becomes of a request after a backend's answer."""

    DELIVERED = auto()
    REFUSED = auto()
    """The backend blames the payload, which is believed only if it takes others."""
    UNSENDABLE = auto()
    """The payload cannot be put into the backend's encoding."""
    TOO_LARGE = auto()
    PERHAPS_TOO_LARGE = auto()
    """Or the backend is throttling: smaller requests are tried, and nothing is dropped."""
    RETRY = auto()
    """A passing fault, by OTLP's rules."""
    HOLD = auto()
    """A fault that someone must mend, such as an expired key. It says nothing about the payload."""
    NO_SUCH_SERVICE = auto()
    NO_ENDPOINT = auto()
    """The backend was given no address for this signal."""


class BackendReply(NamedTuple):
    """A backend's answer to one request."""

    disposition: Disposition
    status: str = ""
    """In our own words. A backend's message may echo a prompt or a key."""
    rejected: int = 0
    retry_after: float | None = None


class Transport(Protocol):
    """Sends OTLP requests to one endpoint."""

    async def send(self, request: bytes) -> BackendReply: ...

    async def close(self) -> None: ...


class NoTransport:
    """Stands in for a signal that a backend has no endpoint for."""

    async def send(self, request: bytes) -> BackendReply:
        return BackendReply(Disposition.NO_ENDPOINT)

    async def close(self) -> None:
        pass
