"""A replay's result for a terminal, and as JSON, Markdown and JUnit XML.

A judge's reasons and the model's new steps are content, and are shown only when that is asked for.
"""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.gate.comparisons import Status
from otel_paef.replay.results import CaseCount, CaseResult, CaseStatus, ReplayResult, VariantResult
from otel_paef.reports import terminal
from otel_paef.reports.junit import JUnitCase, junit
from otel_paef.reports.markdown import literal, row

JSON_VERSION = 1
_CASES_SHOWN = 20
_TITLES = {
    CaseStatus.NEWLY_FAILING: "newly failing",
    CaseStatus.STILL_FAILING: "still failing",
    CaseStatus.UNDECIDED: "undecided",
    CaseStatus.FIXED: "fixed",
    CaseStatus.STILL_PASSING: "still passing",
}
_COUNTED = (CaseStatus.FIXED, CaseStatus.STILL_FAILING, CaseStatus.NEWLY_FAILING, CaseStatus.UNDECIDED)
_STATUSES = {
    CaseStatus.NEWLY_FAILING: Status.REGRESSION,
    CaseStatus.STILL_FAILING: Status.REGRESSION,
    CaseStatus.UNDECIDED: Status.UNDECIDED,
}
_STYLES = ("bold green", "bold red", "bold yellow")
"""By exit code."""


def headline(result: ReplayResult) -> str:
    fixed, _, broken, undecided = map(result.tried.tally, _COUNTED)
    controls = f"{broken.cases or 'none'} of {counted(broken.of, 'control')} broken"
    parts = [f"{fixed.cases} of {fixed.of} fixed", controls if broken.of else "no controls"]
    return ", ".join(parts + [f"{undecided.cases} undecided"] * bool(undecided.cases))


def print_result(console: Console, result: ReplayResult, content: bool) -> None:
    console.print(Text(printable(result.problem.title), "bold"))
    if result.waiting:
        console.print(f"{counted(result.waiting, 'request')} written. Give their replies to see the result.")
        return
    console.print(Text(headline(result), _STYLES[result.exit_code]), end="\n\n")
    head, *rows = _table(result)
    table = Table(*head, box=None, pad_edge=False)
    for cells in rows:
        table.add_row(*cells)
    terminal.print_indented(console, table)
    unmended = _unmended(result)
    for number, each in enumerate(unmended[:_CASES_SHOWN]):
        if number == 0:
            console.print()
        line = f"{_TITLES[each.status]:13}  {printable(each.case.id)}  {_reason(each, content)}"
        terminal.print_indented(console, Text(line))
        if content and (step := each.worst.step):
            terminal.print_indented(console, Text(printable(step.as_text(), 500), "dim"), 17)
    if len(unmended) > _CASES_SHOWN:
        console.print(f"  and {len(unmended) - _CASES_SHOWN:,} more; --json lists them all")
    console.print()
    for note in _notes(result):
        console.print(note)


def to_markdown(result: ReplayResult, content: bool) -> str:
    head, *rows = _table(result)
    lines = [f"## Replay: {headline(result)}", "", literal(result.problem.title), ""]
    lines += [
        row(map(literal, head)),
        "|---" * len(head) + "|",
        *map(row, rows),
        "",
    ]
    if unmended := _unmended(result):
        lines += (
            f"- {_TITLES[e.status]}: {literal(e.case.id)}, {literal(_reason(e, content), 500)}"
            for e in unmended
        )
        lines.append("")
    return "\n".join([*lines, " ".join(_notes(result)), ""])


def to_junit(result: ReplayResult, content: bool) -> bytes:
    cases = [
        JUnitCase(printable(each.case.id), _STATUSES.get(each.status, Status.PASS), _reason(each, content))
        for each in result.tried.cases
    ]
    return junit("otel-paef replay", cases)


def to_json(result: ReplayResult, content: bool) -> dict[str, Any]:
    about = {"version": JSON_VERSION, "group": result.problem.group, "title": result.problem.title}
    return {
        **about,
        "trials": result.trials,
        **_variant_json(result.tried, content),
        "unchanged": result.unchanged and _variant_json(result.unchanged, content),
        "beats_unchanged": result.beats_unchanged,
        "requests_written": result.waiting,
        "tokens": result.tokens,
        **result.cost.as_json(),
    }


def _variant_json(variant: VariantResult, content: bool) -> dict[str, Any]:
    tallies = {status.value: variant.tally(status) for status in _COUNTED}
    return {
        "model": variant.model,
        "failures": tallies[CaseStatus.FIXED].of,
        "controls": tallies[CaseStatus.NEWLY_FAILING].of,
        **{name: tally.cases for name, tally in tallies.items()},
        "rates": {name: tally.rate._asdict() for name, tally in tallies.items() if tally.rate},
        "cases": [
            {
                "id": each.case.id,
                "role": each.case.role,
                "status": each.status.value,
                "reason": _reason(each, content),
                "trials": [trial.outcome.result.value for trial in each.trials],
                **({"step": each.worst.step.as_sent()} if content and each.worst.step else {}),
            }
            for each in variant.cases
        ],
    }


def _table(result: ReplayResult) -> list[list[str]]:
    """The rows of the result's table, of which the first is the heading."""
    variants = {"as recorded": result.tried}
    if result.unchanged:
        variants = {"changed": result.tried, "unchanged": result.unchanged}
    head = [
        "cases (95% interval)",
        *(f"{name} ({printable(variant.model, 40)})" for name, variant in variants.items()),
    ]
    return [head, *([_TITLES[s], *(_cell(v.tally(s)) for v in variants.values())] for s in _COUNTED)]


def _cell(tally: CaseCount) -> str:
    if (rate := tally.rate) is None:
        return "no cases"
    return f"{tally.cases} of {tally.of}, {rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})"


def _unmended(result: ReplayResult) -> list[CaseResult]:
    cases = (each for each in result.tried.cases if each.status in _STATUSES)
    return sorted(cases, key=lambda each: list(_TITLES).index(each.status))


def _reason(result: CaseResult, content: bool) -> str:
    outcome = result.worst.outcome
    alike = sum(trial.outcome.result is outcome.result for trial in result.trials)
    share = f" ({alike} of {len(result.trials)} trials)" if len(result.trials) > 1 else ""
    return printable((content and outcome.reasoning) or outcome.reason) + share


def _notes(result: ReplayResult) -> Iterator[str]:
    if result.tried.tally(CaseStatus.FIXED).cases:
        if result.unchanged is None:
            yield "The prompt is as recorded. With the same model, a fixed case may be mere chance."
        elif not result.beats_unchanged:
            yield "The unchanged prompt does as well, within chance. More cases or --trials would tell."
    money = f", {result.cost}" if str(result.cost) else ""
    yield f"{counted(result.trials, 'trial')} of each case took {result.tokens:,} tokens{money}."
