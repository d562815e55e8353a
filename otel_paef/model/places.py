"""Where in an agent a step stands, in terms that hold from run to run and when the model is changed."""

from collections import defaultdict
from typing import NamedTuple

from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import EdgeEvidence, StepType

_ASKED_FOR = (EdgeEvidence.CALL_ID, EdgeEvidence.CALL_MATCH)


class Place(NamedTuple):
    """A step's agent, type and tool."""

    agent: str
    type: StepType
    tool: str
    """The tool that the step ran, or the one tool that it asked for."""


def places(run: Evaluation) -> dict[str, Place]:
    """By span id."""
    asked_for = defaultdict(set)
    for step in run.steps:
        for edge in step.depends_on:
            if step.type is StepType.EXEC and edge.evidence in _ASKED_FOR:
                asked_for[edge.source].add(step.name)
    found = {}
    for step in run.steps:
        tools = {step.name} if step.type is StepType.EXEC else asked_for[step.span_id]
        found[step.span_id] = Place(step.agent, step.type, tools.pop() if len(tools) == 1 else "")
    return found
