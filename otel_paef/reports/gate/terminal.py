"""The decision in a terminal or a CI log."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import printable
from otel_paef.gate.comparisons import Status
from otel_paef.gate.result import GateResult
from otel_paef.reports.gate import wording
from otel_paef.reports.terminal import print_indented
from otel_paef.reports.trace_link import trace_link

_STYLES = {Status.PASS: "green", Status.WARNING: "yellow", Status.REGRESSION: "red", Status.UNDECIDED: "red"}


def print_decision(console: Console, decision: GateResult, trace_url: str | None = None) -> None:
    title = Text(f"{wording.TITLES[decision.status]}. ", style=f"bold {_STYLES[decision.status]}")
    console.print(Text.assemble(title, wording.reason(decision)), soft_wrap=True)
    console.print(Text(wording.scope(decision)), soft_wrap=True)
    if rows := wording.rows(decision):
        shown = [index for index in range(len(wording.COLUMNS) - 1) if any(row[index] for row in rows)]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index in shown:
            table.add_column(wording.COLUMNS[index], justify="right" if index else "left")
        table.add_column(wording.COLUMNS[-1])
        for row in rows:
            table.add_row(*(Text(row[i]) for i in shown), Text(row.status, style=_STYLES[row.status]))
        console.print()
        print_indented(console, table, 0)
    for heading, lines in (
        ("Required cases that did not pass", [printable(f"{c.id}: {c.reason}") for c in decision.unmet()]),
        ("What got worse", list(culprit_lines(decision, trace_url))),
        ("Cases that changed", list(changed_case_lines(decision, trace_url))),
        ("Notes", list(_notes(decision))),
    ):
        if lines:
            console.print(Text(f"\n{heading}", style="bold"))
            console.print(Text("\n".join(f"  {line}" for line in lines)), soft_wrap=True)


def culprit_lines(decision: GateResult, trace_url: str | None) -> Iterator[str]:
    for culprit in decision.culprits():
        yield f"{printable(wording.culprit_name(culprit), 200)}, {wording.culprit_change(culprit)}"
        if remedy := culprit.group.remedy:
            yield f"  Try: {printable(remedy)}"
        if evidence := culprit.examples[0].step.evidence:
            yield f"  {printable(evidence)}"
        for case, trace_id, step in culprit.examples:
            where = trace_link(trace_url or "trace {trace_id} span {span_id}", trace_id, step.span_id)
            yield f"  {where}  ({printable(case, 200)})"


def changed_case_lines(decision: GateResult, trace_url: str | None) -> Iterator[str]:
    for row in map(wording.case_row, decision.changed_cases()):
        yield f"{row.change}: {printable(row.name, 200)}"
        if row.trace_id:
            where = trace_link(trace_url or "trace {trace_id}", row.trace_id, row.span_id)
            yield f"  {printable(row.cause, 300)}  ({where})"


def _notes(decision: GateResult) -> Iterator[str]:
    for omission in decision.omissions:
        yield printable(omission.text)
        yield from (f"  - {printable(name, 200)}" for name in omission.names[: wording.NAMES_SHOWN])
        if len(omission.names) > wording.NAMES_SHOWN:
            yield f"  and {len(omission.names) - wording.NAMES_SHOWN:,} more"
    yield from (wording.floor_sentence(floor) for floor in decision.floors if floor.score is None)
