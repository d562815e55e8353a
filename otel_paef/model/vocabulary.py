"""The closed sets of words that annotations, metrics and reports share."""

from enum import StrEnum


class StepType(StrEnum):
    """AgentEval's step types: planning, tool selection, parameter generation, execution and synthesis."""

    PLAN = "PLAN"
    TOOLSEL = "TOOLSEL"
    PARAMGEN = "PARAMGEN"
    EXEC = "EXEC"
    SYNTH = "SYNTH"


class SpanRole(StrEnum):
    """What a span is to the run's graph."""

    STEP = "step"
    DUPLICATE = "duplicate"
    CONTAINER = "container"
    DETAIL = "detail"


class ToolState(StrEnum):
    """How a tool call went."""

    SUCCESS = "success"
    PARTIAL = "partial"
    FAILED = "failed"


class ToolEffect(StrEnum):
    """Whether a tool only reads, or changes things."""

    READS = "reads"
    CHANGES = "changes"


class StepVerdict(StrEnum):
    """Whether a step failed, and if so whether the failure began there."""

    OK = "ok"
    ROOT_CAUSE = "root_cause"
    PROPAGATED = "propagated"
    RECOVERED = "recovered"
    UNKNOWN = "unknown"


FAILING = (StepVerdict.ROOT_CAUSE, StepVerdict.PROPAGATED, StepVerdict.RECOVERED)
"""The verdicts of a step that failed, even if the run got past it."""


class TraceVerdict(StrEnum):
    """Whether a run failed."""

    OK = "ok"
    RECOVERED = "recovered"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Basis(StrEnum):
    """How deep evaluation could look."""

    STRUCTURE = "structure"
    CONTENT = "content"
    JUDGE = "judge"


class ConfidenceSource(StrEnum):
    """Where a step's confidence came from."""

    DECLARED = "declared"
    LOGPROBS = "logprobs"
    JUDGE = "judge"
    INFERRED = "inferred"


class EdgeEvidence(StrEnum):
    """Why one step is held to depend on another, strongest first."""

    DECLARED = "declared"
    CALL_ID = "call_id"
    CALL_MATCH = "call_match"
    DELEGATION = "delegation"
    VALUE = "value"
    REACTION = "reaction"
    ORDER = "order"


class ConversationSignal(StrEnum):
    """A kind of sign that a conversation is in trouble."""

    UNDONE_CHANGE = "undone_change"
    OBJECTION = "objection"
    REPEATED_REQUEST = "repeated_request"
    REPEATED_QUESTION = "repeated_question"
    HAND_OFF = "hand_off"


class Category(StrEnum):
    """The leaves of AgentEval's failure taxonomy."""

    SCOPE_ERROR = "scope_error"
    AMBIGUITY_FAILURE = "ambiguity_failure"
    TOOL_OMISSION = "tool_omission"
    VERIFICATION_GAP = "verification_gap"
    PREREQUISITE_SKIP = "prerequisite_skip"
    DEPENDENCY_VIOLATION = "dependency_violation"
    SUBOPTIMAL_SEQUENCE = "suboptimal_sequence"
    CATEGORY_ERROR = "category_error"
    GRANULARITY_MISMATCH = "granularity_mismatch"
    TYPE_MISMATCH = "type_mismatch"
    VALUE_ERROR = "value_error"
    MISSING_REQUIRED = "missing_required"
    TIMEOUT = "timeout"
    ERROR_RESPONSE = "error_response"
    TRUNCATION = "truncation"
    SELECTIVE_OMISSION = "selective_omission"
    FABRICATION = "fabrication"
    CONFLATION = "conflation"
    PARTIAL_COMPLETION = "partial_completion"
    LOOP_EXIT = "loop_exit"
    UNCLASSIFIED = "unclassified"
