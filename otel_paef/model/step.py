"""What every dialect translates into. `None` means that the telemetry does not say, never "empty"."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from operator import attrgetter
from typing import Any, NamedTuple

import orjson

from otel_paef.model.vocabulary import StepType, ToolEffect, ToolState

MAX_CLOCK_SKEW_NS = 5 * 10**9
"""How far the clocks of two processes may disagree."""


class Kind(StrEnum):
    """What a span records."""

    MODEL = "model"
    TOOL = "tool"
    AGENT = "agent"
    """An agent's turn. It is a step only when no step is recorded inside it."""
    OTHER = "other"
    """Any other span. It is a step only when it is marked as one."""


class Finish(StrEnum):
    """Why a model stopped writing."""

    STOP = "stop"
    TOOL_CALLS = "tool_calls"
    LENGTH = "length"
    FILTERED = "filtered"
    BLOCKED = "blocked"
    """By a guardrail that the application set up."""
    ERROR = "error"


class ToolCall(NamedTuple):
    """A model's request for a tool."""

    id: str | None
    name: str
    arguments: Any
    """Parsed JSON; the raw text where it does not parse."""


class InlineCall(NamedTuple):
    """A call that has no span, and whose request and result are both inside one model call's record."""

    call: ToolCall
    result: str | None
    """None when the model was shown more than was recorded."""
    failed: bool = False


class Message(NamedTuple):
    """One message of a prompt."""

    role: str
    """`system`, `user`, `assistant` or `tool`; `input` for what a decision model was given."""
    text: str | None
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    """The call that a `tool` message answers."""
    is_error: bool = False
    opaque: bool = False
    """It also holds something that we cannot read, such as an image."""
    hosted: tuple[InlineCall, ...] = ()
    """The calls of tools that the provider ran while it wrote this message."""


class ToolDefinition(NamedTuple):
    """A tool as it was offered to the model."""

    description: str
    schema: str | None
    """The JSON Schema of the arguments, as JSON text."""
    effect: ToolEffect | None = None
    """From MCP's annotations."""


class Error(NamedTuple):
    """An error that a span records."""

    type: str
    message: str
    signal: str
    """Which telemetry showed it, in words that fit into a sentence of evidence."""
    is_exit_code: bool = False
    """A command ran to its end, and exited with a code other than 0."""


@dataclass(frozen=True, slots=True)
class Hints:
    """The `paef.hint.*` attributes that the application set on a span."""

    step_type: StepType | None = None
    confidence: float | None = None
    tool_state: ToolState | None = None
    tool_effect: ToolEffect | None = None
    depends_on: tuple[str, ...] | None = None
    category: str | None = None
    surface: str | None = None
    intent: str | None = None
    decision: str | None = None
    attributions: tuple[float, ...] | None = None
    impacts: tuple[float, ...] | None = None
    case: str | None = None
    reference: str | None = None


NO_HINTS = Hints()
HINT_KEYS = {name: f"paef.hint.{name}" for name in Hints.__slots__}
"""The attribute that fills each field of `Hints`."""


class Identity(NamedTuple):
    """Whose run it is. The user and the conversation are content until they are hashed."""

    release: str | None = None
    user: str | None = None
    conversation: str | None = None
    dimensions: tuple[tuple[str, str], ...] = ()
    """The attributes that `history.dimensions` lists, with their values."""


@dataclass(slots=True, eq=False)
class Step:
    """One model call, tool call or other unit of an agent's work, with its content."""

    kind: Kind
    name: str = ""
    """The tool's, model's or agent's name. A graph's model call goes by its node's."""
    span_id: str = ""
    start_ns: int = 0
    end_ns: int = 0
    resource: bytes = b""
    """The encoded resource of its span. Steps with the same one are timed by the same clock."""
    agent: str = ""
    scope: str = ""
    """The span id of the agent's turn, or of the tool call, that this step ran in."""
    links: tuple[str, ...] = ()
    hints: Hints = NO_HINTS
    error: Error | None = None
    interrupted: bool = False
    """It ended in control flow, such as a pause for approval."""
    lossy: bool = False
    """Some of its input or output is not in the telemetry: cut by a limit, or not text."""
    orphan: bool = False
    finished: bool = False
    """Something shows that it ran to its end, unlike an abandoned stream."""
    ends_run: bool = False
    """The run ends with it, under an instrumentation whose root span never comes, or came long before."""
    inside_tool: str = ""
    """The span id of the tool call that it ran inside, as a sub-agent's steps do."""
    enclosing_error: Error | None = None
    """The error of a wrapper whose last step this is, when no step inside the wrapper has one."""
    inner_error: Error | None = None
    """The error of the last span inside a tool call. It counts if the call gave no result."""
    output: str | None = None
    """A model's or agent's text, or a tool's result."""
    empty_output: bool = False
    """A model's output is recorded, and holds nothing but reasoning, if that."""

    prompt: list[Message] | None = None
    """The messages that are new since this agent's previous call."""
    recorded_prompt: list[Any] | None = None
    """The whole prompt in the emitter's own shape, which `dialects.messages.to_messages` reads."""
    calls: list[ToolCall] = field(default_factory=list)
    tools: Mapping[str, ToolDefinition] | None = None
    finish: Finish | None = None
    forced_tool: bool = False
    planning: bool = False
    replies: bool = False
    """It is, or calls, a tool that the framework has for handing in the answer."""
    token_probability: float | None = None
    model: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    hosted: tuple[InlineCall, ...] = ()
    """The calls of tools that the provider ran for this reply."""
    continues: bool = False
    """Its prompt is only what was added to an earlier one."""
    omits_calls: bool = False
    """Its requests for tools are recorded only in the next prompt."""
    recounts: bool = False
    """Its prompt is this trace's only record of the turn's tool calls."""

    call_id: str | None = None
    arguments: Any = None
    handoff: bool = False
    auxiliary: bool = False
    """An embedding or a memory write, which is a step only when it fails."""

    reviews: bool = False
    """A guardrail or an evaluator."""
    fragment: bool = False
    """It tops a trace that holds only a piece of a run."""
    node: str = ""
    """The name of the graph's node that this span is."""
    reports_error: bool = False
    """The node put an error into the graph's state."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, _STEP_FIELDS(self)  # a third quicker than field by field

    @property
    def thread(self) -> tuple[str, str]:
        """A key that is equal for the steps of one agent in one turn."""
        return self.scope, self.agent

    def may_end_before(self, other: "Step") -> bool:
        """Whether the clocks allow that this step had ended when the other began."""
        return self.end_ns <= other.start_ns + (0 if self.resource == other.resource else MAX_CLOCK_SKEW_NS)

    def output_text(self) -> str | None:
        """All that the step produced, for a reader."""
        lines = [self.output] if self.output and not (self.replies and self.calls) else []
        lines += (call_text(call.name, call.arguments) for call in self.calls)
        if self.error and not (self.output and self.error.message in self.output):
            lines.append(": ".join(filter(None, (self.error.type, self.error.message))) or "(failed)")
        return "\n".join(lines) if lines else self.output


_STEP_FIELDS = attrgetter(*Step.__slots__)


def in_order(steps: Iterable[Step]) -> list[Step]:
    """The steps by their start, each before those that it encloses."""
    return sorted(steps, key=lambda step: (step.start_ns, -step.end_ns, step.span_id))


def call_text(name: str, arguments: Any) -> str:
    return f"{name}({as_text(arguments) or ''})"


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    try:
        return orjson.dumps(value, default=str).decode()
    except TypeError:  # an integer beyond 64 bits, a lone surrogate or keys that are not text
        return ascii(value)
