"""Says of each step which agent ran it, in which turn, and inside which tool call."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_paef.assembly.tree import SpanTree, has_remote_parent
from otel_paef.model.step import Kind, Step, ToolDefinition
from otel_paef.otlp.span import Span


class Scope(NamedTuple):
    """An agent's turn, or a tool call, that steps run in."""

    parent: str
    start_ns: int
    end_ns: int


class _Place(NamedTuple):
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
        orphan = parent is None and span is not root and bool(span.parent_id)
        around = places[root if orphan else parent]
        if orphan and root and not has_remote_parent(span):
            around = around._replace(orphan=True)
        places[span] = around
        step = found.get(span)
        if step is None:
            continue
        if span in steps:
            step.scope, step.inside_tool, step.orphan = around.scope, around.inside_tool, around.orphan
            step.agent = step.agent or (step.kind is Kind.AGENT and step.name) or around.agent
            step.planning |= around.planning and step.kind is Kind.MODEL
            if step.kind is Kind.MODEL and step.tools is None:
                step.tools = around.tools
        if step.kind is Kind.AGENT:
            agent = step.name or around.agent
            places[span] = _Place(span.span_id, agent, around.inside_tool, around.orphan, tools=step.tools)
        elif step.kind is Kind.TOOL and span in steps:
            places[span] = _Place(span.span_id, step.agent, span.span_id, around.orphan)
        elif step.kind is Kind.OTHER and (step.planning or not around.agent):
            agent = around.agent or step.agent or step.name
            places[span] = _Place(
                around.scope, agent, around.inside_tool, around.orphan, step.planning, around.tools
            )
        if places[span].scope == span.span_id:
            scopes[span.span_id] = Scope(around.scope, span.start_ns, span.end_ns)
    return scopes
