"""The one registry of the attributes that we write and the hints that we read."""

from enum import Enum, StrEnum

from otel_paef.model.step import HINT_KEYS
from otel_paef.model.vocabulary import (
    Basis,
    ConfidenceSource,
    ConversationSignal,
    SpanRole,
    StepType,
    StepVerdict,
    ToolEffect,
    ToolState,
    TraceVerdict,
)

MAX_VALUE_BYTES = 255
"""Jaeger does not index longer values."""
MAX_DEPENDENCIES = 128


def _one_of(words: type[StrEnum]) -> str:
    return ", ".join(f"`{word}`" for word in words)


class _Documented(Enum):
    def __init__(self, key: str, where: str, value_type: str, meaning: str) -> None:
        self.key, self.where, self.value_type, self.meaning = key, where, value_type, meaning


_ANY = "every span of an agent's run"
_STEP = "steps"
_FAILING = "failing steps"
_PROPAGATED = "propagated steps"
TOP_SPAN = "the top span"
_DECISION = "spans with attribution hints"


class Attribute(_Documented):
    """The attributes that we write, each with its place, type and meaning."""

    ROLE = "paef.span.role", _ANY, "string", _one_of(SpanRole)
    STEP_TYPE = "paef.step.type", _STEP, "string", _one_of(StepType)
    DEPENDS_ON = (
        "paef.step.depends_on",
        _STEP,
        "string[]",
        f"Span ids of the steps whose output it uses; the latest {MAX_DEPENDENCIES}",
    )
    EDGE_EVIDENCE = (
        "paef.step.edge_evidence",
        _STEP,
        "string[]",
        "The [evidence](architecture.md#the-graph) for each of those edges",
    )
    ITERATION = "paef.step.iteration", _STEP, "int", "The pass through the agent's loop, from 0"
    STEP_SCORE = "paef.step.score", _STEP, "double", "Quality from 1 to 5"
    CONFIDENCE = "paef.step.confidence", _STEP, "double", "From 0 to 1"
    CONFIDENCE_SOURCE = "paef.step.confidence_source", _STEP, "string", _one_of(ConfidenceSource)
    STEP_VERDICT = (
        "paef.step.verdict",
        _STEP,
        "string",
        f"{_one_of(StepVerdict)}. Absent on a step that [left early](operations.md#long-runs)",
    )
    CHECKS = "paef.step.checks", _STEP, "string", "The rules that found something, weak signals included"
    JUDGE_REASONING = (
        "paef.judge.reasoning",
        _STEP,
        "string",
        "The judge's own words, which may quote content. Only with `judge.export_reasoning`",
    )
    TOOL_STATE = "paef.tool.state", "tool steps", "string", _one_of(ToolState)
    FAILURE_CHECK = "paef.failure.check", _FAILING, "string", "The rule that failed the step, or `judge`"
    GROUP = "paef.failure.group", "root causes", "string", "The id of its failure group, as in `report`"
    PROBLEM_TITLE = (
        "paef.problem.title",
        "root causes",
        "string",
        "The title of its [named problem](judge.md#named-problems)",
    )
    PROBLEM_REMEDY = "paef.problem.remedy", "root causes", "string", "What to try against that problem"
    CATEGORY = "paef.failure.category", _FAILING, "string", "A [category](#failure-categories)"
    EVIDENCE = "paef.failure.evidence", _FAILING, "string", "One sentence, which quotes no content"
    SOURCE = (
        "paef.propagation.source",
        _PROPAGATED,
        "string",
        "Span id of the failing step that it follows from",
    )
    ROOT = (
        "paef.propagation.root",
        _PROPAGATED,
        "string",
        "Span id of the root cause at the end of that chain",
    )
    TRACE_VERDICT = "paef.trace.verdict", TOP_SPAN, "string", _one_of(TraceVerdict)
    BASIS = "paef.trace.basis", TOP_SPAN, "string", f"How deep evaluation could look: {_one_of(Basis)}"
    ROOT_CAUSE = "paef.trace.root_cause", TOP_SPAN, "string", "Span id of the main root cause"
    SUMMARY = "paef.trace.summary", TOP_SPAN, "string", "One sentence"
    SUSPECT = (
        "paef.trace.suspect",
        TOP_SPAN,
        "string",
        "Span id of the likeliest culprit if the run went wrong. It is no alarm: `ok` runs have it too",
    )
    TRACE_SCORE = "paef.trace.score", TOP_SPAN, "double", "AgentEval's workflow score, from 1 to 5"
    RISK = (
        "paef.trace.risk",
        TOP_SPAN,
        "double",
        "From 0 to 1: how much the run is [worth a look](calibration.md#risk)",
    )
    JUDGE_INCLUSION = (
        "paef.judge.inclusion",
        TOP_SPAN,
        "double",
        "The run's chance of being judged, when the budget is short. Divide by it to count without bias",
    )
    JUDGE_CHANCE = (
        "paef.judge.chance",
        TOP_SPAN,
        "double",
        "The judge's chance that the run failed, from 0 to 1",
    )
    COMPLETE = (
        "paef.trace.complete",
        TOP_SPAN,
        "bool",
        "False for a run that has not ended, or that lacks steps",
    )
    CASCADE_SCORE = "paef.cascade.score", TOP_SPAN, "double", "Mean confidence, less half the illusion"
    ILLUSION = (
        "paef.cascade.illusion",
        TOP_SPAN,
        "double",
        "Mean confidence of the steps that rest on an unsure one",
    )
    CASCADE_FLAGGED = "paef.cascade.flagged", TOP_SPAN, "bool", "Later steps rest on an unsure one"
    DEPARTED = (
        "paef.workflow.departed",
        TOP_SPAN,
        "bool",
        "The run left its declared workflow. Absent without one",
    )
    DEPARTURE = "paef.workflow.departure", TOP_SPAN, "string", "How it did, in one sentence"
    CONVERSATION_SIGNAL = (
        "paef.conversation.signal",
        TOP_SPAN,
        "string",
        f"A [sign of trouble](failures.md#conversations): {_one_of(ConversationSignal)}",
    )
    CONVERSATION_SUSPECT = (
        "paef.conversation.suspect",
        TOP_SPAN,
        "string",
        "The trace id of the earlier turn that the sign points to",
    )
    EXPLANATION_SCORE = "paef.explanation.score", _DECISION, "double", "Attribution consistency, from 0 to 1"
    DECOUPLED = (
        "paef.explanation.decoupled",
        _DECISION,
        "bool",
        "The stated reason did not drive the decision",
    )


