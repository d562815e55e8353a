"""The report's failure groups, each with the runs of the page that are in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepVerdict
from otel_paef.store.report import FailureGroup


@dataclass(slots=True)
class Cause:
    failures: FailureGroup
    steps: int = 0
    downstream: int = 0
    """Steps that failed because of it."""
    runs: set[int] = field(default_factory=set)
    """Positions among the runs."""


def causes_among(runs: Sequence[Evaluation], groups: Sequence[FailureGroup]) -> list[Cause]:
    causes = {group.id: Cause(group) for group in groups}
    for position, run in enumerate(runs):
        downstream = Counter(step.root for step in run.steps if step.verdict is StepVerdict.PROPAGATED)
        for span_id, group in root_cause_groups(run).items():
            if cause := causes.get(group.id):
                cause.steps += 1
                cause.downstream += downstream[span_id]
                cause.runs.add(position)
    return list(causes.values())
