"""Workflows as the user declares them, and how a run departs from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from otel_paef.model.step import Kind, Step

if TYPE_CHECKING:
    from otel_paef.assembly.step_graph import StepGraph
    from otel_paef.verdicts.settings import EvaluationSettings


@dataclass(frozen=True, slots=True)
class ExpectedStep:
    after: tuple[str, ...] = ()
    """Tools that must have finished before this one starts."""
    optional: bool = False
    """A run may leave it out."""
    max_calls: int | None = None
    """How often one run may call it."""

    def __post_init__(self) -> None:
        if self.max_calls is not None and self.max_calls < 1:
            raise ValueError("max_calls must be at least 1")


@dataclass(frozen=True, slots=True)
class Workflow:
    steps: dict[str, ExpectedStep | None]
    """The expected tool calls, by the tool's name."""
    service: str | None = None
    """Applies to this `service.name` only."""
    agent: str | None = None
    """Applies to this agent's steps only."""
    other_tools: bool = False
    """Calling a tool that is not listed is no departure."""

    def __post_init__(self) -> None:
        needs = {name: self.expected(name).after for name in self.steps}
        for name, earlier in needs.items():
            if unknown := [other for other in earlier if other not in needs]:
                raise ValueError(f"step {name} comes after {unknown[0]}, which the workflow does not list")
        try:
            TopologicalSorter(needs).prepare()
        except CycleError as error:
            raise ValueError(f"the workflow's steps form a cycle: {' -> '.join(error.args[1])}") from None

    def expected(self, name: str) -> ExpectedStep:
        return self.steps[name] or ExpectedStep()


def required_fields(settings: "EvaluationSettings", tool_name: str) -> tuple[str, ...]:
    contract = settings.tools.get(tool_name)
    return contract.required_fields if contract else ()


def declared(graph: "StepGraph", settings: "EvaluationSettings") -> bool:
    """Whether any workflow applies to this run. If none does, departure is not measured."""
    return any(_applies(workflow, graph) for workflow in settings.workflows)


def departure(graph: "StepGraph", settings: "EvaluationSettings") -> str | None:
    """One sentence, which names only declared tools and span ids.

    Workflows for the same service and agent are alternatives: following one of them is enough.
    """
    alternatives: dict[tuple[str | None, str | None], list[list[str]]] = {}
    for workflow in settings.workflows:
        if _applies(workflow, graph):
            found = list(_departures(workflow, graph))
            alternatives.setdefault((workflow.service, workflow.agent), []).append(found)
    for candidates in alternatives.values():
        if closest := min(candidates, key=len):
            return closest[0]
    return None


def _applies(workflow: Workflow, graph: "StepGraph") -> bool:
    return workflow.service in (None, graph.service) and (
        workflow.agent in (None, graph.agent) or any(step.agent == workflow.agent for step in graph.steps)
    )


def _departures(workflow: Workflow, graph: "StepGraph") -> Iterator[str]:
    calls: dict[str, list[Step]] = {}
    for step in sorted(graph.steps, key=lambda step: (step.start_ns, step.span_id)):
        if step.kind is Kind.TOOL and workflow.agent in (None, step.agent or graph.agent):
            calls.setdefault(step.name, []).append(step)

    for name, steps in calls.items():
        if name in workflow.steps:
            yield from _misplaced(workflow, steps, calls, graph.complete)
        elif name and not (workflow.other_tools or steps[0].handoff):
            yield f"Step {steps[0].span_id} calls a tool that the workflow does not list."

    # A step may be in another part of the trace, wait behind a pause, or have run without a name or a span.
    if graph.complete and "" not in calls and not any(step.interrupted for step in graph.steps):
        asked = {call.name for step in graph.steps for call in step.calls}
        for name in workflow.steps:
            if name not in calls and name not in asked and not workflow.expected(name).optional:
                yield f"The run never calls `{name}`, which the workflow expects."


def _misplaced(
    workflow: Workflow, steps: Sequence[Step], calls: dict[str, list[Step]], complete: bool
) -> Iterator[str]:
    first = steps[0]
    expected = workflow.expected(first.name)
    # In a part, the call that had to come first may have left with an earlier one.
    for earlier in expected.after if complete else ():
        if earlier in calls and all(step.end_ns > first.start_ns for step in calls[earlier]):
            yield f"Step {first.span_id} calls `{first.name}` before `{earlier}` has finished."
    if expected.max_calls is not None and len(steps) > expected.max_calls:
        yield f"The run calls `{first.name}` {len(steps)} times; the workflow allows {expected.max_calls}."
