"""What was said and returned in a run. Reports hold it only on request."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import orjson

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.tokens import leaves
from otel_paef.dialects.tasks import users_words
from otel_paef.judge.transcript import Entry, transcript
from otel_paef.model.judgement import Judgement
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.step import Kind, Step, call_text
from otel_paef.model.vocabulary import Category, ToolState
from otel_paef.reports.legible import legible

if TYPE_CHECKING:
    from otel_paef.offline.evaluator import Evaluated

PASSAGE_CHARACTERS = 1600
"""A longer text keeps its start, its end, and the places that a finding is about."""
REQUEST_CHARACTERS = 8000
"""A request and the judge's reason keep more."""
_MAX_EARLIER = 40
_SPEAKERS = {"user": "User", "assistant": "Agent", "tool": "Result", "input": "Input"}
_HEAD, _TAIL, _AROUND = 600, 300, 150
_MAX_MARKS = 6
_MAX_MARK_CHARACTERS = 200
_ERROR_FIELD = re.compile(
    r'"(?:\w*error\w*|exception|stale|partial|success|ok|exit_?code|returncode)": .*', re.I
)
_ERROR_LINE = re.compile(r"error|exception|failed|exit (?:code|status)|timed out|denied|not found", re.I)
_VALUE = re.compile(r"\w[\w@.:/-]*\w")
_ESCAPED_SPACE = re.compile(r"\\{1,4}(?:xa0|u00a0|u202f|u2009)")
"""As in a Python object that a tool has turned into text."""


class Passage(NamedTuple):
    """A labelled piece of a run's content."""

    label: str
    text: str


class StepContent(NamedTuple):
    """The content to show for one step."""

    heard: str | None
    """What the user said just before this step."""
    cited: list[Passage]
    """The values and the error that its findings are about."""
    passages: list[Passage]
    """Its arguments and its output."""
    marks: list[str]
    """The pieces of the passages to point at."""
    earlier: list[Passage]
    """What its prompt adds before `heard`, such as earlier turns of the conversation."""


class RunContent(NamedTuple):
    """The content to show for one run."""

    request: str | None
    """The user's latest message at the start of the run, without a framework's words around it."""
    reason: str | None
    """The judge's own words on the run."""
    instruction: str | None
    """The sentence of the agent's instructions that the judge says it broke."""
    steps: dict[str, StepContent]
    """By span id."""


def content_of(graph: StepGraph, run: Evaluation, reason: str = "", instruction: str = "") -> RunContent:
    """The transcript that the judge reads, laid out for a person, with what the findings point at."""
    results = {result.span_id: result for result in run.steps}
    steps = {}
    for step, told, texts in _passages(graph):
        heard = told.pop().text if told and told[-1].label == _SPEAKERS["user"] else ""
        if not (result := results.get(step.span_id)):
            continue
        if step.kind is Kind.TOOL and not result.name:  # A name that a model made up is content.
            texts.insert(0, Passage("Tool", step.name))
        found = [*_values(graph, step, result), *_error(step, result, texts)]
        marks = [mark[:_MAX_MARK_CHARACTERS] for _, pieces in found for mark in pieces][:_MAX_MARKS]
        steps[step.span_id] = StepContent(
            _excerpt(heard) or None,
            [Passage(label, _excerpt(", ".join(pieces))) for label, pieces in dict(found).items()],
            [Passage(label, _excerpt(text, marks)) for label, text in texts],
            list(map(legible, marks)),
            [Passage(label, _excerpt(text)) for label, text in told[-_MAX_EARLIER:]],
        )
    return RunContent(
        _long_excerpt(_request(graph)), _long_excerpt(reason), _long_excerpt(instruction), steps
    )


def evaluated_content(evaluated: "Evaluated") -> RunContent | None:
    """The content of a trace that a file command has evaluated. None if it is no run."""
    if not (evaluated.inspection and (run := evaluated.result.evaluation)):
        return None
    judgement = evaluated.judgement or Judgement(())
    return content_of(evaluated.inspection.graph, run, judgement.reasoning, judgement.instruction)


def _request(graph: StepGraph) -> str:
    for step in graph.steps:
        if said := [message.text for message in step.prompt or () if message.role == "user" and message.text]:
            return users_words(said[-1])
    return ""


