"""What was said and returned in a run. Reports hold it only on request, and only for trace files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.tokens import leaves
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.step import Kind, Step, as_text, call_text
from otel_paef.model.vocabulary import Category, ToolState
from otel_paef.reports.legible import legible

PASSAGE_CHARACTERS = 1600
"""A longer text keeps its start, its end, and the places that a finding is about."""
REQUEST_CHARACTERS = 8000
"""Frameworks wrap the task in instructions, so a request keeps more."""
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


class RunContent(NamedTuple):
    """The content to show for one run."""

    request: str | None
    """The user's latest message at the start of the run."""
    steps: dict[str, StepContent]
    """By span id."""


def content_of(graph: StepGraph, run: Evaluation) -> RunContent:
    steps = {}
    for result in run.steps:
        if result.span_id in graph:
            step = graph.step(result.span_id)
            texts = [Passage(label, text) for label, value in _parts(step) if (text := _laid_out(value))]
            found = [*_values(graph, step, result), *_error(step, result, texts)]
            marks = [mark[:_MAX_MARK_CHARACTERS] for _, pieces in found for mark in pieces][:_MAX_MARKS]
            steps[result.span_id] = StepContent(
                _excerpt(_heard(step)) or None,
                [Passage(label, _excerpt(", ".join(pieces))) for label, pieces in dict(found).items()],
                [Passage(label, _excerpt(text, marks)) for label, text in texts],
                list(map(legible, marks)),
            )
    request = next(filter(None, map(_heard, graph.steps)), "")
    return RunContent(
        (legible(request) if len(request) <= REQUEST_CHARACTERS else _excerpt(request)) or None, steps
    )


def _heard(step: Step) -> str:
    said = [message.text for message in step.prompt or () if message.role == "user" and message.text]
    return said[-1].strip() if said else ""


def _parts(step: Step) -> Iterator[tuple[str, Any]]:
    if step.kind is Kind.TOOL:
        yield "Arguments", step.arguments or None
        yield "Result", step.output
    else:
        yield "Says", None if step.replies and step.calls else step.output
        yield "Asks for", "\n".join(call_text(call.name, call.arguments) for call in step.calls)


def _laid_out(value: Any) -> str:
    """JSON is indented, with its escapes undone."""
    text = (as_text(value) or "").strip()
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
