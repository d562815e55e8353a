"""Where in an agent a step stands, in terms that hold from run to run and when the model is changed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import EdgeEvidence, StepType

_ASKED_FOR = (EdgeEvidence.CALL_ID, EdgeEvidence.CALL_MATCH)


class Place(NamedTuple):
    """A step's agent, type and tool."""

    agent: str
    type: StepType
    tool: str
    """The tool that the step ran, or the one tool that it asked for."""


def places(run: Evaluation, steps: Iterable[StepResult] | None = None) -> dict[str, Place]:
    """The places of these steps of the run, or else of all, by span id."""
    execution, asked_for = StepType.EXEC, defaultdict(set)
    for step in run.steps:
        if step.type is execution:
            for source, evidence in step.depends_on:
                if evidence in _ASKED_FOR:
                    asked_for[source].add(step.name)
    found = {}
    for step in run.steps if steps is None else steps:
        tools = {step.name} if step.type is execution else asked_for[step.span_id]
        found[step.span_id] = Place(step.agent, step.type, tools.pop() if len(tools) == 1 else "")
    return found
