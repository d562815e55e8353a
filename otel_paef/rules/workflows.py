"""Workflows as the user declares them, and how a run departs from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple, Protocol

from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import Category
from otel_paef.rules.own.declaration import Severity

if TYPE_CHECKING:
    from otel_paef.assembly.step_graph import StepGraph
    from otel_paef.facts.run import Run

WORKFLOW = "workflow"
"""The name of the rule that reports departures."""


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
    """Allow calls of tools that are not listed."""
    severity: Severity = Severity.NOTE
    """What a departure does. `note` changes no score, `weak` lowers its step's, and `fail` fails the run."""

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


class WorkflowSettings(Protocol):
    """The settings that say which workflows are in force."""

    @property
    def workflows(self) -> Sequence[Workflow]: ...

    @property
    def disabled_checks(self) -> Sequence[str]: ...


class Departure(NamedTuple):
    """One way in which a run left its workflow."""

    step: Step
    category: Category
    tool: str
    """The declared tool that it is about, or empty for one that is not listed."""
    sentence: str
    """It names only declared tools and span ids."""


def declared(graph: "StepGraph", settings: WorkflowSettings) -> bool:
    """Whether any workflow applies to this run. If none does, departure is not measured."""
    if not settings.workflows or WORKFLOW in settings.disabled_checks:
        return False
    return any(_applies(workflow, graph) for workflow in settings.workflows)


def departure(graph: "StepGraph", settings: WorkflowSettings) -> str | None:
    """One sentence on the first departure."""
    if not declared(graph, settings):
        return None
    return next((found.sentence for _, found in departures(graph, settings.workflows)), None)


def departures(run: "StepGraph | Run", workflows: Sequence[Workflow]) -> Iterator[tuple[Workflow, Departure]]:
    """The ways in which a run left its workflow.

    Workflows for the same service and agent are alternatives, and the closest one counts.
    """
    alternatives: dict[tuple[str | None, str | None], list[list[tuple[Workflow, Departure]]]] = {}
    for workflow in workflows:
        if _applies(workflow, run):
            found = [(workflow, each) for each in _departures(workflow, run)]
            alternatives.setdefault((workflow.service, workflow.agent), []).append(found)
    for candidates in alternatives.values():
        yield from min(candidates, key=len)


def _applies(workflow: Workflow, run: "StepGraph | Run") -> bool:
    return workflow.service in (None, run.service) and (
        workflow.agent in (None, run.agent) or any(step.agent == workflow.agent for step in run.steps)
    )


def _departures(workflow: Workflow, run: "StepGraph | Run") -> Iterator[Departure]:
    in_order = sorted(run.steps, key=lambda step: (step.start_ns, step.span_id))
    own = [step for step in in_order if workflow.agent in (None, step.agent or run.agent)]
    calls: dict[str, list[Step]] = {}
    for step in own:
        if step.kind is Kind.TOOL:
            calls.setdefault(step.name, []).append(step)

    for name, steps in calls.items():
        first = steps[0]
        if name in workflow.steps:
            yield from _misplaced(workflow, steps, calls, run.complete)
        elif name and not (workflow.other_tools or first.handoff):
            sentence = f"Step {first.span_id} calls a tool that the workflow does not list."
            yield Departure(first, Category.CATEGORY_ERROR, "", sentence)

    # A step may be missing from the trace, wait behind a pause, or have run without a name or a span.
    if run.complete and "" not in calls and not any(step.interrupted for step in run.steps):
        asked = {call.name for step in run.steps for call in step.calls}
        for name in workflow.steps:
            if name not in calls and name not in asked and not workflow.expected(name).optional:
                sentence = f"The run never calls `{name}`, which the workflow expects."
                yield Departure((own or in_order)[-1], Category.TOOL_OMISSION, name, sentence)


def _misplaced(
    workflow: Workflow, steps: Sequence[Step], calls: dict[str, list[Step]], complete: bool
) -> Iterator[Departure]:
    first, name = steps[0], steps[0].name
    expected = workflow.expected(name)
    # In an incomplete run, the call that had to come first may be missing.
    for earlier in expected.after if complete else ():
        if earlier in calls and not any(step.may_end_before(first) for step in calls[earlier]):
            sentence = f"Step {first.span_id} calls `{name}` before `{earlier}` has finished."
            yield Departure(first, Category.DEPENDENCY_VIOLATION, name, sentence)
    if (limit := expected.max_calls) is not None and len(steps) > limit:
        sentence = f"The run calls `{name}` {len(steps)} times; the workflow allows {limit}."
        yield Departure(steps[limit], Category.SUBOPTIMAL_SEQUENCE, name, sentence)
