"""otel-paef as a stage of the real Collector, and in front of the real Jaeger."""

import json
import re

import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_paef.demo.agent import run_agent
from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.otlp.wire import Signal
from tests.integration.programs import ROOT, Collector, Jaeger, free_address
from tests.integration.traffic import DEMO_SPANS, captured_requests, spans_in
from tests.support.demo_traces import record
from tests.support.sidecar import Serve, embedded
from tests.support.sink import Answer, Sink, attributes_of, eventually


@pytest.fixture
def pipeline(otelcol, start, tmp_path):
    def build(backend_url, *overlays, settle=0.2, **env):
        http = free_address()
        env |= {"SIDECAR_URL": f"http://{http}", "BACKEND_URL": backend_url}
        collector = start(Collector(otelcol, tmp_path, *overlays, **env))
        flags = "--http", http, "--export", collector.annotated_url, "--settle", settle
        return collector, start(Serve(tmp_path / "paef", *flags))

    return build


def tags_of(span):
    return {tag["key"]: tag["value"] for tag in span["tags"]}


def test_a_tag_search_in_jaeger_finds_the_root_cause(jaeger, pipeline, start, tmp_path):
    backend = start(Jaeger(jaeger, tmp_path))
    collector, _ = pipeline(backend.otlp_url)

    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    exporter = OTLPSpanExporter(collector.grpc_address, insecure=True, timeout=60)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
    healthy, retried, stale, invented = (
        run_agent(provider.get_tracer("test"), scenario) for scenario in SCENARIOS
    )
    provider.shutdown()
    eventually(lambda: sum(map(len, backend.search("shop").values())) == DEMO_SPANS)

    found = backend.search("shop", "paef.step.verdict=root_cause")
    assert found.keys() == {stale, invented}
    [cause] = [span for span in found[invented] if tags_of(span).get("paef.step.verdict") == "root_cause"]
    [top] = [span for span in found[invented] if "paef.trace.verdict" in tags_of(span)]
    assert (
        "A-9034" in json.loads(tags_of(cause)["gen_ai.output.messages"])[0]["parts"][0]["arguments"].values()
    )
    assert tags_of(top)["paef.trace.root_cause"] == cause["spanID"]

    expected = {
        "paef.step.verdict=root_cause": {stale, invented},
        "paef.step.verdict=root_cause paef.step.type=PARAMGEN": {invented},
        "paef.step.verdict=propagated paef.tool.state=failed": {invented},
        "paef.tool.state=partial gen_ai.tool.name=track_order": {stale},
        "paef.trace.verdict=failed": {stale, invented},
        "paef.trace.verdict=recovered": {retried},
        "paef.cascade.flagged=true": {stale, invented},
        "paef.trace.complete=false": set(),
    }
    manual = (ROOT / "docs/backends.md").read_text(encoding="utf-8")
    documented = re.findall(r"^\|.*?\| `(paef\.[^`]*)` \|", manual, re.MULTILINE)
    assert {tags: backend.search("shop", tags).keys() for tags in documented} == expected
    assert backend.search("shop", "paef.trace.complete=true paef.trace.verdict=ok").keys() == {healthy}


def test_jaeger_gets_every_span_directly_though_it_takes_no_logs(jaeger, start, tmp_path):
    backend = start(Jaeger(jaeger, tmp_path))
    sidecar = start(embedded(tmp_path / "paef", backend.otlp_url, settle=600))
    requests = captured_requests("openai_v2_logs")
    assert Signal.LOGS in {signal for signal, _ in requests}
    for signal, body in requests:
        sidecar.send(body, signal)
    sidecar.flush()

    eventually(lambda: sidecar.metrics()("paef_spans_exported_total") == spans_in(requests))
    eventually(lambda: not sidecar.metrics()("paef_forwarded_held"))
    assert sidecar.metrics()("paef_backend_up") == 1


def test_span_metrics_do_not_wait_for_held_traces(pipeline, start):
    sink = start(Sink())
    collector, sidecar = pipeline(sink.http_url, settle=600)
    collector.send(record(SCENARIOS)[1].SerializeToString())

    eventually(lambda: collector.span_metrics()("traces_span_metrics_calls_total") == DEMO_SPANS)
    eventually(lambda: sidecar.metrics()("paef_spans_held") == DEMO_SPANS)
    assert not sink.spans


@pytest.mark.parametrize("status", [401, 404, 500, 503])
def test_spans_that_the_backend_does_not_take_wait_in_the_sidecar(status, pipeline, start):
    sink = start(Sink(lambda _: Answer(status)))
    collector, sidecar = pipeline(sink.http_url)
    collector.send(record(SCENARIOS)[1].SerializeToString())
    eventually(lambda: sidecar.metrics()("paef_export_failures_total"))
    assert sidecar.metrics()("paef_spans_held") == DEMO_SPANS

    sink.script = None
    assert len({span.span_id for span in sink.wait_for_spans(DEMO_SPANS, 120)}) == DEMO_SPANS


def test_a_request_past_grpcs_default_limit_gets_through(pipeline, start):
    sink = start(Sink())
    collector, _ = pipeline(sink.http_url)
    _, request = record(SCENARIOS)
    for span in request.resource_spans[0].scope_spans[0].spans:
        span.attributes.add(key="padding").value.string_value = "x" * 1_000_000

    collector.call(request.SerializeToString())
    assert all("paef.span.role" in attributes_of(span) for span in sink.wait_for_spans(DEMO_SPANS))


def test_only_the_named_services_pass_through_the_sidecar(pipeline, start):
    sink = start(Sink())
    collector, sidecar = pipeline(sink.http_url, "agents-only.yaml", AGENT_SERVICES="shop|tools")
    for service in ("shop", "shop-front"):
        collector.send(record(SCENARIOS, service)[1].SerializeToString())

    spans = sink.wait_for_spans(2 * DEMO_SPANS)
    assert sum("paef.span.role" in attributes_of(span) for span in spans) == DEMO_SPANS
    assert sidecar.metrics()("paef_spans_accepted_total") == DEMO_SPANS
    eventually(lambda: collector.span_metrics()("traces_span_metrics_calls_total") == 2 * DEMO_SPANS)
