"""Each step's confidence, and AgentEval's score for the whole workflow."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.dialects.loose import as_dict, parse_value
from otel_paef.model.finding import JUDGE, SOUND, Finding
from otel_paef.model.step import Kind, Step
from otel_paef.model.vocabulary import ConfidenceSource
from otel_paef.verdicts.blame import StepScore

DIGITS = 4
_NOTHING_FOUND = 0.95
_COST_PER_POINT = 0.15
_COST_OF_BLINDNESS = 0.15
_FAILED_AT_WORST = 0.1


def confidence(
    step: Step, found: StepScore, findings: Sequence[Finding], cascade_threshold: float
) -> tuple[float, ConfidenceSource] | tuple[None, None]:
    """How sound a step's output looks, from the best source at hand. Inferred values are not calibrated."""
    declared = step.hints.confidence
    if declared is None and step.kind is Kind.MODEL and (step.replies or "confidence" in (step.output or "")):
        declared = _stated_confidence(step)
    if declared is not None:
        return round(declared, DIGITS), ConfidenceSource.DECLARED
    if step.token_probability is not None:
        return round(step.token_probability, DIGITS), ConfidenceSource.LOGPROBS
    if found.score is None:
        return None, None
    if findings and any(finding.rule == JUDGE for finding in findings):
        return round((found.score - 1) / (SOUND - 1), DIGITS), ConfidenceSource.JUDGE
    unseen = step.output is None
    for call in step.calls:
        unseen = unseen and call.arguments is None
    blind_spots = (unseen or step.lossy) + step.orphan
    inferred = _inferred(found.score, found.failure is not None, blind_spots, cascade_threshold)
    return inferred, ConfidenceSource.INFERRED


@lru_cache(maxsize=256, typed=True)
def _inferred(score: float, failed: bool, blind_spots: int, cascade_threshold: float) -> float:
    if failed:
        return round(_FAILED_AT_WORST + _COST_PER_POINT * (score - 1), DIGITS)
    inferred = _NOTHING_FOUND - _COST_PER_POINT * (SOUND - score) - _COST_OF_BLINDNESS * blind_spots
    # Neither a weak signal nor missing telemetry may start a cascade.
    return round(max(inferred, cascade_threshold), DIGITS)


def _stated_confidence(step: Step) -> float | None:
    """A `confidence` field in a model's structured output."""
    outputs = [call.arguments for call in step.calls if step.replies]
    if step.output and "confidence" in step.output:
        outputs.append(parse_value(step.output))
    stated = (as_dict(output).get("confidence") for output in outputs)
    numbers = (value for value in stated if isinstance(value, int | float) and not isinstance(value, bool))
    return next((float(number) for number in numbers if 0 <= number <= 1), None)


def workflow_score(graph: StepGraph, scores: Mapping[Step, StepScore]) -> float | None:
    """The harmonic mean of the steps' scores, each weighted by one more than its number of descendants."""
    if {found.score for found in scores.values()} == {SOUND}:
        return SOUND
    below: dict[Step, int] = {}  # a bit for each descendant; dropped once it is used
    weights = weighted = 0.0
    for bit, step in enumerate(reversed(graph.steps)):
        descendants = below.pop(step, 0)
        for parent in graph.parents(step):
            below[parent] = below.get(parent, 0) | descendants | (1 << bit)
        if score := scores[step].score:
            weight = 1 + descendants.bit_count()
            weights += weight
            weighted += weight / score
    return round(weights / weighted, DIGITS) if weights else None
