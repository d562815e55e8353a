"""Exports over OTLP/HTTP."""

import asyncio
import gzip
from contextlib import suppress

from google.protobuf.message import DecodeError

from otel_paef.otlp.json_codec import parse_json, to_json
from otel_paef.otlp.json_fields import fill
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import SENDER_HEADER, BackendReply, Disposition
from otel_paef.sidecar.export.endpoints import Endpoint
from otel_paef.sidecar.export.http_client import NOT_HTTP, HttpClient, Response
from otel_paef.sidecar.protocol import JSON, PROTOBUF, SERVICES

_DISPOSITIONS = {
    400: Disposition.REFUSED,
    413: Disposition.TOO_LARGE,
    **dict.fromkeys((429, 502, 503, 504), Disposition.RETRY),
    **dict.fromkeys((404, 405, 501), Disposition.NO_SUCH_SERVICE),
}


class HttpTransport:
    def __init__(self, endpoint: Endpoint, signal: Signal, sender: str) -> None:
        self._endpoint = endpoint
        self._signal = signal
        headers = {
            SENDER_HEADER: sender,
            "content-type": JSON if endpoint.json else PROTOBUF,
            **({"content-encoding": "gzip"} if endpoint.gzip else {}),
        }
        self._client = HttpClient(endpoint, headers)

    async def send(self, request: bytes) -> BackendReply:
        if self._endpoint.json or self._endpoint.gzip:
            request = await asyncio.to_thread(self._encode, request)
        answer = await self._client.post(request)
        if answer is NOT_HTTP:
            return NOT_HTTP._replace(status=f"{NOT_HTTP.status} (a gRPC port needs grpc://)")
        return self._read(answer) if isinstance(answer, Response) else answer

    async def close(self) -> None:
        await self._client.close()

    def _encode(self, request: bytes) -> bytes:
        body = to_json(self._signal, request) if self._endpoint.json else request
        return gzip.compress(body, compresslevel=1) if self._endpoint.gzip else body

    def _read(self, response: Response) -> BackendReply:
        body, status = response.body, f"HTTP {response.status}"
        if not 200 <= response.status < 300:
            disposition = _DISPOSITIONS.get(response.status, Disposition.HOLD)
            if disposition is Disposition.REFUSED and b"too large" in body:
                disposition = Disposition.TOO_LARGE  # The Collector's way to say 413.
            elif disposition is Disposition.REFUSED and (
                response.content_type == "text/html" or b"HTTPS" in body
            ):
                disposition = Disposition.HOLD  # A proxy or a TLS port, which never read the payload.
            return BackendReply(disposition, status, retry_after=response.retry_after)
        if response.content_type == "text/html" and body.lstrip().startswith(b"<"):
            return BackendReply(Disposition.NO_SUCH_SERVICE, "a web page, as from a backend's UI or a login")
        service = SERVICES[self._signal]
        answer = service.response()
        with suppress(DecodeError, ValueError, TypeError, AttributeError):
            if response.content_type == JSON:
                fill(answer, parse_json(body))
            else:
                answer.ParseFromString(body)
        return BackendReply(
            Disposition.DELIVERED, status, getattr(answer.partial_success, service.rejected_field)
        )
