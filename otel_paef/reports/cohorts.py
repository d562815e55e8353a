"""Cohorts for the terminal and as JSON: their failure rates side by side, and where a group stands out."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.measures.cohorts import StandOut
from otel_paef.reports.terminal import NAME_WIDTH, print_heading, print_indented, share_in_words
from otel_paef.store.report import CohortComparison, CohortRate

SHOWN_COHORTS = 30


def print_comparison(console: Console, comparison: CohortComparison) -> None:
    key, shown = printable(comparison.key, NAME_WIDTH), comparison.cohorts[:SHOWN_COHORTS]
    order = "newest first" if comparison.key == "release" else "worst first"
    print_heading(console, f"Failure rate by {key}, {order}")
    rows = [_cells(cohort, comparison.has_judged_runs) for cohort in shown]
    filled = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column(Text(key), overflow="fold")
    for name in filled:
        table.add_column(name, justify="right")
    for cohort, row in zip(shown, rows, strict=True):
        value = printable(cohort.value or "(not named)", NAME_WIDTH)
        table.add_row(Text(value, "bold"), *(row[name] for name in filled))
    print_indented(console, table if rows else Text("No run of the period is of that service."))
    if hidden := len(comparison.cohorts) - len(shown):
        print_indented(console, Text(f"and {hidden:,} more (--json lists them)", "dim"))
    if comparison.has_judged_runs and not all(cohort.judged for cohort in shown):
        note = (
            "* By rules alone, which find fewer failures. Do not compare it with a row that has judged runs."
        )
        print_indented(console, Text(note, "dim"))


def _cells(cohort: CohortRate, with_judge: bool) -> dict[str, str]:
    value, low, high = map(share_in_words, cohort.failure_rate)
    return {
        "runs": f"{cohort.runs:,}",
        "judged": f"{cohort.judged:,}" if with_judge else "",
        "failed": f"{cohort.failed:,}",
        "rate": value + ("*" if with_judge and not cohort.judged else ""),
        "95% interval": f"{low} to {high}",
        "failed runs' tokens": f"{cohort.spending.tokens:,}" if cohort.spending.tokens else "",
        "cost": str(cohort.spending.cost),
    }


def stand_out_lines(found: Iterable[StandOut], noun: str) -> Iterator[str]:
    opening = "stands out in"
    for key, value, inside, outside in found:
        yield (
            f"{opening} {printable(key, NAME_WIDTH)} {printable(value, NAME_WIDTH)}: "
            f"{inside.failed:,} of {counted(inside.runs, noun)}, "
            f"against {outside.failed:,} of {outside.runs:,} others"
        )
        opening = "and within that in"


def stand_out_json(found: StandOut) -> dict[str, Any]:
    return {
        "key": found.key,
        "value": found.value,
        **found.inside._asdict(),
        "others": found.outside._asdict(),
    }


def comparison_json(comparison: CohortComparison, page: slice = slice(None)) -> dict[str, Any]:
    """A comparison as JSON.

    `rules_only` marks a rate that cannot be compared with those that the judge has a part in.
    """
    with_judge = comparison.has_judged_runs
    cohorts = [
        {
            "value": cohort.value,
            "runs": cohort.runs,
            "failed": cohort.failed,
            "judged": cohort.judged,
            "failure_rate": cohort.failure_rate._asdict(),
            **({"rules_only": True} if with_judge and not cohort.judged else {}),
            **cohort.spending.as_json(),
        }
        for cohort in comparison.cohorts[page]
    ]
    return {"key": comparison.key, "cohorts": cohorts}
