"""OTLP/HTTP, the outcome route, health probes, `/metrics` and the JSON API."""

import logging
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import grpc
import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from google.rpc.status_pb2 import Status

from otel_paef.api.routes import PREFIX
from otel_paef.common.errors import InputError, locate
from otel_paef.common.notices import Notices
from otel_paef.otlp.json_fields import to_object
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import SENDER_HEADER
from otel_paef.sidecar.protocol import JSON, PROTOBUF
from otel_paef.sidecar.receive.connections import Acceptor
from otel_paef.sidecar.receive.cors import Cors, is_preflight
from otel_paef.sidecar.receive.intake import ENCODINGS, Intake
from otel_paef.sidecar.receive.refusals import (
    GRPC_CODES,
    HTTP_STATUSES,
    RETRY_AFTER_SECONDS,
    Reason,
    RefusedError,
)
from otel_paef.sidecar.settings import ServeSettings

log = logging.getLogger(__name__)

_PROBES = ("/healthz", "/readyz")
_HEADERS = {
    Reason.OVERLOADED: {"Retry-After": str(RETRY_AFTER_SECONDS)},
    Reason.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
}


def server_context(settings: ServeSettings) -> ssl.SSLContext | None:
    if settings.tls_certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
            # Health probes carry no certificate. The guard below asks for one on every other path.
            context.verify_mode = ssl.CERT_OPTIONAL
    except OSError as error:
        files = filter(None, (settings.tls_certificate, settings.tls_key, settings.tls_client_ca))
        raise InputError(f"cannot load {', '.join(map(str, files))}: {error.strerror}") from None
    return context


class HttpReceiver:
    def __init__(
        self,
        settings: ServeSettings,
        intake: Intake,
        render_metrics: Callable[[], Awaitable[bytes]],
        other_routes: Sequence[web.RouteDef],
        api: web.Application,
    ) -> None:
        self._api = api
        self._needs_certificate = settings.tls_client_ca is not None
        self._intake = intake
        self._render_metrics = render_metrics
        self._notices = Notices(log)
        self._cors = Cors(settings.cors_origins)
        app = web.Application(middlewares=[self._guard])
        if settings.cors_origins:
            app.on_response_prepare.append(self._cors.add_headers)
        for signal in Signal:
            # An endpoint that ends in a slash makes some senders double it.
            for path in (f"/v1/{signal}", f"//v1/{signal}", f"/v1/{signal}/"):
                app.router.add_post(path, partial(self._export, signal))
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        app.router.add_get("/metrics", self._metrics)
        app.add_routes(other_routes)
        app.add_subapp(PREFIX, api)
        # aiohttp's own error lines quote the request, token included.
        silent = logging.Logger("aiohttp", logging.CRITICAL)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=silent,
            auto_decompress=False,
            read_bufsize=256 << 10,
            shutdown_timeout=2,
        )

    async def start(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        await self._runner.setup()
        assert self._runner.server is not None
        self._acceptor = Acceptor(listener, self._runner.server, tls)

    async def stop(self) -> None:
        self._acceptor.close()
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._note_activity(request)
        if is_preflight(request):  # A browser sends it without the token.
            return self._answer_preflight(request)
        try:
            if request.path not in _PROBES:
                if self._needs_certificate and not request.get_extra_info("peercert"):
                    raise RefusedError(Reason.UNAUTHENTICATED, "a client certificate is required")
                # The API has a guard and a token of its own.
                if request.path != "/metrics" and self._api not in request.match_info.apps:
                    headers = request.headers
                    self._intake.check_sender(
                        headers.get("Authorization", ""), headers.get(SENDER_HEADER, "")
                    )
            return await handler(request)
        except RefusedError as refusal:
            self._intake.note(refusal)
            response = _error(
                request, HTTP_STATUSES[refusal.reason], GRPC_CODES[refusal.reason], str(refusal)
            )
            response.headers.update(_HEADERS.get(refusal.reason, {}))
            return response
        except web.HTTPNotFound:
            message = "no such path: OTLP goes to /v1/traces, /v1/logs or /v1/metrics"
            self._notices.warning("path", "Refused a request: %s.", message)
            return _error(request, 404, grpc.StatusCode.NOT_FOUND, message)
        except web.HTTPMethodNotAllowed as error:
            allowed = ", ".join(sorted(error.allowed_methods))
            response = _error(request, 405, grpc.StatusCode.UNIMPLEMENTED, f"this path takes {allowed}")
            response.headers["Allow"] = allowed
            return response
        except web.HTTPException:
            raise
        except (ConnectionError, TimeoutError, web.RequestPayloadError):
            return _error(request, 408, grpc.StatusCode.DEADLINE_EXCEEDED, "the request broke off")
        except Exception as error:
            place = locate(error)
            self._notices.error(place, "A request failed: %s.", place)
            return _error(request, 500, grpc.StatusCode.INTERNAL, place)

    def _answer_preflight(self, request: web.Request) -> web.Response:
        if self._cors.allows(request):
            return web.Response(status=204)
        message = "the page's origin is not in serve.cors_origins, or the path takes no data"
        self._notices.warning("origin", "Refused a browser's request: %s.", message)
        return _error(request, 403, grpc.StatusCode.PERMISSION_DENIED, message)

    async def _export(self, signal: Signal, request: web.Request) -> web.Response:
        if request.content_type not in (PROTOBUF, JSON):
            raise RefusedError(Reason.UNSUPPORTED, f"Content-Type must be {PROTOBUF} or {JSON}")
        encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
        if encoding not in ENCODINGS:
            raise RefusedError(Reason.UNSUPPORTED, f"Content-Encoding must be one of {', '.join(ENCODINGS)}")
        body = await self._read(request)
        with self._intake.in_flight.holding(len(body)):
            answer = await self._intake.accept(signal, body, request.content_type == JSON, encoding)
        return _reply(request, 200, answer)

    async def _read(self, request: web.Request) -> bytes:
        def note_progress(size: int) -> None:
            self._intake.check_size(size)
            self._note_activity(request)

        self._intake.check_size(request.content_length or 0)
        try:
            return await self._intake.in_flight.collect(request, note_progress)
        except (ConnectionError, web.RequestPayloadError):
            raise RefusedError(Reason.INCOMPLETE, "the request broke off") from None

    def _note_activity(self, request: web.Request) -> None:
        if connection := request.get_extra_info("socket"):
            self._acceptor.note_activity(connection.fileno())

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        ready = await self._intake.is_ready()
        return web.Response(text="ok\n" if ready else "not accepting\n", status=200 if ready else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await self._render_metrics(), headers=headers)


def _reply(request: web.Request, status: int, message: Any) -> web.Response:
    if request.content_type == JSON:
        return web.Response(status=status, body=orjson.dumps(to_object(message)), content_type=JSON)
    return web.Response(status=status, body=message.SerializeToString(), content_type=PROTOBUF)


def _error(request: web.Request, status: int, code: grpc.StatusCode, message: str) -> web.Response:
    return _reply(request, status, Status(code=code.value[0], message=message))
