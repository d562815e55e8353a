"""Writes docs/attributes.md from the registry: python -m tests.support.attributes_page"""

from pathlib import Path

from otel_paef.annotation import judge_metrics, measure_metrics, sidecar_metrics
from otel_paef.annotation.attributes import MAX_VALUE_BYTES, TOP_SPAN, Attribute, Hint
from otel_paef.model.taxonomy import TAXONOMY

PATH = Path(__file__).parents[2] / "docs" / "attributes.md"


def table(header, rows):
    first, *rest = (f"| {' | '.join(row)} |\n" for row in (header, *rows))
    return "".join([first, "|---" * len(header) + "|\n", *rest])


def attributes(registry):
    rows = ((f"`{item.key}`", item.where, item.value_type, item.meaning) for item in registry)
    return table(("Key", "On", "Type", "Meaning"), rows)


def run_attributes():
    rows = ((f"`{item.key}`", item.value_type, item.meaning) for item in Attribute if item.where == TOP_SPAN)
    return table(("Key", "Type", "Meaning"), rows)


def series(metric):
    return metric.prometheus_name + (f"{{{','.join(metric.labels)}}}" if metric.labels else "")


def metrics(module):
    return table(("Metric", "Meaning"), ((f"`{series(each)}`", each.description) for each in module.METRICS))


def render():
    categories = "".join(f"- `{category}`: {meaning}\n" for category, meaning in TAXONOMY.items())
    return f"""# Attributes and metrics

<!-- Generated: python -m tests.support.attributes_page -->

otel-paef adds these to the spans of agents' traces, and changes nothing else. What cannot be measured is left
out. Text is at most {MAX_VALUE_BYTES} bytes, so that every backend indexes it. [Evaluation](evaluation.md)
explains the values.

## Steps

{attributes(item for item in Attribute if item.where != TOP_SPAN)}
## Runs

These are on the run's top span.

{run_attributes()}
## Hints

Your application [may set these](sdk.md#hints). They outrank inference. A hint of the wrong type is ignored.

{attributes(Hint)}
## Failure categories

{categories}
## Metrics

Those that end in `_total` are counters. The rest are gauges, but for one histogram of seconds. In OTLP
a name has dots for its first two underscores, and no `_total`, `_bytes` or `_seconds`: `paef.spool.size`.

### The sidecar

{metrics(sidecar_metrics)}
### Runs and measures

{metrics(measure_metrics)}
### The judge

{metrics(judge_metrics)}"""


if __name__ == "__main__":
    PATH.write_text(render(), encoding="utf-8")
