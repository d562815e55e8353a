"""Backends that die, refuse everything, or are changed between starts. Each scrape checks the ledger."""

import random
import socket
import sqlite3
from contextlib import closing

import pytest

from otel_paef.common.errors import InputError
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export import exporter
from otel_paef.sidecar.export.endpoints import PREFIX
from otel_paef.sidecar.settings import BackendSettings
from otel_paef.sidecar.spool import spool
from tests.sidecar.traffic import ids, logs, request, span
from tests.support.commands import command, printed
from tests.support.sidecar import embedded
from tests.support.sink import Answer, Sink, eventually

SMALL = {"settle": 0, "max_spool_bytes": 1 << 20}


def down(_):
    return Answer(503)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(exporter, "_FIRST_PAUSE", 0.005)
    monkeypatch.setattr(exporter, "_LONGEST_PAUSE", 0.05)
    monkeypatch.setattr(exporter, "_LONGEST_PROBE_PAUSE", 0.05)
    monkeypatch.setattr(spool, "_DEAD_AFTER_SECONDS", 0)


@pytest.fixture
def dead():
    with Sink(down) as sink:
        yield sink


def noise(seed, size=100_000):
    return random.Random(seed).randbytes(size).hex()


def traces(sink):
    return sorted(trace for trace, _ in ids(sink.spans))


def queues(folder, *flags):
    listed = printed("queues", "--data-dir", folder, *flags)["queues"]
    return {queue["backend"]: queue["spans"] for queue in listed}


def test_a_dead_backend_loses_its_oldest_spans_and_the_healthy_one_none(tmp_path, sink, dead, caplog):
    with embedded(tmp_path, sink.http_url, dead.http_url, **SMALL) as sidecar:
        for trace in range(1, 13):
            sidecar.send(request(span(trace, name=noise(trace))))
            eventually(lambda: not sidecar.metrics()("paef_spans_held", backend=sink.http_url))
            assert sidecar.request("GET", "/readyz").status == 200
            assert trace > 5 or not sidecar.metrics()("paef_spans_dropped_total")
        dead.script = None
        sidecar.flush()
        dropped = int(sidecar.metrics()("paef_spans_dropped_total", backend=dead.http_url, reason="overflow"))
    assert traces(sink) == list(range(1, 13))
    assert 0 < dropped < 6
    assert traces(dead) == list(range(dropped + 1, 13))
    assert "For lack of room" in caplog.text


def test_a_refused_span_does_not_make_the_healthy_backend_pass_for_dead(tmp_path, sink, dead):
    sink.script = lambda received: Answer(400) if b"poison" in received.body else None
    with embedded(tmp_path, sink.http_url, dead.http_url, **SMALL) as sidecar:
        sidecar.send(request(span(1, name=noise(1, 1 << 20)), span(2, 2, parent=1, name="poison")))
        sink.wait_for_spans(1)
        with pytest.raises(TimeoutError):
            sidecar.flush(0.01)
        eventually(lambda: sidecar.metrics()("paef_backend_up") == 0)
        sidecar.send(request(span(3)))
        sink.wait_for_spans(2)
    assert traces(sink) == [1, 3]


def test_a_dead_backend_does_not_stop_the_healthy_ones_logs(tmp_path, sink, dead):
    with embedded(tmp_path, sink.http_url, dead.http_url, **SMALL) as sidecar:
        for number in range(6):
            sidecar.send(logs(noise(number)), Signal.LOGS)
            eventually(lambda: not sidecar.metrics()("paef_forwarded_held", backend=sink.http_url))
        assert sidecar.metrics()("paef_forwarded_items_total", backend=dead.http_url, outcome="overflow") > 0
    assert len(sink.requests(Signal.LOGS)) == 6


def test_with_no_working_backend_senders_are_refused_until_one_returns(tmp_path, sink, dead):
    sink.script = down
    with embedded(tmp_path, sink.http_url, dead.http_url, **SMALL) as sidecar:
        sent = 0
        while sidecar.post(request(span(sent + 1, name=noise(sent)))).status == 200:
            sent += 1
        assert sidecar.metrics()("paef_spans_dropped_total") == 0
        sink.script = None
        eventually(lambda: sidecar.post(request(span(sent + 1))).status == 200)
        sink.wait_for_spans(sent + 1)
    assert traces(sink) == list(range(1, sent + 2))


