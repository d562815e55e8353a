"""What users can change about evaluation."""

from dataclasses import dataclass, field

from otel_paef.vocabulary import StepType

DEFAULT_THRESHOLDS = dict.fromkeys(StepType, 3.0) | {StepType.PARAMGEN: 2.5}


@dataclass(frozen=True, slots=True)
class EvaluationSettings:
    thresholds: dict[StepType, float] = field(default_factory=dict)
    """A step fails when it scores below its type's threshold. Types left out keep their default."""
    cascade_threshold: float = 0.5
    """A step less confident than this starts a cascade."""
    control_flow_errors: tuple[str, ...] = ()
    """Exception types that pause or steer a run and are no failure, beside the built-in ones."""
    disabled_checks: tuple[str, ...] = ()

    def threshold(self, step_type: StepType) -> float:
        return self.thresholds.get(step_type, DEFAULT_THRESHOLDS[step_type])
