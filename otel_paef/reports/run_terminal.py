"""A run in the terminal: as a tree from each root cause down to its symptoms, or step by step."""

import re
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from otel_paef.common.text import counted, printable
from otel_paef.common.times import timestamp
from otel_paef.measures.readings import Subject
from otel_paef.model.finding import JUDGE
from otel_paef.model.grouping import failure_groups, root_cause_groups
from otel_paef.model.places import Place, places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import StepType, StepVerdict, TraceVerdict
from otel_paef.reports.content import RunContent
from otel_paef.reports.terminal import NAME_WIDTH, STYLES, print_indented
from otel_paef.store.report import StoredRun

_ACTIONS = {
    StepType.PLAN: "plans",
    StepType.TOOLSEL: "picks tools",
    StepType.PARAMGEN: "writes arguments",
    StepType.EXEC: "a tool",
    StepType.SYNTH: "answers",
}
_MAX_ROOTS = 3
_MAX_SYMPTOMS = 6
_BRIEF_CHARACTERS = 300
_STEP_ID = re.compile(r"(?<=\b[Ss]tep )[0-9a-f]{16}\b")


def print_whole_run(console: Console, stored: StoredRun, content: RunContent | None = None) -> None:
    run = stored.evaluation
    _print_run_heading(console, run)
    for line in _about(stored):
        print_indented(console, Text(_numbered(run, printable(line, 1000))))
    _print_reason(console, content)
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", style="dim")
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    numbers = {step.span_id: number for number, step in enumerate(run.steps, 1)}
    place = places(run)
    for step in run.steps:
        if said := content and content.steps.get(step.span_id):
            for label, text in said.earlier:
                table.add_row("", "", _quoted(label, text, style="dim"))
            if said.heard:
                table.add_row("", "", _quoted("User", said.heard))
        lines = Text("\n").join(
            (*_step(run, step, place[step.span_id], numbers), *_step_content(step, content))
        )
        table.add_row(str(numbers[step.span_id]), _step_verdict(step), lines)
    console.print()
    print_indented(console, table)


def _print_reason(console: Console, content: RunContent | None) -> None:
    if content and content.reason:
        print_indented(console, _quoted("The judge's reason", content.reason))
    if content and content.instruction:
        print_indented(console, _quoted("The instruction", content.instruction))


def _about(stored: StoredRun) -> Iterator[str]:
    run = stored.evaluation
    figures = (
        str(Subject(run.service, run.agent)),
        run.release and f"release {run.release}",
        f"{max(0, run.end_ns - run.start_ns) / 1e9:,.2f} s",
        run.tokens and counted(run.tokens, "token"),
        # A mean over the steps, which one fatal step in a long run would leave near 5.
        run.verdict is not TraceVerdict.FAILED and run.score and f"score {run.score:.1f} of 5",
        run.judge_chance is not None and f"judge: {run.judge_chance:.0%} chance that it failed",
        run.risk is not None and f"risk {run.risk:.2f}",
    )
    yield ", ".join(map(str, filter(None, figures)))
    yield run.summary
    if run.departure:
        yield run.departure
    for key, group in failure_groups(run).items():
        yield f"Group {key}: {group.title}"
        if group.remedy:
            yield f"Try: {group.remedy}"
    yield from (f"Muted group {group.id}: {group.title}" for group in run.muted)
    if stored.label:
        numbers = {step.span_id: f"step {number}" for number, step in enumerate(run.steps, 1)}
        blamed = " or ".join(numbers.get(span, f"span {span}") for span in stored.labelled_root_causes)
        said = f"Labelled {stored.label}" + (blamed and f", with {blamed} as its root cause")
        yield f"{said}: {stored.note}" if stored.note else f"{said}."
    if stored.correctness is not None:
        yield f"Reported correctness: {stored.correctness:g}."


def _step(run: Evaluation, step: StepResult, place: Place, numbers: dict[str, int]) -> Iterator[Text]:
    line = _step_title(run, step, place)
    if step.tool_state:
        line.append(f"  {step.tool_state}")
    uses = ", ".join(str(numbers.get(edge.source, edge.source)) for edge in step.depends_on)
    yield line.append(f"  {_step_details(step)}" + (f", uses step {uses}" if uses else ""), "dim")
    for finding in step.findings:
        yield Text(
            _numbered(run, f"{finding.rule}: {finding.evidence}"), "" if finding is step.failure else "dim"
        )
    if step.evidence and not step.findings:
        yield Text(_numbered(run, step.evidence))


