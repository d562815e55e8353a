"""Joins the three records of a tool call: the model's request, the tool's span, and the result in a prompt.

Any of them can be missing. A call that the framework refused has no span, and the model call that asked
for it then stands in for it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from otel_paef.assembly.tokens import leaf_text, leaf_texts
from otel_paef.common.lazy import lazy
from otel_paef.dialects.loose import parse
from otel_paef.model.step import InlineCall, Kind, Message, Step, ToolCall
from otel_paef.model.vocabulary import EdgeEvidence

_MAX_CANDIDATES = 256
_MAX_CODE_CHARS = 20_000
_NO_RESULT = ("", "[]", "{}", "null", "None")
_TOOL = attrgetter("tool")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z\d]+")


@dataclass(eq=False)
class Call:
    """One tool call, from whichever of its three records exist."""

    step: Step
    """The tool's span, else the model call that asked."""
    name: str
    id: str | None = None
    arguments: Any = None
    asker: Step | None = None
    evidence: EdgeEvidence = EdgeEvidence.CALL_ID
    result: str | None = None
    value: Any = None
    """The result, parsed."""
    cut: bool = False
    flagged: bool = False
    """The prompt marks the result as an error."""
    reader: Step | None = None
    """The first model call whose prompt holds the result."""
    inline: bool = False
    """Its only record is inside the model call that replied to it, which is `step`, `asker` and `reader`."""
    tool: Step | None = None
    """The tool's span, if it has one."""
    shown: str | None = None
    """The result as the reader's prompt has it, which may not be what the tool gave."""
    received: Any = None
    """The arguments as the tool's span has them, which may not be what the model gave."""

    @lazy
    def argument_text(self) -> str:
        """The arguments' values, a line each."""
        return leaf_text(self.arguments)


@dataclass(slots=True)
class Calls:
    """A run's tool calls, indexed by the steps that asked for, ran and read them."""

    all: list[Call]
    """In order of time."""
    unexplained: int
    """Calls of this turn that a prompt shows and that no span asked for: a sign that spans are missing."""
    by_asker: dict[Step, list[Call]]
    by_step: dict[Step, list[Call]]
    by_reader: dict[Step, list[Call]]


def match_calls(steps: Sequence[Step]) -> Calls:
    requested: dict[Step, list[Call]] = {}
    found: list[Call] = []
    position = {}
    for index, step in enumerate(steps):
        position[step] = index
        if step.kind is Kind.MODEL:
            requested[step] = asked = []
            for call_id, name, arguments in step.calls:
                asked.append(Call(step, name, call_id, arguments, step))
            found += asked
    matched = _match_by_id(steps, requested, found)
    if len(matched) + len(requested) < len(steps):
        _match_the_rest([step for step in steps if step not in matched], requested, found)
    unexplained = _read_results(requested, found)

    spanned = {call.id for call in found if call.tool} - {None}
    for step in requested:
        if step.hosted or step.recounts:
            found += (call for call in _inline_calls(step) if call.id not in spanned)

    calls = Calls(sorted(found, key=lambda call: position[call.step]), unexplained, {}, {}, {})
    for call in calls.all:
        call.shown = call.result
        if tool := call.tool:
            call.received = tool.arguments
            if tool.output is not None and not (tool.lossy and call.result):
                call.result = tool.output
            if call.arguments is None:
                call.arguments = tool.arguments
            tool.output, tool.arguments = call.result, call.arguments
            if tool.inner_error and (call.result or "").strip() in _NO_RESULT:
                tool.error = tool.error or tool.inner_error
        call.value, call.cut = parse(call.result)
        calls.by_step.setdefault(call.step, []).append(call)
        if call.inline:
            continue
        if call.asker:
            calls.by_asker.setdefault(call.asker, []).append(call)
        if call.reader:
            calls.by_reader.setdefault(call.reader, []).append(call)
    for asker, asked in calls.by_asker.items():
        if not (asker.calls or asker.replies) and all(map(_is_spelled_out, asked)):
            asker.calls = [ToolCall(None, call.name, call.arguments) for call in asked]
    return calls


