"""A report on the history, for the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.measures.readings import Mode
from otel_paef.measures.stream import Unwatched
from otel_paef.reports.conversations import print_troubled
from otel_paef.reports.groups_terminal import print_alerts, print_overview
from otel_paef.reports.teaching import print_thresholds
from otel_paef.reports.terminal import BARS, agent_name, clock_time, print_heading, print_indented
from otel_paef.store.report import HistoryReport, Measure, Series, StoredRun
from otel_paef.store.review import doubt_of

SHOWN_QUIET = 3
SHOWN_UNWATCHED = 5
SPARK_POINTS = 12
_QUIET = ("ok", "learning", "not measured")
_IN_WORDS = {"errors": "some calls fail"}
_STYLES = {"alert": "bold red", "flagged": "yellow", "errors": "yellow", "ok": "green"}


def print_report(console: Console, report: HistoryReport, *, every_measure: bool = False) -> None:
    if not report.runs:
        console.print(Text("No agent runs to report. A run appears here a few seconds after its last span."))
        print_alerts(console, report.spells)
        return
    print_overview(console, report)
    print_troubled(console, report.troubled, report.troubled_count)
    if report.missed:
        print_heading(
            console, f"Missed: {counted(report.missed_count, 'run')} known to be bad, and not failed"
        )
        _print_runs(console, report.missed)
    if report.false_alarms:
        print_heading(
            console, f"False alarms: {counted(report.false_alarm_count, 'run')} failed, and labelled good"
        )
        _print_runs(console, report.false_alarms)
    if report.to_review:
        print_heading(console, "Worth a look: the riskiest runs without a label")
        _print_runs(console, report.to_review)
    if report.failures or report.to_review:
        hint = (
            "\nNext: otel-paef ui, show TRACE_ID, label TRACE_ID good|bad, or mute GROUP for a false alarm."
        )
        console.print(Text(hint, "dim"))
    print_thresholds(console, report.fitted_thresholds)
    print_unwatched(console, report.unwatched)
    quiet = [] if every_measure else [each for each in _measures(report) if each.status in _QUIET]
    for dimension in report.dimensions:
        if shown := [measure for measure in dimension.measures if measure not in quiet]:
            print_heading(console, dimension.name)
        for measure in shown:
            _print_measure(console, measure)
    if quiet:
        counts = Counter[str](measure.status for measure in quiet)
        each = ", ".join(f"{counts[status]} {status}" for status in _QUIET if counts[status])
        which = "Measures" if len(quiet) == len(_measures(report)) else "Other measures"
        console.print(Text(f"\n{which}: {each}. --measures shows them.", "dim"))
    if any(series.status == "flagged" for measure in _measures(report) for series in measure.series):
        console.print(Text("\nA flagged window can be chance. An alert rises once that is ruled out.", "dim"))


def print_measures_in_brief(console: Console, report: HistoryReport) -> None:
    """Prints one line for each measure that has had a full window."""
    measures = [m for m in _measures(report) if any(not s.readings[-1].provisional for s in m.series)]
    if measures:
        print_heading(console, "Over windows of runs")
    for measure in measures:
        print_indented(console, _headline(measure))


def print_unwatched(console: Console, unwatched: Sequence[Unwatched]) -> None:
    if not unwatched:
        return
    print_heading(console, "Not watched, so no alert can rise for them")
    for subject, observations, _ in unwatched[:SHOWN_UNWATCHED]:
        amount = counted(observations, "call" if subject.tool else "run")
        print_indented(console, Text(f"{printable(str(subject), 120)}: {amount}"))
    more = "There are more (--json lists them). " if unwatched[SHOWN_UNWATCHED:] else ""
    advice = "Raise measures.max_agents or measures.max_tools, or keep ids out of names."
    print_indented(console, Text(more + advice, "dim"))


def _measures(report: HistoryReport) -> list[Measure]:
    return [measure for dimension in report.dimensions for measure in dimension.measures]


def _print_runs(console: Console, runs: Sequence[StoredRun]) -> None:
    for stored in runs:
        run = stored.evaluation
        if stored.grade:
            why = f"labelled {stored.label}" if stored.label else f"correctness {stored.correctness:g}"
        elif doubt := doubt_of(run):
            why = f"the judge is unsure, {doubt:.0%}"
        else:
            why = f"score {run.score:.2f}" if run.risk is None else f"risk {run.risk:.2f}"
        who = agent_name(run.service, run.agent)
        print_indented(
            console, Text.assemble(f"{run.trace_id}  {why}  ", (f"{clock_time(run.end_ns)}  {who}", "dim"))
        )


def _headline(measure: Measure) -> Text:
    return Text.assemble(
        f"{measure.question} ",
        (f"{measure.mode} {measure.mode.label}: ", "dim"),
        (_IN_WORDS.get(measure.status, measure.status), _STYLES.get(measure.status, "dim")),
        (f", from {measure.learns_from}" if measure.status == "learning" else "", "dim"),
    )


def _print_measure(console: Console, measure: Measure) -> None:
    print_indented(console, _headline(measure))
    if not measure.series:
        print_indented(console, Text(f"Needs {measure.needs}.", "dim"), 4)
        return
    print_indented(console, Text(f"Flagged when: {measure.rule}.", "dim"), 4)
    shown = SHOWN_QUIET + sum(series.status in ("alert", "flagged") for series in measure.series)
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, min_width=len("learning"))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for series in measure.series[:shown]:
        table.add_row(
            Text(series.status, _STYLES.get(series.status, "dim")),
            _sparkline(series, measure, console),
            Text.assemble(printable(str(series.subject), 120), (f"\n{_figures(series, measure)}", "dim")),
        )
    print_indented(console, table, 4)
    if hidden := len(measure.series[shown:]):
        print_indented(console, Text(f"and {hidden} more that are not flagged (--json lists them)", "dim"), 4)


def _figures(series: Series, measure: Measure) -> str:
    reading = series.readings[-1]
    figures = [reading.detail]
    if "divergence" in reading.values:
        figures.append(f"confidence is {reading.values['divergence']:.2f} from correctness")
    # The tool score is about partial results alone, and would look perfect beside calls that failed.
    if not (measure.mode is Mode.TOOL_DEGRADATION and series.status == "errors"):
        figures.append(f"score {reading.score:.2f}")
    return "; ".join(figures)


def _sparkline(series: Series, measure: Measure, console: Console) -> Text:
    if console.options.ascii_only:
        return Text()
    low, high = measure.scale
    line = Text(" " * (SPARK_POINTS - len(series.readings)))
    for reading in series.readings[-SPARK_POINTS:]:
        # Calls that failed lower a tool's bar too.
        level = max(low, reading.score - reading.values.get("failed_rate", 0))
        height = round((level - low) / (high - low) * (len(BARS) - 1))
        line.append(BARS[height], "red" if reading.flagged else "green")
    return line
