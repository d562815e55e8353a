"""Why a request is refused, and the status that each protocol gives for it."""

from enum import StrEnum

import grpc

RETRY_AFTER_SECONDS = 1
"""Short, because the SDKs drop a batch rather than wait past their own deadline."""


class Reason(StrEnum):
    """Why a request is refused."""

    UNDECODABLE = "undecodable"
    TOO_LARGE = "too_large"
    UNSUPPORTED = "unsupported"
    UNAUTHENTICATED = "unauthenticated"
    LOOP = "loop"
    OVERLOADED = "overloaded"
    INCOMPLETE = "incomplete"


class RefusedError(Exception):
    """Raised for a request of which nothing was kept. The message is for the sender and quotes none of it."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


GRPC_CODES = {
    Reason.UNDECODABLE: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Reason.TOO_LARGE: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.UNSUPPORTED: grpc.StatusCode.UNIMPLEMENTED,
    Reason.OVERLOADED: grpc.StatusCode.UNAVAILABLE,
    Reason.LOOP: grpc.StatusCode.FAILED_PRECONDITION,
    Reason.INCOMPLETE: grpc.StatusCode.DEADLINE_EXCEEDED,
}
HTTP_STATUSES = {
    Reason.UNDECODABLE: 400,
    Reason.UNAUTHENTICATED: 401,
    Reason.TOO_LARGE: 413,
    Reason.UNSUPPORTED: 415,
    Reason.OVERLOADED: 503,  # Some SDKs drop a batch on 429.
    Reason.LOOP: 508,
    Reason.INCOMPLETE: 408,
}
