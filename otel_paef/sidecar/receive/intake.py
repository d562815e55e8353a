"""What both receivers do with a request: check it, cut it up by trace, and store it."""

import asyncio
import gzip
import logging
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from operator import attrgetter
from typing import Any, NamedTuple

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.common.bearer import has_bearer_token
from otel_paef.common.compression import zstd
from otel_paef.common.notices import Notices
from otel_paef.dialects.log_records import may_be_read
from otel_paef.otlp import wire
from otel_paef.otlp.json_codec import from_json
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.wire import OtlpError, Rejection, Signal
from otel_paef.sidecar.protocol import SERVICES
from otel_paef.sidecar.receive.density import MAX_PARTS, is_too_dense
from otel_paef.sidecar.receive.in_flight import InFlight
from otel_paef.sidecar.receive.refusals import Reason, RefusedError
from otel_paef.sidecar.schedule.open_traces import OpenTraces
from otel_paef.sidecar.settings import MIB, ServeSettings
from otel_paef.sidecar.spool.chunks import Bundle, R, by_trace, chunks_and_bundles, log_chunk
from otel_paef.sidecar.spool.database import StorageError
from otel_paef.sidecar.spool.packing import Batch, batch_of
from otel_paef.sidecar.spool.records import Chunk
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.telemetry import Telemetry

log = logging.getLogger(__name__)

ENCODINGS = ("identity", "gzip", "deflate", "zlib", "zstd")
MAX_TRACES_PER_REQUEST = 50_000
_INLINE_BYTES = 512 << 10
_LARGE_BYTES = 4 * MIB
_LEAST_IN_FLIGHT_BYTES = 72 * MIB
_SPARE_IN_FLIGHT_BYTES = 8 * MIB
"""For small requests, beside one of the largest size."""
_UNREADY_SECONDS = 3.0


class _Prepared(NamedTuple):
    chunks: list[Chunk]
    bundles: list[Bundle]
    batch: Batch | None
    rejected: Counter[Rejection]


