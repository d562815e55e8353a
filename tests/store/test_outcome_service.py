"""The outcome service over real sockets, with the SDK helper as its client."""

import asyncio
import json
from concurrent.futures import Future
from threading import Thread
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import grpc
import pytest
from aiohttp import web
from opentelemetry.sdk.trace import TracerProvider

from otel_paef import sdk
from otel_paef.annotation.measure_metrics import OUTCOMES
from otel_paef.otlp.wire import join_spans
from otel_paef.sidecar.receive.outcomes import MAX_BYTES, grpc_handler, http_routes
from otel_paef.testing import Agent
from otel_paef.v1.outcomes_pb2 import Outcome, ReportRequest, ReportResponse
from tests.store.traffic import run, samples_of
from tests.support.sidecar import embedded

TRACE = "ab" * 16


@pytest.fixture
def service(traffic):
    started = Future()

    async def serve():
        app = web.Application()
        app.add_routes(http_routes(traffic.observer.writer))
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        server = grpc.aio.server(handlers=[grpc_handler(traffic.observer.writer)])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        done = Future()
        started.set_result(
            SimpleNamespace(
                url=f"http://127.0.0.1:{runner.addresses[0][1]}", grpc=f"127.0.0.1:{port}", done=done
            )
        )
        await asyncio.wrap_future(done)
        await server.stop(None)
        await runner.cleanup()

    thread = Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    yield started.result(30)
    started.result().done.set_result(None)
    thread.join()


def post(service, body, content_type="application/json"):
    try:
        reply = urlopen(
            Request(f"{service.url}/v1/outcomes", body, {"Content-Type": content_type}), timeout=30
        )
    except HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply)


def test_the_sdk_reports_outcomes(service, traffic):
    sent = [run() for _ in range(60)]
    traffic.send(sent)
    outcomes = [{"trace_id": r.trace_id, "correctness": True, "proxy": 0, "reward": 3} for r in sent]
    assert sdk.report_outcomes([*outcomes, {"trace_id": TRACE, "proxy": 1}], endpoint=service.url) == 60
    assert traffic.latest("FM-7").values["reward"] == 3


def test_the_sdk_reports_on_the_current_trace(service, traffic, monkeypatch):
    monkeypatch.setenv("OTEL_PAEF_ENDPOINT", service.url + "/")
    with TracerProvider().get_tracer("test").start_as_current_span("run"):
        sdk.report_outcome(correctness=0)
        trace_id = sdk.current_trace_id()
    traffic.send([run(trace_id=trace_id), run()])
    traffic.send([run()])
    assert traffic.latest("FM-2").values["accuracy"] == 0
    with pytest.raises(sdk.OutcomeError, match="no current trace"):
        sdk.report_outcome(correctness=1)
    with pytest.raises(sdk.OutcomeError, match="between 0 and 1"):
        sdk.report_outcome(TRACE, correctness=87)


def test_the_sdk_takes_no_proxy_to_this_machine(service, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:0")
    monkeypatch.setenv("no_proxy", "")
    assert sdk.report_outcomes([{"trace_id": TRACE, "correctness": 1}], endpoint=service.url) == 0


def test_grpc(service):
    with grpc.insecure_channel(service.grpc) as channel:
        report = channel.unary_unary(
            "/otel_paef.v1.OutcomeService/Report", ReportRequest.SerializeToString, ReportResponse.FromString
        )
        assert report(ReportRequest(outcomes=[Outcome(trace_id=TRACE, reward=0)]), timeout=30).accepted == 1
        with pytest.raises(grpc.RpcError) as refusal:
            report(ReportRequest(outcomes=[Outcome(trace_id=TRACE, reward=float("nan"))]), timeout=30)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_json_as_people_write_it(service, traffic):
    traffic.send([run(trace_id=TRACE)])
    text = f'{{"outcomes": [\r\n{{"traceId": "{TRACE.upper()}", "correctness": true, "proxy": null}}]}}\r\n'
    assert post(service, text.encode("utf-8-sig")) == (200, {"accepted": 1, "matched": 1})


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        ({"trace_id": "abc", "proxy": 1}, "outcomes[1]: trace_id"),
        ({"trace_id": "0" * 32, "proxy": 1}, "not all zero"),
        ({"trace_id": TRACE}, "give correctness"),
        ({"trace_id": TRACE, "proxy": "Infinity"}, "must be numbers"),
        ({"trace_id": TRACE, "proxy": 10**400}, ""),
        ({"trace_id": TRACE, "proxy": []}, "proxy"),
        ({"trace_id": TRACE, "rewrad": 1}, "rewrad"),
        (7, "outcomes"),
    ],
)
def test_one_bad_outcome_refuses_the_request_and_says_why(service, traffic, outcome, cause):
    status, reply = post(
        service, json.dumps({"outcomes": [{"trace_id": TRACE, "proxy": 1}, outcome]}).encode()
    )
    assert status == 400
    assert cause in reply["message"]
    assert samples_of(traffic.observer, OUTCOMES)[0][2] == 0


def test_bad_requests(service):
    assert post(service, b"{}", "text/plain")[0] == 415
    assert post(service, b" " * (MAX_BYTES + 1))[0] == 413
    assert [post(service, body)[0] for body in (b"", b"[]", b"\xff", b"[" * 100_000)] == [400] * 4


def test_an_outcome_can_name_a_conversation(tmp_path):
    agent = Agent("Where is my order?")
    agent.say("It is on its way.")
    for span in agent.spans:
        span.attributes["gen_ai.conversation.id"] = "chat 7"
    with embedded(tmp_path) as sidecar:
        sdk.report_outcome(conversation_id="chat 7", correctness=0, endpoint=sidecar.http_url)
        sidecar.send(join_spans(span.record() for span in agent.spans))
        sidecar.flush()
        assert sidecar.request("GET", "/api/v1/report").json()["missed"]["runs"] == 1
        with pytest.raises(sdk.OutcomeError, match="not both"):
            sdk.report_outcome("a" * 32, conversation_id="chat 7", proxy=1, endpoint=sidecar.http_url)
