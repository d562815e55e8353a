"""What the first stage hands to the later ones."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.facts.faults import Fault
from otel_paef.facts.memory import Notes
from otel_paef.model.finding import Finding
from otel_paef.model.results import Features, Sign
from otel_paef.model.rule_audit import RuleAudit
from otel_paef.model.step import Hints, Identity
from otel_paef.model.vocabulary import SpanRole, ToolState
from otel_paef.verdicts.policy import Circumstance, Ruling, ruling


class ToolReading(NamedTuple):
    """What was read from one tool call."""

    name: str
    """Empty when the model may have made it up."""
    state: ToolState | None
    filled_fields: frozenset[str] | None


class Progress(IntEnum):
    """How sure it is, from a run's spans, that no more will come."""

    OPEN = 0
    """Its root has not come."""
    PERHAPS_WHOLE = 1
    """Only a long silence will show that it has ended."""
    MAY_GO_ON = 2
    """Its root has come, but it has no answer, or has steps that began after the root ended."""
    ENDED = 3


@dataclass(slots=True)
class Inspection:
    """A run's graph and the rules' findings, before any verdict. Later stages change nothing in it."""

    graph: StepGraph
    findings: list[Finding]
    rule_errors: list[str]
    tools: dict[str, ToolReading]
    roles: dict[str, SpanRole]
    hints: dict[str, Hints]
    identity: Identity
    top_span_id: str
    start_ns: int
    end_ns: int
    has_root: bool
    awaited_parents: list[str]
    answer_wording: str | None
    broken_context: bool
    circumstances: dict[str, Circumstance] = field(default_factory=dict)
    """By span id, for the steps that have any."""
    faults: dict[str, Fault] = field(default_factory=dict)
    """By span id, why each failed call failed."""
    spanless_tools: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By span id, the application's tools that a model call asked for and that left no span."""
    rule_audit: RuleAudit | None = None
    notes: Notes = field(default_factory=dict)
    progress: Progress = Progress.ENDED
    features: Features | None = None
    risk: float | None = None
    signals: tuple[Sign, ...] = ()
    turns_missing: bool = False
    turn: bytes | None = None
    """What it leaves for later turns, if it belongs to a conversation."""
    superseded: Collection[int] = ()
    """Indexes, among the trace's spans, of verdict spans and of copies for which another copy stands."""
    marked: Collection[int] = ()
    """Indexes of the spans that already hold some of our attributes."""

    def ruling(self, finding: Finding) -> Ruling:
        """What this finding means for the run, if it fails its step."""
        return ruling(finding.impact, self.circumstances.get(finding.span_id, Circumstance.NONE))

    def is_recovered(self, span_id: str) -> bool:
        return span_id in self.circumstances and Circumstance.RECOVERED in self.circumstances[span_id]