def _passages(graph: StepGraph) -> list[tuple[Step, list[Passage], list[Passage]]]:
    """Each step, with the messages that come before it and its own texts."""
    steps: list[tuple[Step, list[Passage], list[Passage]]] = []
    told: list[Passage] = []
    tasks: set[str] = set()
    for entry in transcript([graph]):
        if entry.step:
            steps.append((entry.step, told, list(_own_passages(entry, entry.step))))
            told = []
        elif (label := _SPEAKERS.get(entry.labels.get("role", ""))) and entry.texts["message"]:
            if not (text := _message(entry, tasks)):
                continue
            passage = Passage("Error" if "is_error" in entry.labels else label, _laid_out(text))
            # The answer to a call that has no span, as when it was rejected, goes with the step that asked.
            is_answer = entry.labels["role"] == "tool" and not told and steps and steps[-1][0].calls
            (steps[-1][2] if is_answer else told).append(passage)
    return steps


def _message(entry: Entry, tasks: set[str]) -> str:
    """A message's text. A task that a framework wraps, again and again, is given bare and once."""
    whole = (entry.texts | entry.repeated)["message"].strip()
    if entry.labels["role"] != "user" or (tasks and users_words(whole) == whole):
        return entry.texts["message"]
    if (task := users_words(whole)) in tasks:
        return ""
    tasks.add(task)
    return task


def _own_passages(entry: Entry, step: Step) -> Iterator[Passage]:
    texts = entry.repeated | entry.texts
    for name in ("says", "arguments", "result"):
        if (text := _laid_out(texts.get(name, ""))) and (name, text) != ("arguments", "{}"):
            yield Passage(name.capitalize(), text)
    if step.calls:
        yield Passage("Asks for", _laid_out("\n".join(call_text(c.name, c.arguments) for c in step.calls)))


def _laid_out(text: str) -> str:
    """A text laid out for reading: JSON is indented, with its escapes undone."""
    text = text.strip()
    if text.startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            text = orjson.dumps(orjson.loads(text), option=orjson.OPT_INDENT_2).decode()
    return _ESCAPED_SPACE.sub(" ", text)


def _values(graph: StepGraph, step: Step, result: StepResult) -> Iterator[tuple[str, list[str]]]:
    calls = [(step.name, step.arguments), *((call.name, call.arguments) for call in step.calls)]
    for finding in result.findings:
        given = [
            str(value)
            for tool, arguments in calls
            for name, value in leaves(arguments)
            if finding.argument and name == finding.argument and finding.tool in ("", tool)
        ]
        if given:
            yield f"Value of {finding.argument}", given
        elif finding.category is Category.FABRICATION and (unseen := _unseen_values(graph, step)):
            yield "Nowhere earlier in the trace", unseen


def _unseen_values(graph: StepGraph, step: Step) -> list[str]:
    """The words with a digit in a step's text that no earlier message, argument or result holds."""
    earlier = graph.steps[: graph.position[step]]
    texts = [message.text for each in (*earlier, step) for message in each.prompt or ()]
    seen = "\n".join(filter(None, (*texts, *(each.output_text() for each in earlier)))).lower()
    words = dict.fromkeys(word for word in _VALUE.findall(step.output or "") if re.search(r"\d", word))
    return [word for word in list(words)[:100] if word.lower() not in seen][:_MAX_MARKS]


def _error(step: Step, result: StepResult, texts: Sequence[Passage]) -> Iterator[tuple[str, list[str]]]:
    error = step.error or step.enclosing_error or step.inner_error
    if error and (error.type or error.message) and (step.error or result.findings):
        yield "Error", [": ".join(filter(None, (error.type, error.message)))]
    elif result.tool_state in (ToolState.FAILED, ToolState.PARTIAL):
        text = dict(texts).get("Result", "")
        lines = [line.strip() for line in text.splitlines() if _ERROR_LINE.search(line)]
        # An error opens a result, or else closes a log.
        line = lines[:1] if lines and text.startswith(lines[0]) else lines[-1:]
        if fields := [field.rstrip(",") for field in _ERROR_FIELD.findall(text)[:2] if field[-1] not in "{["]:
            yield "In its result", fields
        elif line and result.tool_state is ToolState.FAILED:
            yield "In its result", line


def _long_excerpt(text: str) -> str | None:
    return (legible(text) if len(text) <= REQUEST_CHARACTERS else _excerpt(text)) or None


def _excerpt(text: str, marks: Sequence[str] = ()) -> str:
    if len(text) <= PASSAGE_CHARACTERS:
        return legible(text)
    marked = ((at - _AROUND, at + len(mark) + _AROUND) for mark in marks if (at := text.find(mark)) >= 0)
    pieces, done = [], 0
    for start, end in sorted([(0, _HEAD), *marked, (len(text) - _TAIL, len(text))]):
        if start > done:
            pieces.append(f"\n[… {start - done:,} characters left out …]\n")
        pieces.append(text[max(start, done) : max(end, done)])
        done = max(end, done)
    return legible("".join(pieces))
