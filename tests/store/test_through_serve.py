"""SDK spans with no hints through the real command: metrics, log, report, and `analyze` on its export."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.paef.traffic import Call, Recorder, Run
from otel_paef import sdk
from tests.support.commands import printed
from tests.support.sidecar import Serve
from tests.support.sink import eventually


def test_a_lost_field_alerts_alike_in_serve_and_analyze(tmp_path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    runs = [Run((Call(state="partial" if i >= 100 and i % 2 else "success"),)) for i in range(150)]
    traces = [
        Recorder(provider.get_tracer("test"), i, run, hints=False).record() for i, run in enumerate(runs)
    ]
    body = encode_spans(exporter.get_finished_spans()).SerializeToString()
    (tmp_path / "traces.pb").write_bytes(body)
    data = tmp_path / "data"
    with Serve(data, "--settle", 1, env={"PAEF_SERVE_TOKEN": "secret"}) as serve:
        authorised = {"Authorization": "Bearer secret"}
        assert serve.post(body, headers=authorised).status == 200
        eventually(lambda: "FM-2 silent tool degradation raised" in serve.output)
        assert (
            serve.request("POST", "/v1/outcomes", b"{}", {"Content-Type": "application/json"}).status == 401
        )
        outcomes = [{"trace_id": trace_id, "correctness": 1} for trace_id in traces]
        assert sdk.report_outcomes(outcomes, endpoint=serve.http_url, token="secret") == 150
        metrics = serve.metrics()
        assert metrics("paef_alert_active", mode="FM-2", tool="search_catalog") == 1
        assert metrics("paef_tool_calls_total", state="partial") == 25
        live = printed("report", "--data-dir", data)["alerts"]
        assert serve.stop() == 0
    from_file = printed("analyze", tmp_path / "traces.pb")["alerts"]
    [alert] = [(a["time"], a["summary"]) for a in live if a["mode"] == "FM-2"]
    assert [(a["time"], a["summary"]) for a in from_file if a["mode"] == "FM-2"] == [alert]
    stored = b"".join(path.read_bytes() for path in data.glob("history.*"))
    assert not any(content in stored for content in (b"C-10001", b"garden", b"SPRING", b"budget"))