def _print_run_heading(console: Console, run: Evaluation) -> None:
    when = timestamp(run.start_ns) + ("" if run.complete else "  (incomplete trace)")
    verdict = run.verdict.upper(), STYLES[run.verdict]
    console.print(Text.assemble(verdict, f"  trace {run.trace_id}  ", (when, "dim")), soft_wrap=True)


def print_run_tree(console: Console, run: Evaluation, content: RunContent | None = None) -> None:
    who = " / ".join(printable(name, NAME_WIDTH) for name in dict.fromkeys((run.service, run.agent)) if name)
    _print_run_heading(console, run)
    if who:
        print_indented(console, Text(who, "bold"))
    if content and content.request:
        print_indented(console, _quoted("User", content.request, _BRIEF_CHARACTERS))
    if any(JUDGE in step.checks for step in run.steps):  # Or else it would argue that the run is sound.
        _print_reason(console, content)
    roots = [step for step in run.steps if step.verdict is StepVerdict.ROOT_CAUSE]
    roots.sort(key=lambda step: step.span_id != run.root_cause)
    if not roots:
        print_indented(console, Text(_numbered(run, run.summary)))
    groups = root_cause_groups(run)
    distinct: dict[str, StepResult] = {}  # each pass of a stuck loop is a root cause
    for root in roots:
        distinct.setdefault(groups[root.span_id].id, root)
    shown = list(distinct.values())[:_MAX_ROOTS]
    for root in shown:
        if (group := groups[root.span_id]).is_named:
            print_indented(console, Text(printable(group.title)))
        print_indented(console, _tree(run, root, content))
    if hidden := len(roots) - len(shown):
        print_indented(console, Text(f"and {counted(hidden, 'more root cause')}", "dim"))
    if run.departure:
        print_indented(console, Text(_numbered(run, run.departure)))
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


def _step_verdict(step: StepResult) -> Text:
    return Text(step.verdict.replace("_", " "), STYLES[step.verdict])


def _step_title(run: Evaluation, step: StepResult, place: Place) -> Text:
    """What the step did, such as "get_order" or "asks for get_order"."""
    tool = printable(place.tool, NAME_WIDTH)
    title = Text(
        f"{'' if step.type is StepType.EXEC else 'asks for '}{tool}" if tool else _ACTIONS[step.type], "bold"
    )
    if step.agent and step.agent != run.agent:
        title.append(f" in {printable(step.agent, NAME_WIDTH)}", "not bold")
    return title


def _step_details(step: StepResult) -> str:
    model = "" if step.type is StepType.EXEC else printable(step.name, NAME_WIDTH)
    return f"{step.type} {model}".rstrip() + f", span {step.span_id}"


def _numbered(run: Evaluation, sentence: str) -> str:
    """The sentence, printable, with the run's steps named by their numbers in place of their span ids."""
    numbers = {step.span_id: str(number) for number, step in enumerate(run.steps, 1)}
    return printable(_STEP_ID.sub(lambda found: numbers.get(found[0], found[0]), sentence))


def _step_content(step: StepResult, content: RunContent | None, limit: int | None = None) -> Iterator[Text]:
    """What the step was given and what it produced, then what its findings are about."""
    if said := content and content.steps.get(step.span_id):
        for label, text in said.passages:
            line = _quoted(label, text, limit)
            line.highlight_words([" ".join(mark.split()) for mark in said.marks], "underline")
            yield line
        yield from (_quoted(label, text, limit, "yellow") for label, text in said.cited)


def _quoted(label: str, text: str, limit: int | None = None, style: str = "") -> Text:
    """Content quoted on one line, so that none of it can pass for a line of ours."""
    return Text.assemble((f"{printable(label)}: ", "dim"), (printable(" ".join(text.split()), limit), style))


def _label(run: Evaluation, step: StepResult, content: RunContent | None) -> RenderableType:
    title = _step_title(run, step, places(run, [step])[step.span_id])
    line = Text.assemble(_step_verdict(step), f"  {run.steps.index(step) + 1}. ", title)
    if step.category:
        line.append(f"  {step.category.replace('_', ' ')}")
    line.append(f"  {_step_details(step)}", "dim")
    evidence = [Text(_numbered(run, step.evidence))] if step.evidence else []
    return Group(line, *evidence, *_step_content(step, content, _BRIEF_CHARACTERS))
