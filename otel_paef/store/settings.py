"""What users can change about the stored history."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

Location = Path | SecretStr
"""Where a history is: a sidecar's data folder, or the URL of a PostgreSQL database."""

MAX_DIMENSIONS = 8


@dataclass(frozen=True, slots=True)
class HistorySettings:
    url: SecretStr | None = None
    """A `postgresql://` URL, for a [shared history](operations.md#in-postgresql)."""
    retention_days: float = 30.0
    """How long runs, outcomes, alerts and baselines are kept. Labelled runs stay."""
    max_runs: int = 1_000_000
    """The most runs kept, and the most outcomes."""
    max_bytes: int = 4 << 30
    """The limit on the history's file, or with `url` on its backlog."""
    dimensions: tuple[str, ...] = ()
    """Attributes to keep with each run, unhashed, for [cohorts](failures.md#cohorts)."""

    def __post_init__(self) -> None:
        if self.url and not self.url.get_secret_value().lstrip().startswith(("postgresql://", "postgres://")):
            raise ValueError("url must begin with postgresql://")
        if not self.retention_days > 0:
            raise ValueError(f"retention_days must be above 0, not {self.retention_days}")
        if self.max_runs < 1:
            raise ValueError(f"max_runs must be at least 1, not {self.max_runs}")
        if self.max_bytes < 1 << 20:
            raise ValueError(f"max_bytes must be at least 1048576, not {self.max_bytes}")
        if len(self.dimensions) > MAX_DIMENSIONS:
            raise ValueError(f"dimensions takes at most {MAX_DIMENSIONS} attributes")
        if not {"release", "model"}.isdisjoint(self.dimensions):
            raise ValueError("dimensions need not list release or model, which are always kept")

    def cutoff(self, now: float) -> float:
        return now - self.retention_days * 86_400
