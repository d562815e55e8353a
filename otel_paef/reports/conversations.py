"""A conversation's turns together, in the terminal and as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.common.times import timestamp
from otel_paef.measures.readings import Subject
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import ConversationSignal
from otel_paef.reports.run_json import signs_json
from otel_paef.reports.terminal import NAME_WIDTH, STYLES, print_heading, print_indented
from otel_paef.store.report import Turns

SHOWN_CONVERSATIONS = 5
_SHOWN_TURNS = 12
MEANINGS = {
    ConversationSignal.UNDONE_CHANGE: "a change is undone",
    ConversationSignal.OBJECTION: "the user objects",
    ConversationSignal.REPEATED_REQUEST: "the user repeats a request",
    ConversationSignal.REPEATED_QUESTION: "the agent repeats a question",
    ConversationSignal.HAND_OFF: "handed to a person",
}


def conversations_in(runs: Iterable[Evaluation]) -> list[Turns]:
    """The runs' conversations, in the order in which they began."""
    found: dict[tuple[str, str], list[Evaluation]] = {}
    for run in sorted(runs, key=lambda run: run.start_ns):
        if run.conversation:
            found.setdefault((run.service, run.conversation), []).append(run)
    return list(map(tuple, found.values()))


def conversation_json(turns: Turns) -> dict[str, Any]:
    return {
        "conversation": turns[0].conversation,
        "service": turns[0].service,
        "turns": [
            {
                "trace_id": turn.trace_id,
                "start": timestamp(turn.start_ns),
                "verdict": turn.verdict,
                "signals": signs_json(turn),
                "turns_missing": turn.turns_missing,
            }
            for turn in turns
        ],
    }


def print_troubled(console: Console, conversations: Sequence[Turns], count: int) -> None:
    """Prints the first few of the `count` conversations that show signs of trouble."""
    if not conversations:
        return
    print_heading(console, f"Signs of trouble in {counted(count, 'conversation')}")
    for number, turns in enumerate(conversations[:SHOWN_CONVERSATIONS]):
        if number:
            console.print()
        print_turns(console, turns)
    if count > SHOWN_CONVERSATIONS:
        print_indented(console, Text(f"and {count - SHOWN_CONVERSATIONS:,} more (--json lists more)", "dim"))


def print_turns(console: Console, turns: Turns, marked: str | None = None) -> None:
    """Prints the turns, or of many those that matter most. `marked` is a trace id to point at."""
    who = printable(str(Subject(turns[0].service, turns[0].agent)), 2 * NAME_WIDTH)
    print_indented(console, Text.assemble((who, "bold"), f"  {counted(len(turns), 'turn')}"))
    numbers = {turn.trace_id: number for number, turn in enumerate(turns, 1)}
    suspects = {sign.suspect for turn in turns for sign in turn.signals}

    def weight(turn: Evaluation) -> tuple[bool, bool, bool, int]:
        is_notable = bool(turn.signals) or turn.verdict == "failed"
        return turn.trace_id == marked, turn.trace_id in suspects, is_notable, turn.start_ns

    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for turn in sorted(sorted(turns, key=weight)[-_SHOWN_TURNS:], key=lambda turn: numbers[turn.trace_id]):
        number = ("> " if turn.trace_id == marked else "") + str(numbers[turn.trace_id])
        remarks = Text("\n").join(_remarks(turn, numbers))
        table.add_row(number, Text(turn.verdict, STYLES[turn.verdict]), Text(turn.trace_id, "dim"), remarks)
    print_indented(console, table, 4)


def _remarks(turn: Evaluation, numbers: dict[str, int]) -> Iterator[Text]:
    for signal, suspect in turn.signals:
        where = f"turn {numbers[suspect]}" if suspect in numbers else f"trace {suspect}"
        yield Text(MEANINGS[signal] + (f"; see {where}" if suspect else ""), "yellow")
    if turn.turns_missing:
        yield Text("earlier turns were not seen", "dim")
