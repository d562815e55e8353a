"""Says of each step which agent ran it, in which turn, and inside which tool call."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from otel_paef.assembly.tree import SpanTree, has_remote_parent
from otel_paef.model.step import Kind, Step, ToolDefinition
from otel_paef.otlp.span import Span


@dataclass(slots=True)
class Scope:
    """An agent's turn, or a tool call, that steps run in."""

    parent: str
    start_ns: int
    end_ns: int


@dataclass(slots=True)
class _Place:
    """What a span hands down to the spans inside it."""

    scope: str = ""
    agent: str = ""
    inside_tool: str = ""
    orphan: bool = False
    planning: bool = False
    tools: Mapping[str, ToolDefinition] | None = None


def place_steps(
    tree: SpanTree, root: Span | None, found: Mapping[Span, Step], steps: Mapping[Span, Step]
) -> dict[str, Scope]:
    """Sets each step's scope, agent and enclosing tool, and returns the scopes by span id.

    A span whose parent is missing counts as a child of the root.
    """
    scopes: dict[str, Scope] = {}
    places: dict[Span | None, _Place] = {None: _Place()}
    for span in {root: None} | tree.parent if root else tree.parent:
        parent = tree.parent[span]
        if parent is None and span.parent_id and root and span is not root:
            around = places[root] if has_remote_parent(span) else replace(places[root], orphan=True)
        else:
            around = places[parent]
        places[span] = around
        if span not in found:
            continue
        step = found[span]
        scope, agent, inside_tool, orphan = around.scope, around.agent, around.inside_tool, around.orphan
        kind, is_step = step.kind, span in steps
        if is_step:
            step.scope, step.inside_tool, step.orphan = scope, inside_tool, orphan
            step.agent = step.agent or (kind is Kind.AGENT and step.name) or agent
        if kind is Kind.MODEL:
            if is_step:
                step.planning |= around.planning
                step.tools = around.tools if step.tools is None else step.tools
        elif kind is Kind.OTHER:
            if step.planning or not agent:
                agent = agent or step.agent or step.name
                places[span] = _Place(scope, agent, inside_tool, orphan, step.planning, around.tools)
        elif kind is Kind.AGENT:
            places[span] = _Place(span.span_id, step.name or agent, inside_tool, orphan, False, step.tools)
            scopes[span.span_id] = Scope(scope, span.start_ns, span.end_ns)
        elif is_step:
            places[span] = _Place(span.span_id, step.agent, span.span_id, orphan)
            scopes[span.span_id] = Scope(scope, span.start_ns, span.end_ns)
    return scopes
