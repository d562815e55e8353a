"""What the history and the measures both read from a run's steps, worked out once."""

from dataclasses import dataclass

from otel_paef.model.checks import UNRECORDED
from otel_paef.model.finding import FAULTY, JUDGE, Impact
from otel_paef.model.group import Group
from otel_paef.model.grouping import failure_groups, main_model, open_group
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import Basis, StepVerdict, TraceVerdict


@dataclass(slots=True)
class Digest:
    """A run, with the sums of its steps."""

    run: Evaluation
    calls: list[StepResult]
    """The steps that called a tool of a known name."""
    tools: list[str]
    """The names of those tools, sorted."""
    model: str
    """The model that it called most often."""
    groups: dict[str, Group]
    """The groups that it failed in, by id."""

    @property
    def counted_groups(self) -> dict[str, Group]:
        """Every group that the run counts in: as failed, muted, unfinished or unknown."""
        others = filter(None, (*self.run.muted, open_group(self.run)))
        return {group.id: group for group in others} | self.groups

    @property
    def named_tools(self) -> list[str]:
        """The tools that it called, asked for in vain or has a finding about, sorted."""
        names = set(self.tools)
        for step in self.run.steps:
            if step.spanless_tools or step.findings:
                names.update(step.spanless_tools, (finding.tool for finding in step.findings))
        return sorted(names - {""})

    @property
    def is_judged(self) -> bool:
        return self.run.basis is Basis.JUDGE or self.run.judge_chance is not None

    @property
    def checks(self) -> str:
        """The checks that looked at the run, as `model.checks` writes them."""
        return (
            f"{UNRECORDED} {JUDGE}@" if self.run.checks == UNRECORDED and self.is_judged else self.run.checks
        )

    @property
    def weight(self) -> float | None:
        """How many runs a judged one stands for: one over its chance of being judged."""
        return 1 / (self.run.judge_inclusion or 1) if self.is_judged else None

    @property
    def is_in_sample(self) -> bool:
        """Whether it shows what the judge would say of the unjudged runs that no rule failed."""
        if not self.is_judged or self.run.judged_as_suspect:
            return False
        return self.run.verdict is not TraceVerdict.FAILED or not any(map(fails_by_rule, self.run.steps))

    def slowest_calls(self) -> list[tuple[str, str, float]]:
        """Each tool's slowest call: agent, tool and seconds. A run has one quality, so one latency a tool."""
        slowest: dict[tuple[str, str], int] = {}
        for call in self.calls:
            key = call.agent, call.name
            slowest[key] = max(slowest.get(key, 0), call.end_ns - call.start_ns)
        return [(agent, tool, nanoseconds / 1e9) for (agent, tool), nanoseconds in slowest.items()]


def fails_by_rule(step: StepResult) -> bool:
    """Whether a rule fails the step, even if the judge has taken the blame for it."""
    if step.verdict is StepVerdict.ROOT_CAUSE and not (step.failure and step.failure.rule == JUDGE):
        return True
    return step.verdict in (StepVerdict.ROOT_CAUSE, StepVerdict.PROPAGATED) and any(
        found.rule != JUDGE and found.score <= FAULTY and found.impact is Impact.RUN
        for found in step.findings
    )


def digest_of(run: Evaluation) -> Digest:
    calls = [step for step in run.steps if step.tool_state and step.name]
    return Digest(run, calls, sorted({call.name for call in calls}), main_model(run), failure_groups(run))