def leave_queues(folder, *urls, **settings):
    """Trace 1 is queued for every backend that is down, and trace 2 is open."""
    with embedded(folder, *urls, settle=0, **settings) as sidecar:
        sidecar.send(request(span(1), span(2, 2, parent=1)))
        eventually(lambda: sidecar.metrics()("paef_traces_released_total"))


@pytest.mark.parametrize("meanwhile", ["the other", "none", "a new one"])
def test_a_queue_and_the_open_traces_wait_for_their_backends_return(tmp_path, sink, dead, meanwhile, caplog):
    leave_queues(tmp_path, sink.http_url, dead.http_url)
    urls = {"the other": [sink.http_url], "none": [], "a new one": [sink.http_url, sink.grpc_url]}[meanwhile]
    with embedded(tmp_path, *urls) as sidecar:
        sidecar.flush()
        sidecar.send(request(span(3)))
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_held", backend=dead.http_url) == 2
        assert sidecar.metrics()("paef_backend_named", backend=dead.http_url) == 0
    assert f"{dead.http_url} is no longer named. Its queue (2 spans" in caplog.text
    dead.script = None
    with embedded(tmp_path, dead.http_url, sink.http_url) as sidecar:
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_held") == sidecar.metrics()("paef_spans_dropped_total") == 0
    assert traces(dead)[:2] == [1, 2]
    assert set(traces(dead)[2:]) <= {3}
    assert {1, 2} <= set(traces(sink))


def test_a_queue_follows_its_backend_to_a_new_name_or_path(tmp_path, dead):
    one, two = f"{dead.http_url}/one", f"{dead.http_url}/two"
    leave_queues(tmp_path, one)
    for urls, named in (
        ([two], {}),
        ([], {"main": BackendSettings(two)}),
        ([], {"new": BackendSettings(two)}),
    ):
        with embedded(tmp_path, *urls, backends=named):
            pass
        assert queues(tmp_path) == {next(iter(named), dead.http_url): 2}
    dead.script = None
    with embedded(tmp_path, backends={"new": BackendSettings(dead.grpc_url)}) as sidecar:
        sidecar.flush()
    assert traces(dead) == [1, 2]


def test_a_backend_that_hangs_gives_way_before_its_request_times_out(tmp_path, sink, monkeypatch):
    monkeypatch.setattr(exporter, "_SILENT_SECONDS", 0)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        embedded(
            tmp_path, sink.http_url, f"http://127.0.0.1:{silent.getsockname()[1]}", stop_timeout=0.1, **SMALL
        ) as sidecar,
    ):
        for trace in range(1, 13):
            sidecar.send(request(span(trace, name=noise(trace))))
            eventually(lambda: not sidecar.metrics()("paef_spans_held", backend=sink.http_url))
        assert sidecar.metrics()("paef_spans_dropped_total", reason="overflow")
    assert traces(sink) == list(range(1, 13))


def test_a_waiting_queue_is_discarded_on_purpose_with_the_sidecar_running_or_not(tmp_path, sink, dead):
    leave_queues(tmp_path, sink.http_url, dead.http_url, dead.grpc_url)
    with embedded(tmp_path, sink.http_url) as sidecar:
        assert queues(tmp_path, "--discard", dead.http_url) == {sink.http_url: 1, dead.grpc_url: 2}
        assert sidecar.metrics()("paef_spans_dropped_total", reason="discarded") == 2
    assert queues(tmp_path, "--discard", dead.grpc_url) == {sink.http_url: 1}
    wrong = command("queues", "--data-dir", tmp_path, "--discard", "other")
    assert (wrong.exit_code, f"There are: {sink.http_url}" in wrong.output) == (2, True)
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_dropped_total", reason="discarded") == 4
    assert traces(sink) == [1, 2]


