"""Names the likeliest culprit of a run in which no check found a root cause."""

from collections.abc import Mapping

from otel_paef.dialects.step import Step
from otel_paef.evaluation.finding import SOUND
from otel_paef.evaluation.inspection import Inspection
from otel_paef.evaluation.verdicts import Mark


def likeliest_culprit(inspection: Inspection, marks: Mapping[Step, Mark]) -> Step:
    return min(reversed(inspection.graph.steps), key=lambda step: marks[step].score or SOUND)
