"""What `analyze` says after the runs: totals, the commonest root causes, alerts and what it left out."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.measures.readings import timestamp
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis, TraceVerdict
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.reports.terminal import NAME_WIDTH, STYLES, print_indented

_MAX_LISTED = 10


def print_totals(console: Console, batch: FileEvaluator, runs: Sequence[Evaluation]) -> None:
    _print_root_causes(console, runs)
    _print_alerts(console, batch)
    if runs:
        verdicts = [
            Text(f"{count:,} {verdict}", STYLES[verdict] if count else "")
            for verdict in (
                TraceVerdict.FAILED,
                TraceVerdict.RECOVERED,
                TraceVerdict.OK,
                TraceVerdict.UNKNOWN,
            )
            if (count := batch.verdicts[verdict]) or verdict is TraceVerdict.FAILED
        ]
        console.print(Text.assemble((counted(len(runs), "run"), "bold"), ": ", Text(", ").join(verdicts)))
    read = f"{counted(batch.traces.spans, 'span')} in {counted(len(batch.traces), 'trace')}"
    if others := len(batch.traces) - len(runs) - len(batch.errors):
        read += f", {others:,} of them with no agent step"
    if batch.traces.duplicates:
        read += f"; {counted(batch.traces.duplicates, 'duplicate span')} dropped"
    console.print(read)
    if batch.judge:
        console.print(printable(batch.judge.usage.summary()))
    if shallow := sum(run.basis is Basis.STRUCTURE for run in runs):
        console.print(
            f"Only structure and errors could be checked in {counted(shallow, 'run')} without content."
        )
    if shallow or not (runs or batch.errors):
        console.print("`otel-paef doctor` says what these traces lack, and how to record it.")


def _print_root_causes(console: Console, runs: Sequence[Evaluation]) -> None:
    causes = Counter(
        (step.type, places(run)[step.span_id].tool, step.category or "")
        for run in runs
        if run.verdict is TraceVerdict.FAILED
        for step in run.steps
        if step.span_id == run.root_cause
    )
    if causes.total() < 2:
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right")
    for (step_type, name, category), count in causes.most_common(_MAX_LISTED):
        table.add_row(f"{count:,}", Text(f"{step_type} {printable(name, NAME_WIDTH)}"), category)
    if rest := sum(count for _, count in causes.most_common()[_MAX_LISTED:]):
        table.add_row(f"{rest:,}", "others")
    console.print("Failed runs by root cause", style="bold")
    print_indented(console, table)
    console.print()


def _print_alerts(console: Console, batch: FileEvaluator) -> None:
    if batch.alerts:
        console.print("Alerts over windows of runs", style="bold")
        for alert in batch.alerts:
            when = (timestamp(alert.reading.end_ns), "dim")
            print_indented(
                console, Text.assemble(when, "  ", (printable(str(alert)), "red" if alert.raised else ""))
            )
        console.print()


def print_gaps(console: Console, batch: FileEvaluator) -> None:
    """Everything that was in the files and is not in the results."""
    lines = [f"Skipped {problem}" for problem in batch.traces.problems[:_MAX_LISTED]]
    if batch.traces.problem_count > _MAX_LISTED:
        lines.append(f"Skipped {counted(batch.traces.problem_count - _MAX_LISTED, 'more place')}")
    if batch.errors:
        lines.append(
            f"Evaluation failed for {counted(len(batch.errors), 'trace')}, whose spans have no annotations. "
            "This is a bug in otel-paef:"
        )
        lines += [f"  trace {trace}: {error}" for trace, error in list(batch.errors.items())[:_MAX_LISTED]]
    for line in lines:
        console.print(printable(line), style="yellow", soft_wrap=True)
