"""What both methods of judging read from a run's steps."""

from collections.abc import Container, Sequence

from otel_paef.model.step import Kind, Message, Step, ToolDefinition, call_text


def has_content(step: Step) -> bool:
    """Whether the step's own output was recorded."""
    if step.kind is Kind.TOOL:
        return step.output is not None
    return bool(step.output) or any(call.arguments is not None for call in step.calls)


def tool_names(step: Step) -> list[str]:
    """The tool that a step runs, or those that it asks for."""
    return [step.name] if step.kind is Kind.TOOL else [call.name for call in step.calls]


def tool_of(step: Step, offered: Container[str]) -> str:
    """The one tool that a step runs or asks for. Empty unless it is on offer: a model can make up a name."""
    names = set(tool_names(step))
    return name if len(names) == 1 and (name := names.pop()) in offered else ""


def offered_tools(steps: Sequence[Step]) -> dict[str, ToolDefinition]:
    """Each tool's first definition."""
    return {name: tool for step in reversed(steps) for name, tool in (step.tools or {}).items()}


def message_text(message: Message) -> str:
    """A message's words, and then a line for each call that it asks for."""
    calls = (call_text(call.name, call.arguments) for call in message.calls)
    return "\n".join(filter(None, (message.text, *calls)))
