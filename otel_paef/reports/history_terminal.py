"""A report on the history, for the terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.measures.readings import timestamp
from otel_paef.store.report import FailureGroup, Measure, Report, Series

SHOWN_GROUPS = 10
SHOWN_HEALTHY = 3
SPARK_POINTS = 12
_BARS = "▁▂▃▄▅▆▇█"
_STYLES = {"alert": "bold red", "flagged": "yellow", "ok": "green", "not measured": "dim"}


def print_report(console: Console, report: Report) -> None:
    if report.start_ns is None or report.end_ns is None:
        console.print(Text("No agent runs to report. A run appears here a few seconds after its last span."))
        return
    verdicts = ", ".join(f"{runs:,} {verdict}" for verdict, runs in report.verdicts.items())
    console.print(Text(f"{counted(report.runs, 'run')}: {verdicts}", "bold"))
    console.print(Text(f"{_time(report.start_ns)} to {_time(report.end_ns)} UTC", "dim"))
    _print_alerts(console, report)
    _print_failures(console, report)
    print_measures(console, report)


def print_measures(console: Console, report: Report) -> None:
    measures = [measure for dimension in report.dimensions for measure in dimension.measures]
    for dimension in report.dimensions:
        _heading(console, dimension.name)
        for measure in dimension.measures:
            _print_measure(console, measure)
    if any(series.status == "flagged" for measure in measures for series in measure.series):
        console.print(Text("\nA flagged window can be chance. An alert rises once that is ruled out.", "dim"))


def _print_alerts(console: Console, report: Report) -> None:
    rises = {(alert.mode, alert.subject): alert.reading.end_ns for alert in report.alerts if alert.raised}
    active = [
        (measure.mode, series)
        for dimension in report.dimensions
        for measure in dimension.measures
        for series in measure.series
        if series.alerting
    ]
    if active:
        _heading(console, "Alerts")
    for mode, series in active:
        rose = rises.get((mode, series.subject))
        since = f", since {_time(rose)}" if rose else ""
        where = printable(str(series.subject))
        _indented(console, 2, Text.assemble((f"{mode} {mode.label}", "bold red"), f" in {where}{since}"))


def _print_failures(console: Console, report: Report) -> None:
    if not report.failures:
        return
    _heading(console, "Failures by root cause")
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for group in report.failures[:SHOWN_GROUPS]:
        table.add_row(Text(counted(group.runs, "run"), "bold"), _describe(group))
    console.print(Padding.indent(table, 2))
    if hidden := len(report.failures[SHOWN_GROUPS:]):
        _indented(console, 2, Text(f"and {counted(hidden, 'more cause')} (--json lists them)", "dim"))


def _describe(group: FailureGroup) -> Text:
    step = printable(f"{group.step_type} {group.step_name}".strip() or "an earlier part", 80)
    where = printable(" / ".join(dict.fromkeys(filter(None, (group.service, group.agent)))), 80)
    return Text.assemble(
        (group.category or "unclassified", "red"),
        f" at {step}" + (f", in {where}" if where else ""),
        f"\n{printable(group.evidence)}",
        (f"\nlast {_time(group.last_ns)}, trace {group.trace_ids[0]}", "dim"),
    )


def _print_measure(console: Console, measure: Measure) -> None:
    is_early = measure.status == "ok" and all(series.readings[-1].provisional for series in measure.series)
    status = ("too few runs", "dim") if is_early else (measure.status, _STYLES[measure.status])
    _indented(console, 2, Text.assemble(f"{measure.mode} {measure.mode.label}: ", status))
    if not measure.series:
        _indented(console, 4, Text(f"Needs {measure.needs}.", "dim"))
        return
    _indented(console, 4, Text(f"Flagged when: {measure.rule}.", "dim"))
    troubled = sum(series.status != "ok" for series in measure.series)
    table = Table.grid(padding=(0, 2))
    for _ in range(3):
        table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for series in measure.series[: troubled + SHOWN_HEALTHY]:
        reading = series.readings[-1]
        detail = reading.detail
        if "divergence" in reading.values:
            detail += f"; confidence is {reading.values['divergence']:.2f} from correctness"
        table.add_row(
            Text("so far ", "dim")
            if reading.provisional and series.status == "ok"
            else Text(series.status.ljust(7), _STYLES[series.status]),
            Text(f"{reading.score:5.2f}"),
            _sparkline(series, measure, console),
            Text.assemble(printable(str(series.subject), 120), (f"\n{detail}", "dim")),
        )
    console.print(Padding.indent(table, 4))
    if hidden := len(measure.series[troubled + SHOWN_HEALTHY :]):
        _indented(console, 4, Text(f"and {hidden} more that are ok (--json lists them)", "dim"))


def _sparkline(series: Series, measure: Measure, console: Console) -> Text:
    if console.options.ascii_only:
        return Text()
    low, high = measure.scale
    line = Text(" " * (SPARK_POINTS - len(series.readings)))
    for reading in series.readings[-SPARK_POINTS:]:
        height = round((reading.score - low) / (high - low) * (len(_BARS) - 1))
        line.append(_BARS[height], "red" if reading.flagged else "green")
    return line


def _heading(console: Console, title: str) -> None:
    console.print(Text(f"\n{title}", "bold"))


def _indented(console: Console, columns: int, text: Text) -> None:
    console.print(Padding.indent(text, columns))


def _time(nanoseconds: int) -> str:
    return timestamp(nanoseconds).replace("T", " ").removesuffix("Z")
