"""Starts and stops a courier for each webhook, and for each backend that takes scores."""

import asyncio
import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.annotation.metrics import Sample
from otel_paef.common.errors import InputError
from otel_paef.common.hashing import keyed_hash
from otel_paef.common.text import counted
from otel_paef.reports.trace_link import link_template
from otel_paef.sidecar.export.backends import Backend
from otel_paef.sidecar.export.endpoints import expand_variables
from otel_paef.sidecar.notify.apprise_service import AppriseService
from otel_paef.sidecar.notify.courier import Courier, Destination
from otel_paef.sidecar.notify.scores import KINDS, ReadLedger
from otel_paef.sidecar.notify.webhook import Webhook
from otel_paef.sidecar.observing import Observing
from otel_paef.sidecar.settings import WebhookSettings
from otel_paef.sidecar.telemetry import Telemetry, sample
from otel_paef.store.outbox import Recipient
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

_LAST_ATTEMPT_SECONDS = 3.0


class Notifier:
    def __init__(self) -> None:
        self.destinations: dict[Recipient, Destination] = {}
        # While the history is locked, couriers must not use up the threads that export needs.
        self._thread = ThreadPoolExecutor(1, "outbox")
        self._couriers: list[Courier] = []
        self._sending: list[asyncio.Task[None]] = []
        self._expiring: list[asyncio.Task[None]] = []

    def add_webhooks(self, settings: WebhookSettings, key: bytes) -> None:
        """Adds a courier for each webhook.

        Each outbox goes by its URL's keyed hash, so it follows the URL, and the URL is never stored.
        """
        try:
            link = link_template(settings.trace_url) if settings.trace_url else None
        except ValueError as error:
            raise InputError(f"setting webhooks.trace_url: {error}") from None
        for number, written in enumerate(settings.urls, start=1):
            name = f"webhook {number}"
            url = expand_variables(written, os.environ, name)
            is_http = url.lower().startswith(("http://", "https://"))
            destination = (
                Webhook(name, url, link, settings.with_json) if is_http else AppriseService(name, url, link)
            )
            self.destinations.setdefault(Recipient("alerts", keyed_hash(key, url)), destination)
        if settings.urls:
            hint = "" if settings.trace_url else " Give --trace-url for links to example traces."
            log.info("Alerts go to %s.%s", counted(len(settings.urls), "webhook"), hint)

    def add_backends(self, backends: Sequence[Backend], read_ledger: ReadLedger) -> None:
        for backend in backends:
            if backend.settings and (kind := KINDS.get(backend.settings.kind)):
                self.destinations[Recipient("scores", backend.name)] = kind(backend, read_ledger)

    def start(self, writer: HistoryWriter, telemetry: Telemetry) -> None:
        self._couriers = [
            Courier(*each, writer, self._thread, telemetry) for each in self.destinations.items()
        ]
        self._sending = [asyncio.create_task(courier.run()) for courier in self._couriers]
        self._expiring = [asyncio.create_task(courier.keep_within_limits()) for courier in self._couriers]

    async def stop(self, observing: Observing) -> None:
        """Stops the couriers. What a last attempt does not send stays in the history for the next start."""
        if not self._couriers:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_ATTEMPT_SECONDS):
                await asyncio.shield(observing.flush())
                for courier in self._couriers:
                    courier.finish()
                await asyncio.wait(self._sending)
        for task in (tasks := self._sending + self._expiring):
            task.cancel()
        await asyncio.wait(tasks)

    async def close(self) -> None:
        for destination in self.destinations.values():
            await destination.close()
        self._thread.shutdown()

    def samples(self) -> Iterator[Sample]:
        for courier in self._couriers:
            yield sample(metrics.RECIPIENT_UP, int(not courier.failures_in_a_row), *courier.labels)
