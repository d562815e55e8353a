"""Exports over OTLP/HTTP."""

import asyncio
import gzip
import ssl
import time
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from io import BytesIO

import aiohttp
from google.protobuf.message import DecodeError

from otel_paef.common.errors import InputError
from otel_paef.common.hosts import is_loopback
from otel_paef.otlp.json_codec import parse_json, to_json
from otel_paef.otlp.json_fields import fill
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import SENDER_HEADER, Disposition, Reply
from otel_paef.sidecar.export.endpoints import Endpoint
from otel_paef.sidecar.protocol import JSON, MAX_RESPONSE_BYTES, PROTOBUF, SERVICES

_VERDICTS = {
    400: Disposition.REFUSED,
    413: Disposition.TOO_LARGE,
    **dict.fromkeys((429, 502, 503, 504), Disposition.RETRY),
    **dict.fromkeys((404, 405, 501), Disposition.NO_SUCH_SERVICE),
}


class HttpTransport:
    def __init__(self, endpoint: Endpoint, signal: Signal, sender: str) -> None:
        self._endpoint = endpoint
        self._signal = signal
        self._url = f"{endpoint.scheme}://{endpoint.authority}{endpoint.path}"
        direct = is_loopback(endpoint.host) or urllib.request.proxy_bypass(endpoint.host)
        self._proxy = None if direct else urllib.request.getproxies().get(endpoint.scheme)
        self._headers = {
            "user-agent": "otel-paef",
            **endpoint.headers,
            SENDER_HEADER: sender,
            "content-type": JSON if endpoint.json else PROTOBUF,
            **({"content-encoding": "gzip"} if endpoint.gzip else {}),
        }
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=client_context(endpoint) or True),
            timeout=aiohttp.ClientTimeout(total=endpoint.timeout),
        )

    async def send(self, request: bytes) -> Reply:
        if self._endpoint.json or self._endpoint.gzip:
            request = await asyncio.to_thread(self._encode, request)
        try:
            # A redirect would take our headers to another host.
            async with self._session.post(
                self._url,
                data=BytesIO(request),
                headers=self._headers,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                return self._read(response, await _body(response))
        except aiohttp.ClientSSLError:
            return Reply(Disposition.HOLD, "the TLS handshake failed")
        except TimeoutError:
            return Reply(Disposition.RETRY, "no answer in time")
        except aiohttp.ClientConnectorError:
            return Reply(Disposition.RETRY, "cannot connect")
        except (aiohttp.ClientError, OSError):
            return Reply(Disposition.RETRY, "no HTTP answer on the connection (a gRPC port needs grpc://)")

    async def close(self) -> None:
        await self._session.close()

    def _encode(self, request: bytes) -> bytes:
        body = to_json(self._signal, request) if self._endpoint.json else request
        return gzip.compress(body, compresslevel=1) if self._endpoint.gzip else body

    def _read(self, response: aiohttp.ClientResponse, body: bytes) -> Reply:
        status = f"HTTP {response.status}"
        if not 200 <= response.status < 300:
            verdict = _VERDICTS.get(response.status, Disposition.HOLD)
            if verdict is Disposition.REFUSED and b"too large" in body:
                verdict = Disposition.TOO_LARGE  # The Collector's way to say 413.
            elif verdict is Disposition.REFUSED and (
                response.content_type == "text/html" or b"HTTPS" in body
            ):
                verdict = Disposition.HOLD  # A proxy or a TLS port, which never read the payload.
            return Reply(verdict, status, retry_after=_seconds(response.headers.get("Retry-After", "")))
        if response.content_type == "text/html" and body.lstrip().startswith(b"<"):
            return Reply(Disposition.NO_SUCH_SERVICE, "a web page, as from a backend's UI or a login")
        service = SERVICES[self._signal]
        answer = service.response()
        with suppress(DecodeError, ValueError, TypeError, AttributeError):
            if response.content_type == JSON:
                fill(answer, parse_json(body))
            else:
                answer.ParseFromString(body)
        return Reply(Disposition.DELIVERED, status, getattr(answer.partial_success, service.rejected_field))


def client_context(endpoint: Endpoint) -> ssl.SSLContext | None:
    """None without TLS, or if the system's authorities and no client certificate will do."""
    if not (endpoint.scheme.endswith("s") and (endpoint.certificate or endpoint.client_certificate)):
        return None
    try:
        context = ssl.create_default_context(cafile=endpoint.certificate)
        if endpoint.client_certificate:
            context.load_cert_chain(endpoint.client_certificate, endpoint.client_key, password="")
    except OSError as error:
        files = filter(None, (endpoint.certificate, endpoint.client_certificate, endpoint.client_key))
        raise InputError(f"cannot load {', '.join(map(str, files))}: {error.strerror}") from None
    return context


async def _body(response: aiohttp.ClientResponse) -> bytes:
    """The status has been given, so a body that breaks off changes nothing."""
    body = bytearray()
    with suppress(aiohttp.ClientError, OSError):
        while len(body) < MAX_RESPONSE_BYTES and (chunk := await response.content.readany()):
            body += chunk
    return bytes(body)


def _seconds(retry_after: str) -> float | None:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
