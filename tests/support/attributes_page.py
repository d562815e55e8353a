"""Writes docs/attributes.md from the registry: python -m tests.support.attributes_page"""

from pathlib import Path

from otel_paef.annotation import judge_metrics, measure_metrics, sidecar_metrics
from otel_paef.annotation.attributes import MAX_VALUE_BYTES, Attribute, Hint
from otel_paef.model.taxonomy import TAXONOMY

PATH = Path(__file__).parents[2] / "docs" / "attributes.md"


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def attributes(registry):
    rows = ((f"`{item.key}`", item.where, item.value_type, item.meaning) for item in registry)
    return table(("Key", "On", "Type", "Meaning"), rows)


def metrics(module):
    rows = (
        (
            f"`{m.name}`",
            f"`{m.prometheus_name}`",
            m.kind,
            ", ".join(f"`{x}`" for x in m.labels),
            m.description,
        )
        for m in module.METRICS
    )
    return table(("OTLP name", "Prometheus name", "Kind", "Labels", "Meaning"), rows)


def render():
    leaves = ((f"`{leaf}`", taxon.phase, taxon.family, taxon.description) for leaf, taxon in TAXONOMY.items())
    return f"""# Attributes and metrics

<!-- Generated from otel_paef/annotation by: python -m tests.support.attributes_page -->

## What otel-paef writes

Span ids are lower-case hex. What cannot be measured is left out. Text is at most
{MAX_VALUE_BYTES} bytes, so that every backend indexes it. All else in a span leaves as it came, and a trace
with no agent step leaves untouched. A span that passes twice has these keys replaced.
[Evaluation](evaluation.md) explains the values.

{attributes(Attribute)}
## Hints

An application may set these in any language; [`otel_paef.sdk`](sdk.md) sets them from Python. They outrank
inference and are never removed. A hint of the wrong type is ignored.

{attributes(Hint)}
## Failure taxonomy

The values of `paef.failure.category`.

{table(("Leaf", "Phase", "Family", "Meaning"), leaves)}
## Metrics of the sidecar

{metrics(sidecar_metrics)}
## Metrics of the measures

{metrics(measure_metrics)}
## Metrics of the judge

{metrics(judge_metrics)}"""


if __name__ == "__main__":
    PATH.write_text(render(), encoding="utf-8")