class Intake:
    def __init__(
        self, settings: ServeSettings, traces: OpenTraces, spool: Spool, telemetry: Telemetry, sender: str
    ) -> None:
        self.stopping = False
        self.in_flight = InFlight(
            max(settings.max_request_bytes + _SPARE_IN_FLIGHT_BYTES, _LEAST_IN_FLIGHT_BYTES)
        )
        self._sender = sender
        self._settings = settings
        self._traces = traces
        self._spool = spool
        self._telemetry = telemetry
        self._notices = Notices(log)
        self._threads = ThreadPoolExecutor(2, "intake")
        # Preparing a request takes several times its size, so large ones go one at a time.
        self._thread_for_large = ThreadPoolExecutor(1, "intake-large")
        self._unready_until = 0.0
        telemetry.start_at_zero(metrics.REQUESTS_REFUSED, Reason)
        telemetry.start_at_zero(metrics.SPANS_REJECTED, Rejection)

    async def is_ready(self) -> bool:
        if self.stopping or self._traces.full or time.monotonic() < self._unready_until:
            return False
        return await self._spool.has_room()

    async def until_idle(self) -> None:
        while self.in_flight.complete_bytes:
            await asyncio.sleep(0.02)

    def check_sender(self, authorization: str, sender: str) -> None:
        if sender == self._sender:
            raise RefusedError(Reason.LOOP, "this sidecar's export leads back to itself")
        if (token := self._settings.token) and not has_bearer_token(authorization, token.strip().encode()):
            raise RefusedError(Reason.UNAUTHENTICATED, "the bearer token is missing or wrong")

    def check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_request_bytes):
            message = f"the request is over {limit:,} bytes (serve.max_request_bytes)"
            raise RefusedError(Reason.TOO_LARGE, message)

    def note(self, refusal: RefusedError) -> None:
        self._telemetry.count(metrics.REQUESTS_REFUSED, refusal.reason)
        self._notices.warning(refusal.reason, "Refused a request: %s.", refusal)

    async def accept(
        self, signal: Signal, body: bytes, json: bool = False, encoding: str = "identity"
    ) -> Any:
        """Stores a request, and returns the OTLP response once it is on disk."""
        if self.stopping:
            raise RefusedError(Reason.OVERLOADED, "the sidecar is stopping")
        if self._traces.full:
            raise RefusedError(Reason.OVERLOADED, "too many traces wait for evaluation")
        start = time.monotonic()
        if len(body) <= _INLINE_BYTES and not json and encoding == "identity":
            prepared = self._prepare(signal, body, json, encoding)
        else:
            loop = asyncio.get_running_loop()
            threads = self._thread_for_large if len(body) > _LARGE_BYTES else self._threads
            prepared = await loop.run_in_executor(threads, self._prepare, signal, body, json, encoding)
        if prepared.chunks or prepared.bundles or prepared.batch:
            await self._store(prepared)
        self._telemetry.acknowledged(time.monotonic() - start)
        return self._response(signal, prepared.rejected)

    def close(self) -> None:
        for threads in (self._threads, self._thread_for_large):
            threads.shutdown(wait=False, cancel_futures=True)

    async def _store(self, prepared: _Prepared) -> None:
        try:
            # What reaches the disk must reach the schedule, even if the sender hangs up.
            await self._spool.accept(prepared.chunks, prepared.batch, prepared.bundles, self._traces.add)
        except StorageError as error:
            if prepared.batch is None:
                self._unready_until = time.monotonic() + _UNREADY_SECONDS
            raise RefusedError(Reason.OVERLOADED, f"cannot store it now: {error}") from None

    def _prepare(self, signal: Signal, body: bytes, json: bool, encoding: str) -> _Prepared:
        request = _inflate(body, encoding, self._settings.max_request_bytes + 1) if body else body
        self.check_size(len(request))
        if is_too_dense(request, json, SERVICES[signal].request.DESCRIPTOR):
            raise RefusedError(Reason.TOO_LARGE, f"the request has over {MAX_PARTS:,} parts")
        rejected: Counter[Rejection] = Counter()
        try:
            if json and request:
                request, rejected = from_json(signal, request)
            if signal is Signal.TRACES:
                spans, invalid = wire.split_spans(request)
                traces = _by_trace(spans)
                self._check_repetition(spans)
                limits = self._settings.max_part_bytes, self._settings.max_part_spans
                chunks, bundles = chunks_and_bundles(spans, traces, *limits, self._traces.is_short)
                return _Prepared(chunks, bundles, None, rejected + invalid if rejected else invalid)
            items = wire.count_items(request)
            lends = signal is Signal.LOGS and may_be_read(request)
            logs = [log for log in wire.split_logs(request) if may_be_read(log.data)] if lends else []
        except OtlpError as error:
            raise RefusedError(Reason.UNDECODABLE, str(error)) from None
        batch = batch_of(signal, request, items) if items else None
        return _Prepared([log_chunk(trace) for trace in _by_trace(logs).values()], [], batch, rejected)

    def _check_repetition(self, spans: list[SpanRecord]) -> None:
        """Refuses a request that would grow too much when stored.

        Each trace is stored with its own copy of its resource and scope.
        """
        copies = set(map(attrgetter("trace_id", "origin"), spans))
        limit = self._settings.max_request_bytes
        if sum([len(origin.resource) + len(origin.scope) for _, origin in copies]) > limit:
            message = (
                f"the resource, stored with each trace, adds up to over {limit:,} bytes: send smaller batches"
            )
            raise RefusedError(Reason.TOO_LARGE, message)

    def _response(self, signal: Signal, rejected: Counter[Rejection]) -> Any:
        service = SERVICES[signal]
        response = service.response()
        if rejected:
            message = ", ".join(f"{count} {reason}" for reason, count in rejected.items())
            setattr(response.partial_success, service.rejected_field, rejected.total())
            response.partial_success.error_message = message
            self._notices.warning("rejected", "Rejected part of a request of %s: %s.", signal, message)
            for reason, count in rejected.items() if signal is Signal.TRACES else ():
                self._telemetry.count(metrics.SPANS_REJECTED, reason, by=count)
        return response


def _by_trace(records: list[R]) -> dict[bytes, list[R]]:
    traces = by_trace(records)
    if len(traces) > MAX_TRACES_PER_REQUEST:
        raise RefusedError(Reason.TOO_LARGE, f"the request holds over {MAX_TRACES_PER_REQUEST:,} traces")
    return traces


def _inflate(body: bytes, encoding: str, max_bytes: int) -> bytes:
    """Decompresses a body, and stops at `max_bytes` however far it would expand."""
    try:
        if encoding == "identity":
            return body
        if encoding in ("gzip", "zstd"):
            with (gzip.open if encoding == "gzip" else zstd.open)(BytesIO(body)) as file:
                return file.read(max_bytes)
        inflater = zlib.decompressobj()
        request = inflater.decompress(body, max_bytes)
        if inflater.eof or len(request) == max_bytes:
            return request
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        pass
    raise RefusedError(Reason.UNDECODABLE, f"the body is not valid {encoding}")
