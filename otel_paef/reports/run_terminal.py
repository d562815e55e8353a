"""One run with every step and finding, for `otel-paef show`."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.measures.readings import Subject
from otel_paef.model.grouping import failure_groups
from otel_paef.model.places import Place, places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.reports.content import RunContent
from otel_paef.reports.terminal import (
    numbered,
    print_indented,
    print_run_heading,
    quoted,
    step_content,
    step_details,
    step_title,
    step_verdict,
)
from otel_paef.store.report import StoredRun


def print_whole_run(console: Console, stored: StoredRun, content: RunContent | None = None) -> None:
    run = stored.evaluation
    print_run_heading(console, run)
    for line in _about(stored):
        print_indented(console, Text(numbered(run, printable(line, 1000))))
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", style="dim")
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    numbers = {step.span_id: number for number, step in enumerate(run.steps, 1)}
    place = places(run)
    for step in run.steps:
        if said := content and step.span_id in content.steps and content.steps[step.span_id].heard:
            table.add_row("", "", quoted("User", said))
        lines = Text("\n").join(
            (*_step(run, step, place[step.span_id], numbers), *step_content(step, content))
        )
        table.add_row(str(numbers[step.span_id]), step_verdict(step), lines)
    console.print()
    print_indented(console, table)


def _about(stored: StoredRun) -> Iterator[str]:
    run = stored.evaluation
    figures = (
        str(Subject(run.service, run.agent)),
        run.release and f"release {run.release}",
        f"{max(0, run.end_ns - run.start_ns) / 1e9:,.2f} s",
        run.tokens and counted(run.tokens, "token"),
        # A mean over the steps, which one fatal step in a long run would leave near 5.
        run.verdict is not TraceVerdict.FAILED and run.score and f"score {run.score:.1f} of 5",
        run.judge_chance is not None and f"judge: {run.judge_chance:.0%} chance that it failed",
        run.risk is not None and f"risk {run.risk:.2f}",
    )
    yield ", ".join(map(str, filter(None, figures)))
    yield run.summary
    if run.departure:
        yield run.departure
    yield from (f"Group {key}: {group.title}" for key, group in failure_groups(run).items())
    yield from (f"Muted group {group.id}: {group.title}" for group in run.muted)
    if stored.label:
        yield f"Labelled {stored.label}."
    if stored.correctness is not None:
        yield f"Reported correctness: {stored.correctness:g}."


def _step(run: Evaluation, step: StepResult, place: Place, numbers: dict[str, int]) -> Iterator[Text]:
    line = step_title(run, step, place)
    if step.tool_state:
        line.append(f"  {step.tool_state}")
    uses = ", ".join(str(numbers.get(edge.source, edge.source)) for edge in step.depends_on)
    yield line.append(f"  {step_details(step)}" + (f", uses step {uses}" if uses else ""), "dim")
    for finding in step.findings:
        yield Text(
            numbered(run, f"{finding.rule}: {finding.evidence}"), "" if finding is step.failure else "dim"
        )
    if step.evidence and not step.findings:
        yield Text(numbered(run, step.evidence))
