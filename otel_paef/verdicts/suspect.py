"""Names the likeliest culprit of a run in which no rule found a root cause."""

from collections.abc import Mapping

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.model.finding import SOUND
from otel_paef.model.step import Kind, Step
from otel_paef.verdicts.blame import StepScore
from otel_paef.verdicts.inspection import Inspection

_STRUCTURAL_WEIGHT = 1.5
"""In points of score: more than an oddity, less than a doubt."""


def likeliest_culprit(inspection: Inspection, scores: Mapping[Step, StepScore]) -> Step:
    """The step with the worst open finding. Where findings say little, the graph's shape decides."""
    steps = inspection.graph.steps
    exposed = _most_exposed(inspection.graph, steps)
    suspicion: dict[Step, float] = {}
    for step in steps:
        score = scores[step].score or SOUND
        doubt = SOUND - score if score != SOUND and not inspection.is_recovered(step.span_id) else 0.0
        suspicion[step] = doubt + _STRUCTURAL_WEIGHT * (step is exposed)
    return max(suspicion, key=suspicion.__getitem__)


def _most_exposed(graph: StepGraph, steps: list[Step]) -> Step:
    """The step that the graph's shape makes the likeliest culprit.

    A lone agent can correct itself until it answers. A team builds on the first work handed in.
    """
    if _is_team(steps):
        first_work = next((step for step in steps if step.kind is not Kind.MODEL), steps[1])
        askers = graph.parents(first_work) if first_work.kind is Kind.TOOL else []
        return askers[-1] if askers else first_work
    return graph.answer or steps[-1]


def _is_team(steps: list[Step]) -> bool:
    """Whether several agents take turns in one scope, unlike a caller and its sub-agent."""
    first_agents: dict[str, str] = {}
    for step in steps:
        if step.kind is not Kind.TOOL and first_agents.setdefault(step.scope, step.agent) != step.agent:
            return True
    return False
