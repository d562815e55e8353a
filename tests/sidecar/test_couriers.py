"""Replicas that share an outbox send each message once."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pydantic import SecretStr

from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.sidecar.notify import courier
from otel_paef.sidecar.notify.courier import Courier, NotTakenError, Receipt
from otel_paef.sidecar.telemetry import Telemetry
from otel_paef.store.outbox import ANNOUNCEMENT, Outbox, Recipient
from otel_paef.store.settings import HistorySettings
from otel_paef.store.writer import open_writer

WEBHOOK = Recipient("alerts", "0123abcd")


class Destination:
    name, batch_size = "webhook 1", 1

    def __init__(self, received, before_answering=lambda: None):
        self.received, self.before_answering = received, before_answering

    async def until_ready(self):
        pass

    async def send(self, batch):
        await asyncio.sleep(0.02)
        self.before_answering()
        self.received.append(ANNOUNCEMENT.validate_json(batch[0].message).alert.subject.agent)
        return Receipt()


@pytest.fixture
def replicas(postgres_url, tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.01)
    settings = HistorySettings(url=SecretStr(postgres_url))
    with ExitStack() as stack:
        yield [stack.enter_context(open_writer(settings, tmp_path / name)) for name in "abc"]


def add_alerts(writer, names, recipient=WEBHOOK):
    alerts = [
        Alert(Mode.CASCADE, Subject("shop", name), False, Reading(0, 1, 1, 1, True, "")) for name in names
    ]
    writer.write(lambda db: Outbox(db, [recipient]).add_alerts(alerts, time.time()))


def deliver(writers, destinations, count):
    async def run(threads):
        couriers = [
            Courier(WEBHOOK, d, w, threads, Telemetry()) for w, d in zip(writers, destinations, strict=True)
        ]
        tasks = [asyncio.create_task(each.run()) for each in couriers]
        async with asyncio.timeout(60):
            while len(destinations[-1].received) < count:
                await asyncio.sleep(0.01)
        for each in couriers:
            each.finish()
        await asyncio.gather(*tasks)

    with ThreadPoolExecutor(len(writers)) as threads:
        asyncio.run(run(threads))
    return destinations[-1].received


def test_three_replicas_send_each_alert_once_and_in_order(replicas):
    add_alerts(replicas[0], "abcdefgh")
    assert deliver(replicas, [Destination([])] * 3, 8) == list("abcdefgh")


def test_a_replica_that_cannot_reach_the_webhook_leaves_it_to_another(replicas):
    def refuse():
        raise NotTakenError("no route")

    add_alerts(replicas[0], "ab")
    assert deliver(replicas, [Destination([], refuse), Destination([], refuse), Destination([])], 2) == [
        "a",
        "b",
    ]


def test_an_alert_is_not_repeated_when_the_database_dies_as_it_is_sent(replicas, postgres):
    def start_an_outage():
        destination.before_answering = lambda: None
        postgres.kill()
        restart.submit(postgres.start)

    add_alerts(replicas[0], "ab")
    destination = Destination([], start_an_outage)
    with ThreadPoolExecutor(1) as restart:
        assert deliver(replicas, [destination] * 3, 2) == ["a", "b"]


def test_alerts_that_an_earlier_release_kept_under_the_webhooks_number_are_sent(tmp_path):
    with open_writer(HistorySettings(), tmp_path) as writer:
        add_alerts(writer, "a", Recipient("alerts", "webhook 2"))
        add_alerts(writer, "b", Recipient("alerts", "webhook 1"))
        assert deliver([writer], [Destination([])], 1) == ["b"]
