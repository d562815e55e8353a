"""What users can change about the risk."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class RiskSettings:
    model: Path | None = None
    """A file from `otel-paef learn`."""
    learn: bool = True
    """Let `serve` learn the risk from labels, outcomes and the judge."""
