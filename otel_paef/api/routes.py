"""The JSON API as an aiohttp application. A server mounts it: `app.add_subapp(PREFIX, api_app(...))`."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from otel_paef.api.answers import ApiError
from otel_paef.api.guard import AccessGuard, json_response
from otel_paef.api.process import QueryProcess
from otel_paef.config.loading import Settings

PREFIX = "/api"
ROUTES = {
    ("GET", "/v1/totals"): "totals",
    ("GET", "/v1/groups"): "groups",
    ("GET", "/v1/groups/{group}"): "group",
    ("GET", "/v1/cohorts"): "cohorts",
    ("GET", "/v1/runs"): "runs",
    ("GET", "/v1/riskiest"): "riskiest",
    ("GET", "/v1/traces/{trace_id}"): "trace",
    ("GET", "/v1/traces/{trace_id}/content"): "content.content",
    ("GET", "/v1/alerts"): "alerts",
    ("GET", "/v1/report"): "report",
    ("PUT", "/v1/traces/{trace_id}/label"): "label",
    ("DELETE", "/v1/traces/{trace_id}/label"): "unlabel",
    ("PUT", "/v1/groups/{group}/mute"): "mute",
    ("DELETE", "/v1/groups/{group}/mute"): "unmute",
    ("PUT", "/v1/groups/{group}/fixed"): "mark_fixed",
    ("DELETE", "/v1/groups/{group}/fixed"): "unmark_fixed",
    ("GET", "/v1/groups/{group}/brief"): "brief",
    ("GET", "/v1/groups/{group}/brief/content"): "content.brief",
    ("GET", "/v1/groups/{group}/cases"): "content.cases",
    ("POST", "/v1/groups/{group}/rename"): "rename",
    ("POST", "/v1/groups/{group}/merge"): "merge",
    ("GET", "/v1/guidelines"): "guidelines.listed",
    ("POST", "/v1/guidelines"): "guidelines.add",
    ("PUT", "/v1/guidelines/{guideline}"): "guidelines.reword",
    ("DELETE", "/v1/guidelines/{guideline}"): "guidelines.remove",
}
"""Each route's method of `Queries`, or of the kind of them before the dot. `content` always needs a token."""
_MAX_BODY_BYTES = 32 << 10
_BODY_SECONDS = 10


def api_app(
    settings: Settings, guard: AccessGuard, routes: Mapping[tuple[str, str], str] = ROUTES
) -> web.Application:
    """The API as a web application. It needs only the data folder, so the sidecar may be stopped."""
    process = QueryProcess(settings)
    app = web.Application(middlewares=[guard.middleware, _explain_routing])
    for (method, path), query in routes.items():
        app.router.add_route(method, path, partial(_answer, process, guard, query))
    app.on_cleanup.append(lambda _: process.close())
    return app


async def _answer(
    process: QueryProcess, guard: AccessGuard, query: str, request: web.Request
) -> web.Response:
    if query.startswith("content."):
        guard.check_for_content(request)
    parameters: dict[str, Any] = {}
    for name, value in (*request.match_info.items(), *request.query.items(), *(await _body(request)).items()):
        if name in parameters:
            raise ApiError(400, f"{name} is given twice")
        parameters[name] = value
    return json_response(await process.ask(query, parameters))


async def _body(request: web.Request) -> dict[str, Any]:
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            await request.content.readexactly(_MAX_BODY_BYTES + 1)
    except asyncio.IncompleteReadError as ended:
        text = ended.partial
    except TimeoutError:
        raise ApiError(408, "the body did not arrive") from None
    else:
        raise ApiError(413, f"the body is over {_MAX_BODY_BYTES:,} bytes")
    try:
        body = orjson.loads(text or b"{}")
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        raise ApiError(400, 'the body must be a JSON object, such as {"label": "bad"}')
    return body


@web.middleware
async def _explain_routing(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        paths = ", ".join(dict.fromkeys(PREFIX + path for _, path in ROUTES))
        raise ApiError(404, f"no such path: the API has {paths}") from None
    except web.HTTPMethodNotAllowed as error:
        allowed = ", ".join(sorted(error.allowed_methods))
        response = json_response(ApiError(405, f"this path takes {allowed}").answer)
        response.headers["Allow"] = allowed
        return response
