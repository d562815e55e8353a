"""The sidecar's own metrics, for Prometheus and for OTLP.

Each scrape is written straight from the current samples. The OpenTelemetry SDK's instruments remember
every set of labels for good, which leaks memory when agents' or tools' names keep changing.
"""

import socket
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE
from prometheus_client import Metric as Family
from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from otel_paef.annotation import sidecar_metrics as metrics
from otel_paef.annotation.metrics import Metric, Sample
from otel_paef.otlp.wire import Signal

_LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SPAN_DROPS = ("duplicate", "refused", "too_large", "overflow", "discarded", "damaged")
_STILL_OF_INTEREST = ("open", "queued", "overflow", "discarded", "damaged")
_FORWARDED_OUTCOMES = ("accepted", "exported", "unsupported", *_SPAN_DROPS[1:])


class Telemetry:
    """Counts on the event loop. `as_prometheus` and `as_otlp` may run in other threads."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Metric, tuple[str, ...]]] = Counter()
        self._latency_buckets = [0] * (len(_LATENCY_BOUNDS) + 1)
        self._latency_sum = 0.0
        self._start_ns = time.time_ns()

    def acknowledged(self, seconds: float) -> None:
        self._latency_buckets[bisect_left(_LATENCY_BOUNDS, seconds)] += 1
        self._latency_sum += seconds

    def count(self, metric: Metric, *labels: str, by: int = 1) -> None:
        self._counts[metric, labels] += by

    def start_at_zero(self, metric: Metric, label_values: Iterable[str]) -> None:
        """Makes counters appear at 0. A counter that first appears at 1 shows no increase in Prometheus."""
        for value in label_values:
            self.count(metric, value, by=0)

    def counted(self) -> list[Sample]:
        return [sample(metric, count, *labels) for (metric, labels), count in self._counts.items()]

    def as_prometheus(self, samples: Iterable[Sample]) -> bytes:
        families = []
        for metric, points in _by_metric(samples).items():
            name = metric.prometheus_name
            families.append(Family(name.removesuffix("_total"), metric.description, metric.kind))
            for labels, value in points:
                families[-1].add_sample(name, dict(labels), value)
        if any(totals := list(accumulate(self._latency_buckets))):
            name = metrics.ACKNOWLEDGEMENT.prometheus_name
            families.append(Family(name, metrics.ACKNOWLEDGEMENT.description, "histogram"))
            for bound, total in zip((*_LATENCY_BOUNDS, "+Inf"), totals, strict=True):
                families[-1].add_sample(f"{name}_bucket", {"le": str(bound)}, total)
            families[-1].add_sample(f"{name}_count", {}, totals[-1])
            families[-1].add_sample(f"{name}_sum", {}, self._latency_sum)
        return generate_latest(_Families(families))

    def as_otlp(self, samples: Iterable[Sample]) -> bytes:
        request = ExportMetricsServiceRequest()
        source = {"service.name": "otel-paef", "service.instance.id": socket.gethostname()}
        resource = request.resource_metrics.add(resource={"attributes": _attributes(source)})
        written = resource.scope_metrics.add(scope={"name": "otel_paef"}).metrics
        times = {"start_time_unix_nano": self._start_ns, "time_unix_nano": time.time_ns()}

        def add(metric: Metric, **data: Mapping[str, object]) -> None:
            written.add(name=metric.name, unit=metric.unit, description=metric.description, **data)

        cumulative = {"aggregation_temporality": AGGREGATION_TEMPORALITY_CUMULATIVE}
        for metric, points in _by_metric(samples).items():
            values = [
                {
                    "attributes": _attributes(labels),
                    "as_int" if isinstance(n, int) else "as_double": n,
                    **times,
                }
                for labels, n in points
            ]
            if metric.kind == "counter":
                add(metric, sum={"data_points": values, "is_monotonic": True, **cumulative})
            else:
                add(metric, gauge={"data_points": values})
        if any(buckets := list(self._latency_buckets)):
            point = {"bucket_counts": buckets, "explicit_bounds": _LATENCY_BOUNDS, **times}
            point |= {"count": sum(buckets), "sum": self._latency_sum}
            add(metrics.ACKNOWLEDGEMENT, histogram={"data_points": [point], **cumulative})
        return request.SerializeToString()


class _Families(Collector):
    def __init__(self, families: Iterable[Family]) -> None:
        self._families = families

    def collect(self) -> Iterable[Family]:
        return self._families


def _by_metric(samples: Iterable[Sample]) -> dict[Metric, list[tuple[Mapping[str, str], float]]]:
    points = defaultdict(list)
    for metric, labels, value in samples:
        points[metric].append((labels, value))
    return points


def _attributes(labels: Mapping[str, str]) -> list[KeyValue]:
    return [KeyValue(key=key, value=AnyValue(string_value=value)) for key, value in labels.items()]


def sample(metric: Metric, value: float, *labels: str) -> Sample:
    return metric, dict(zip(metric.labels, map(str, labels), strict=True)), value


def ledger_samples(
    ledger: Counter[tuple[str, str, str]], named: Sequence[str], absent: Sequence[str]
) -> Iterator[Sample]:
    """The ledger's metrics, all from one reading of the spool, so that they add up in every scrape."""
    yield sample(metrics.SPOOL_SIZE, ledger["", "", "bytes"])
    yield sample(metrics.SPOOL_KEPT, ledger["", "", "kept_bytes"])
    yield sample(metrics.SPOOL_REBUILDS, ledger["", "", "rebuilds"])
    # A backend that is no longer named is shown only if something waits for it, or was given up.
    shown = {name for (name, _, entry), count in ledger.items() if count and entry in _STILL_OF_INTEREST}
    for backend in (*named, *filter(shown.__contains__, absent)):
        yield sample(metrics.BACKEND_NAMED, int(backend in named), backend)
        yield sample(metrics.SPANS_ACCEPTED, ledger[backend, Signal.TRACES, "accepted"], backend)
        yield sample(metrics.SPANS_EXPORTED, ledger[backend, Signal.TRACES, "exported"], backend)
        yield sample(metrics.SPANS_HELD, ledger[backend, Signal.TRACES, "open"], backend, "open")
        yield sample(metrics.SPANS_HELD, ledger[backend, Signal.TRACES, "queued"], backend, "queued")
        for reason in _SPAN_DROPS:
            yield sample(metrics.SPANS_DROPPED, ledger[backend, Signal.TRACES, reason], backend, reason)
        for signal in (Signal.LOGS, Signal.METRICS):
            yield sample(metrics.FORWARDED_HELD, ledger[backend, signal, "queued"], backend, signal)
            for outcome in _FORWARDED_OUTCOMES:
                yield sample(metrics.FORWARDED, ledger[backend, signal, outcome], backend, signal, outcome)
