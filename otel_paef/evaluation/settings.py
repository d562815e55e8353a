"""What users can change about evaluation."""

from dataclasses import dataclass, field

from otel_paef.evaluation.workflows import ToolContract, Workflow
from otel_paef.results import ToolProfiles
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
    """Names of checks to leave out, as in `paef.step.checks`."""
    workflows: tuple[Workflow, ...] = ()
    """The tool calls that a service or agent is expected to make, and their order."""
    tools: dict[str, ToolContract] = field(default_factory=dict)
    """By a tool's name, the fields that its result must fill."""

    def threshold(self, step_type: StepType) -> float:
        return self.thresholds.get(step_type, DEFAULT_THRESHOLDS[step_type])


@dataclass(frozen=True, slots=True)
class Context:
    """All that evaluation depends on, beside the spans."""

    settings: EvaluationSettings
    key: bytes
    """For the keyed hashes that stand in for content."""
    profiles: ToolProfiles = field(default_factory=dict)
