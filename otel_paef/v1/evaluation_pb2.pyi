from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Evaluation(_message.Message):
    __slots__ = ("trace_id", "top_span_id", "service", "agent", "start_ns", "end_ns", "complete", "verdict", "basis", "summary", "steps", "root_cause", "suspect", "score", "cascade", "departure", "case", "category", "request", "answer_shape", "decisions", "broken_context", "rule_errors", "judge_chance", "release", "user", "conversation", "risk", "muted", "features", "judge_inclusion", "judged_for_risk", "signals", "turns_missing")
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    TOP_SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    BASIS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    ROOT_CAUSE_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CASCADE_FIELD_NUMBER: _ClassVar[int]
    DEPARTURE_FIELD_NUMBER: _ClassVar[int]
    CASE_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ANSWER_SHAPE_FIELD_NUMBER: _ClassVar[int]
    DECISIONS_FIELD_NUMBER: _ClassVar[int]
    BROKEN_CONTEXT_FIELD_NUMBER: _ClassVar[int]
    RULE_ERRORS_FIELD_NUMBER: _ClassVar[int]
    JUDGE_CHANCE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    MUTED_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    JUDGE_INCLUSION_FIELD_NUMBER: _ClassVar[int]
    JUDGED_FOR_RISK_FIELD_NUMBER: _ClassVar[int]
    SIGNALS_FIELD_NUMBER: _ClassVar[int]
    TURNS_MISSING_FIELD_NUMBER: _ClassVar[int]
    trace_id: str
    top_span_id: str
    service: str
    agent: str
    start_ns: int
    end_ns: int
    complete: bool
    verdict: str
    basis: str
    summary: str
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    root_cause: str
    suspect: str
    score: float
    cascade: Cascade
    departure: str
    case: str
    category: str
    request: str
    answer_shape: str
    decisions: _containers.RepeatedCompositeFieldContainer[Decision]
    broken_context: bool
    rule_errors: _containers.RepeatedScalarFieldContainer[str]
    judge_chance: float
    release: str
    user: str
    conversation: str
    risk: float
    muted: _containers.RepeatedCompositeFieldContainer[Group]
    features: Features
    judge_inclusion: float
    judged_for_risk: bool
    signals: _containers.RepeatedCompositeFieldContainer[Sign]
    turns_missing: bool
    def __init__(self, trace_id: _Optional[str] = ..., top_span_id: _Optional[str] = ..., service: _Optional[str] = ..., agent: _Optional[str] = ..., start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ..., complete: bool = ..., verdict: _Optional[str] = ..., basis: _Optional[str] = ..., summary: _Optional[str] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., root_cause: _Optional[str] = ..., suspect: _Optional[str] = ..., score: _Optional[float] = ..., cascade: _Optional[_Union[Cascade, _Mapping]] = ..., departure: _Optional[str] = ..., case: _Optional[str] = ..., category: _Optional[str] = ..., request: _Optional[str] = ..., answer_shape: _Optional[str] = ..., decisions: _Optional[_Iterable[_Union[Decision, _Mapping]]] = ..., broken_context: bool = ..., rule_errors: _Optional[_Iterable[str]] = ..., judge_chance: _Optional[float] = ..., release: _Optional[str] = ..., user: _Optional[str] = ..., conversation: _Optional[str] = ..., risk: _Optional[float] = ..., muted: _Optional[_Iterable[_Union[Group, _Mapping]]] = ..., features: _Optional[_Union[Features, _Mapping]] = ..., judge_inclusion: _Optional[float] = ..., judged_for_risk: bool = ..., signals: _Optional[_Iterable[_Union[Sign, _Mapping]]] = ..., turns_missing: bool = ...) -> None: ...

