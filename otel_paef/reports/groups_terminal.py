"""What broke, since when and in which release: the failure groups and the alerts, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.measures.rates import Rate
from otel_paef.measures.readings import Subject
from otel_paef.model.prices import tokens_and_cost
from otel_paef.reports.cohorts import stand_out_lines
from otel_paef.reports.terminal import (
    BARS,
    NAME_WIDTH,
    STYLES,
    clock_time,
    print_heading,
    print_indented,
    share_in_words,
)
from otel_paef.store.report import AlertSpell, FailureGroup, HistoryReport, Slice, Totals

SHOWN_GROUPS = 10
SHOWN_ALERTS = 10
SHOWN_SLICES = 4
_STATES = {
    "new": "bold red",
    "regressed": "bold red",
    "ongoing": "yellow",
    "resolved": "green",
    "muted": "dim",
}


def print_totals(console: Console, totals: Totals) -> None:
    """Prints the totals of a period that has runs."""
    count = sum(totals.verdicts.values())
    verdicts = [
        Text(f"{runs:,} {verdict}", STYLES[verdict] if runs else "")
        for verdict in ("failed", "recovered", "ok", "unknown")
        if (runs := totals.verdicts.get(verdict, 0)) or verdict == "failed"
    ]
    console.print(Text.assemble((counted(count, "run"), "bold"), ": ", Text(", ").join(verdicts)))
    if totals.failure_rate:
        console.print(Text(_failure_rate(totals.failure_rate, totals.judged, count)))
    for who, (tokens, cost) in zip(("Failed runs", "The judge"), totals.spent, strict=True):
        if tokens:
            console.print(Text(f"{who} used {tokens_and_cost(tokens, cost)}"))
    if unpriced := sorted((totals.spent.failed_runs.plus(totals.spent.judge)).cost.unpriced - {""}):
        names = printable(", ".join(unpriced), 2 * NAME_WIDTH)
        console.print(Text(f"No price is known for {names}: set one in prices.models", "dim"))
    console.print(Text(f"{clock_time(totals.start_ns or 0)} to {clock_time(totals.end_ns or 0)} UTC", "dim"))


def print_overview(console: Console, report: HistoryReport) -> None:
    """Prints the totals, the groups and the alerts of a report that has runs."""
    print_totals(console, report.totals)
    for heading, is_failure in (("Failures", True), ("Not counted as failures", False)):
        if groups := [found for found in report.failures if found.group.is_failure is is_failure]:
            print_heading(console, heading)
            print_groups(console, groups[:SHOWN_GROUPS], SHOWN_SLICES)
        if hidden := len(groups[SHOWN_GROUPS:]):
            print_indented(console, Text(f"and {counted(hidden, 'more group')} (--json lists them)", "dim"))
    print_alerts(console, report.spells)


def print_groups(console: Console, groups: Sequence[FailureGroup], most_slices: int | None = None) -> None:
    table = Table.grid(padding=(1, 2))
    table.add_column(justify="right", no_wrap=True)
    table.add_column(overflow="fold")
    for group in groups:
        lines = Text("\n").join(_describe(group, most_slices, console.options.ascii_only))
        table.add_row(Text(counted(group.runs, "run"), "bold"), lines)
    print_indented(console, table)


def print_alerts(console: Console, spells: Sequence[AlertSpell]) -> None:
    if not spells:
        return
    print_heading(console, "Alerts")
    up = [spell for spell in spells if not spell.clearing]
    shown = [*up, *[spell for spell in spells if spell.clearing][-SHOWN_ALERTS:]]
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for spell in shown:
        table.add_row(Text("cleared", "green") if spell.clearing else Text("up", "bold red"), _alert(spell))
    print_indented(console, table)
    if hidden := len(spells) - len(shown):
        print_indented(console, Text(f"and {hidden:,} more that have cleared (--json lists them)", "dim"))


def _failure_rate(rate: Rate, judged: int, runs: int) -> str:
    value, low, high = map(share_in_words, rate)
    figures = f"{value} (95% interval {low} to {high})"
    if not judged:
        return f"Failure rate {figures}, by rules alone: 0 judged"
    if judged < runs:
        return f"Estimated failure rate {figures}: {judged:,} of {counted(runs, 'run')} judged"
    return f"Failure rate {figures}: all {judged:,} judged"


def _describe(found: FailureGroup, most_slices: int | None, ascii_only: bool) -> Iterator[Text]:
    group = found.group
    yield Text.assemble((printable(group.title, 200), "bold"), "  ", (found.state, _STATES[found.state]))
    if group.remedy:
        yield Text(f"Try: {printable(group.remedy)}")
    if found.fixed_in:
        yield Text(f"marked as fixed in {printable(found.fixed_in, NAME_WIDTH)}")
    noun = "judged run" if found.is_of_judged_runs else "run"
    if found.rate:
        whole = Slice(None, found.agent_runs, found.runs, found.users, found.tokens, found.rate.value)
        # Other titles begin with the agent's name.
        owner = str(Subject(group.service, group.agent)) if group.is_named else group.service
        where = f", in {printable(owner, NAME_WIDTH)}" if owner else ""
        if len(found.releases) == 1 and (release := found.releases[0].name):
            where += f", release {printable(release, NAME_WIDTH)}"
        money = f" ({found.cost})" if str(found.cost) else ""
        yield Text(_impact(whole, noun) + money + where)
    yield from (Text(line, "yellow") for line in stand_out_lines(found.stands_out, noun))
    first, last = clock_time(found.first_ns), clock_time(found.last_ns)
    seen = Text(f"seen {first}" if first == last else f"first seen {first}, last {last}")
    yield seen if ascii_only or found.runs < 2 else Text.assemble(seen, "  ", (_trend(found), "red"))
    for kind, slices in (("release", found.releases), ("model", found.models)):
        if len(slices) > 1:
            for each in _most_telling(slices, most_slices):
                yield Text(
                    f"{kind} {printable(each.name or '(not named)', NAME_WIDTH)}: {_impact(each, noun)}"
                )
    yield Text(
        f"group {found.id}"
        + (f", rule {printable(group.rule, NAME_WIDTH)}" if group.rule and group.is_failure else ""),
        "dim",
    )
    yield from (Text(f"trace {trace_id}", "dim") for trace_id in found.trace_ids)


def _most_telling(slices: Sequence[Slice], most: int | None) -> list[Slice]:
    """The latest slice, and those with most failures, in their own order."""
    worst = sorted(slices[-2::-1], key=lambda each: -each.failed)[: most and most - 1]
    return [each for each in slices if each in worst or each is slices[-1]]


def _impact(part: Slice, noun: str) -> str:
    share = share_in_words(part.rate)
    if share != share_in_words(part.failed / part.runs):
        share = f"an estimated {share} of all"
    costs = [counted(count, unit) for count, unit in ((part.users, "user"), (part.tokens, "token")) if count]
    return ", ".join((f"{part.failed:,} of {counted(part.runs, noun)} ({share})", *costs))


def _trend(group: FailureGroup) -> str:
    """A trend as a line of bars.

    A stretch with no runs is blank, and one with no failure is the lowest bar.
    """
    rates = [point.rate if point.runs else None for point in group.trend]
    top = max(filter(None, rates), default=1.0)
    return "".join(" " if rate is None else BARS[rate > 0 and 1 + round(6 * rate / top)] for rate in rates)


def _alert(spell: AlertSpell) -> Text:
    rise, clearing = spell
    what = (
        f"regression: {rise.regression}"
        if rise.regression
        else f"{rise.mode} {rise.mode.label} in {rise.subject}"
    )
    lines = [f"rose {clock_time(rise.reading.end_ns)}: {rise.reading.detail}"]
    if rise.regression and rise.regression.remedy and not clearing:
        lines.append(f"Try: {rise.regression.remedy}")
    if clearing:
        release = clearing.regression and clearing.regression.cleared_in
        where = f" in release {release}" if release else ""
        lines.append(f"cleared {clock_time(clearing.reading.end_ns)}{where}: {clearing.reading.detail}")
    return Text("\n").join(
        [Text(printable(what, 300)), *(Text(printable(line, 300), "dim") for line in lines)]
    )
