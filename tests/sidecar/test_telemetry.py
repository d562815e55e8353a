import gc

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from otel_paef.annotation import measure_metrics
from otel_paef.sidecar.telemetry import Telemetry, sample
from tests.support.sidecar import Metrics


def test_thousands_of_series_stay_apart_and_a_users_names_stay_text():
    tools = [f'tool "{number}"\n\\' for number in range(2500)]
    samples = [sample(measure_metrics.TOOL_CALLS, 2, "shop", "support", tool, "success") for tool in tools]
    metrics = Metrics(Telemetry().as_prometheus(samples).decode())
    assert [(found.labels["tool"], found.value) for found in metrics.samples] == [(tool, 2) for tool in tools]


def test_a_histogram_is_cumulative_and_a_gauge_that_is_no_longer_measured_disappears():
    telemetry = Telemetry()
    score = sample(measure_metrics.SCORE, 0.5, "FM-1", "shop", "support", "", "")
    for seconds, samples in ((0.002, [score]), (0.2, [])):
        telemetry.acknowledged(seconds)
        metrics = Metrics(telemetry.as_prometheus(samples).decode())
        assert ("paef_measure_score" in metrics.text) is bool(samples)
    buckets = [metrics("paef_acknowledgement_duration_seconds_bucket", le=le) for le in ("0.01", "+Inf")]
    assert buckets == [1, 2]


def test_names_that_have_gone_take_no_memory():
    telemetry = Telemetry()

    def scrape(first):
        calls = [sample(measure_metrics.TOOL_CALLS, 1, "s", "a", f"t{first + i}", "ok") for i in range(300)]
        telemetry.as_prometheus(calls)
        telemetry.as_otlp(calls)
        gc.collect()
        return len(gc.get_objects())

    before = scrape(0)
    assert scrape(300) - before < 100


def test_otlp_carries_counters_gauges_and_the_histogram():
    telemetry = Telemetry()
    telemetry.acknowledged(0.002)
    samples = [
        sample(measure_metrics.TOOL_CALLS, 2, "shop", "support", "search", "success"),
        sample(measure_metrics.SCORE, 0.5, "FM-1", "shop", "support", "", ""),
    ]
    request = ExportMetricsServiceRequest.FromString(telemetry.as_otlp(samples))
    calls, score, latency = request.resource_metrics[0].scope_metrics[0].metrics
    assert (calls.name, calls.sum.is_monotonic, calls.sum.data_points[0].as_int) == (
        "paef.tool.calls",
        True,
        2,
    )
    assert calls.sum.data_points[0].attributes[2].value.string_value == "search"
    assert score.gauge.data_points[0].as_double == 0.5
    assert list(latency.histogram.data_points[0].bucket_counts[:3]) == [0, 1, 0]
