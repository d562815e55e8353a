"""What the history and the measures both read from a run's steps, worked out once."""

from dataclasses import dataclass

from otel_paef.model.group import Group
from otel_paef.model.grouping import failure_groups, main_model
from otel_paef.model.results import Evaluation, StepResult


@dataclass(slots=True)
class Digest:
    """A run, or a part of one, with the sums of its steps."""

    run: Evaluation
    calls: list[StepResult]
    """The steps that called a tool of a known name."""
    tools: list[str]
    """The names of those tools, sorted."""
    model: str
    """The model that it called most often."""
    groups: dict[str, Group]
    """The groups that it failed in, by id."""

    def slowest_calls(self) -> list[tuple[str, str, float]]:
        """Agent, tool and seconds. A run has one quality, so it gives each tool one latency."""
        slowest: dict[tuple[str, str], int] = {}
        for call in self.calls:
            key = call.agent, call.name
            slowest[key] = max(slowest.get(key, 0), call.end_ns - call.start_ns)
        return [(agent, tool, nanoseconds / 1e9) for (agent, tool), nanoseconds in slowest.items()]


def digest_of(run: Evaluation) -> Digest:
    calls = [step for step in run.steps if step.tool_state and step.name]
    return Digest(run, calls, sorted({call.name for call in calls}), main_model(run), failure_groups(run))
