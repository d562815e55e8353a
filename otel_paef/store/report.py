"""What a report shows. The terminal, JSON and HTML views all draw these values."""

from dataclasses import dataclass
from typing import Literal

from otel_paef.measures.readings import Alert, Mode, Reading, Subject
from otel_paef.model.results import Evaluation

Status = Literal["alert", "flagged", "ok", "not measured"]


@dataclass(frozen=True, slots=True)
class Series:
    subject: Subject
    readings: tuple[Reading, ...]
    """Oldest first, never empty."""
    alerting: bool

    @property
    def status(self) -> Status:
        return "alert" if self.alerting else "flagged" if self.readings[-1].flagged else "ok"


@dataclass(frozen=True, slots=True)
class Measure:
    """One failure mode, for every subject that has its input."""

    mode: Mode
    statistic: str
    """What `Reading.score` is here."""
    scale: tuple[float, float]
    threshold: float | None
    """The line to draw across the scores. None where a learned baseline takes its place."""
    rule: str
    """When a window is flagged, in words."""
    needs: str
    """What would supply the input. Shown when there is no series."""
    series: tuple[Series, ...]
    """Worst first."""

    @property
    def status(self) -> Status:
        return self.series[0].status if self.series else "not measured"


@dataclass(frozen=True, slots=True)
class Dimension:
    name: str
    measures: tuple[Measure, ...]


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """Failed runs whose main root cause is the same kind of failure in the same place."""

    service: str
    agent: str
    step_type: str
    step_name: str
    """The tool that the step ran or asked for."""
    category: str
    runs: int
    last_ns: int
    evidence: str
    """From the latest run."""
    trace_ids: tuple[str, ...]
    """The latest few, newest first."""


@dataclass(frozen=True, slots=True)
class Report:
    verdicts: dict[str, int]
    """Runs by trace verdict."""
    start_ns: int | None
    end_ns: int | None
    failures: tuple[FailureGroup, ...]
    """Most frequent first."""
    dimensions: tuple[Dimension, ...]
    alerts: tuple[Alert, ...]
    """Each rise and each clearing, oldest first."""
    evaluations: tuple[Evaluation, ...]
    """The latest runs, failed ones before all others."""

    @property
    def runs(self) -> int:
        return sum(self.verdicts.values())
