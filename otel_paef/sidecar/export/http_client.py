"""Posts to one HTTP endpoint. Its URL and headers go to no other host, and into no error."""

import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

import aiohttp

from otel_paef.common.errors import InputError
from otel_paef.common.hosts import is_loopback
from otel_paef.common.retry_after import retry_after_seconds
from otel_paef.sidecar.delivery import BackendReply, Disposition
from otel_paef.sidecar.export.endpoints import Endpoint
from otel_paef.sidecar.protocol import MAX_RESPONSE_BYTES

NOT_HTTP = BackendReply(Disposition.RETRY, "no HTTP answer on the connection")


class Response(NamedTuple):
    """An HTTP response, with its body read."""

    status: int
    content_type: str
    body: bytes
    retry_after: float | None


class HttpClient:
    def __init__(self, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        self._url = f"{endpoint.scheme}://{endpoint.authority}{endpoint.path}"
        direct = is_loopback(endpoint.host) or urllib.request.proxy_bypass(endpoint.host)
        self._proxy = None if direct else urllib.request.getproxies().get(endpoint.scheme)
        self._headers = {"user-agent": "otel-paef", **endpoint.headers, **headers}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=client_context(endpoint) or True),
            timeout=aiohttp.ClientTimeout(total=endpoint.timeout),
        )

    async def post(self, body: bytes, headers: Mapping[str, str] | None = None) -> Response | BackendReply:
        """Posts a body. A `BackendReply` in place of a response says why none came."""
        try:
            # A redirect would take our headers to another host.
            async with self._session.post(
                self._url,
                data=BytesIO(body),
                headers={**self._headers, **(headers or {})},
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                retry_after = retry_after_seconds(response.headers.get("Retry-After", ""))
                return Response(response.status, response.content_type, await _body(response), retry_after)
        except aiohttp.ClientSSLError:
            return BackendReply(Disposition.HOLD, "the TLS handshake failed")
        except TimeoutError:
            return BackendReply(Disposition.RETRY, "no answer in time")
        except aiohttp.ClientConnectorError:
            return BackendReply(Disposition.RETRY, "cannot connect")
        except (aiohttp.ClientError, OSError):
            return NOT_HTTP

    async def close(self) -> None:
        await self._session.close()


def client_context(endpoint: Endpoint) -> ssl.SSLContext | None:
    """The TLS context. None without TLS, or if the system's authorities and no client certificate will do."""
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
    """Reads the start of a response's body.

    The status has been given, so a body that breaks off changes nothing.
    """
    body = bytearray()
    with suppress(aiohttp.ClientError, OSError):
        while len(body) < MAX_RESPONSE_BYTES and (chunk := await response.content.readany()):
            body += chunk
    return bytes(body)
