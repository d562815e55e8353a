"""What users can change about evaluation."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from otel_paef.common.hashing import keyed_hash
from otel_paef.facts.tool_contract import ToolContract
from otel_paef.model.group import GROUP_ID
from otel_paef.model.results import ToolProfiles
from otel_paef.model.vocabulary import StepType
from otel_paef.risk.model import RiskModel
from otel_paef.rules.api import Rule
from otel_paef.rules.own.declaration import DeclaredRule
from otel_paef.rules.own.rulebook import Rulebook
from otel_paef.rules.workflows import WORKFLOW, Workflow

DEFAULT_THRESHOLDS = dict.fromkeys(StepType, 3.0) | {StepType.PARAMGEN: 2.5}


@dataclass(frozen=True)
class EvaluationSettings:
    thresholds: dict[StepType, float] = field(default_factory=dict)
    """By step type, the score below which a step fails."""
    cascade_threshold: float = 0.5
    """A step less confident than this starts a [cascade](measures.md#fm-1-cascading-errors)."""
    control_flow_errors: tuple[str, ...] = ()
    """Your exception types that pause or steer a run, and are not failures."""
    disabled_checks: tuple[str, ...] = ()
    """[Rules](rules.md) to turn off."""
    muted_groups: tuple[str, ...] = ()
    """Ids of groups that fail no run and raise no alert."""
    rules: dict[str, DeclaredRule] = field(default_factory=dict)
    """[Your own rules](own-rules.md), by name."""
    rule_files: tuple[Path, ...] = ()
    """Python files with more rules, relative to the settings file."""
    rule_timeout: float = 1.0
    """Seconds that one of your rules may take on a run."""
    workflows: tuple[Workflow, ...] = ()
    """Expected tool calls, and their order."""
    tools: dict[str, ToolContract] = field(default_factory=dict)
    """What you [declare about each tool](evaluation.md#tool-calls), by name."""

    def __post_init__(self) -> None:
        if not all(1 <= threshold <= 5 for threshold in self.thresholds.values()):
            raise ValueError("thresholds must lie between 1 and 5")
        if not 0 <= self.cascade_threshold <= 1:
            raise ValueError("cascade_threshold must lie between 0 and 1")
        if odd := [group for group in self.muted_groups if not GROUP_ID.fullmatch(group)]:
            raise ValueError(f"muted_groups takes ids such as g3f09a1c27be, not {odd[0]}")
        if not 0 < self.rule_timeout <= 10:
            raise ValueError("rule_timeout must be above 0 and at most 10 seconds")
        written = self.rulebook.rules
        if self.disabled_checks:
            from otel_paef.rules.registry import BUILT_IN_RULES  # slow to import, and seldom needed here

            names = [rule.name for rule in (*BUILT_IN_RULES, *written)]
            if unknown := [name for name in self.disabled_checks if name not in (*names, WORKFLOW)]:
                raise ValueError(f"there is no check {unknown[0]!r}; the checks are {', '.join(names)}")

    @cached_property
    def rulebook(self) -> Rulebook:
        return Rulebook.read(self.rules, self.rule_files, self.workflows)

    @cached_property
    def own_rules(self) -> list[Rule]:
        """The user's rules that are not disabled."""
        return [rule for rule in self.rulebook.rules if rule.name not in self.disabled_checks]

    @cached_property
    def check_versions(self) -> tuple[tuple[str, str], ...]:
        """The rules that are turned on, each with a hash of the settings that bear on it."""
        from otel_paef.rules.registry import BUILT_IN_RULES  # slow to import

        tuning = sorted(self.thresholds.items()), self.control_flow_errors, sorted(self.tools.items())
        shared = _hash(tuning) if any(tuning) else ""
        built_in = [(rule.name, shared) for rule in BUILT_IN_RULES if rule.name not in self.disabled_checks]
        own = [(rule.name, _hash(self._definition(rule))) for rule in self.own_rules]
        return tuple(dict(built_in + own).items())

    def _definition(self, rule: Rule) -> object:
        """What the user wrote to define one of their rules."""
        if declared := self.rules.get(rule.name):
            return replace(declared, title=None)
        if rule.name == WORKFLOW:
            return self.workflows
        path = getattr(rule.find, "__globals__", {}).get("__file__")
        return [file.source for file in self.rulebook.python_rules.files if str(file.path) == path]

    def threshold(self, step_type: StepType) -> float:
        return self.thresholds.get(step_type, DEFAULT_THRESHOLDS[step_type])


def _hash(definition: object) -> str:
    return keyed_hash(b"", repr(definition))[:6]


@dataclass(frozen=True, slots=True)
class Context:
    """All that evaluation depends on, beside the spans."""

    settings: EvaluationSettings
    key: bytes = field(repr=False)
    """For the keyed hashes that stand in for content."""
    profiles: ToolProfiles = field(default_factory=dict)
    muted: frozenset[str] = frozenset()
    """The groups that are muted in the history, beside those of the settings."""
    risk_models: tuple[RiskModel, ...] = ()
    """The first that has proved itself on an agent gives its risk."""
    for_learning: bool = True
    """A risk model may be learned from the evaluations, so they need the runs' features."""
    dimensions: tuple[str, ...] = ()
    """The attributes whose values are kept with each run."""
