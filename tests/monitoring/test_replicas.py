"""Any replica stores runs, and one at a time watches them."""

import time
from contextlib import ExitStack, contextmanager

import pytest
from pydantic import SecretStr

from otel_paef.monitoring import watcher
from otel_paef.store.editor import edit_history
from otel_paef.store.errors import UnavailableError
from otel_paef.store.outbox import Recipient
from otel_paef.store.report import LAST_NS
from otel_paef.store.settings import HistorySettings
from tests.monitoring.shop import evaluated, stream
from tests.store.traffic import run
from tests.support.observer import Observer

WEBHOOK = Recipient("alerts", "webhook")
GOOD, BROKEN = evaluated(), evaluated(error="HTTP 500")
HEALTHY, BAD, MENDED = stream(0, 300, GOOD), stream(300, 400, GOOD, BROKEN, 3), stream(400, 600, GOOD)


@pytest.fixture
def replicas(postgres_url, tmp_path):
    """Two of them. The first watches."""
    settings = HistorySettings(url=SecretStr(postgres_url))
    with ExitStack() as stack:
        yield [
            stack.enter_context(Observer(history=settings, data_dir=tmp_path / name, recipients=[WEBHOOK]))
            for name in "ab"
        ]


def store(replica, runs):
    replica.observe(*runs)
    replica.writer.flush()


def expire_lease(replica):
    replica.writer.write(lambda db: db.exec_driver_sql("UPDATE leases SET until = 0"))


def messages(replica):
    return len(replica.in_outbox(lambda outbox: outbox.due(WEBHOOK, time.time(), LAST_NS, 100)))


def raised(alerts):
    return [alert.raised for alert in alerts]


def test_one_replica_watches_the_runs_of_both(replicas, postgres_url):
    first, second = replicas
    store(first, (HEALTHY + BAD)[::2])
    store(second, (HEALTHY + BAD)[1::2])
    assert (second.tick(), second.watcher.samples()) == ([], [])
    [alert] = first.tick()
    assert messages(second) == 1
    with edit_history(SecretStr(postgres_url)) as editor:
        editor.mute(alert.regression.group)
    assert (second.tick(), second.muted()) == ([], {alert.regression.group})


def test_a_replica_that_does_not_watch_gets_the_tool_profiles(replicas):
    first, second = replicas
    store(second, [run() for _ in range(100)])
    first.tick(), second.tick()
    assert second.profiles() == first.profiles() != {}


def test_a_replica_that_stops_hands_over_at_once(replicas):
    first, second = replicas
    store(first, HEALTHY + BAD)
    first.close()
    store(second, MENDED)
    assert (raised(second.tick()), messages(second)) == ([False], 2)


@pytest.mark.parametrize("has_saved", [False, True])
def test_a_watcher_that_dies_at_its_save_costs_no_alert_and_repeats_none(replicas, has_saved):
    first, second = replicas
    store(first, HEALTHY + BAD)
    with failing_save(first, has_saved), pytest.raises(UnavailableError):
        first.tick()
    assert second.tick() == []
    expire_lease(second)
    assert raised(second.tick()) == [True] * (not has_saved)
    # It was only frozen, and wakes to find the lease free again.
    expire_lease(second)
    assert (first.tick(), messages(first)) == ([], 1)
    store(second, MENDED)
    assert (raised(first.tick() + second.tick()), messages(first)) == ([False], 2)


@pytest.mark.parametrize("has_saved", [False, True])
def test_a_save_whose_answer_is_lost_is_made_once(replicas, has_saved):
    first, _ = replicas
    store(first, HEALTHY + BAD)
    with failing_save(first, has_saved), pytest.raises(UnavailableError):
        first.tick()
    first.tick()
    assert messages(first) == 1


@contextmanager
def failing_save(replica, has_saved):
    """The connection breaks just before the commit of the watcher's save, or just after it."""
    write = replica.writer.write

    def breaking(change):
        if change.__name__ != "write_in_turn":
            return write(change)
        if has_saved:
            write(change)
        raise UnavailableError("the connection broke")

    replica.writer.write = breaking
    yield
    del replica.writer.write


def test_a_long_backlog_is_read_in_batches(replicas, monkeypatch):
    monkeypatch.setattr(watcher, "BATCH", 70)
    first, second = replicas
    store(second, HEALTHY + BAD + MENDED)
    assert (raised(first.tick()), messages(first)) == ([True, False], 2)
