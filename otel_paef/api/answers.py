"""An answer of the API: an HTTP status and a JSON body."""

from typing import NamedTuple

import orjson


class Answer(NamedTuple):
    status: int
    body: bytes


class ApiError(Exception):
    """A request that is answered with `{"error": message}`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.answer = Answer(status, orjson.dumps({"error": message.encode(errors="replace").decode()}))
