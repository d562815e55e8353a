"""Each step's confidence, and AgentEval's score for the whole workflow."""

from collections.abc import Mapping, Sequence

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.dialects.loose import as_dict, parse_value
from otel_paef.model.finding import JUDGE, SOUND, Finding
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import ConfidenceSource
from otel_paef.verdicts.blame import StepScore

_NOTHING_FOUND = 0.95
_COST_PER_POINT = 0.15
_COST_OF_BLINDNESS = 0.15
_FAILED_AT_WORST = 0.1


def confidence(
    step: Step, found: StepScore, findings: Sequence[Finding], cascade_threshold: float
) -> tuple[float, ConfidenceSource] | None:
    """How sound a step's output looks, from the best source at hand. Inferred values are not calibrated."""
    declared = step.hints.confidence if step.hints.confidence is not None else _stated_confidence(step)
    if declared is not None:
        return declared, ConfidenceSource.DECLARED
    if step.token_probability is not None:
        return step.token_probability, ConfidenceSource.LOGPROBS
    if found.score is None:
        return None
    if findings and any(finding.rule == JUDGE for finding in findings):
        return (found.score - 1) / (SOUND - 1), ConfidenceSource.JUDGE
    if found.failure:
        return _FAILED_AT_WORST + _COST_PER_POINT * (found.score - 1), ConfidenceSource.INFERRED
    unseen = step.output is None and all(call.arguments is None for call in step.calls)
    inferred = _NOTHING_FOUND - _COST_PER_POINT * (SOUND - found.score)
    inferred -= _COST_OF_BLINDNESS * ((unseen or step.lossy) + step.orphan)
    # Neither a weak signal nor missing telemetry may start a cascade.
    return max(inferred, cascade_threshold), ConfidenceSource.INFERRED


def _stated_confidence(step: Step) -> float | None:
    """A `confidence` field in a model's structured output."""
    if step.kind is not Kind.MODEL or not (step.replies or "confidence" in (step.output or "")):
        return None
    outputs = [call.arguments for call in step.calls if step.replies]
    if step.output and "confidence" in step.output:
        outputs.append(parse_value(step.output))
    stated = (as_dict(output).get("confidence") for output in outputs)
    numbers = (value for value in stated if isinstance(value, int | float) and not isinstance(value, bool))
    return next((float(number) for number in numbers if 0 <= number <= 1), None)


def workflow_score(graph: StepGraph, scores: Mapping[Step, float | None]) -> float | None:
    """The harmonic mean of the steps' scores, each weighted by one more than its number of descendants."""
    below: dict[Step, int] = {}  # a bit for each descendant; dropped once it is used
    weights = weighted = 0.0
    for bit, step in enumerate(reversed(graph.steps)):
        descendants = below.pop(step, 0)
        for parent in graph.parents(step):
            below[parent] = below.get(parent, 0) | descendants | (1 << bit)
        if score := scores[step]:
            weight = 1 + descendants.bit_count()
            weights += weight
            weighted += weight / score
    return weights / weighted if weights else None
