"""Who may use the API: whoever has the token, or else programs on this machine. Never another site's page."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from otel_paef.api.answers import Answer, ApiError
from otel_paef.common.bearer import has_bearer_token
from otel_paef.common.hosts import is_loopback

_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")
_SET_A_TOKEN = "set api.token (PAEF_API_TOKEN), and send it as a bearer token"
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
PRIVATE_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class AccessGuard:
    """Refuses the requests that may not use the API.

    `local` says that the server listens on loopback alone, and that being there is credential enough.
    That never holds for content, which without `token` opens only to `link_token`.
    """

    def __init__(self, token: str | None, *, local: bool, link_token: str | None = None) -> None:
        self._token = token.strip().encode(errors="replace") if token else None
        self._content_token = self._token or (link_token.encode() if link_token else None)
        self._local = local

    def check(self, request: web.Request) -> None:
        """Raises `ApiError` unless the request is allowed."""
        if _is_from_another_site(request):
            raise ApiError(403, "the API is closed to other sites' pages")
        if self._token:
            if not has_bearer_token(request.headers.get("Authorization", ""), self._token):
                raise ApiError(401, "the bearer token is missing, or is not api.token")
        elif not self._local:
            cause = "this server listens beyond loopback, or asks senders for credentials"
            raise ApiError(403, f"the API is off, since {cause}: {_SET_A_TOKEN}")
        # A site can point its own name at 127.0.0.1, and a proxy makes every caller look local.
        elif not _names_loopback(request) or any(name in request.headers for name in _PROXY_HEADERS):
            raise ApiError(403, f"to reach the API by another name or through a proxy, {_SET_A_TOKEN}")

    def check_for_content(self, request: web.Request) -> None:
        """Raises `ApiError` unless a request that has passed `check` may also read what was said."""
        if not self._content_token:
            cause = "content is kept by `serve --keep-content 7d`, and needs a token even on loopback"
            raise ApiError(403, f"{cause}: open the link that `otel-paef ui` then prints, or {_SET_A_TOKEN}")
        if not has_bearer_token(request.headers.get("Authorization", ""), self._content_token):
            raise ApiError(401, "content needs the token in the link that `otel-paef ui` printed")

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Checks each request, and answers an `ApiError` in JSON."""
        try:
            self.check(request)
            response = await handler(request)
        except ApiError as error:
            response = json_response(error.answer)
        response.headers.update(PRIVATE_HEADERS)
        return response


def json_response(answer: Answer) -> web.Response:
    headers = _ERROR_HEADERS.get(answer.status)
    return web.Response(
        status=answer.status, body=answer.body, content_type="application/json", headers=headers
    )


def _names_loopback(request: web.Request) -> bool:
    host = _HOST.fullmatch(request.headers.get("Host", "").lower())
    return host is not None and is_loopback(host["ipv6"] or host["name"])


def _is_from_another_site(request: web.Request) -> bool:
    """Whether a page of another site sent the request.

    Another port of this machine is another site. Following a link is allowed: its page reads nothing.
    """
    headers = request.headers
    if "Origin" in headers:
        return headers["Origin"].lower().partition("://")[2] != headers.get("Host", "none").lower()
    follows_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    return headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not follows_link
