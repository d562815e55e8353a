"""Lets pages from the allowed origins send from a browser."""

import re
from collections.abc import Sequence

from aiohttp import web

_PREFLIGHT_SECONDS = 7200


class Cors:
    """Answers browsers' CORS checks on the paths that take data. No page may read `/metrics`."""

    def __init__(self, origins: Sequence[str]) -> None:
        patterns = (re.escape(origin.strip().rstrip("/")).replace(r"\*", ".*") for origin in origins)
        self._allowed = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]

    def allows(self, request: web.Request) -> bool:
        origin = request.headers.get("Origin")
        if origin is None or not request.path.lstrip("/").startswith("v1/"):
            return False
        return any(pattern.fullmatch(origin) for pattern in self._allowed)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        if not self.allows(request):
            return
        headers = response.headers
        headers["Vary"] = "Origin"
        headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
        headers["Access-Control-Allow-Credentials"] = "true"  # sendBeacon always sends them.
        headers["Access-Control-Expose-Headers"] = "Retry-After"
        if is_preflight(request):
            headers["Access-Control-Allow-Methods"] = "POST"
            headers["Access-Control-Allow-Headers"] = request.headers.get(
                "Access-Control-Request-Headers", ""
            )
            headers["Access-Control-Max-Age"] = str(_PREFLIGHT_SECONDS)


def is_preflight(request: web.Request) -> bool:
    return request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers
