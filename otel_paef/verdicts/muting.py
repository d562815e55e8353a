"""Decides a run as if the findings of the user's muted groups had not been made."""

from collections.abc import Sequence
from dataclasses import replace

from otel_paef.facts.faults import SERVICE_FAULTS
from otel_paef.model.finding import JUDGE, Finding, Impact
from otel_paef.model.grouping import failure_groups, group_of
from otel_paef.model.judgement import Judgement
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepVerdict
from otel_paef.verdicts.evaluation import decide
from otel_paef.verdicts.inspection import Inspection
from otel_paef.verdicts.judgement import judges_findings
from otel_paef.verdicts.settings import Context


def decide_with_mutes(
    inspection: Inspection, context: Context, judgement: Judgement | None
) -> tuple[Evaluation, Inspection, Judgement | None]:
    """Returns the evaluation, and the inspection and the judgement without what was muted."""
    muted = context.muted.union(context.settings.muted_groups)
    if muted and judgement and judgement.problem:
        # A mute of one of the judge's categories holds, whatever the judge names the problem.
        unnamed = replace(judgement, problem=None)
        groups = failure_groups(decide(inspection, context, unnamed)).values()
        if any(group.rule == JUDGE and group.is_among(muted) for group in groups):
            judgement = unnamed
    unmuted = decide(inspection, context, judgement)
    if not (muted and (silenced := _silenced(unmuted, inspection, muted))):
        return unmuted, inspection, judgement

    def kept(findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding._replace(reasoning=None) not in silenced]

    inspection = replace(inspection, findings=kept(inspection.findings))
    if judgement and (judged := judges_findings(judgement, inspection.graph)):
        # A judge fails a run by its main finding. Without that one, the others are mere doubts.
        threshold = judgement.threshold if kept(judged[:1]) else 1.0
        judgement = replace(judgement, findings=tuple(kept(judged)), threshold=threshold)
    its_groups = tuple(group for group in failure_groups(unmuted).values() if group.is_among(muted))
    return replace(decide(inspection, context, judgement), muted=its_groups), inspection, judgement


def _silenced(run: Evaluation, inspection: Inspection, muted: frozenset[str]) -> set[Finding]:
    """The findings of muted groups, and those that only follow from them."""
    if not any(step.findings for step in run.steps):
        return set()
    place, silenced = places(run), set[Finding]()
    # The steps that a muted finding had failed, and those together with the steps that only inherited it.
    innocent, excused = set[str | None](), set[str | None]()

    def follows(step: StepResult, finding: Finding) -> bool:
        if step.verdict is not StepVerdict.PROPAGATED:
            return False
        if finding.impact is Impact.ATTEMPT and step.tool_state and step.source in excused:
            return inspection.faults.get(step.span_id) not in SERVICE_FAULTS
        # To claim success after a real refusal is wrong, whatever led to the refusal.
        return not (innocent if finding.impact is Impact.RUN else excused).isdisjoint(finding.rests_on)

    for step in run.steps:
        own = {
            f for f in step.findings if group_of(run.service, place[step.span_id], step, f).is_among(muted)
        }
        silenced |= own | {finding for finding in step.findings if follows(step, finding)}
        if step.failure in own:
            innocent.add(step.span_id)
        if step.failure in silenced:
            excused.add(step.span_id)
    return silenced
