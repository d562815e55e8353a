"""OTLP/gRPC. Handlers take raw bytes, so that one bad span does not fail its whole request."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_paef.common.errors import InputError, locate
from otel_paef.common.notices import Notices
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import SENDER_HEADER
from otel_paef.sidecar.protocol import RETRY_TRAILER, SERVICES, STATUS_TRAILER
from otel_paef.sidecar.receive.intake import RETRY_AFTER_SECONDS, Intake, Reason, RefusedError
from otel_paef.sidecar.settings import ServeSettings, join_address, split_address

log = logging.getLogger(__name__)

CODES = {
    Reason.UNDECODABLE: grpc.StatusCode.INVALID_ARGUMENT,
    Reason.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Reason.TOO_LARGE: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Reason.UNSUPPORTED: grpc.StatusCode.UNIMPLEMENTED,
    Reason.OVERLOADED: grpc.StatusCode.UNAVAILABLE,
    Reason.LOOP: grpc.StatusCode.FAILED_PRECONDITION,
}


class GrpcReceiver(grpc.aio.ServerInterceptor):
    """Takes its port when it is made, and answers once it is started."""

    def __init__(self, settings: ServeSettings) -> None:
        self._notices = Notices(log)
        options = [
            ("grpc.max_receive_message_length", settings.max_request_bytes),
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
            grpc.method_handlers_generic_handler(service.name, {"Export": self._handler(signal)})
            for signal, service in SERVICES.items()
        ]
        self._server.add_generic_rpc_handlers([*handlers, other_service])
        await self._server.start()

    async def stop(self) -> None:
        await self._server.stop(grace=2)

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
        return await continuation(handler_call_details)

    def _handler(self, signal: Signal) -> Any:
        async def export(_: object, context: Any) -> bytes:
            try:
                body = await context.read()
                if not isinstance(body, bytes):
                    raise self._intake.too_large()
                with self._intake.reserve(len(body)):
                    response: bytes = (await self._intake.accept(signal, body)).SerializeToString()
                return response
            except RefusedError as refusal:
                await self._refuse(context, refusal)
            except Exception as error:
                place = locate(error)
                self._notices.error(place, "A request failed: %s.", place)
                await context.abort(grpc.StatusCode.INTERNAL, place)
                raise

        # Declared as a stream, or gRPC refuses a message that is too large without telling us.
        return grpc.stream_unary_rpc_method_handler(export)

    async def _refuse(self, context: Any, refusal: RefusedError) -> NoReturn:
        self._intake.note(refusal)
        code = CODES[refusal.reason]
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
