"""What evaluation concludes about a run. It holds ids, numbers and keyed hashes, never content.

Treat these values as read-only. The large ones are not frozen only because that makes them five times as
slow to build, and each is built twice: in a worker, and again from its pickle. Those that are many
have a `__reduce__`, since pickle's own way with slots and named tuples is up to three times as slow.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import NamedTuple

from otel_paef.model.checks import UNRECORDED
from otel_paef.model.finding import Finding
from otel_paef.model.group import Group
from otel_paef.model.rule_audit import RuleAudit
from otel_paef.model.vocabulary import (
    Basis,
    Category,
    ConfidenceSource,
    ConversationSignal,
    EdgeEvidence,
    StepType,
    StepVerdict,
    ToolState,
    TraceVerdict,
)


class Edge(NamedTuple):
    """A step's dependency on an earlier step."""

    source: str
    """The span id of the step whose output is used."""
    evidence: EdgeEvidence

    def __reduce__(self) -> tuple[object, ...]:
        return Edge, (self.source, self.evidence)


class Cascade(NamedTuple):
    """A run's cascade score. `illusion` is the mean confidence downstream of an unsure step."""

    score: float
    illusion: float
    flagged: bool


class Explanation(NamedTuple):
    """How well a decision's stated reasons match their measured impacts, from 0 to 1."""

    score: float
    decoupled: bool


class Features(NamedTuple):
    """What the risk model sees of a run. A feature that is left out is 0."""

    names: tuple[str, ...]
    values: tuple[float, ...]


class Sign(NamedTuple):
    """A sign of trouble in a conversation."""

    signal: ConversationSignal
    suspect: str | None = None
    """The trace id of the earlier turn that it points to, if that turn was seen."""


Agent = tuple[str, str]
"""The names of a service, and of the agent at the top of its runs."""


class ToolKey(NamedTuple):
    """Names one tool of one agent."""

    service: str
    agent: str
    tool: str


ToolProfiles = Mapping[ToolKey, frozenset[str]]
"""For each tool, the keyed hashes of the result fields that it has reliably filled."""


@dataclass(slots=True)
class StepResult:
    """What evaluation concludes about one step."""

    span_id: str
    type: StepType
    name: str
    """The tool's or model's name; empty for a tool name that the model may have made up."""
    agent: str
    start_ns: int
    end_ns: int
    verdict: StepVerdict
    depends_on: tuple[Edge, ...] = ()
    iteration: int = 0
    score: float | None = None
    confidence: float | None = None
    confidence_source: ConfidenceSource | None = None
    tool_state: ToolState | None = None
    category: Category | None = None
    evidence: str | None = None
    source: str | None = None
    root: str | None = None
    checks: tuple[str, ...] = ()
    """The rules that found something here, weak signals included."""
    findings: tuple[Finding, ...] = ()
    """All of them, whole but for a judge's reasoning. On a failing step, the one that failed it is first."""
    filled_fields: frozenset[str] | None = None
    """Keyed hashes of the filled fields of a tool's result. None unless the result is an object."""
    model: str = ""
    """The name of the model that it called."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    """How many of the input tokens were read from the provider's cache."""
    cache_write_tokens: int | None = None
    spanless_tools: tuple[str, ...] = ()
    """The application's tools that it asked for and that left no span, as when a call is rejected."""

    @property
    def failure(self) -> Finding | None:
        """The finding that failed this step, if one did."""
        return self.findings[0] if self.findings and self.category else None

    def __reduce__(self) -> tuple[object, ...]:
        return StepResult, _step_fields(self)


_step_fields = attrgetter(*(each.name for each in fields(StepResult)))


@dataclass(frozen=True, slots=True)
class Decision:
    """What a span's hints say about a decision. Intent and decision are keyed hashes."""

    span_id: str
    surface: str | None = None
    intent: str | None = None
    decision: str | None = None
    explanation: Explanation | None = None


@dataclass(slots=True)
class Evaluation:
    """What evaluation concludes about one run, from all of its spans that have come."""

    trace_id: str
    top_span_id: str
    service: str
    agent: str
    start_ns: int
    end_ns: int
    complete: bool
    verdict: TraceVerdict
    basis: Basis
    summary: str
    steps: tuple[StepResult, ...]
    """In topological order."""
    root_cause: str | None = None
    suspect: str | None = None
    score: float | None = None
    cascade: Cascade | None = None
    departure: str | None = None
    """One sentence on how the run left its declared workflow."""
    case: str | None = None
    category: str | None = None
    """Keyed hash of `paef.hint.category`."""
    request: str | None = None
    """Keyed hash of the user's request, with case and white space folded."""
    answer_shape: str | None = None
    """Keyed hash of the final answer's wording, without the values that it took from the run."""
    decisions: tuple[Decision, ...] = ()
    broken_context: bool = False
    """The trace is one lone step, as when an application loses its async context."""
    rule_errors: tuple[str, ...] = ()
    """The rules that raised or were too slow on this run, and so gave no finding."""
    rule_audit: RuleAudit | None = field(default=None, compare=False)
    """None where the user has no rules of their own. It is counted, and not stored."""
    judge_chance: float | None = None
    """The chance that the run failed, from a judge that read it whole."""
    release: str | None = None
    """The `service.version` of the agent's service."""
    user: str | None = None
    """Keyed hash of the user's id."""
    conversation: str | None = None
    """Keyed hash of the conversation's id."""
    dimensions: dict[str, str] = field(default_factory=dict)
    """The values of the attributes that `history.dimensions` lists, as they were recorded."""
    risk: float | None = None
    """From 0 to 1: how likely a learned model holds it that the run is bad."""
    muted: tuple[Group, ...] = ()
    """The groups that the run would have failed in, had the user not muted them."""
    features: Features | None = None
    """None unless the run is complete."""
    judge_inclusion: float | None = None
    """The chance that the run had of being judged, when the budget could not cover every run."""
    judged_for_risk: bool = False
    """It was judged only because of its risk, so it is no part of a fair sample."""
    signals: tuple[Sign, ...] = ()
    """What this turn shows of trouble in its conversation, the most telling first."""
    turns_missing: bool = False
    """Earlier turns of its conversation were not seen, or are forgotten."""
    checks: str = UNRECORDED
    """The checks that looked at the run, as `model.checks` writes them."""
    judged_as_suspect: bool = False
    """The judge read only suspects, so this run says nothing about those that it did not read."""
    unfinished: bool = False
    """Its spans stopped coming before its root did. Such a run is never `complete`."""
    revision: int = 0
    """Rises each time that the run is evaluated again: it went on, or the judge answered late."""

    def is_same_run(self, other: "Evaluation") -> bool:
        """Whether two evaluations are of one run.

        For two evaluations of one trace. Only a second whole run under another top span is a new run.
        """
        if not (self.complete and other.complete) or self.top_span_id == other.top_span_id:
            return True
        return not {step.span_id for step in self.steps}.isdisjoint(step.span_id for step in other.steps)

    def replaces(self, earlier: "Evaluation") -> bool:
        """Whether it replaces another evaluation of its run.

        A fragment, as another replica may have, replaces no whole run.
        """
        return (self.complete, self.revision) >= (earlier.complete, earlier.revision)

    @property
    def tokens(self) -> int | None:
        """Input and output tokens of its steps. None when no step records any."""
        counts = [n for step in self.steps for n in (step.input_tokens, step.output_tokens) if n is not None]
        return sum(counts) if counts else None

    def __reduce__(self) -> tuple[object, ...]:
        return Evaluation, _evaluation_fields(self)


_evaluation_fields = attrgetter(*(each.name for each in fields(Evaluation)))
