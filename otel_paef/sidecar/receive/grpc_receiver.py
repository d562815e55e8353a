"""OTLP/gRPC. Handlers take raw bytes, so that one bad span does not fail its whole request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_paef.common.errors import InputError, locate
from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import SENDER_HEADER
from otel_paef.sidecar.protocol import RETRY_TRAILER, SERVICES, STATUS_TRAILER
from otel_paef.sidecar.receive.connections import connections_per_port, has_connections
from otel_paef.sidecar.receive.grpc_reader import GrpcReader
from otel_paef.sidecar.receive.intake import Intake
from otel_paef.sidecar.receive.refusals import GRPC_CODES, RETRY_AFTER_SECONDS, Reason, RefusedError
from otel_paef.sidecar.settings import MIB, ServeSettings, join_address, split_address

log = logging.getLogger(__name__)

_OVERSIZE_MARGIN = 16 * MIB
"""gRPC cancels a call over its own limit without telling us why, so that limit lies above ours."""
_IDLE_MS = 10_000
_SHORT_HANDSHAKE_MS = 3000
_FEW_CONNECTIONS = 1024
_NO_MESSAGE = "a gRPC call timed out, was cancelled, or was far over serve.max_request_bytes"


class GrpcReceiver(grpc.aio.ServerInterceptor):
    """The OTLP/gRPC server. It takes its port when it is made, and answers once it is started."""

    def __init__(self, settings: ServeSettings) -> None:
        self._notices = Notices(log)
        self._reader = GrpcReader()
        connections = self._max_connections = connections_per_port()
        # A short wait frees places sooner, but also cuts off senders on a busy machine.
        handshake_ms = _SHORT_HANDSHAKE_MS if connections < _FEW_CONNECTIONS else _IDLE_MS
        options = [
            ("grpc.max_receive_message_length", settings.max_request_bytes + _OVERSIZE_MARGIN),
            # Otherwise the window grows, and calls send whole messages before their turn.
            ("grpc.http2.bdp_probe", 0),
            ("grpc.max_allowed_incoming_connections", connections),
            ("grpc.server_handshake_timeout_ms", handshake_ms),
            ("grpc.max_connection_idle_ms", _IDLE_MS),
            # Otherwise a second sidecar binds the same port, and each gets half of every trace.
            ("grpc.so_reuseport", 0),
        ]
        self._server = grpc.aio.server(options=options, interceptors=[self])
        address = join_address(*split_address(settings.grpc))
        try:
            if settings.tls_certificate and settings.tls_key:
                authorities = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
                pair = settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes()
                credentials = grpc.ssl_server_credentials([pair], authorities, authorities is not None)
                self.port = self._server.add_secure_port(address, credentials)
            else:
                self.port = self._server.add_insecure_port(address)
        except RuntimeError:
            raise InputError(
                f"cannot listen on {address}: the port is in use, or the address is not this machine's. "
                "Choose another with --grpc."
            ) from None

    async def start(self, intake: Intake, other_service: grpc.GenericRpcHandler) -> None:
        self._intake = intake
        handlers = [
            grpc.method_handlers_generic_handler(
                service.name, {"Export": grpc.unary_unary_rpc_method_handler(partial(self._export, signal))}
            )
            for signal, service in SERVICES.items()
        ]
        self._server.add_generic_rpc_handlers([*handlers, other_service])
        await self._server.start()

    async def stop(self) -> None:
        await self._server.stop(grace=2)

    async def check_connections(self) -> None:
        """Warns while gRPC refuses new connections, which it does without a word."""
        if await asyncio.to_thread(has_connections, self.port, self._max_connections):
            self._notices.warning(
                "connections",
                "%s gRPC connections are open, so new ones are being refused. Raise the limit on open "
                "files (ulimit -n), or send through a Collector.",
                self._max_connections,
            )

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        headers = {name: str(value) for name, value in handler_call_details.invocation_metadata}
        try:
            self._intake.check_sender(headers.get("authorization", ""), headers.get(SENDER_HEADER, ""))
        except RefusedError as error:
            refusal = error

            async def refuse(_: object, context: Any) -> None:
                await self._refuse(context, refusal)

            return grpc.stream_unary_rpc_method_handler(refuse)
        handler = await continuation(handler_call_details)
        return handler and self._with_bounded_read(handler.unary_unary)

    async def _export(self, signal: Signal, body: bytes, _: object) -> bytes:
        response: bytes = (await self._intake.accept(signal, body)).SerializeToString()
        return response

    def _with_bounded_read(self, answer: Callable[[bytes, Any], Awaitable[bytes]]) -> Any:
        async def read_and_answer(context: Any) -> bytes:
            body = await self._read(context)
            self._intake.check_size(len(body))
            with self._intake.in_flight.holding(len(body)):
                return await answer(body, context)

        async def handle(_: object, context: Any) -> bytes:
            try:
                return await read_and_answer(context)
            except RefusedError as error:
                # A copy without the traceback, which would keep the body until the next garbage collection.
                refusal = RefusedError(error.reason, str(error))
            except grpc.aio.AbortError:
                raise
            except Exception as error:
                place = locate(error)
                self._notices.error(place, "A request failed: %s.", place)
                await context.abort(grpc.StatusCode.INTERNAL, place)
                raise
            return await self._refuse(context, refusal)

        # Declared as a stream, or gRPC reads the whole message before it calls us.
        return grpc.stream_unary_rpc_method_handler(handle)

    async def _read(self, context: Any) -> bytes:
        # A call that breaks off both ends the read and cancels this task, in either order.
        try:
            body = await self._reader.read(context)
        except asyncio.CancelledError:
            self._intake.note(RefusedError(Reason.INCOMPLETE, _NO_MESSAGE))
            raise
        if body is None:
            raise RefusedError(Reason.INCOMPLETE, _NO_MESSAGE)
        return body

    async def _refuse(self, context: Any, refusal: RefusedError) -> NoReturn:
        self._intake.note(refusal)
        code = GRPC_CODES[refusal.reason]
        trailers: tuple[tuple[str, bytes], ...] = ()
        if refusal.reason is Reason.OVERLOADED:
            retry = RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS})
            status = Status(code=code.value[0], message=str(refusal))
            status.details.add().Pack(retry)
            trailers = (
                (STATUS_TRAILER, status.SerializeToString()),
                (RETRY_TRAILER, retry.SerializeToString()),
            )
        await context.abort(code, str(refusal), trailers)
        raise AssertionError("abort raises")
