"""Messages and tools in the Chat Completions format, in which a case is stored and asked again."""

from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, field_validator

from otel_paef.dialects.loose import parse_whole
from otel_paef.model.step import ToolCall, ToolDefinition, as_text, call_text


class Function(BaseModel):
    name: str
    arguments: str = "{}"

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_json(cls, arguments: Any) -> str:
        """Arguments as JSON text. Some servers answer with an object, and people write one."""
        return as_text(arguments) or "{}"


class ChatCall(BaseModel):
    """A model's request for a tool."""

    id: str | None = None
    type: Literal["function"] = "function"
    function: Function

    @classmethod
    def of(cls, call: ToolCall) -> Self:
        return cls(id=call.id, function=Function(name=call.name, arguments=call.arguments))

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def arguments(self) -> Any:
        """The arguments parsed, or their raw text where it is not JSON."""
        return parse_whole(self.function.arguments)


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[ChatCall] | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    """The tool failed. The format has no such field, so it is not sent."""

    @property
    def calls(self) -> list[ChatCall]:
        return self.tool_calls or []

    @property
    def tool_names(self) -> frozenset[str]:
        """The tools that it asks for. Empty for a reply in words."""
        return frozenset(call.name for call in self.calls)

    def does_the_same_as(self, other: "ChatMessage") -> bool:
        """Whether it makes the same calls, or with no calls says the same words."""
        if not (self.calls or other.calls):
            return (self.content or "").split() == (other.content or "").split()
        ours, theirs = ([(call.name, call.arguments) for call in m.calls] for m in (self, other))
        return len(ours) == len(theirs) and all(c in theirs for c in ours) and all(c in ours for c in theirs)

    def as_text(self) -> str:
        calls = (call_text(call.name, call.arguments) for call in self.calls)
        return "\n".join(filter(None, (self.content, *calls)))

    def as_sent(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude={"is_error"})


class ChatTool(BaseModel):
    """A tool as it is offered to a model."""

    model_config = ConfigDict(extra="allow")

    name: str
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}

    @classmethod
    def of(cls, name: str, definition: ToolDefinition) -> Self:
        schema = {"parameters": orjson.loads(definition.schema)} if definition.schema else {}
        return cls(name=name, description=definition.description, **schema)

    def as_sent(self) -> dict[str, Any]:
        return {"type": "function", "function": self.model_dump()}
