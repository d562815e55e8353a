"""The LLM judge's metrics."""

from collections.abc import Iterator

from otel_paef.annotation.metrics import Metric
from otel_paef.judge.usage import Usage

RUNS = Metric(
    "paef.judge.runs",
    "counter",
    "{run}",
    "Runs by outcome: `judged`, `not_selected`, `no_content`, `over_budget`, `deadline` (past "
    "`judge.max_wait`), `evicted` (from a full spool) or `failed`.",
    ("outcome",),
)
REQUESTS = Metric(
    "paef.judge.requests",
    "counter",
    "{request}",
    "Requests to a judge, retries included: `ok`, `cached`, `junk`, `truncated`, `filtered`, "
    "`timeout`, `rate_limited`, `refused` or `unavailable`.",
    ("model", "outcome"),
)
TOKENS = Metric(
    "paef.judge.tokens",
    "counter",
    "{token}",
    "The judge's `input` and `output` tokens, as its endpoint reports them, or else as estimated.",
    ("model", "type"),
)
QUEUED = Metric(
    "paef.judge.queued",
    "gauge",
    "{run}",
    "Runs that the spool keeps for the judge: those that wait, and judged turns of open conversations.",
)
METRICS = (RUNS, REQUESTS, TOKENS, QUEUED)


def readings(usage: Usage) -> Iterator[tuple[Metric, dict[str, str], int]]:
    """The running totals, with their labels. Safe to call from a thread other than the judge's."""
    for outcome, count in dict(usage.runs).items():
        yield RUNS, {"outcome": outcome.value}, count
    for metric, totals in ((REQUESTS, dict(usage.requests)), (TOKENS, dict(usage.tokens))):
        for labels, count in totals.items():
            yield metric, dict(zip(metric.labels, map(str, labels), strict=True)), count
