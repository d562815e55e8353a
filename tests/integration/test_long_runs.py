"""Runs that leave the sidecar span by span, as the real Jaeger then finds them."""

from benchmarks.long_runs import as_they_ended, marks_of, when_cut
from otel_paef.annotation.verdict_spans import VERDICT_SPAN
from otel_paef.otlp.span import decode_span
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.otlp.wire import join_spans
from tests.integration.programs import Jaeger
from tests.support.recordings import CAPTURES
from tests.support.sidecar import embedded
from tests.support.sink import eventually


def root_causes(spans):
    for span in spans:
        tags = {tag["key"]: tag["value"] for tag in span["tags"]}
        if tags.get("paef.step.verdict") == "root_cause":
            step = span["references"][0] if span["operationName"] == VERDICT_SPAN else span
            yield step["spanID"], tags["paef.failure.group"]


def test_the_search_for_root_causes_finds_each_failed_run_and_no_other(jaeger, start, tmp_path):
    store = TraceStore()
    store.read(CAPTURES / "langgraph_openinference.otlp.jsonl.gz")
    traces = list(map(as_they_ended, store))
    store.close()
    whole = {t.trace_id.hex(): causes for t in traces if (causes := marks_of(when_cut(t, ())).root_causes)}
    service = decode_span(traces[0].spans[0]).service

    backend = start(Jaeger(jaeger, tmp_path))
    with embedded(tmp_path / "paef", backend.otlp_url, max_age=0.05, max_hold=600, settle=0) as sidecar:
        for place in range(-max(len(trace.spans) for trace in traces), 0):
            sidecar.send(join_spans([t.spans[place] for t in traces if len(t.spans) >= -place]))
            eventually(lambda: not sidecar.metrics()("paef_spans_held"))
        assert sidecar.metrics()("paef_verdict_spans_total") >= len(whole) > 0

    def found():
        hits = backend.search(service, "paef.step.verdict=root_cause")
        return {trace_id: set(root_causes(spans)) for trace_id, spans in hits.items()}

    eventually(lambda: found() == whole)
