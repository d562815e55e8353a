"""The parts of a model call that every dialect reads in the same way."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain
from statistics import fmean
from typing import Any

from otel_paef.dialects.loose import as_dict, as_list, first, first_text, parse, parse_value, shown
from otel_paef.dialects.messages import to_messages
from otel_paef.model.step import Finish, Kind, Step, ToolDefinition, as_text
from otel_paef.model.vocabulary import ToolEffect

_FINISHES = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "complete", "completed"), Finish.STOP),
    **dict.fromkeys(("tool_call", "tool_calls", "tool_use", "function_call"), Finish.TOOL_CALLS),
    "tool_execution": Finish.TOOL_CALLS,
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), Finish.LENGTH),
    "model_context_window_exceeded": Finish.LENGTH,
    **dict.fromkeys(("content_filter", "content_filtered", "safety", "recitation"), Finish.FILTERED),
    **dict.fromkeys(("refusal", "prohibited_content", "blocklist", "blocked", "spii"), Finish.FILTERED),
    **dict.fromkeys(("guardrail_intervened", "model_armor"), Finish.BLOCKED),
    "image_safety": Finish.FILTERED,
    **dict.fromkeys(("error", "failed", "malformed_function_call", "unexpected_tool_call"), Finish.ERROR),
    **dict.fromkeys(("malformed_tool_use", "malformed_model_output"), Finish.ERROR),
}
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parameters_json_schema", "parametersJsonSchema")
_GROUP_KEYS = ("functionDeclarations", "function_declarations")
HELD_HISTORY_KEYS = ("previous_response_id", "previous_interaction_id", "conversation")
_MAX_CACHED_CHARS = 262_144


def read_json(step: Step, raw: Any) -> Any:
    """An attribute's structure. A value that a length limit cut short marks the step as lossy."""
    value, cut = parse(shown(raw))
    step.lossy |= cut
    return value


def read_finish(reason: Any) -> Finish | None:
    if reason is None:
        return None
    word = reason[0] if isinstance(reason, list) and reason else reason
    if isinstance(word, str) and word in _FINISHES:
        return _FINISHES[word]
    reasons = as_list(parse_value(reason))
    # Semantic Kernel joins its choices' reasons, and writes each as "FinishReason.STOP".
    word = str(reasons[0]).partition(",")[0].rpartition(".")[2] if reasons else ""
    return _FINISHES.get(word.lower().replace("-", "_"))


def fill_output(step: Step, items: Iterable[Any]) -> None:
    texts = []
    for item in items:
        if isinstance(item, dict):
            step.finish = step.finish or read_finish(item.get("finish_reason"))
            step.token_probability = step.token_probability or read_logprobs(item.get("logprobs"))
        for message in to_messages(item):
            if message.role != "tool":
                step.calls += message.calls
                step.hosted += message.hosted
                if message.text is not None:
                    texts.append(message.text)
                is_blank = not (message.opaque or message.calls or (message.text or "").strip())
                step.empty_output = is_blank and _records_content(item)
    if texts:
        step.output = "\n".join(texts)
    if step.empty_output and (step.calls or any(map(str.strip, texts))):
        step.empty_output = False


def _records_content(item: Any) -> bool:
    """Whether a message has content.

    With content capture off, a message has only its role and finish reason.
    """
    keys = ("parts", "content", "reasoning", "message.content", "message.reasoning")
    return any(key.startswith(keys) and value is not None for key, value in as_dict(item).items())


def split_loop(output: list[Any]) -> tuple[list[Any], list[Any]]:
    """An output's messages up to its last tool result, and those after. A client may run the tools itself."""
    for index in range(len(output) - 1, 0, -1):
        if as_dict(output[index]).get("role") == "tool":
            return output[: index + 1], output[index + 1 :]
    return [], output


def with_loop(step: Step, prompt: list[Any], loop: list[Any]) -> list[Any]:
    """The prompt of a loop's last pass, which the step then stands for."""
    if not loop:
        return prompt
    step.kind, step.recounts = Kind.MODEL, True  # an agent's span is filled only when it holds no call
    step.lossy |= not prompt
    return [*prompt, *loop]


def first_choice(replies: list[Any], choices: Any) -> list[Any]:
    """Leaves out the other choices, if there is one reply for each. One choice can be several messages."""
    if choices != len(replies):
        return replies
    asks = {any(message.calls for message in to_messages(reply)) for reply in replies}
    return replies[:1] if len(asks) == 1 else replies


def read_logprobs(logprobs: Any) -> float | None:
    """The geometric mean of the tokens' probabilities."""
    if not logprobs:
        return None
    tokens = as_list(logprobs.get("content") if isinstance(logprobs, dict) else logprobs)
    values = [token.get("logprob") if isinstance(token, dict) else token for token in tokens]
    numbers = [value for value in values if isinstance(value, int | float) and -1e6 < value <= 0]
    return math.exp(fmean(numbers)) if numbers else None


def names_held_history(request: dict[str, Any]) -> bool:
    """Whether a request's parameters point to earlier turns that the provider holds."""
    return any(map(request.get, HELD_HISTORY_KEYS))


def is_forced(tool_choice: Any) -> bool:
    choice = parse_value(tool_choice)
    return isinstance(choice, dict) and bool(first(choice, "function", "name", "toolName"))


def read_tools(step: Step, definitions: Any) -> None:
    """Reads the tools on offer.

    Takes a list of definitions, or JSON text of one. Every call repeats them, so text is parsed once.
    """
    if definitions is None or not (texts := as_list(definitions)):
        return
    if set(map(type, texts)) == {str} and sum(map(len, texts)) <= _MAX_CACHED_CHARS:
        tools, cut = _cached_tools(tuple(texts))
    else:
        tools, cut = _tools(texts)
    # A list that was cut short must not make the tools at its end look unknown.
    step.tools = tools if tools and not cut else None


def _tools(raw_items: Iterable[Any]) -> tuple[Mapping[str, ToolDefinition], bool]:
    tools = {}
    any_cut = False
    for raw in raw_items:
        value, cut = parse(raw)
        any_cut |= cut
        groups = (as_list(first(as_dict(item), *_GROUP_KEYS) or item) for item in as_list(value))
        for item in map(as_dict, chain.from_iterable(groups)):
            item = as_dict(first(item, "function", "toolSpec", "data")) or item
            if name := first_text(item, "name"):
                description = first_text(item, "description") or ""
                schema = first(item, *_SCHEMA_KEYS)
                if as_dict(schema).keys() == {"json"}:  # Bedrock
                    schema = schema["json"]
                tools[name] = ToolDefinition(description, as_text(schema), _annotated_effect(item))
    return tools, any_cut


def _annotated_effect(definition: dict[str, Any]) -> ToolEffect | None:
    annotations = as_dict(first(definition, "annotations", "metadata"))
    reads = first(annotations, "readOnlyHint", "read_only_hint")
    if reads is True:
        return ToolEffect.READS
    destroys = first(annotations, "destructiveHint", "destructive_hint")
    return ToolEffect.CHANGES if reads is False or destroys is True else None


_cached_tools = lru_cache(maxsize=32)(_tools)
