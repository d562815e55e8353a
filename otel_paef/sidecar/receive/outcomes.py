"""The outcome service of proto/otel_paef/v1/outcomes.proto, over gRPC and as JSON over HTTP."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from otel_paef.sidecar.receive.in_flight import InFlight
from otel_paef.store.errors import HistoryError
from otel_paef.store.outcomes import ReportedOutcome
from otel_paef.store.writer import HistoryWriter
from otel_paef.v1 import outcomes_pb2

MAX_OUTCOMES = 10_000
MAX_BYTES = 4 << 20
MAX_MAGNITUDE = 1e15
_IN_FLIGHT_BYTES = 8 * MAX_BYTES
_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_STORING_SECONDS = 30
_THREAD = ThreadPoolExecutor(1, "outcomes")
"""Their own, so that a database which hangs takes no thread from anything else."""
_UNAVAILABLE = "the history cannot be written just now"


def http_routes(writer: HistoryWriter) -> list[web.RouteDef]:
    in_flight = InFlight(_IN_FLIGHT_BYTES)

    async def report(request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            return _refusal(415, "send outcomes as application/json")
        try:
            document = json.loads(
                await in_flight.collect(request, _check_size),
                parse_int=float,
                object_hook=_with_numbers,
            )
            if not isinstance(document, dict):
                raise ValueError('expected an object such as {"outcomes": [...]}')
            reply = await _store(writer, json_format.ParseDict(document, outcomes_pb2.ReportRequest()))
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, f"the request is larger than {MAX_BYTES >> 20} MiB")
        except (ValueError, RecursionError, json_format.ParseError, web.RequestPayloadError) as error:
            return _refusal(400, " ".join(str(error).split())[:300])
        except (HistoryError, TimeoutError):
            return _refusal(503, _UNAVAILABLE)
        return web.json_response({"accepted": reply.accepted, "matched": reply.matched})

    return [web.post("/v1/outcomes", report)]


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BYTES, size)


def grpc_handler(writer: HistoryWriter) -> grpc.GenericRpcHandler:
    async def report(request: bytes, context: "grpc.aio.ServicerContext[Any, Any]") -> bytes:
        if len(request) > MAX_BYTES:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"larger than {MAX_BYTES >> 20} MiB")
        try:
            reply = await _store(writer, outcomes_pb2.ReportRequest.FromString(request))
        except (ValueError, DecodeError) as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except (HistoryError, TimeoutError):
            await context.abort(grpc.StatusCode.UNAVAILABLE, _UNAVAILABLE)
        return reply.SerializeToString()

    service = outcomes_pb2.DESCRIPTOR.services_by_name["OutcomeService"].full_name
    return grpc.method_handlers_generic_handler(
        service, {"Report": grpc.unary_unary_rpc_method_handler(report)}
    )


async def _store(writer: HistoryWriter, request: outcomes_pb2.ReportRequest) -> outcomes_pb2.ReportResponse:
    if len(request.outcomes) > MAX_OUTCOMES:
        raise ValueError(f"send at most {MAX_OUTCOMES} outcomes in one request")
    outcomes = [
        _checked(outcome, writer, f"outcomes[{index}]") for index, outcome in enumerate(request.outcomes)
    ]
    storing = asyncio.wrap_future(_THREAD.submit(writer.add_outcomes, outcomes))
    matched = await asyncio.wait_for(storing, _STORING_SECONDS)
    return outcomes_pb2.ReportResponse(accepted=len(outcomes), matched=matched)


def _checked(outcome: outcomes_pb2.Outcome, writer: HistoryWriter, place: str) -> ReportedOutcome:
    values = {field.name: value for field, value in outcome.ListFields() if not field.name.endswith("_id")}
    trace_id = outcome.trace_id.strip().lower()
    if outcome.conversation_id and trace_id:
        raise ValueError(f"{place}: give trace_id or conversation_id, not both")
    if not (outcome.conversation_id or _TRACE_ID.fullmatch(trace_id)):
        raise ValueError(f"{place}: trace_id must be 32 hex digits, not all zero, or give conversation_id")
    if not values:
        raise ValueError(f"{place}: give correctness, proxy or reward")
    if not 0 <= outcome.correctness <= 1:
        raise ValueError(f"{place}: correctness must be between 0 and 1")
    if not all(abs(value) <= MAX_MAGNITUDE for value in values.values()):
        raise ValueError(f"{place}: proxy and reward must be numbers within ±{MAX_MAGNITUDE:g}")
    conversation = None if trace_id else writer.conversation_hash(outcome.conversation_id)
    return ReportedOutcome(trace_id, **values, conversation=conversation)


def _with_numbers(members: dict[str, Any]) -> dict[str, Any]:
    """An outcome with true and false as numbers. `"correctness": true` is the natural way to say 1."""
    return {name: float(value) if isinstance(value, bool) else value for name, value in members.items()}


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"message": message}, status=status)
