"""The rule that makes a finding of each departure from a declared workflow."""

from collections.abc import Iterator, Sequence

from otel_paef.rules.api import Category, Problem, Report, Rule, Run
from otel_paef.rules.workflows import WORKFLOW, Workflow, departures

_PROBLEMS = {
    category: Problem(title, evidence, category)
    for category, title, evidence in (
        (Category.CATEGORY_ERROR, "calls {tool} outside its workflow", "The workflow does not list {tool}."),
        (Category.TOOL_OMISSION, "skips {tool}", "The run never calls {tool}, which the workflow expects."),
        (
            Category.DEPENDENCY_VIOLATION,
            "calls {tool} too early",
            "{tool} was called before a tool that the workflow puts first had finished.",
        ),
        (
            Category.SUBOPTIMAL_SEQUENCE,
            "calls {tool} too often",
            "{tool} was called more often than the workflow allows.",
        ),
    )
}


def workflow_rule(workflows: Sequence[Workflow]) -> Rule:
    def find(run: Run) -> Iterator[Report]:
        for workflow, (step, category, tool, _) in departures(run, workflows):
            yield _PROBLEMS[category].at(step, tool=tool or step.name, score=workflow.severity.score)

    tools = tuple(name for workflow in workflows for name in workflow.steps)
    return Rule(WORKFLOW, "The run departs from a declared workflow.", tuple(_PROBLEMS.values()), find, tools)
