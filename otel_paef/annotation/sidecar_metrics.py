"""The sidecar's account of itself. For each backend, accepted = exported + held + dropped."""

from otel_paef.annotation.metrics import Metric

SPANS_ACCEPTED = Metric(
    "paef.spans.accepted",
    "counter",
    "{span}",
    "Spans owed to a backend: those acknowledged, and verdict spans.",
    ("backend",),
)
SPANS_EXPORTED = Metric("paef.spans.exported", "counter", "{span}", "Spans a backend took.", ("backend",))
SPANS_HELD = Metric(
    "paef.spans.held",
    "gauge",
    "{span}",
    "Spans in the spool: `open` in a trace not yet released, or `queued` for the backend.",
    ("backend", "stage"),
)
SPANS_DROPPED = Metric(
    "paef.spans.dropped",
    "counter",
    "{span}",
    "Accepted spans not exported: a `duplicate`; `refused` or `too_large` by the backend's word; "
    "`overflow` from a dead backend's queue; `discarded` by the operator; or `damaged` on disk.",
    ("backend", "reason"),
)
SPANS_REJECTED = Metric(
    "paef.spans.rejected",
    "counter",
    "{span}",
    "Invalid spans, never accepted, of which the sender was told.",
    ("reason",),
)
FORWARDED = Metric(
    "paef.forwarded.items",
    "counter",
    "{item}",
    "Log records and metrics: `accepted`, `exported`, or the reason why they were dropped.",
    ("backend", "signal", "outcome"),
)
FORWARDED_HELD = Metric(
    "paef.forwarded.held", "gauge", "{item}", "Log records and metrics in the spool.", ("backend", "signal")
)
REQUESTS_REFUSED = Metric(
    "paef.requests.refused",
    "counter",
    "{request}",
    "Requests refused as `undecodable`, `too_large`, `unsupported`, `unauthenticated`, `loop`, "
    "`overloaded` or `incomplete`.",
    ("reason",),
)
ACKNOWLEDGEMENT = Metric(
    "paef.acknowledgement.duration", "histogram", "s", "From a request's last byte until it is on disk."
)
EXPORT_FAILURES = Metric(
    "paef.export.failures",
    "counter",
    "{request}",
    "Export attempts after which the data stayed held.",
    ("backend", "signal"),
)
BACKEND_UP = Metric(
    "paef.backend.up", "gauge", "", "0 while a backend's last export of spans failed, else 1.", ("backend",)
)
BACKEND_NAMED = Metric(
    "paef.backend.named",
    "gauge",
    "",
    "0 for a backend of an earlier start, whose queue waits for its return, else 1.",
    ("backend",),
)
SPOOL_REBUILDS = Metric("paef.spool.rebuilds", "counter", "{rebuild}", "Times the spool was found damaged.")
SPOOL_SIZE = Metric("paef.spool.size", "gauge", "By", "Bytes of the spool in use on disk.")
SPOOL_KEPT = Metric(
    "paef.spool.kept", "gauge", "By", "Bytes of runs that stay in the spool to go on, or for the judge."
)
SPOOL_LIMIT = Metric("paef.spool.limit", "gauge", "By", "The size at which the spool is full.")
TRACES_OPEN = Metric("paef.traces.open", "gauge", "{trace}", "Traces that wait to be released.")
TRACES_RELEASED = Metric(
    "paef.traces.released",
    "counter",
    "{trace}",
    "Traces released, by rule: `settled`, `remote`, `quiet`, `age`, `size`, `pressure` or `flush`.",
    ("rule",),
)
TRACES_EVALUATED = Metric(
    "paef.traces.evaluated",
    "counter",
    "{trace}",
    "Runs evaluated, or evaluated again. Many with `complete=false` point to split or filtered traces.",
    ("verdict", "complete"),
)
VERDICT_SPANS = Metric(
    "paef.verdict.spans",
    "counter",
    "{span}",
    "Verdict spans made.",
)
CONTENT_LOST = Metric(
    "paef.content.lost",
    "counter",
    "{run}",
    "Runs whose content should have been kept and was not. The log says why.",
)
BROKEN_CONTEXT = Metric(
    "paef.traces.broken_context",
    "counter",
    "{trace}",
    "Traces of one lone step, as when an application loses its context.",
)
EVALUATION_ERRORS = Metric(
    "paef.evaluation.errors",
    "counter",
    "{trace}",
    "Traces that went out without annotations, after an `exception`, a `timeout` or a `crash`.",
    ("reason",),
)
OUTBOX_ITEMS = Metric(
    "paef.outbox.items",
    "counter",
    "{item}",
    "`alerts` for a webhook and `scores` for a backend: `delivered`, `refused` by it, or `expired`.",
    ("feed", "recipient", "outcome"),
)
RECIPIENT_UP = Metric(
    "paef.outbox.recipient_up",
    "gauge",
    "",
    "0 while the last attempt to send alerts or scores to a recipient failed, else 1.",
    ("feed", "recipient"),
)
RULE_RUNS = Metric(
    "paef.rule.runs",
    "counter",
    "{run}",
    "Runs on which a rule of yours was `quiet`, `fired`, was `undecided`, `raised` or was `slow`.",
    ("rule", "outcome"),
)
RULE_UNSEEN = Metric(
    "paef.rule.unseen",
    "gauge",
    "1",
    "1 while no run since the start has had a `service`, `agent` or `tool` that a rule or workflow names.",
    ("rule", "kind", "name"),
)

METRICS = (
    SPANS_ACCEPTED,
    SPANS_EXPORTED,
    SPANS_HELD,
    SPANS_DROPPED,
    SPANS_REJECTED,
    FORWARDED,
    FORWARDED_HELD,
    REQUESTS_REFUSED,
    ACKNOWLEDGEMENT,
    EXPORT_FAILURES,
    BACKEND_UP,
    BACKEND_NAMED,
    SPOOL_REBUILDS,
    SPOOL_SIZE,
    SPOOL_KEPT,
    SPOOL_LIMIT,
    TRACES_OPEN,
    TRACES_RELEASED,
    TRACES_EVALUATED,
    VERDICT_SPANS,
    BROKEN_CONTEXT,
    EVALUATION_ERRORS,
    CONTENT_LOST,
    RULE_RUNS,
    RULE_UNSEEN,
    OUTBOX_ITEMS,
    RECIPIENT_UP,
)
