"""The sidecar: builds its parts, runs them, and stops them in order."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.annotation.metrics import Sample
from otel_paef.api.guard import AccessGuard
from otel_paef.api.routes import api_app
from otel_paef.common.errors import InputError
from otel_paef.common.hosts import is_loopback
from otel_paef.common.text import counted
from otel_paef.config.loading import Settings
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar import clock, folder
from otel_paef.sidecar.delivery import NoTransport, Transport
from otel_paef.sidecar.export.backends import Backend, find_backends
from otel_paef.sidecar.export.exporter import Exporter
from otel_paef.sidecar.export.file_transport import FileTransport
from otel_paef.sidecar.export.grpc_transport import GrpcTransport
from otel_paef.sidecar.export.header_owners import check_header_owners
from otel_paef.sidecar.export.http_transport import HttpTransport
from otel_paef.sidecar.keeping import Keeping
from otel_paef.sidecar.learning import RiskLearning
from otel_paef.sidecar.notify.notifier import Notifier
from otel_paef.sidecar.observing import Observing, OnEvaluation
from otel_paef.sidecar.queues import answer_request
from otel_paef.sidecar.receive import outcomes
from otel_paef.sidecar.receive.grpc_receiver import GrpcReceiver
from otel_paef.sidecar.receive.http_receiver import HttpReceiver, server_context
from otel_paef.sidecar.receive.intake import Intake
from otel_paef.sidecar.rule_watch import RuleWatch
from otel_paef.sidecar.schedule.dispatcher import Dispatcher
from otel_paef.sidecar.schedule.open_traces import OpenTraces
from otel_paef.sidecar.settings import join_address, split_address
from otel_paef.sidecar.spool.backend_table import FILES
from otel_paef.sidecar.spool.database import StorageError
from otel_paef.sidecar.spool.packing import batch_of
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.telemetry import Telemetry, ledger_samples, sample
from otel_paef.sidecar.workers.jobs import Setup
from otel_paef.sidecar.workers.pool import WORKER_MODULE, Pool
from otel_paef.verdicts.settings import EvaluationSettings

if TYPE_CHECKING:
    from otel_paef.chat.client import Connect

log = logging.getLogger(__name__)

_ANSWER_SECONDS = 1.0
_WATCH_SECONDS = 2.0
_TIDY_SECONDS = 5.0
_CONNECTION_CHECK_SECONDS = 2.0
"""Less than gRPC keeps a silent socket, so that a crowd of them is seen."""
_POLL_SECONDS = 0.02


class Sidecar:
    """The server, as an async context manager: inside it, the sidecar is serving."""

    http_url: str
    grpc_address: str
    backends: list[Backend]
    _dispatcher: Dispatcher

    def __init__(
        self,
        settings: Settings,
        on_evaluation: OnEvaluation | None = None,
        worker_module: str = WORKER_MODULE,
        connect_judge: "Connect | None" = None,
    ) -> None:
        self.files = settings.serve.data_dir / "export"
        self._all_settings = settings
        self._settings = settings.serve
        self._on_evaluation = on_evaluation
        self._worker_module = worker_module
        self._connect_judge = connect_judge
        self._traces = OpenTraces(settings.serve, clock.now())
        self._notifier = Notifier()
        self._exporters: list[Exporter] = []
        self._exports: list[asyncio.Task[None]] = []
        self._chores: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> "Sidecar":
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def serve_until(self, stop: asyncio.Event) -> None:
        """Serves until the event is set.

        Raises if a part of the sidecar fails: a restart is safe, and limping on is not.
        """
        waiting = asyncio.create_task(stop.wait())
        done, _ = await asyncio.wait([waiting, *self._exports, *self._chores], return_when="FIRST_COMPLETED")
        waiting.cancel()
        for task in done:
            task.result()

    async def flush(self) -> None:
        """Releases every open trace, and returns when the backends have all the spans."""
        await self._drain()
        await self._until_exported(self._exporters, skip_failing=True)
        await self._observing.flush()
        await self._keeping.flush()

    async def reload(self, evaluation: EvaluationSettings) -> None:
        """Evaluates with these rules and mutes from now on. A run that is with a worker keeps the old."""
        for pool in self._pools:
            pool.setup = pool.setup._replace(evaluation=evaluation)
        self._rules = self._dispatcher.rules = RuleWatch(evaluation)
        self._observing.watcher.mute_in_settings(evaluation.muted_groups)
        await self._observing.flush()

    async def _start(self, stack: AsyncExitStack) -> None:
        settings = self._settings
        tls = server_context(settings)
        stack.enter_context(folder.claim(settings.data_dir))
        listener = stack.enter_context(_listen(settings.http))
        grpc_receiver = self._grpc = GrpcReceiver(settings)
        stack.push_async_callback(grpc_receiver.stop)
        http_address = split_address(settings.http)[0], listener.getsockname()[1]
        grpc_address = split_address(settings.grpc)[0], grpc_receiver.port
        self.http_url = f"{'https' if tls else 'http'}://{join_address(*http_address)}"
        self.grpc_address = join_address(*grpc_address)
        self.backends = find_backends(settings, os.environ, [http_address, grpc_address])
        digests = {backend.name: backend.digest for backend in self.backends} or {FILES: ""}
        self._names = list(digests)

        key = self._all_settings.key() or folder.hash_key(settings.data_dir)
        check_header_owners(self.backends, os.environ, settings.data_dir, key)
        stack.push_async_callback(self._notifier.close)
        self._notifier.add_webhooks(self._all_settings.webhooks, key)
        self._notifier.add_backends(self.backends, lambda: self._spool.ledger())
        self._pools = self._new_pool(key), self._new_pool(key)
        for pool in self._pools:
            stack.callback(pool.close)
        self._pools[0].start()
        self._start_history(stack, key)
        self._start_judge(stack)
        self._keeping = Keeping(self._all_settings)
        stack.callback(self._keeping.close)
        await self._keeping.check()
        sender = secrets.token_hex(8)
        transports = {}
        for index, name in enumerate(self._names):
            for signal in Signal:
                transports[name, signal] = self._transport(index, signal, sender)
                stack.push_async_callback(transports[name, signal].close)

        # Opening the spool fits its queues to the backends, so whatever can refuse to start comes first.
        self._spool = Spool(settings.data_dir / folder.SPOOL, digests, settings, key)
        stack.push_async_callback(self._spool.close)
        async for arrivals in self._spool.open_chunks():
            self._traces.add(arrivals)
        for name in self._names:
            spans = Exporter(name, Signal.TRACES, transports[name, Signal.TRACES], self._spool, settings)
            self._exporters.append(spans)
            for signal in (Signal.LOGS, Signal.METRICS):
                self._exporters.append(
                    Exporter(name, signal, transports[name, signal], self._spool, settings, spans)
                )

        self._telemetry = Telemetry()
        self._intake = Intake(settings, self._traces, self._spool, self._telemetry, sender)
        stack.callback(self._intake.close)
        self._rules = RuleWatch(self._all_settings.evaluation)
        stack.callback(lambda: self._rules.close())
        self._dispatcher = Dispatcher(
            settings,
            self._traces,
            self._spool,
            self._pools,
            self._observing,
            self._keeping,
            self._telemetry,
            self._rules,
            self._judge,
        )
        await self._dispatcher.desk.restore(self._judge.add if self._judge else None)
        is_local = is_loopback(listener.getsockname()[0]) and not (settings.token or settings.tls_client_ca)
        # The API reads the settings' mutes from the history, where a reload changes them.
        without_mutes = self._all_settings.model_copy(update={"evaluation": EvaluationSettings()})
        api = api_app(without_mutes, AccessGuard(self._all_settings.api.token, local=is_local))
        http = HttpReceiver(
            settings, self._intake, self._render_metrics, outcomes.http_routes(self._observing.writer), api
        )
        await http.start(listener, tls)
        stack.push_async_callback(http.stop)
        await grpc_receiver.start(self._intake, outcomes.grpc_handler(self._observing.writer))
        stack.push_async_callback(grpc_receiver.stop)
        self._notifier.start(self._observing.writer, self._telemetry)
        stack.push_async_callback(self._notifier.stop, self._observing)
        self._start_tasks()
        stack.push_async_callback(self._stop)

    def _new_pool(self, key: bytes) -> Pool:
        settings = self._all_settings
        # A worker has no use for the secrets.
        serve = replace(settings.serve, export=(), backends={}, token=None)
        offer = None
        if settings.judge.enabled:
            from otel_paef.sidecar.judging import tickets  # It brings the whole core with it.

            offer = partial(tickets.offer, tickets.for_workers(settings.judge))
        setup = Setup(
            settings.evaluation,
            serve,
            key,
            settings.history.dimensions,
            offer,
            settings.judge.events,
            settings.content.sample_rate if settings.content.keep else None,
        )
        return Pool(setup, self._worker_module)

    def _start_judge(self, stack: AsyncExitStack) -> None:
        self._judge = None
        if self._all_settings.judge.enabled:
            from otel_paef.sidecar.judging.ledger import open_ledger
            from otel_paef.sidecar.judging.queue import JudgeQueue

            ledger = open_ledger(self._settings.data_dir, self._observing.writer)
            try:
                self._judge = JudgeQueue(
                    self._all_settings.judge, ledger, self._observing.writer, self._connect_judge
                )
            except ValueError as error:
                raise InputError(str(error)) from None
            stack.push_async_callback(self._judge.aclose)
            self._observing.judges_tokens = self._judge.usage.token_use

    def _start_history(self, stack: AsyncExitStack, key: bytes) -> None:
        settings = self._all_settings
        self._risk = RiskLearning(settings.risk, settings.serve.data_dir)
        try:
            recipients = self._notifier.destinations
            self._observing = Observing(settings, key, recipients, self._risk, self._on_evaluation)
        except ValueError as error:
            raise InputError(str(error)) from None
        stack.push_async_callback(self._observing.close)

    def _transport(self, backend: int, signal: Signal, sender: str) -> Transport:
        if not self.backends:
            return FileTransport(self.files, signal, self._settings.max_file_bytes)
        if not (endpoint := self.backends[backend].endpoints.get(signal)):
            return NoTransport()
        kind = GrpcTransport if endpoint.scheme.startswith("grpc") else HttpTransport
        return kind(endpoint, signal, sender)

    def _start_tasks(self) -> None:
        chores: list[Coroutine[Any, Any, None]] = [
            self._dispatcher.run(),
            self._keeping.run(),
            _every(_ANSWER_SECONDS, lambda: answer_request(self._settings.data_dir, self._spool)),
            _every(_WATCH_SECONDS, self._tend_history_and_workers),
            _every(_TIDY_SECONDS, self._spool.tidy),
            _every(_CONNECTION_CHECK_SECONDS, self._grpc.check_connections),
        ]
        if self._judge:
            chores.append(self._judge.run(self._dispatcher.desk))
        chores.append(self._risk.run(self._observing.writer, self._all_settings.history_location))
        if self._settings.export_metrics:
            chores.append(_every(self._settings.metrics_interval, self._export_metrics))
        self._chores = [asyncio.create_task(chore) for chore in chores]
        self._exports = [asyncio.create_task(exporter.run()) for exporter in self._exporters]

    async def _stop(self) -> None:
        self._intake.stopping = True
        self._dispatcher.stop_waiting_for_the_judge()
        draining = self._settings.drain_on_stop
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.stop_timeout):
                # The last third is for answers under way: cutting one off would repeat its spans.
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._settings.stop_timeout * 2 / 3):
                        if draining:
                            await self._intake.until_idle()
                            await self._drain()
                        await self._until_exported(self._exporters, skip_failing=True)
                for exporter in self._exporters:
                    exporter.stop()
                await asyncio.wait(self._exports)
                await self._keeping.flush()
        tasks = [*self._exports, *self._chores]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        ledger = await self._spool.ledger()
        queued = max(ledger[name, Signal.TRACES, "queued"] for name in self._names)
        if held := ledger["", Signal.TRACES, "open"] + queued:
            log.info("Stopped with %s in the spool, to go out after the next start.", counted(held, "span"))

    async def _tend_history_and_workers(self) -> None:
        if not (notes := self._observing.notes).has_spans:
            ledger = await self._spool.ledger()
            left = (ledger[self._names[0], Signal.TRACES, state] for state in ("queued", "exported"))
            self._observing.notes = notes._replace(has_spans=any(left))
        self._observing.tick()
        self._pools[1].retire_if_idle()

    async def _drain(self) -> None:
        for with_kept_runs in (False, True):  # Spans first, in case time runs out.
            await self._dispatcher.flush(with_kept_runs)
            await self._until_exported(self._exporters[:: len(Signal)])

    async def _until_exported(self, exporters: Sequence[Exporter], skip_failing: bool = False) -> None:
        while not any(task.done() for task in (*self._exports, *self._chores)):
            if not self._traces.busy:
                ledger = await self._spool.ledger()
                awaited = (exporter for exporter in exporters if not (skip_failing and exporter.streak))
                if not any(ledger[exporter.backend, exporter.signal, "queued"] for exporter in awaited):
                    return
            await asyncio.sleep(_POLL_SECONDS)

    async def _samples(self) -> Iterator[Sample]:
        samples = [
            *ledger_samples(await self._spool.ledger(), self._names, self._spool.absent),
            *self._telemetry.counted(),
            *self._rules.samples(),
            *self._notifier.samples(),
            *self._keeping.samples(),
            *(self._judge.samples() if self._judge else ()),
            sample(metrics.SPOOL_LIMIT, self._settings.max_spool_bytes),
            sample(metrics.TRACES_OPEN, len(self._traces)),
        ]
        for exporter in self._exporters:
            samples.append(
                sample(metrics.EXPORT_FAILURES, exporter.failures, exporter.backend, exporter.signal)
            )
            if exporter.signal is Signal.TRACES:
                samples.append(sample(metrics.BACKEND_UP, int(not exporter.streak), exporter.backend))
        return chain(samples, await asyncio.to_thread(self._observing.samples))

    async def _render_metrics(self) -> bytes:
        return await asyncio.to_thread(self._telemetry.as_prometheus, await self._samples())

    async def _export_metrics(self) -> None:
        request = await asyncio.to_thread(self._telemetry.as_otlp, await self._samples())
        with suppress(StorageError):  # The counters are cumulative, so the next export makes up for it.
            await self._spool.accept((), batch_of(Signal.METRICS, request, count_items(request)))


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await chore()


def _listen(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::",
            backlog=1024,
        )
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise InputError(f"cannot listen on {address}: {cause}. Choose another with --http.") from None
