"""A run as a tree in the terminal, from each root cause down to its symptoms."""

import sys
from collections.abc import Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text
from rich.tree import Tree

from otel_paef.common.text import counted, printable
from otel_paef.measures.readings import timestamp
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepVerdict

STYLES = {
    "ok": "green",
    "recovered": "cyan",
    "failed": "bold red",
    "root_cause": "bold red",
    "propagated": "yellow",
    "unknown": "dim",
}
NAME_WIDTH = 60

_MAX_ROOTS = 3
_MAX_SYMPTOMS = 6
_WIDTH_IN_A_PIPE = 240


def console(*, stderr: bool = False) -> Console:
    """It reads no markup, so a name from a trace cannot style or link anything."""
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


def print_run(console: Console, run: Evaluation) -> None:
    who = " / ".join(printable(name, NAME_WIDTH) for name in dict.fromkeys((run.service, run.agent)) if name)
    print_run_heading(console, run)
    if who:
        print_indented(console, Text(who, "bold"))
    roots = [step for step in run.steps if step.verdict is StepVerdict.ROOT_CAUSE]
    roots.sort(key=lambda step: step.span_id != run.root_cause)
    if not roots:
        print_indented(console, Text(printable(run.summary)))
    groups = root_cause_groups(run)
    distinct: dict[str, StepResult] = {}  # each pass of a stuck loop is a root cause
    for root in roots:
        distinct.setdefault(groups[root.span_id].id, root)
    shown = list(distinct.values())[:_MAX_ROOTS]
    for root in shown:
        print_indented(console, _tree(run, root))
    if hidden := len(roots) - len(shown):
        print_indented(console, Text(f"and {counted(hidden, 'more root cause')}", "dim"))
    if run.departure:
        print_indented(console, Text(printable(run.departure)))
    console.print()


def _tree(run: Evaluation, root: StepResult) -> Tree:
    symptoms = [
        step for step in run.steps if step.verdict is StepVerdict.PROPAGATED and step.root == root.span_id
    ]
    shown = symptoms if len(symptoms) <= _MAX_SYMPTOMS else symptoms[: _MAX_SYMPTOMS - 2]
    tree = Tree(_label(run, root), guide_style="dim")
    nodes = _attach(run, shown, {root.span_id: tree})
    if len(shown) < len(symptoms):
        # The last symptom is the one that the user saw.
        gap = nodes[shown[-1].span_id].add(Text(counted(len(symptoms) - len(shown) - 1, "more step"), "dim"))
        gap.add(_label(run, symptoms[-1]))
    return tree


def _attach(run: Evaluation, steps: Sequence[StepResult], nodes: dict[str, Tree]) -> Mapping[str, Tree]:
    top = next(iter(nodes.values()))
    for step in steps:
        nodes[step.span_id] = nodes.get(step.source or "", top).add(_label(run, step))
    return nodes


def step_verdict(step: StepResult) -> Text:
    return Text(step.verdict.replace("_", " "), STYLES[step.verdict])


def step_name(run: Evaluation, step: StepResult) -> Text:
    name = Text(step.type)
    if step.name:
        name.append(f" {printable(step.name, NAME_WIDTH)}", "bold")
    if step.agent and step.agent != run.agent:
        name.append(f" in {printable(step.agent, NAME_WIDTH)}")
    return name


def _label(run: Evaluation, step: StepResult) -> RenderableType:
    line = Text.assemble(step_verdict(step), "  ", step_name(run, step))
    if step.category:
        line.append(f"  {step.category}")
    line.append(f"  {step.span_id}", "dim")
    return Group(line, Text(printable(step.evidence))) if step.evidence else line