def _inline_calls(step: Step) -> Iterator[Call]:
    """The calls that a step recounts, and those of a provider's tool that never worked."""
    worked = {hosted.call.name for hosted in step.hosted if not hosted.failed}
    failed = [hosted for hosted in step.hosted if hosted.call.name not in worked]
    for (call_id, name, arguments), result, flagged in (*_recounted(step), *failed):
        yield Call(
            step, name, call_id, arguments, step, result=result, flagged=flagged, reader=step, inline=True
        )


def _recounted(step: Step) -> list[InlineCall]:
    """The calls in the prompt since the user last spoke, each with its result."""
    unanswered: list[ToolCall] = []
    answered: list[InlineCall] = []
    for message in (step.prompt or ()) if step.recounts else ():
        if message.role == "user" and message.text:
            answered = []
        elif message.calls:
            unanswered = list(message.calls[:_MAX_CANDIDATES])
        elif message.role == "tool" and unanswered:
            call = next((call for call in unanswered if call.id == message.call_id), unanswered[0])
            unanswered.remove(call)
            answered.append(InlineCall(call, message.text, message.is_error))
    return answered


def _is_spelled_out(call: Call) -> bool:
    """Whether the model wrote every argument itself, in code or prose, so that none was computed."""
    written = call.asker.output if call.asker else None
    if not (written and call.tool and isinstance(call.arguments, dict)) or len(written) > _MAX_CODE_CHARS:
        return False
    return all(text in written for text in leaf_texts(call.arguments)[:_MAX_CANDIDATES])


def _match_by_id(steps: Sequence[Step], requested: dict[Step, list[Call]], found: list[Call]) -> set[Step]:
    # Some providers number their calls from 0 in every reply, so an id means its latest request.
    # Starting from the earliest request lets ids outrank a clock that puts the tool first.
    latest = {call.id: call for call in reversed(found)}
    matched = set()
    for step in steps:
        if step.kind is Kind.MODEL:
            for asked in reversed(requested[step]):
                latest[asked.id] = asked
        elif step.kind is Kind.TOOL and step.call_id and (call := latest.get(step.call_id)):
            if call.tool and call.asker:
                twins = (c for c in requested[call.asker] if c.id == call.id and not c.tool)
                call = next(twins, call)
            if call.tool:  # the framework ran it again by itself
                latest[call.id] = call = Call(step, call.name, call.id, call.arguments, call.asker)
                found.append(call)
            call.step = call.tool = step
            matched.add(step)
    return matched


def _match_the_rest(steps: Sequence[Step], requested: dict[Step, list[Call]], found: list[Call]) -> None:
    waiting: dict[str, list[Call]] = {}
    last_model: dict[str, Step] = {}
    for step in steps:
        if step.kind is Kind.MODEL:
            last_model[step.scope] = step
            waiting.setdefault(step.inside_tool, []).extend(filterfalse(_TOOL, requested[step]))
        elif step.kind is Kind.TOOL:
            candidates = waiting.get(step.inside_tool, [])
            del candidates[:-_MAX_CANDIDATES]
            if call := _best_request(step, candidates):
                candidates.remove(call)
                call.step, call.tool, call.evidence = step, step, EdgeEvidence.CALL_MATCH
                continue
            model = last_model.get(step.scope)
            asker = model if model and _may_have_asked(model, step) else None
            found.append(
                Call(step, step.name, step.call_id, asker=asker, evidence=EdgeEvidence.ORDER, tool=step)
            )
            if asker:
                requested[asker].append(found[-1])
                asker.replies |= step.replies