class Hint(_Documented):
    """The attributes that an application may set to tell us what its spans cannot show.

    Each is named after the field of `Hints` that it fills, which gives it its key.
    """

    def __init__(self, where: str, value_type: str, meaning: str) -> None:
        super().__init__(HINT_KEYS[self.name.lower()], where, value_type, meaning)

    STEP_TYPE = "any span", "string", f"Makes the span a step: {_one_of(StepType)}"
    CONFIDENCE = _STEP, "double", "From 0 to 1"
    TOOL_STATE = "tool steps", "string", _one_of(ToolState)
    TOOL_EFFECT = "tool steps", "string", _one_of(ToolEffect)
    DEPENDS_ON = _STEP, "string[]", "Span ids that replace the inferred edges"
    CATEGORY = "any span", "string", "The output's category, for distribution health"
    SURFACE = "any span", "string", "Where the request came in, such as `api`"
    INTENT = "any span", "string", "A key that equivalent requests share"
    DECISION = "any span", "string", "What was decided"
    ATTRIBUTIONS = "any span", "double[]", "The claimed weight of each feature"
    IMPACTS = "any span", "double[]", "The measured impact of each feature"
    CASE = "any span", "string", "The test case, by which the gate pairs runs"
    REFERENCE = "any span", "string", "An expected output, for the judge"


OUTPUT_KEYS = frozenset(attribute.key for attribute in Attribute)