@pytest.mark.parametrize("second_has_a_key", [False, True])
def test_a_key_does_not_slip_to_another_backend(tmp_path, sink, dead, monkeypatch, second_has_a_key):
    monkeypatch.setenv(f"{PREFIX}HEADERS", "x-key=hunter")
    monkeypatch.setenv(f"{PREFIX}HEADERS_2", "x-key=second" if second_has_a_key else "")
    leave_queues(tmp_path, dead.http_url, sink.http_url)
    for urls in ([sink.http_url], [sink.http_url, dead.http_url], [sink.grpc_url, dead.http_url]):
        with pytest.raises(InputError, match="would now go to"), embedded(tmp_path, *urls):
            pass
    for urls in ([dead.http_url], [dead.grpc_url, sink.http_url]):  # The second removed; the first corrected.
        with embedded(tmp_path, *urls):
            pass
    assert not any(attempt.headers.get("x-key") == "hunter" for attempt in sink.attempts)
    assert not any(b"hunter" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_key_does_not_pass_to_the_successor_of_a_working_backend(tmp_path, sink, dead, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}HEADERS", "x-key=hunter")
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(span(1)))
        sidecar.flush()
    with pytest.raises(InputError, match="would now go to"), embedded(tmp_path, dead.http_url):
        pass
    monkeypatch.setenv(f"{PREFIX}HEADERS", "x-key=its own")
    with embedded(tmp_path, dead.http_url) as sidecar:
        sidecar.send(logs("a line"), Signal.LOGS)
        eventually(lambda: dead.attempts)
    assert {attempt.headers["x-key"] for attempt in dead.attempts} == {"its own"}


@pytest.mark.parametrize("listed_first", [False, True])
def test_a_key_does_not_slip_at_the_first_start_after_the_upgrade(
    tmp_path, spool_of_format_1, sink, dead, monkeypatch, listed_first
):
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db, db:
        names = db.execute("SELECT name FROM backends ORDER BY position").fetchall()
        for (old,), new in zip(names, (dead.http_url, sink.http_url), strict=True):
            for table, column in (("backends", "name"), ("queue", "backend"), ("ledger", "backend")):
                db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))
    if listed_first:
        queues(tmp_path)
    monkeypatch.setenv(f"{PREFIX}HEADERS", "x-key=hunter")
    for urls in ([sink.http_url], [sink.http_url, dead.http_url]):
        with pytest.raises(InputError, match="has taken the place of"), embedded(tmp_path, *urls):
            pass
    with embedded(tmp_path, dead.http_url, sink.http_url):
        eventually(lambda: dead.attempts and sink.attempts)
    assert {attempt.headers.get("x-key") for attempt in dead.attempts} == {"hunter"}
    assert {attempt.headers.get("x-key") for attempt in sink.attempts} == {None}


def test_a_numbered_key_with_no_url_in_its_place_is_refused(tmp_path, sink, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}HEADERS", "x-key=first")
    monkeypatch.setenv(f"{PREFIX}HEADERS_2", "x-key=second")
    with pytest.raises(InputError, match="HEADERS_2 is set"), embedded(tmp_path, sink.http_url):
        pass


def test_logs_with_no_endpoint_are_counted_and_sent_nowhere(tmp_path, sink, monkeypatch):
    monkeypatch.setenv(f"{PREFIX}TRACES_ENDPOINT", f"{sink.http_url}/in")
    with embedded(tmp_path) as sidecar:
        sidecar.send(logs("a line"), Signal.LOGS)
        sidecar.send(request(span(1)))
        sidecar.flush()
        assert sidecar.metrics()("paef_forwarded_items_total", outcome="unsupported") == 1
    assert [attempt.path for attempt in sink.attempts] == ["/in"]


@pytest.mark.parametrize("status", [400, 413])
def test_a_backend_that_refuses_everything_loses_nothing(tmp_path, sink, caplog, status):
    with embedded(tmp_path, sink.http_url, settle=0) as sidecar:
        sidecar.send(request(span(1)))
        sidecar.flush()
        sink.script = lambda _: Answer(status)
        sidecar.send(request(*(span(trace) for trace in range(2, 202))))
        sidecar.send(logs("a line"), Signal.LOGS)
        eventually(lambda: sidecar.metrics()("paef_export_failures_total", signal="traces") > 3)
        assert sidecar.metrics()("paef_backend_up") == 0
        sink.script = None
        sidecar.flush()
        eventually(lambda: sink.requests(Signal.LOGS))
    assert traces(sink) == list(range(1, 202))
    assert "Nothing is dropped until it takes others" in caplog.text


def test_a_lone_refused_span_is_held_until_the_backend_takes_another(tmp_path, sink):
    sink.script = lambda received: Answer(400) if b"poison" in received.body else None
    with embedded(tmp_path, sink.http_url, settle=0) as sidecar:
        sidecar.send(request(span(1, name="poison")))
        eventually(lambda: len(sink.attempts) > 3)
        assert sidecar.metrics()("paef_spans_held") == 1
        sidecar.send(request(span(2)))
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_dropped_total", reason="refused") == 1
    assert traces(sink) == [2]
