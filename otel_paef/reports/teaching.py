"""The judge's guidelines and fitted thresholds, for the terminal, as JSON and as settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.judge.fitted_threshold import FittedThreshold
from otel_paef.judge.guidelines import Guideline, in_use
from otel_paef.judge.teaching import Teaching
from otel_paef.model.results import Agent
from otel_paef.reports.terminal import agent_name, print_heading, print_indented
from otel_paef.store.report import AgentThreshold

Listed = Mapping[Agent, Sequence[Guideline]]
_SOURCES = {
    "settings": "from the settings",
    "written": "written",
    "note": "from a note",
    "label": "from a label",
}


def guideline_json(agent: Agent, guideline: Guideline) -> dict[str, Any]:
    names = {"service": agent[0], "agent": agent[1]}
    return names | {name: getattr(guideline, name) for name in ("id", "text", "source", "trace_id")}


def guidelines_json(listed: Listed) -> dict[str, Any]:
    rows = [
        guideline_json(agent, each) | {"in_use": is_used}
        for agent, its in listed.items()
        for each, is_used in _with_use(its)
    ]
    return {"guidelines": rows}


def print_guidelines(console: Console, listed: Listed) -> None:
    if not listed:
        console.print(Text("No guidelines yet. Teach one: otel-paef label TRACE_ID good|bad --note TEXT"))
    for agent, its in listed.items():
        print_heading(console, agent_name(*agent))
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        table.add_column(overflow="fold")
        for each, is_used in _with_use(its):
            origin = _SOURCES[each.source] + (f", on {each.trace_id}" if each.trace_id else "")
            table.add_row(
                "" if each.source == "settings" else each.id,
                Text.assemble(
                    printable(" ".join(each.text.split())),
                    (f"\n{origin}", "dim"),
                    ("" if is_used else "; not in use, for lack of room", "yellow"),
                ),
            )
        print_indented(console, table)


def as_settings(listed: Listed, thresholds: Sequence[AgentThreshold]) -> dict[str, Any]:
    """The teaching as settings to paste.

    Settings name an agent by one name, so the agents that share it share their guidelines.
    """
    texts: dict[str, list[Guideline]] = {}
    for (service, agent), its in listed.items():
        texts.setdefault(agent or service, []).extend(its)
    judge: dict[str, Any] = {
        "guidelines": {name: [g.text for g in in_use(its)] for name, its in texts.items()}
    }
    if thresholds:
        judge["agent_thresholds"] = {each.agent or each.service: each.fitted.threshold for each in thresholds}
    return {"judge": judge}


def thresholds_json(thresholds: Sequence[AgentThreshold]) -> list[dict[str, Any]]:
    return [{"service": service, "agent": agent, **fitted._asdict()} for service, agent, fitted in thresholds]


def print_thresholds(console: Console, thresholds: Sequence[AgentThreshold]) -> None:
    if thresholds:
        print_heading(console, "The judge uses thresholds fitted to your labels")
    for service, agent, fitted in thresholds:
        print_indented(console, Text(f"{agent_name(service, agent)}: {_in_words(fitted)}"))


def teaching_in_brief(teaching: Teaching) -> Iterator[str]:
    """What a command on files took from a history."""
    if count := sum(len(its.guidelines) for its in teaching.values()):
        yield f"The history gives the judge {counted(count, 'guideline')}; `otel-paef guidelines` lists them."
    for agent, its in teaching.items():
        if its.fitted:
            yield f"The judge's threshold for {agent_name(*agent)} is fitted: {_in_words(its.fitted)}"


def _in_words(fitted: FittedThreshold) -> str:
    return (
        f"{fitted.threshold:g}, not {fitted.instead_of:g}. Of {fitted.labels:,} labelled runs, each held out "
        f"in turn, it gets {fitted.wrong_after:,} wrong, not {fitted.wrong_before:,}."
    )


def _with_use(guidelines: Sequence[Guideline]) -> list[tuple[Guideline, bool]]:
    used = {each.text for each in in_use(guidelines)}
    return [(each, each.text in used) for each in guidelines]
