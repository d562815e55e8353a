"""Reduces each prompt to what is new in it, and recovers lost outputs from the prompts that follow."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from otel_paef.dialects.dialect import RawPrompt
from otel_paef.dialects.messages import to_messages
from otel_paef.model.step import Kind, Message, Step, as_text

_CALL_ID, _OPAQUE = attrgetter("id"), attrgetter("opaque")
_ANSWER_TOOLS = ("final_answer", "final_result", "final_output", "set_model_response")
_NAMES_A_CLASS = re.compile(r"(?:final_result_)?[A-Z][A-Za-z\d]+")


@dataclass(slots=True)
class _Thread:
    prompt: RawPrompt = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    """Those that are not yet in `seen`, which is needed only once the history is rewritten."""
    seen: set[tuple[object, ...]] = field(default_factory=set)
    last: Step | None = None


def read_prompts(steps: Sequence[Step], prompts: Mapping[Step, RawPrompt], has_ended: bool) -> None:
    threads: defaultdict[tuple[str, str], _Thread] = defaultdict(_Thread)
    for step in steps:
        if step.kind is Kind.TOOL:
            continue
        thread = threads[step.thread]
        if (prompt := prompts.get(step)) is not None:
            step.recorded_prompt, step.prompt = prompt, _new_messages(thread, prompt)
            if any(map(_OPAQUE, step.prompt)) or (step.continues and thread.last is None):
                step.lossy = True
            if thread.last:
                _recover_output(thread.last, step.prompt)
        if step.tools is None and step.lossy and thread.last:
            step.tools = thread.last.tools
        thread.last = step
    answer_tools = (*_ANSWER_TOOLS, _output_schema(steps)) if has_ended and steps else _ANSWER_TOOLS
    for step in steps:
        if step.kind is Kind.TOOL:
            step.replies = step.name in _ANSWER_TOOLS
        elif len(step.calls) == 1 and step.calls[0].name in answer_tools:
            step.replies = True
            step.output = _answer_text(step.calls[0].arguments) or step.output


def _output_schema(steps: Sequence[Step]) -> str | None:
    """The name of the last request, if that is really a structured answer.

    A structured answer can be a call of a "tool" that is named after its class and never runs.
    """
    last = steps[-1]
    name = last.calls[0].name if len(last.calls) == 1 else ""
    if not _NAMES_A_CLASS.fullmatch(name) or name not in (last.tools or ()):
        return None
    return None if any(step.kind is Kind.TOOL and step.name == name for step in steps) else name


def _new_messages(thread: _Thread, prompt: RawPrompt) -> list[Message]:
    """The messages that a prompt adds to the history.

    When the history only grew, a repeated "yes" is new. When it was rewritten, it is not.
    """
    previous, thread.prompt = thread.prompt, prompt
    messages: list[Message] = []
    if prompt[: len(previous)] == previous:
        for item in prompt[len(previous) :]:
            messages += to_messages(item)
        thread.messages += messages
        return messages
    thread.seen.update(map(_identity, thread.messages))
    thread.messages.clear()
    pairs = enumerate(zip(prompt, previous, strict=False))
    shared = next((index for index, (new, old) in pairs if new != old), len(prompt))
    for item in prompt[shared:]:
        for message in to_messages(item):
            if (identity := _identity(message)) not in thread.seen:
                messages.append(message)
                thread.seen.add(identity)
    return messages


def _identity(message: Message) -> tuple[object, ...]:
    return message.role, message.text, message.call_id, *map(_CALL_ID, message.calls)


def _recover_output(step: Step, next_prompt: list[Message]) -> None:
    if step.output is None and not step.calls and step.error is None:
        echo = next((message for message in reversed(next_prompt) if message.role == "assistant"), None)
        if echo:
            step.output, step.calls = echo.text, list(echo.calls)
    elif step.omits_calls:
        step.calls = max(step.calls, [call for message in next_prompt for call in message.calls], key=len)
    elif step.calls and step.calls[0].id is None:
        echoed = next((message.calls for message in reversed(next_prompt) if message.calls), ())
        if [call.name for call in echoed] == [call.name for call in step.calls]:
            step.calls = [call._replace(id=echo.id) for call, echo in zip(step.calls, echoed, strict=True)]


def _answer_text(arguments: object) -> str | None:
    if isinstance(arguments, dict) and len(arguments) == 1:
        (arguments,) = arguments.values()
    return as_text(arguments)
