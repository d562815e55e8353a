"""Exports over OTLP/gRPC."""

import re
from contextlib import suppress

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_paef.common.hosts import is_loopback
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import SENDER_HEADER, BackendReply, Disposition
from otel_paef.sidecar.export.endpoints import Endpoint
from otel_paef.sidecar.export.http_client import client_context
from otel_paef.sidecar.protocol import MAX_RESPONSE_BYTES, RETRY_TRAILER, SERVICES, STATUS_TRAILER

_Code = grpc.StatusCode
_DISPOSITIONS = {
    _Code.INVALID_ARGUMENT: Disposition.REFUSED,
    _Code.UNIMPLEMENTED: Disposition.NO_SUCH_SERVICE,
    _Code.CANCELLED: Disposition.RETRY,
    _Code.DEADLINE_EXCEEDED: Disposition.RETRY,
    _Code.ABORTED: Disposition.RETRY,
    _Code.OUT_OF_RANGE: Disposition.RETRY,
    _Code.UNAVAILABLE: Disposition.RETRY,
    _Code.DATA_LOSS: Disposition.RETRY,
}
# Without a retry delay RESOURCE_EXHAUSTED should mean "too large", but backends also use it to throttle.
_ABOUT_SIZE = re.compile(r"larger than|too.(?:large|big)|message (?:size|length)", re.IGNORECASE)
_ABOUT_TLS = re.compile(r"\b(?:ssl|tls)|certificate|peer name", re.IGNORECASE)
_NOT_GRPC = re.compile(r"http ?1|parsing http/2", re.IGNORECASE)


class GrpcTransport:
    def __init__(self, endpoint: Endpoint, signal: Signal, sender: str) -> None:
        self._timeout = endpoint.timeout
        self._service = SERVICES[signal]
        self._metadata = (*endpoint.headers.items(), (SENDER_HEADER, sender))
        options = [
            ("grpc.max_receive_message_length", MAX_RESPONSE_BYTES),
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.enable_http_proxy", int(not is_loopback(endpoint.host))),
        ]
        compression = grpc.Compression.Gzip if endpoint.gzip else None
        if endpoint.scheme == "grpcs":
            client_context(endpoint)  # gRPC would find a bad file only when it connects.
            files = (endpoint.certificate, endpoint.client_key, endpoint.client_certificate)
            credentials = grpc.ssl_channel_credentials(
                *(file.read_bytes() if file else None for file in files)
            )
            self._channel = grpc.aio.secure_channel(endpoint.authority, credentials, options, compression)
        else:
            self._channel = grpc.aio.insecure_channel(endpoint.authority, options, compression)
        self._export: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{self._service.name}/Export"
        )

    async def send(self, request: bytes) -> BackendReply:
        try:
            body = await self._export(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.aio.AioRpcError as error:
            return _read_error(error)
        answer = self._service.response()
        with suppress(DecodeError):
            answer.ParseFromString(body)
        return BackendReply(
            Disposition.DELIVERED, "OK", getattr(answer.partial_success, self._service.rejected_field)
        )

    async def close(self) -> None:
        await self._channel.close(None)


def _read_error(error: grpc.aio.AioRpcError) -> BackendReply:
    delay = _retry_delay(error)
    code, details = error.code(), error.details() or ""
    disposition = _DISPOSITIONS.get(code, Disposition.HOLD)
    if code is _Code.RESOURCE_EXHAUSTED and delay is not None:
        disposition = Disposition.RETRY
    elif code is _Code.RESOURCE_EXHAUSTED:
        disposition = Disposition.TOO_LARGE if _ABOUT_SIZE.search(details) else Disposition.PERHAPS_TOO_LARGE
    elif code is _Code.UNAVAILABLE and _ABOUT_TLS.search(details):
        return BackendReply(Disposition.HOLD, "the TLS handshake failed")
    elif code is _Code.UNAVAILABLE and _NOT_GRPC.search(details):
        return BackendReply(Disposition.HOLD, "it does not speak gRPC (an HTTP port needs http://)")
    return BackendReply(disposition, code.name, retry_after=delay)


def _retry_delay(error: grpc.aio.AioRpcError) -> float | None:
    trailers = error.trailing_metadata()
    with suppress(DecodeError):
        if isinstance(packed := trailers.get(RETRY_TRAILER), bytes):
            return float(RetryInfo.FromString(packed).retry_delay.ToNanoseconds() / 1e9)
        if isinstance(packed := trailers.get(STATUS_TRAILER), bytes):
            info = RetryInfo()
            if any(detail.Unpack(info) for detail in Status.FromString(packed).details):
                return float(info.retry_delay.ToNanoseconds() / 1e9)
    return None
