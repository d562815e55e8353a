"""What `analyze` prints: the groups and alerts, the failed runs, the measures, and what it read."""

from collections.abc import Mapping, Sequence

from rich.console import Console

from otel_paef.common.text import counted, printable
from otel_paef.model.results import Evaluation
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.model.vocabulary import Basis, TraceVerdict
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.reports.content import RunContent
from otel_paef.reports.conversations import print_troubled
from otel_paef.reports.groups_terminal import SHOWN_GROUPS, print_overview
from otel_paef.reports.history_terminal import print_measures_in_brief, print_unwatched
from otel_paef.reports.risk import print_riskiest
from otel_paef.reports.terminal import print_run
from otel_paef.store.report import HistoryReport

_MAX_LISTED = 10
_MAX_DRAWN = 30
"""With more failed runs than this, only one of each group is drawn, so that the groups stay in view."""


def print_analysis(
    console: Console,
    batch: FileEvaluator,
    report: HistoryReport,
    runs: Sequence[Evaluation],
    contents: Mapping[str, RunContent],
) -> None:
    if runs:
        print_overview(console, report)
        print_troubled(console, report.troubled, report.troubled_count)
        if batch.risk_models:
            print_riskiest(console, runs)
        print_measures_in_brief(console, report)
        print_unwatched(console, report.unwatched)
        console.print()
    failed = [run for run in runs if run.verdict is TraceVerdict.FAILED]
    if len(failed) > _MAX_DRAWN:
        latest = {trace_id for group in report.failures[:SHOWN_GROUPS] for trace_id in group.trace_ids[:1]}
        failed = [run for run in failed if run.trace_id in latest]
        console.print("The latest run of each group follows. For another: otel-paef show TRACE_ID FILE...\n")
    for run in failed:
        print_run(console, run, contents.get(run.trace_id))
    if failed and not contents:
        console.print(
            "Add --content to see what was said, or --html FILE for a page to explore.", style="dim"
        )
    _print_input(console, batch, runs)


def _print_input(console: Console, batch: FileEvaluator, runs: Sequence[Evaluation]) -> None:
    read = f"{counted(batch.traces.spans, 'span')} in {counted(len(batch.traces), 'trace')}"
    if others := len(batch.traces) - len(runs) - len(batch.errors):
        read += f", {others:,} of them with no agent step"
    if batch.traces.duplicates:
        read += f"; {counted(batch.traces.duplicates, 'duplicate span')} dropped"
    console.print(read)
    if batch.rules.rules and runs:
        fired = (f"{rule} {batch.rules.outcomes[rule, RuleOutcome.FIRED]:,}" for rule in batch.rules.rules)
        console.print(printable(f"Runs in which your rules fired: {', '.join(fired)}"))
    if batch.judge:
        console.print(printable(batch.judge.usage.summary()))
    if shallow := sum(run.basis is Basis.STRUCTURE for run in runs):
        console.print(
            f"Only structure and errors could be checked in {counted(shallow, 'run')} without content."
        )
    if shallow or not (runs or batch.errors):
        console.print("`otel-paef doctor` says what these traces lack, and how to record it.")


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
    for line in (*lines, *batch.rules.warnings()):
        console.print(printable(line), style="yellow", soft_wrap=True)
