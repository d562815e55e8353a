"""What users can change about the risk."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class RiskSettings:
    model: Path | None = None
    """A file from `otel-paef learn`. For the agents that it has proved itself on, it gives the risk."""
    learn: bool = True
    """Let `serve` learn the risk by itself, from labels, reported outcomes and the judge's verdicts."""
