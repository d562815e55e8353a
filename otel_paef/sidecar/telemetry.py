"""The sidecar's own metrics, through the OpenTelemetry SDK, for Prometheus and for OTLP."""

import inspect
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import (
    AlwaysOffExemplarFilter,
    MeterProvider,
    ObservableCounter,
    ObservableGauge,
)
from opentelemetry.sdk.metrics.export import (
    HistogramDataPoint,
    InMemoryMetricReader,
    MetricsData,
    NumberDataPoint,
)
from opentelemetry.sdk.resources import Resource
from prometheus_client import Metric as Family
from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from otel_paef.annotation import judge_metrics, measure_metrics
from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.annotation.metrics import Metric, Sample
from otel_paef.otlp.wire import Signal

_DECLARED = {m.name: m for m in (*metrics.METRICS, *measure_metrics.METRICS, *judge_metrics.METRICS)}
_LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SPAN_DROPS = ("duplicate", "refused", "too_large")
_FORWARDED_OUTCOMES = ("accepted", "exported", "refused", "too_large", "unsupported", "overflow")


class Telemetry:
    """Counts are plain numbers that the SDK reads when asked: its own counters cost more than a span."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Metric, tuple[str, ...]]] = Counter()
        self._samples: dict[Metric, list[Observation]] = {}
        self._lock = threading.Lock()
        self._reader = _reader()
        self._provider = MeterProvider(
            [self._reader],
            Resource({"service.name": "otel-paef", "service.instance.id": socket.gethostname()}),
            AlwaysOffExemplarFilter(),
            shutdown_on_exit=False,
        )
        meter = self._provider.get_meter("otel_paef")
        for metric in _DECLARED.values():
            callbacks = [partial(self._observe, metric)]
            if metric.kind == "counter":
                meter.create_observable_counter(metric.name, callbacks, metric.unit, metric.description)
            elif metric.kind == "gauge":
                meter.create_observable_gauge(metric.name, callbacks, metric.unit, metric.description)
        latency = metrics.ACKNOWLEDGEMENT
        self.acknowledged: Callable[[float], None] = meter.create_histogram(
            latency.name,
            latency.unit,
            latency.description,
            explicit_bucket_boundaries_advisory=_LATENCY_BOUNDS,
        ).record

    def count(self, metric: Metric, *labels: str, by: int = 1) -> None:
        self._counts[metric, labels] += by

    def start_at_zero(self, metric: Metric, label_values: Iterable[str]) -> None:
        """A counter that first appears at 1 shows no increase in Prometheus."""
        for value in label_values:
            self.count(metric, value, by=0)

    def counted(self) -> list[Sample]:
        return [sample(metric, count, *labels) for (metric, labels), count in self._counts.items()]

    def as_prometheus(self, samples: Iterable[Sample]) -> bytes:
        return generate_latest(_Families(self._collect(samples)))

    def as_otlp(self, samples: Iterable[Sample]) -> bytes:
        from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics

        data = self._collect(samples)
        return bytes(encode_metrics(data).SerializeToString()) if data else b""

    def close(self) -> None:
        self._provider.shutdown()

    def _collect(self, samples: Iterable[Sample]) -> MetricsData | None:
        with self._lock:
            self._samples = {}
            for metric, labels, value in samples:
                self._samples.setdefault(metric, []).append(Observation(value, labels))
            return self._reader.get_metrics_data()

    def _observe(self, metric: Metric, _: CallbackOptions) -> list[Observation]:
        return self._samples.get(metric, [])


def _reader() -> InMemoryMetricReader:
    """Newer SDKs merge a metric's series past 2,000. Ours are bounded by settings, and may be more."""
    if "cardinality_limits" not in inspect.signature(InMemoryMetricReader).parameters:
        return InMemoryMetricReader()
    return InMemoryMetricReader(cardinality_limits={ObservableCounter: 10**6, ObservableGauge: 10**6})


class _Families(Collector):
    """The SDK's own Prometheus exporter would pin the SDK's version in every application beside us."""

    def __init__(self, data: MetricsData | None) -> None:
        self._collected = data.resource_metrics[0].scope_metrics[0].metrics if data else ()

    def collect(self) -> Iterator[Family]:
        for collected in self._collected:
            metric = _DECLARED[collected.name]
            name = metric.prometheus_name
            family = Family(name.removesuffix("_total"), metric.description, metric.kind)
            for point in collected.data.data_points:
                labels = {label: str(value) for label, value in (point.attributes or {}).items()}
                if isinstance(point, NumberDataPoint):
                    family.add_sample(name, labels, point.value)
                elif isinstance(point, HistogramDataPoint):
                    bounds = (*point.explicit_bounds, "+Inf")
                    for bound, count in zip(bounds, accumulate(point.bucket_counts), strict=True):
                        family.add_sample(f"{name}_bucket", labels | {"le": str(bound)}, count)
                    family.add_sample(f"{name}_count", labels, point.count)
                    family.add_sample(f"{name}_sum", labels, point.sum)
            yield family


def sample(metric: Metric, value: float, *labels: str) -> Sample:
    return metric, dict(zip(metric.labels, map(str, labels), strict=True)), value


def ledger_samples(ledger: Counter[tuple[str, str, str]], backends: Sequence[str]) -> Iterator[Sample]:
    """All from one reading of the spool, so that the identity holds in every scrape."""
    yield sample(metrics.SPOOL_SIZE, ledger["", "", "bytes"])
    for backend in backends:
        yield sample(metrics.SPANS_ACCEPTED, ledger[backend, Signal.TRACES, "accepted"], backend)
        yield sample(metrics.SPANS_EXPORTED, ledger[backend, Signal.TRACES, "exported"], backend)
        yield sample(metrics.SPANS_HELD, ledger["", Signal.TRACES, "open"], backend, "open")
        yield sample(metrics.SPANS_HELD, ledger[backend, Signal.TRACES, "queued"], backend, "queued")
        for reason in _SPAN_DROPS:
            yield sample(metrics.SPANS_DROPPED, ledger[backend, Signal.TRACES, reason], backend, reason)
        for signal in (Signal.LOGS, Signal.METRICS):
            yield sample(metrics.FORWARDED_HELD, ledger[backend, signal, "queued"], backend, signal)
            for outcome in _FORWARDED_OUTCOMES:
                yield sample(metrics.FORWARDED, ledger[backend, signal, outcome], backend, signal, outcome)
