"""Cascade uncertainty (PAEF equations 1 to 3): confident steps that rest on an unsure one."""

from collections.abc import Container, Iterable, Mapping
from math import fsum

from otel_paef.model.results import Cascade

ILLUSION_WEIGHT = 0.5


def cascade(
    confidences: Mapping[str, float],
    children: Mapping[str, Iterable[str]],
    threshold: float = 0.5,
    cannot_start: Container[str] = (),
) -> Cascade | None:
    """Scores one run. `confidences` is in topological order; None if it is empty.

    The paper has a flat list of steps. On a graph, "downstream" is the descendants of the first
    unsure step that has any. `children` may pass through steps that have no confidence.
    """
    if not confidences:
        return None
    mean = fsum(confidences.values()) / len(confidences)
    # A search that fails met no confidence at all, so later searches may skip what it visited.
    visited: set[str] = set()
    for step, confidence in confidences.items():
        if confidence >= threshold or step in cannot_start:
            continue
        downstream = [confidences[s] for s in _descendants(step, children, visited) if s in confidences]
        if downstream:
            illusion = fsum(downstream) / len(downstream)
            return Cascade(max(0.0, mean - ILLUSION_WEIGHT * illusion), illusion, flagged=True)
    return Cascade(mean, 0.0, flagged=False)


def _descendants(step: str, children: Mapping[str, Iterable[str]], visited: set[str]) -> Iterable[str]:
    frontier = [step]
    while frontier:
        for child in children.get(frontier.pop(), ()):
            if child not in visited:
                visited.add(child)
                frontier.append(child)
                yield child
