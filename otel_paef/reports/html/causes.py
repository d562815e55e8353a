"""Root causes, ranked by the failures that they cause downstream."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from otel_paef.model.places import Place, places
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Category, StepVerdict, TraceVerdict


@dataclass(slots=True)
class Cause:
    service: str
    place: Place
    category: Category
    evidence: str
    """From the first of its runs."""
    steps: int = 0
    downstream: int = 0
    """Steps that failed because of it."""
    runs: set[int] = field(default_factory=set)
    """Positions among the runs."""


def rank_causes(runs: Sequence[Evaluation]) -> list[Cause]:
    causes: dict[tuple[str, Place, Category], Cause] = {}
    for position, run in enumerate(runs):
        if run.verdict is not TraceVerdict.FAILED:
            continue
        place = places(run)
        downstream = Counter(step.root for step in run.steps if step.verdict is StepVerdict.PROPAGATED)
        for step in run.steps:
            if step.verdict is StepVerdict.ROOT_CAUSE:
                key = (run.service, place[step.span_id], step.category or Category.UNCLASSIFIED)
                cause = causes.setdefault(key, Cause(*key, step.evidence or ""))
                cause.steps += 1
                cause.downstream += downstream[step.span_id]
                cause.runs.add(position)
    return sorted(causes.values(), key=lambda cause: (-cause.downstream, -len(cause.runs)))
