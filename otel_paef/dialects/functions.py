"""What tracers have in common that record a step as a function's input and output."""

from typing import Any

from otel_paef.dialects.api_bodies import read_request, read_response
from otel_paef.dialects.dialect import RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.langchain import is_handoff
from otel_paef.dialects.loose import as_dict, as_list, first, parse, parse_whole, shown
from otel_paef.dialects.messages import to_messages
from otel_paef.dialects.model_call import read_json, split_loop, with_loop
from otel_paef.model.step import Kind, Step, as_text

_REVIEWERS = ("guardrail", "evaluator")
_KINDS = {
    **dict.fromkeys(("llm", "chat_model", "generation", "model"), Kind.MODEL),
    **dict.fromkeys(("tool", "retriever"), Kind.TOOL),
    "agent": Kind.AGENT,
}


def typed_step(span_type: str, name: str, model: str | None) -> Step:
    """The step for a span of this type. The tracers agree on the words, such as `tool` and `embedding`."""
    span_type = span_type.lower()
    if span_type in ("embedding", "embedder"):
        return Step(Kind.TOOL, "embeddings", auxiliary=True)
    kind = _KINDS.get(span_type, Kind.OTHER)
    return Step(kind, (model or "") if kind is Kind.MODEL else name, reviews=span_type in _REVIEWERS)


def fill_function(step: Step, given: Any, returned: Any) -> RawPrompt | None:
    if step.kind is Kind.MODEL:
        response = read_json(step, returned)
        loop, replies = split_loop(response if isinstance(response, list) else [])
        read_response(step, replies if loop else response)
        prompt = read_request(step, read_arguments(read_json(step, given)))
        return with_loop(step, prompt or [], loop) or None
    if step.kind is Kind.TOOL:
        step.arguments = read_arguments(parse_whole(shown(given)))
        fill_result(step, _document_texts(returned) or returned)
        if is_handoff(step.output):
            step.handoff, step.output = True, None
    else:
        step.output = wrapper_answer(returned)
    return None


def read_arguments(given: Any) -> Any:
    """Takes a call's arguments out of a decorator's `args` and `kwargs`."""
    if isinstance(given, dict) and "kwargs" in given and ("args" in given or len(given) == 1):
        return given["kwargs"] or given.get("args") or {}
    return given


def wrapper_answer(returned: Any) -> str | None:
    """The text that an agent returned, or the last message of the state that it returned."""
    output, cut = parse(shown(returned))
    if not isinstance(output, dict | list):
        return as_text(output)
    last = [] if cut else as_list(as_dict(output).get("messages"))[-1:]
    return next((m.text for item in last for m in to_messages(item) if m.role == "assistant"), None)


def _document_texts(returned: Any) -> list[Any] | None:
    """A retriever's documents without their metadata."""
    if not isinstance(returned, str) or '"page_content"' not in returned:
        return None
    value = parse_whole(returned)
    documents = map(as_dict, as_list(as_dict(value).get("documents", value)))
    texts = [first(as_dict(document.get("kwargs")) or document, "page_content") for document in documents]
    return texts if None not in texts else None
