"""Idle sockets and stalled uploads leave room for senders that have something to send."""

import socket
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import grpc
import pytest

from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.protocol import PROTOBUF, SERVICES
from otel_paef.sidecar.receive import grpc_reader, in_flight, intake
from otel_paef.sidecar.receive.connections import raise_descriptor_limit
from tests.sidecar.traffic import ids, request, span
from tests.support.sidecar import COMMAND, Serve, embedded
from tests.support.sink import eventually

DESCRIPTORS = 256
BUDGET = 40_000


def connect(address):
    host, _, port = address.removeprefix("http://").rpartition(":")
    return socket.create_connection((host, int(port)), timeout=60)


def refused(sidecar, reason):
    return sidecar.metrics()("paef_requests_refused_total", reason=reason)


def is_taken_over_grpc(sidecar, body):
    with suppress(grpc.RpcError):
        return sidecar.call(body) is not None


def test_idle_sockets_on_both_ports_stop_nothing(tmp_path, sink):
    raise_descriptor_limit()  # For this end of the sockets.
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({DESCRIPTORS}, {DESCRIPTORS}))"
    command = [sys.executable, "-c", f"{limit}; {COMMAND[-1]}"]
    with (
        Serve(tmp_path, "--export", sink.http_url, "--settle", 0, command=command) as serve,
        ExitStack() as idle,
    ):
        for _ in range(DESCRIPTORS + 20):
            idle.enter_context(connect(serve.http_url))
            idle.enter_context(connect(serve.grpc_address))
        assert serve.request("GET", "/healthz").status == 200
        serve.send(request(span(1)))
        eventually(lambda: "new ones are being refused" in serve.output)
        eventually(lambda: is_taken_over_grpc(serve, request(span(2))))
        eventually(lambda: ids(sink.spans) == [(1, 1), (2, 1)])
        assert "Too many open files" not in serve.output


@pytest.fixture
def cramped(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "_LEAST_IN_FLIGHT_BYTES", BUDGET)
    monkeypatch.setattr(intake, "_SPARE_IN_FLIGHT_BYTES", 0)
    with embedded(tmp_path, max_request_bytes=BUDGET) as sidecar:
        yield sidecar


@contextmanager
def all_but_the_last_byte(sidecar, body):
    head = f"POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {len(body)}"
    with connect(sidecar.http_url) as upload:
        upload.sendall(f"{head}\r\n\r\n".encode() + body[:-1])
        sidecar.metrics()  # By its answer, the bytes before it have been read.
        yield upload


def status_of(upload):
    return int(upload.recv(4096).split()[1])


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_an_unfinished_upload_gives_way_to_a_smaller_request_only_when_room_is_needed(cramped, protocol):
    send = cramped.call if protocol == "grpc" else cramped.send
    large = request(span(1, name="x" * (BUDGET - 1000)))
    with all_but_the_last_byte(cramped, large) as upload:
        send(request(span(2)))
        upload.sendall(large[-1:])
        assert status_of(upload) == 200
    with all_but_the_last_byte(cramped, large) as upload:
        send(request(span(3, name="x" * 2000)))
        assert status_of(upload) == 503


@pytest.mark.parametrize(("stalled_after", "status"), [(0, 200), (600, 503)])
def test_an_upload_gives_way_to_a_larger_request_once_it_has_stalled(
    cramped, monkeypatch, stalled_after, status
):
    monkeypatch.setattr(in_flight, "_STALLED_SECONDS", stalled_after)
    with all_but_the_last_byte(cramped, bytes(BUDGET // 2)):
        assert cramped.post(request(span(1, name="x" * (BUDGET - 1000)))).status == status


def test_an_upload_that_breaks_off_is_counted_and_frees_its_room(cramped):
    with all_but_the_last_byte(cramped, bytes(BUDGET)):
        pass
    eventually(lambda: refused(cramped, "incomplete") == 1)
    assert cramped.post(request(span(1, name="x" * (BUDGET - 1000)))).status == 200


@contextmanager
def late_calls(sidecar):
    """Gives a function that starts a call, and an event that lets the calls send their messages."""
    may_send = threading.Event()

    def messages():
        may_send.wait(60)
        yield request(span(1))

    with grpc.insecure_channel(sidecar.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
        export = channel.stream_unary(f"/{SERVICES[Signal.TRACES].name}/Export")
        try:
            yield lambda timeout=60: export.future(messages(), timeout=timeout), may_send
        finally:
            may_send.set()


def test_only_a_few_slow_grpc_calls_are_read_at_once_and_they_hold_up_no_other(cramped, monkeypatch):
    monkeypatch.setattr(grpc_reader, "_SLOW_GRACE_SECONDS", 600)
    with late_calls(cramped) as (start, may_send):
        calls = [start() for _ in range(grpc_reader._MAX_SLOW + 4)]
        eventually(lambda: sum(call.done() for call in calls) == 4)
        monkeypatch.setattr(grpc_reader, "_TURN_SECONDS", 60)  # However loaded this machine is.
        cramped.call(request(span(2)))
        may_send.set()
        codes = [call.code() for call in calls]
    assert codes.count(grpc.StatusCode.OK) == grpc_reader._MAX_SLOW
    assert codes.count(grpc.StatusCode.UNAVAILABLE) == 4


def test_a_stalled_grpc_call_gives_way_to_a_later_slow_one(cramped, monkeypatch):
    monkeypatch.setattr(grpc_reader, "_MAX_SLOW", 1)
    monkeypatch.setattr(grpc_reader, "_SLOW_GRACE_SECONDS", 0)
    with late_calls(cramped) as (start, may_send):
        calls = [start(), start()]
        (cut_off,) = eventually(lambda: [call for call in calls if call.done()])
        may_send.set()
        assert "needed the room" in cut_off.details()
        assert {call.code() for call in calls} == {grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE}


def test_a_grpc_call_that_times_out_is_incomplete_and_not_too_large(cramped):
    with late_calls(cramped) as (start, _):
        eventually(lambda: start(timeout=0.3).code() and refused(cramped, "incomplete"))
    assert refused(cramped, "too_large") == 0
