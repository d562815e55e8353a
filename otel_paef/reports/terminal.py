"""A run as a tree in the terminal, from each root cause down to its symptoms."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text
from rich.tree import Tree

from otel_paef.common.text import counted, printable
from otel_paef.common.times import timestamp
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.places import Place, places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepType, StepVerdict
from otel_paef.reports.content import RunContent

STYLES = {
    "ok": "green",
    "recovered": "cyan",
    "failed": "bold red",
    "root_cause": "bold red",
    "propagated": "yellow",
    "unknown": "dim",
}
NAME_WIDTH = 60

_ACTIONS = {
    StepType.PLAN: "plans",
    StepType.TOOLSEL: "picks tools",
    StepType.PARAMGEN: "writes arguments",
    StepType.EXEC: "a tool",
    StepType.SYNTH: "answers",
}
_MAX_ROOTS = 3
_MAX_SYMPTOMS = 6
_WIDTH_IN_A_PIPE = 240
_BRIEF_CHARACTERS = 300
_STEP_ID = re.compile(r"(?<=\b[Ss]tep )[0-9a-f]{16}\b")


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, so that a name from a trace cannot style or link anything."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _WIDTH_IN_A_PIPE
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_indented(console: Console, renderable: RenderableType, indent: int = 2) -> None:
    """Rich pads each line to the full width, which spoils a saved or pasted report."""
    for segments in console.render_lines(Padding(renderable, (0, 0, 0, indent)), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def print_run_heading(console: Console, run: Evaluation) -> None:
    when = timestamp(run.start_ns) + ("" if run.complete else "  (incomplete trace)")
    verdict = run.verdict.upper(), STYLES[run.verdict]
    console.print(Text.assemble(verdict, f"  trace {run.trace_id}  ", (when, "dim")), soft_wrap=True)


def print_run(console: Console, run: Evaluation, content: RunContent | None = None) -> None:
    who = " / ".join(printable(name, NAME_WIDTH) for name in dict.fromkeys((run.service, run.agent)) if name)
    print_run_heading(console, run)
    if who:
        print_indented(console, Text(who, "bold"))
    if content and content.request:
        print_indented(console, quoted("User", content.request, _BRIEF_CHARACTERS))
    roots = [step for step in run.steps if step.verdict is StepVerdict.ROOT_CAUSE]
    roots.sort(key=lambda step: step.span_id != run.root_cause)
    if not roots:
        print_indented(console, Text(numbered(run, run.summary)))
    groups = root_cause_groups(run)
    distinct: dict[str, StepResult] = {}  # each pass of a stuck loop is a root cause
    for root in roots:
        distinct.setdefault(groups[root.span_id].id, root)
    shown = list(distinct.values())[:_MAX_ROOTS]
    for root in shown:
        print_indented(console, _tree(run, root, content))
    if hidden := len(roots) - len(shown):
        print_indented(console, Text(f"and {counted(hidden, 'more root cause')}", "dim"))
    if run.departure:
        print_indented(console, Text(numbered(run, run.departure)))
    console.print()


def _tree(run: Evaluation, root: StepResult, content: RunContent | None) -> Tree:
    symptoms = [
        step for step in run.steps if step.verdict is StepVerdict.PROPAGATED and step.root == root.span_id
    ]
    shown = symptoms if len(symptoms) <= _MAX_SYMPTOMS else symptoms[: _MAX_SYMPTOMS - 2]
    tree = Tree(_label(run, root, content), guide_style="dim")
    nodes = _attach(run, shown, {root.span_id: tree}, content)
    if len(shown) < len(symptoms):
        # The last symptom is the one that the user saw.
        gap = nodes[shown[-1].span_id].add(Text(counted(len(symptoms) - len(shown) - 1, "more step"), "dim"))
        gap.add(_label(run, symptoms[-1], content))
    return tree


def _attach(
    run: Evaluation, steps: Sequence[StepResult], nodes: dict[str, Tree], content: RunContent | None
) -> Mapping[str, Tree]:
    top = next(iter(nodes.values()))
    for step in steps:
        nodes[step.span_id] = nodes.get(step.source or "", top).add(_label(run, step, content))
    return nodes


def step_verdict(step: StepResult) -> Text:
    return Text(step.verdict.replace("_", " "), STYLES[step.verdict])


def step_title(run: Evaluation, step: StepResult, place: Place) -> Text:
    """What the step did, such as "get_order" or "asks for get_order"."""
    tool = printable(place.tool, NAME_WIDTH)
    title = Text(
        f"{'' if step.type is StepType.EXEC else 'asks for '}{tool}" if tool else _ACTIONS[step.type], "bold"
    )
    if step.agent and step.agent != run.agent:
        title.append(f" in {printable(step.agent, NAME_WIDTH)}", "not bold")
    return title


def step_details(step: StepResult) -> str:
    model = "" if step.type is StepType.EXEC else printable(step.name, NAME_WIDTH)
    return f"{step.type} {model}".rstrip() + f", span {step.span_id}"


def numbered(run: Evaluation, sentence: str) -> str:
    """The sentence, printable, with the run's steps named by their numbers in place of their span ids."""
    numbers = {step.span_id: str(number) for number, step in enumerate(run.steps, 1)}
    return printable(_STEP_ID.sub(lambda found: numbers.get(found[0], found[0]), sentence))


def step_content(step: StepResult, content: RunContent | None, limit: int | None = None) -> Iterator[Text]:
    """What the step was given and what it produced, then what its findings are about."""
    if said := content and content.steps.get(step.span_id):
        for label, text in said.passages:
            line = quoted(label, text, limit)
            line.highlight_words([" ".join(mark.split()) for mark in said.marks], "underline")
            yield line
        yield from (quoted(label, text, limit, "yellow") for label, text in said.cited)


def quoted(label: str, text: str, limit: int | None = None, style: str = "") -> Text:
    """On one line, so that no content can pass for a line of ours."""
    return Text.assemble((f"{printable(label)}: ", "dim"), (printable(" ".join(text.split()), limit), style))


def _label(run: Evaluation, step: StepResult, content: RunContent | None) -> RenderableType:
    title = step_title(run, step, places(run)[step.span_id])
    line = Text.assemble(step_verdict(step), f"  {run.steps.index(step) + 1}. ", title)
    if step.category:
        line.append(f"  {step.category.replace('_', ' ')}")
    line.append(f"  {step_details(step)}", "dim")
    evidence = [Text(numbered(run, step.evidence))] if step.evidence else []
    return Group(line, *evidence, *step_content(step, content, _BRIEF_CHARACTERS))
