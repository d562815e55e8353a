"""What the judge says about a run."""

from dataclasses import dataclass, field

from otel_paef.model.finding import Finding
from otel_paef.model.problem import NamedProblem


@dataclass(frozen=True, slots=True)
class Judgement:
    """The judge's findings, and its estimate that the run failed."""

    findings: tuple[Finding, ...]
    """From a whole-run read, the steps that it would blame, the main one first. Otherwise every step."""
    chance: float | None = None
    """That the run failed, from 0 to 1. None when the steps were graded one by one."""
    threshold: float = 1.0
    """The chance above which this agent's runs count as failed."""
    inclusion: float | None = None
    """The chance that the run had of being judged, when the budget could not cover every run."""
    for_risk: bool = False
    """The run was judged only because of its risk."""
    as_suspect: bool = False
    """The judge reads only runs that a rule found something in."""
    version: str = ""
    """A hash of the settings that bear on the judge's verdicts."""
    problem: NamedProblem | None = None
    """The bug behind the main finding, if the judge named one in words that hold no content."""
    reasoning: str = field(default="", repr=False)
    """The judge's own words. They are content, so no span, log or history gets them from here."""
    instruction: str = field(default="", repr=False)
    """The sentence of the agent's instructions that the run broke. It is content too."""

    @property
    def fails_run(self) -> bool:
        return self.chance is not None and self.chance > self.threshold
