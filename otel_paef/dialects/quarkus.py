"""Quarkus LangChain4j, which records an exception as an event and sets no status.

Before it wrote the conventions' messages, a prompt was their texts joined by line breaks, and a request for
a tool was not recorded. Both are rebuilt from the tools' spans.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, Parents
from otel_paef.dialects.loose import parse_whole
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span

_SERVICE = "langchain4j.aiservices."
_RESULT = "gen_ai.tool.call.result"
_SIGNS_OF_SUCCESS = (_RESULT, "gen_ai.response.finish_reasons", "gen_ai.response.id", "gen_ai.completion")
"""A listener's own exception is recorded on the call too, and then swallowed."""


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    service_of: dict[Span | None, Span | None] = {None: None}
    calls: defaultdict[Span | None, list[Span]] = defaultdict(list)
    for span, parent in parents.items():
        is_service = span.name.startswith(_SERVICE)
        service_of[span] = service = span if is_service else service_of[parent]
        if (is_service or span in found) and span.attributes.keys().isdisjoint(_SIGNS_OF_SUCCESS):
            span.failed |= any(event.name == "exception" for event in span.events)
        if span in found and found[span].kind in (Kind.MODEL, Kind.TOOL):
            calls[service].append(span)
            if service and not found[span].agent:
                found[span].agent = service.name.removeprefix(_SERVICE).partition(".")[0]
    for spans in calls.values():
        passes: list[tuple[Span, list[Span]]] = []
        for span in sorted(spans, key=lambda span: span.start_ns):
            if found[span].kind is Kind.MODEL:
                passes.append((span, []))
            elif passes:
                passes[-1][1].append(span)
        _write_messages(passes)


def _write_messages(passes: Sequence[tuple[Span, Sequence[Span]]]) -> None:
    """Gives each model call, which is paired with the tools that ran after it, the conventions' messages."""
    history: list[Any] = []
    known = ""
    ran: Sequence[Span] = ()
    for model, tools in passes:
        attributes = model.attributes
        if genai.INPUT in attributes or genai.OUTPUT in attributes:
            continue
        prompt = model.text("gen_ai.prompt", "gen_ai.content.prompt") or ""
        if ran and prompt.startswith(known):
            history = [*history, *_results(prompt[len(known) :], ran)]
        else:
            history = [{"role": "user", "content": prompt}]
        if prompt:
            attributes[genai.INPUT] = history
        text = model.text("gen_ai.completion", "gen_ai.content.completion")
        ran = () if model.failed else tools
        if text or ran:
            reply = {"role": "assistant", "content": text, "tool_calls": list(map(_request, ran))}
            attributes[genai.OUTPUT] = [reply]
            history = [*history, reply]
        known = f"{prompt}\n{text or 'null'}\n"


def _request(tool: Span) -> dict[str, Any]:
    return {
        "id": tool.text("gen_ai.tool.call.id"),
        "name": tool.text("gen_ai.tool.name"),
        "arguments": parse_whole(tool.text("gen_ai.tool.call.arguments")),
    }


def _results(text: str, tools: Sequence[Span]) -> list[dict[str, Any]]:
    """The results that a prompt's new lines hold. Where they cannot be told apart, they answer no call."""
    recorded = [tool.text(_RESULT) or "" for tool in tools]
    texts = [text] if len(tools) == 1 else recorded if "\n".join(recorded) == text else text.split("\n")
    # Calls that overlap may have started in another order than the one in which they are answered.
    in_order = all(one.end_ns <= other.start_ns for one, other in pairwise(tools))
    if len(texts) != len(tools) or not (in_order or texts == recorded):
        return [{"role": "tool", "tool_call_id": "several", "content": text}]
    return [
        {"role": "tool", "tool_call_id": tool.text("gen_ai.tool.call.id"), "content": result}
        for tool, result in zip(tools, texts, strict=True)
    ]


DIALECT = Dialect(genai.identify, genai.fill, genai.MARKS, scope="io.quarkus", gather=gather)
