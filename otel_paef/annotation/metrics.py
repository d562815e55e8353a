"""How a metric is declared. The declarations feed both the instruments and the reference page."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """One metric's declaration."""

    name: str
    """As OTLP carries it, such as `paef.spans.accepted`."""
    kind: Literal["counter", "gauge", "histogram"]
    unit: str
    description: str
    labels: tuple[str, ...] = ()

    @property
    def prometheus_name(self) -> str:
        unit = {"s": "_seconds", "By": "_bytes"}.get(self.unit, "")
        total = "_total" if self.kind == "counter" else ""
        return f"{self.name.replace('.', '_').removesuffix(unit)}{unit}{total}"


Sample = tuple[Metric, Mapping[str, str], float]
