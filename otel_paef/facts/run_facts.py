"""Everything that a check may look at."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property

from otel_paef.assembly.calls import Call, Calls
from otel_paef.assembly.placement import Scope
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.facts.error_text import SERVICE_FAULTS, Fault
from otel_paef.facts.grounding import Unsourced
from otel_paef.facts.tool_state import Assessment
from otel_paef.facts.wording import asks_for_fiction
from otel_paef.model.step import Kind, Step, ToolDefinition
from otel_paef.model.vocabulary import StepType, ToolState

_IDENTIFIER = re.compile(r"[A-Za-z_][\w.:/-]{0,63}", re.ASCII)
_FIELD_NAME = re.compile(r"[a-z]+(?:_[a-z]+|[A-Z][a-z]+){0,3}")


@dataclass
class RunFacts:
    graph: StepGraph
    calls: Calls
    outcomes: dict[Call, Assessment]
    unsourced: dict[Step, list[Unsourced]]
    scopes: dict[str, Scope]
    mended: set[Call] = field(default_factory=set)
    """The troubled calls that a retry or another tool made up for."""

    @cached_property
    def troubled(self) -> list[Call]:
        return [call for call in self.calls.all if self.outcomes[call].troubled]

    @cached_property
    def request(self) -> str:
        return self.graph.request or ""

    @cached_property
    def wants_fiction(self) -> bool:
        return asks_for_fiction(self.request)

    @cached_property
    def invented(self) -> set[Call]:
        """The calls with an argument that a model made up."""
        return {found.call for facts in self.unsourced.values() for found in facts if found.call}

    @cached_property
    def replies(self) -> dict[Step, Step]:
        """For each step, the next reply that is given where it ran."""
        upcoming: dict[str, Step] = {}
        replies = {}
        for step in reversed(self.graph.steps):
            if step.inside_tool in upcoming:
                replies[step] = upcoming[step.inside_tool]
            if self.graph.type_of(step) is StepType.SYNTH and step.kind is not Kind.TOOL:
                upcoming[step.inside_tool] = step
        return replies

    @cached_property
    def definitions(self) -> dict[str, ToolDefinition]:
        distinct = {id(step.tools): step.tools for step in self.graph.steps if step.tools}
        known: dict[str, ToolDefinition] = {}
        for tools in distinct.values():
            known.update((name, tool) for name, tool in tools.items() if tool.schema or name not in known)
        return known

    @cached_property
    def real_tools(self) -> set[str]:
        """The names that the application chose. A name that the model made up is content."""
        names = set(self.definitions)
        for call, outcome in self.outcomes.items():
            offered = call.asker.tools if call.asker else None
            ran = outcome.state is not ToolState.FAILED or outcome.fault in SERVICE_FAULTS
            plausible = offered is None and outcome.fault is not Fault.UNKNOWN_TOOL
            if call.tool and (ran or plausible or call.asker is None):
                names.add(call.name)
        return {name for name in names if _IDENTIFIER.fullmatch(name)}

    @cached_property
    def gaps(self) -> list[Call]:
        """The troubled calls that nothing made up for, in the graph's order."""
        unmended = (call for call in self.troubled if call not in self.mended)
        return sorted(unmended, key=lambda call: self.graph.position[call.step])

    def open_gap(self, step: Step) -> Call | None:
        """The first such call before this step, in the same turn and place."""
        call = self._first_gaps.get((step.inside_tool, self.graph.turns[step]))
        return call if call and self.graph.position[call.step] < self.graph.position[step] else None

    @cached_property
    def _first_gaps(self) -> dict[tuple[str, int], Call]:
        return {(call.step.inside_tool, self.graph.turns[call.step]): call for call in reversed(self.gaps)}

    @cached_property
    def delegated(self) -> dict[Step, None]:
        """In order, the steps of agents that another agent called, and that report back to it."""
        thinking = {step.scope for step in self.graph.steps if step.kind is Kind.MODEL} - {""}
        nested: set[str] = set()
        for scope, around in self.scopes.items():  # each comes after the scope around it
            if around.parent in thinking or around.parent in nested:
                nested.add(scope)
        return dict.fromkeys(step for step in self.graph.steps if step.inside_tool or step.scope in nested)

    def next_own_reply(self, step: Step) -> Step | None:
        """The next reply of an agent that nobody delegated to."""
        index = bisect_right(self._own_replies, self.graph.position[step])
        return self.graph.steps[self._own_replies[index]] if index < len(self._own_replies) else None

    @cached_property
    def _own_replies(self) -> list[int]:
        graph = self.graph
        replies = (step for step in graph.steps if graph.type_of(step) is StepType.SYNTH)
        return [graph.position[step] for step in replies if step not in self.delegated]

    @cached_property
    def work(self) -> list[Call]:
        """The calls of named tools, but for those with which an agent hands in its answer."""
        return [call for call in self.calls.all if call.name and not (call.asker and call.asker.replies)]

    def works_after(self, step: Step) -> bool:
        """Whether a later step asked for a tool that brought something in."""
        return self._last_success > self.graph.position[step]

    @cached_property
    def _last_success(self) -> int:
        position = self.graph.position
        return max(
            (position[call.asker or call.step] for call in self.work if self.succeeded(call)), default=-1
        )

    def bears_on_outcome(self, step: Step) -> bool:
        """False once the user has been answered and gone on, and where a sub-agent's caller decides."""
        in_last_turn = self.graph.turns[step] == self.graph.turns[self.graph.steps[-1]]
        return in_last_turn and (step not in self.delegated or self._ends_abruptly)

    @cached_property
    def _ends_abruptly(self) -> bool:
        return self.graph.answer is None

    def succeeded(self, call: Call) -> bool:
        return self.outcomes[call].state is ToolState.SUCCESS

    def tool(self, call: Call) -> str:
        """How evidence may name the tool."""
        return f"`{call.name}`" if call.name in self.real_tools else "a tool"

    def argument(self, call: Call, name: str) -> str:
        """How evidence may name an argument: only as the tool's schema does, or as a programmer would."""
        schema = self.definitions[call.name].schema if call.name in self.definitions else None
        # Deeper down, a key may be data, as in a map from people to shifts.
        is_parameter = isinstance(call.arguments, dict) and name in call.arguments
        is_known = f'"{name}"' in schema if schema else is_parameter and _FIELD_NAME.fullmatch(name)
        return f"argument `{name}`" if is_known and _IDENTIFIER.fullmatch(name) else "an argument"
