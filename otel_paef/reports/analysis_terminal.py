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
from otel_paef.reports.run_terminal import print_run_tree
from otel_paef.store.report import HistoryReport

_MAX_LISTED = 10
_MAX_DRAWN = 30
"""With more failed runs than this, only one of each group is drawn, so that the groups stay in view."""


def print_analysis(
    console: Console,
    evaluator: FileEvaluator,
    report: HistoryReport,
    runs: Sequence[Evaluation],
    contents: Mapping[str, RunContent],
) -> None:
    if runs:
        print_overview(console, report)
        print_troubled(console, report.troubled, report.troubled_count)
        if evaluator.risk_models:
            print_riskiest(console, runs)
        print_measures_in_brief(console, report)
        print_unwatched(console, report.unwatched)
        console.print()
    failed = [run for run in runs if run.verdict is TraceVerdict.FAILED]
    if len(failed) > _MAX_DRAWN:
        latest = {trace_id for group in report.failures[:SHOWN_GROUPS] for trace_id in group.trace_ids[:1]}
        failed = [run for run in failed if run.trace_id in latest]
        files = "" if evaluator.kept else " FILE..."
        console.print(f"The latest run of each group follows. For another: otel-paef show TRACE_ID{files}\n")
    for run in failed:
        print_run_tree(console, run, contents.get(run.trace_id))
    if failed and not contents:
        console.print(
            "Add --content to see what was said, or --html FILE for a page to explore.", style="dim"
        )
    _print_input(console, evaluator, runs)


def _print_input(console: Console, evaluator: FileEvaluator, runs: Sequence[Evaluation]) -> None:
    read = f"{counted(evaluator.traces.spans, 'span')} in {counted(len(evaluator.traces), 'trace')}"
    if others := len(evaluator.traces) - len(runs) - len(evaluator.errors):
        read += f", {others:,} of them with no agent step"
    if evaluator.traces.duplicates:
        read += f"; {counted(evaluator.traces.duplicates, 'duplicate span')} dropped"
    console.print(read)
    if evaluator.kept:
        console.print(
            "These are the kept runs: every failure, and few good ones. `report` has the true rates."
        )
    if evaluator.rules.rules and runs:
        fired = (
            f"{rule} {evaluator.rules.outcomes[rule, RuleOutcome.FIRED]:,}" for rule in evaluator.rules.rules
        )
        console.print(printable(f"Runs in which your rules fired: {', '.join(fired)}"))
    if evaluator.judge:
        console.print(printable(evaluator.judge.usage.summary()))
    if shallow := sum(run.basis is Basis.STRUCTURE for run in runs):
        console.print(
            f"Only structure and errors could be checked in {counted(shallow, 'run')} without content."
        )
    if shallow or not (runs or evaluator.errors):
        console.print("`otel-paef doctor` says what these traces lack, and how to record it.")


def print_gaps(console: Console, evaluator: FileEvaluator) -> None:
    """Prints everything that was in the files and is not in the results."""
    lines = [f"Skipped {problem}" for problem in evaluator.traces.problems[:_MAX_LISTED]]
    if evaluator.traces.problem_count > _MAX_LISTED:
        lines.append(f"Skipped {counted(evaluator.traces.problem_count - _MAX_LISTED, 'more place')}")
    if evaluator.errors:
        traces = counted(len(evaluator.errors), "trace")
        lines.append(
            f"Evaluation failed for {traces}, whose spans have no annotations. This is a bug in otel-paef:"
        )
        lines += [
            f"  trace {trace}: {error}" for trace, error in list(evaluator.errors.items())[:_MAX_LISTED]
        ]
    for line in (*lines, *evaluator.rules.warnings()):
        console.print(printable(line), style="yellow", soft_wrap=True)
