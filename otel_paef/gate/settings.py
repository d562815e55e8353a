"""What users can change about the regression gate."""

from dataclasses import dataclass, field

from otel_paef.measures.readings import Mode

DIMENSIONS = {
    Mode.CASCADE: "cascade",
    Mode.TOOL_DEGRADATION: "tool_reliability",
    Mode.COLLAPSE: "distribution",
    Mode.DECOUPLING: "explanation",
    Mode.INCONSISTENCY: "consistency",
}
"""The name under which each measure's score can have a floor."""


@dataclass(frozen=True, slots=True)
class GateSettings:
    alpha: float = 0.05
    """The chance of blocking an unchanged agent, half of which goes to the failure rate."""
    score_tolerance: float = 0.1
    """A mean score (1 to 5) may always fall by this much."""
    max_unmeasured: float = 0.1
    """The share of the baseline's cases that may go uncompared."""
    smoke_cases: tuple[str, ...] = ()
    """Patterns of the smoke tier's case ids."""
    smoke_floor: float | None = None
    """The share of smoke runs that must pass."""
    floors: dict[str, float] = field(default_factory=dict)
    """By dimension, the lowest PAEF score that passes."""
    history_builds: int = 20
    """How many passed builds set the history limit."""

    def __post_init__(self) -> None:
        if not 0.005 <= self.alpha <= 0.5:
            raise ValueError("alpha must be between 0.005 and 0.5")
        if not 0 <= self.score_tolerance <= 4:
            raise ValueError("score_tolerance must be between 0 and 4")
        if not 0 <= self.max_unmeasured <= 1:
            raise ValueError("max_unmeasured must be between 0 and 1")
        if self.smoke_floor is not None and not 0 <= self.smoke_floor <= 1:
            raise ValueError("smoke_floor must be between 0 and 1")
        if self.history_builds < 5:
            raise ValueError("history_builds must be at least 5")
        for name, floor in self.floors.items():
            if name not in DIMENSIONS.values():
                raise ValueError(f"floors: {name!r} is not one of {', '.join(DIMENSIONS.values())}")
            if not 0 <= floor <= 1:
                raise ValueError(f"floors: {name} must be between 0 and 1")
