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
