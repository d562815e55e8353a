"""Decides a run as if the findings of the user's muted groups had not been made."""

from collections.abc import Sequence
from dataclasses import replace

from otel_paef.model.finding import Finding
from otel_paef.model.grouping import failure_groups, group_of
from otel_paef.model.judgement import Judgement
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepVerdict
from otel_paef.verdicts.evaluation import decide
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.judgement import judges_findings
from otel_paef.verdicts.settings import Context


def decide_with_mutes(
    inspection: Inspection, context: Context, judgement: Judgement | None
) -> tuple[Evaluation, Inspection, Judgement | None]:
    """Returns the evaluation, and the inspection and the judgement without what was muted."""
    unmuted = decide(inspection, context, judgement)
    muted = context.muted.union(context.settings.muted_groups)
    if not (muted and (silenced := _silenced(unmuted, muted))):
        return unmuted, inspection, judgement

    def kept(findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if replace(finding, reasoning=None) not in silenced]

    inspection = replace(inspection, findings=kept(inspection.findings))
    if judgement and (judged := judges_findings(judgement, inspection.graph)):
        # A judge fails a run by its main finding. Without that one, the others are mere doubts.
        threshold = judgement.threshold if kept(judged[:1]) else 1.0
        judgement = replace(judgement, findings=tuple(kept(judged)), threshold=threshold)
    groups = tuple(group for group in failure_groups(unmuted).values() if group.id in muted)
    return replace(decide(inspection, context, judgement), muted=groups), inspection, judgement


def _silenced(run: Evaluation, muted: frozenset[str]) -> set[Finding]:
    """The findings of muted groups, and those that rest on a step which only such findings had failed."""
    if not any(step.findings for step in run.steps):
        return set()
    place, silenced, excused = places(run), set[Finding](), set[str]()
    for step in run.steps:
        follows = step.verdict is StepVerdict.PROPAGATED
        silenced.update(
            finding
            for finding in step.findings
            if group_of(run.service, place[step.span_id], step, finding).id in muted
            or (follows and not excused.isdisjoint(finding.rests_on))
        )
        if step.failure in silenced:
            excused.add(step.span_id)
    return silenced