def _best_request(tool: Step, candidates: list[Call]) -> Call | None:
    def likeness(call: Call) -> tuple[bool, bool, int]:
        values = list(call.arguments.values()) if isinstance(call.arguments, dict) else None
        same_arguments = tool.arguments is not None and (
            call.arguments == tool.arguments or values in ([tool.arguments], tool.arguments)
        )
        return call.step.scope == tool.scope, same_arguments, call.step.start_ns

    named = [call for call in candidates if call.name == tool.name]
    if not named:  # frameworks make a name fit for the model, and prefix it with its MCP server's
        own = _plain_name(tool.name)
        named = [call for call in candidates if f"_{_plain_name(call.name)}".endswith(f"_{own}")]
    if tool.replies:  # a sub-agent's answer often leaves no span, and must not take its caller's
        named = [call for call in named if call.step.scope == tool.scope]
    if not named and tool.handoff:  # a hand-off's span can have another name than its call
        named = [call for call in reversed(candidates) if call.step.scope == tool.scope]
    return named[0] if len(named) == 1 else max(named, key=likeness, default=None)


@lru_cache(maxsize=1024)
def _plain_name(name: str) -> str:
    return "_".join(_NAME_WORD.findall(name[:128])).lower()


def _may_have_asked(model: Step, tool: Step) -> bool:
    """Whether a model call may have asked for a tool, if its request is unrecorded, code or prose."""
    if model.error or model.calls or model.end_ns > tool.end_ns:
        return False
    if model.output is None:
        return True  # not even a finish reason of "stop" rules it out: the Responses API always says so
    arguments = tool.arguments.values() if isinstance(tool.arguments, dict) else [tool.arguments]
    quoted = (text.strip()[:60] for text in arguments if isinstance(text, str) and len(text) > 20)
    return tool.name in model.output or any(text in model.output for text in quoted)


def _read_results(requested: dict[Step, list[Call]], found: list[Call]) -> int:
    unread: dict[str | None, list[Call]] = {}
    asked = set()
    by_request = sorted(found, key=lambda call: (call.asker or call.step).start_ns)
    for call in reversed(by_request):
        unread.setdefault(call.id, []).append(call)
        if call.asker:
            asked.add(call.id)
    previous: dict[tuple[str, str], Step] = {}
    unexplained = 0
    for step in requested:
        thread = step.thread
        before = previous.get(thread)
        previous[thread] = step
        unasked = 0
        echoed: set[str | None] = set()
        for message in step.prompt or ():
            role, call_id = message.role, message.call_id
            if role == "user":
                unasked = 0
            elif role == "assistant":
                echoed = set()
                for request in message.calls:
                    echoed.add(request.id)
                    unasked += request.id is not None and request.id not in asked
            elif role == "tool":
                if unasked and call_id in asked and call_id not in echoed:
                    unasked -= 1  # the request was repeated under the id of its Responses API item
                if call_id in unread and call_id is not None:
                    _give_result(unread[call_id], message, step)
                elif before:
                    _give_result_in_order(before, requested[before], message, step, found)
        if not (step.lossy or step.recounts) and not (before and before.lossy):
            unexplained += unasked
    return unexplained


def _give_result(same_id: list[Call], message: Message, reader: Step) -> None:
    """Gives a result to the earliest unread call of its id, and of that call's attempts to the last."""
    if not same_id or same_id[-1].asker is reader:
        return
    call = same_id.pop()
    while same_id and same_id[-1].asker is call.asker and same_id[-1].arguments is call.arguments:
        call.reader, call = reader, same_id.pop()
    call.result, call.flagged, call.reader = message.text, message.is_error, reader


def _give_result_in_order(
    asker: Step, asked: list[Call], message: Message, reader: Step, found: list[Call]
) -> None:
    call = next((call for call in asked if call.reader is None and not (call.id and message.call_id)), None)
    if call and not asker.calls:  # code can call several tools, and the prompt has only what it printed
        for call in asked:
            call.reader = reader
        if len(asked) > 1:
            return
    elif not asked and message.call_id is None and not asker.error:
        call = Call(asker, "", asker=asker)  # an agent that acts by writing code names no tool
        found.append(call)
    if call:
        call.result, call.flagged, call.reader = message.text, message.is_error, reader