class Features(_message.Message):
    __slots__ = ("names", "values")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class Sign(_message.Message):
    __slots__ = ("signal", "suspect")
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    signal: str
    suspect: str
    def __init__(self, signal: _Optional[str] = ..., suspect: _Optional[str] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("span_id", "type", "name", "agent", "start_ns", "end_ns", "verdict", "depends_on", "iteration", "score", "confidence", "confidence_source", "tool_state", "category", "evidence", "source", "root", "checks", "findings", "model", "input_tokens", "output_tokens")
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    START_NS_FIELD_NUMBER: _ClassVar[int]
    END_NS_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    DEPENDS_ON_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_SOURCE_FIELD_NUMBER: _ClassVar[int]
    TOOL_STATE_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    span_id: str
    type: str
    name: str
    agent: str
    start_ns: int
    end_ns: int
    verdict: str
    depends_on: _containers.RepeatedCompositeFieldContainer[Edge]
    iteration: int
    score: float
    confidence: float
    confidence_source: str
    tool_state: str
    category: str
    evidence: str
    source: str
    root: str
    checks: _containers.RepeatedScalarFieldContainer[str]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    model: str
    input_tokens: int
    output_tokens: int
    def __init__(self, span_id: _Optional[str] = ..., type: _Optional[str] = ..., name: _Optional[str] = ..., agent: _Optional[str] = ..., start_ns: _Optional[int] = ..., end_ns: _Optional[int] = ..., verdict: _Optional[str] = ..., depends_on: _Optional[_Iterable[_Union[Edge, _Mapping]]] = ..., iteration: _Optional[int] = ..., score: _Optional[float] = ..., confidence: _Optional[float] = ..., confidence_source: _Optional[str] = ..., tool_state: _Optional[str] = ..., category: _Optional[str] = ..., evidence: _Optional[str] = ..., source: _Optional[str] = ..., root: _Optional[str] = ..., checks: _Optional[_Iterable[str]] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., model: _Optional[str] = ..., input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("span_id", "rule", "score", "category", "evidence", "title", "tool", "argument", "rests_on", "impact", "scored_as")
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    RESTS_ON_FIELD_NUMBER: _ClassVar[int]
    IMPACT_FIELD_NUMBER: _ClassVar[int]
    SCORED_AS_FIELD_NUMBER: _ClassVar[int]
    span_id: str
    rule: str
    score: float
    category: str
    evidence: str
    title: str
    tool: str
    argument: str
    rests_on: _containers.RepeatedScalarFieldContainer[str]
    impact: str
    scored_as: str
    def __init__(self, span_id: _Optional[str] = ..., rule: _Optional[str] = ..., score: _Optional[float] = ..., category: _Optional[str] = ..., evidence: _Optional[str] = ..., title: _Optional[str] = ..., tool: _Optional[str] = ..., argument: _Optional[str] = ..., rests_on: _Optional[_Iterable[str]] = ..., impact: _Optional[str] = ..., scored_as: _Optional[str] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("service", "agent", "rule", "category", "tool", "argument", "title", "step_type", "evidence")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    CATEGORY_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    STEP_TYPE_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    service: str
    agent: str
    rule: str
    category: str
    tool: str
    argument: str
    title: str
    step_type: str
    evidence: str
    def __init__(self, service: _Optional[str] = ..., agent: _Optional[str] = ..., rule: _Optional[str] = ..., category: _Optional[str] = ..., tool: _Optional[str] = ..., argument: _Optional[str] = ..., title: _Optional[str] = ..., step_type: _Optional[str] = ..., evidence: _Optional[str] = ...) -> None: ...

class Edge(_message.Message):
    __slots__ = ("source", "evidence")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    source: str
    evidence: str
    def __init__(self, source: _Optional[str] = ..., evidence: _Optional[str] = ...) -> None: ...

class Cascade(_message.Message):
    __slots__ = ("score", "illusion", "flagged")
    SCORE_FIELD_NUMBER: _ClassVar[int]
    ILLUSION_FIELD_NUMBER: _ClassVar[int]
    FLAGGED_FIELD_NUMBER: _ClassVar[int]
    score: float
    illusion: float
    flagged: bool
    def __init__(self, score: _Optional[float] = ..., illusion: _Optional[float] = ..., flagged: bool = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("span_id", "surface", "intent", "decision", "explanation")
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    SURFACE_FIELD_NUMBER: _ClassVar[int]
    INTENT_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    span_id: str
    surface: str
    intent: str
    decision: str
    explanation: Explanation
    def __init__(self, span_id: _Optional[str] = ..., surface: _Optional[str] = ..., intent: _Optional[str] = ..., decision: _Optional[str] = ..., explanation: _Optional[_Union[Explanation, _Mapping]] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("score", "decoupled")
    SCORE_FIELD_NUMBER: _ClassVar[int]
    DECOUPLED_FIELD_NUMBER: _ClassVar[int]
    score: float
    decoupled: bool
    def __init__(self, score: _Optional[float] = ..., decoupled: bool = ...) -> None: ...
