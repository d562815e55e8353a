"""Puts a run's failures into their groups."""

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.fingerprints import fingerprint
from otel_paef.model.group import UNFINISHED, UNKNOWN, Group
from otel_paef.model.places import Place, places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import Category, StepType, StepVerdict, TraceVerdict

_STEPS = {StepType.PLAN: "its plan", StepType.EXEC: "a call", StepType.SYNTH: "its reply"}


def group_of(service: str, place: Place, step: StepResult, finding: Finding | None) -> Group:
    """The group of a finding on a step. Without one, the step's own category and evidence stand in."""
    rule, title, tool, argument = (
        (finding.rule, finding.title, finding.tool, finding.argument) if finding else ("", "", "", "")
    )
    fault = finding or step
    tool, category = tool or place.tool, fault.category or Category.UNCLASSIFIED
    group = Group(service, step.agent, rule, category, tool, argument, title, step.type, fault.evidence or "")
    if finding and rule == JUDGE and finding.code:
        return group._replace(fingerprint=finding.code, remedy=finding.remedy)
    fixed = fingerprint(finding) if finding else ""
    title, fixed = (_with_place(words, service, step, tool, category) for words in (title, fixed))
    return group._replace(title=title, fingerprint=fixed)


def _with_place(title: str, service: str, step: StepResult, tool: str, category: Category) -> str:
    """The text with the step's place filled in.

    Fingerprints pass through here too, so a change to these words changes ids.
    """
    if not title:
        where = f"`{tool}`" if tool else _STEPS.get(step.type, "a model call")
        title = f"fails at {where}: {category.replace('_', ' ')}"
    elif tool and tool not in title:
        title += f", at `{tool}`"
    return f"{step.agent or service or 'the agent'} {title}"


def root_cause_groups(run: Evaluation) -> dict[str, Group]:
    """The group of each root cause, by span id. Empty unless the run failed."""
    if run.verdict is not TraceVerdict.FAILED:
        return {}
    # A step that left in an early part may have been named the root cause only later.
    named, root_cause = run.root_cause, StepVerdict.ROOT_CAUSE
    causes = [step for step in run.steps if step.verdict is root_cause or step.span_id == named]
    place = places(run, causes)
    return {step.span_id: group_of(run.service, place[step.span_id], step, step.failure) for step in causes}


def failure_groups(run: Evaluation) -> dict[str, Group]:
    """The groups that a run failed in, by id. A failed run has at least one."""
    if run.verdict is not TraceVerdict.FAILED:
        return {}
    groups = list(root_cause_groups(run).values())
    if not groups:
        title = f"{run.agent or run.service or 'the agent'} fails in an earlier part of the trace"
        groups = [Group(run.service, run.agent, "", Category.UNCLASSIFIED, "", "", title, "", run.summary)]
    return {group.id: group for group in groups}


def open_group(run: Evaluation) -> Group | None:
    """The group of a run that never ended, or whose verdict is unknown.

    Unfinished runs are their service's, since the span that names their agent is often the one that is lost.
    """
    if run.unfinished:
        title = f"{run.service or 'the agent'} leaves runs unfinished"
        evidence = "The run's spans stopped before it ended, as when a process is killed or hangs."
        return Group(run.service, "", UNFINISHED, "", "", "", title, "", evidence, UNFINISHED)
    if run.verdict is TraceVerdict.UNKNOWN:
        title = f"{run.agent or run.service or 'the agent'} has runs whose outcome is unknown"
        return Group(run.service, run.agent, UNKNOWN, "", "", "", title, "", run.summary, UNKNOWN)
    return None


def main_model(run: Evaluation) -> str:
    """The model that the run called most often, or "" if none is recorded."""
    calls: dict[str, int] = {}
    for step in run.steps:
        if step.model:
            calls[step.model] = calls.get(step.model, 0) + 1
    return max(sorted(calls), key=calls.__getitem__) if calls else ""
