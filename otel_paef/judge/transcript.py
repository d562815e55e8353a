"""A run or a conversation as entries in which each instruction, tool, message and step stands once.

The judge reads them as JSON lines, and `reports.content` lays them out for the page, the terminal and MCP.
What an agent always has comes first, so that a provider can cache it. Prompts repeat the history, and
frameworks paste results into them, so a prompt adds only what no earlier entry holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from otel_paef.assembly.calls import Call, match_calls
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.judge.repeats import WORTH_A_REFERENCE, Repeats, without_arguments
from otel_paef.judge.steps import message_text, offered_tools
from otel_paef.model.step import Finish, Kind, Message, Step, as_text, call_text

_MOST_SEPARATE_CALLS = 16
"""More calls in one step make one text, which can be cut as a whole."""


@dataclass(eq=False)
class Entry:
    """One instruction, tool, message or step of a transcript."""

    labels: dict[str, Any]
    """Short fields, which are never cut."""
    texts: dict[str, str] = field(default_factory=dict)
    step: Step | None = None
    repeated: dict[str, str] = field(default_factory=dict)
    """Its texts in whole where an earlier entry holds them too, for a reader who does not see that one."""


def transcript(turns: Sequence[StepGraph]) -> list[Entry]:
    """The entries of a run or conversation.

    Steps are numbered from 1, through all the turns, in each graph's order.
    """
    writer = _Writer(turns)
    entries = [*writer.instructions(), *writer.tools()]
    for turn in turns:
        if turn.reference:
            entries.append(Entry({}, {"reference": turn.reference}))
        writer.begin_turn()
        for step in turn.steps:
            entries += writer.messages(step)
            entries.append(writer.step(step))
    return entries


class _Writer:
    def __init__(self, turns: Sequence[StepGraph]) -> None:
        steps = [step for turn in turns for step in turn.steps]
        self._steps = steps
        self._numbers = {step: number for number, step in enumerate(steps, 1)}
        self._is_team = len({step.agent for step in steps if step.kind is not Kind.TOOL}) > 1
        matched = [match_calls(turn.steps) for turn in turns]  # apart, since ids may start afresh in each
        self._called = {call.name for calls in matched for call in calls.all}
        self._calls = {step: found for calls in matched for step, found in calls.by_step.items()}
        self._prompted: set[tuple[str, str]] = set()
        """The role and text of every message so far."""
        self._of_earlier_turns: frozenset[tuple[str, str]] = frozenset()
        self._threads: set[tuple[str, str]] = set()
        """Those that have had a prompt in this turn."""
        self._shown_by: dict[str, int] = {}
        """The first step that put out each text."""
        self._messages: set[str] = set()
        self._last_said: dict[tuple[str, str], str] = {}
        self._said_before: dict[str, str] = {}
        """By agent, its last words in an earlier turn."""
        self._repeats = Repeats()
        self._call_keys: set[str] = set()
        self._answered: set[str | None] = set()
        self._first_prompts: dict[str, Step] = {}
        for step in steps:
            if step.prompt:
                self._first_prompts.setdefault(step.agent, step)

    def _agent(self, step: Step) -> dict[str, Any]:
        return {"agent": step.agent[:100]} if self._is_team and step.agent else {}

    def instructions(self) -> Iterator[Entry]:
        for step in self._first_prompts.values():
            for message in step.prompt or ():
                if message.role == "system" and (text := self._repeats.unseen(message.text or "")):
                    yield Entry(self._agent(step), {"instructions": text})

    def tools(self) -> Iterator[Entry]:
        """Every tool's description, then the parameters of those that this run calls."""
        offered = offered_tools(self._steps)
        for name in sorted(offered):
            yield Entry({"offered_tool": name[:100]}, {"description": offered[name].description})
        for name in sorted(self._called.intersection(offered)):
            if schema := offered[name].schema:
                yield Entry({"offered_tool": name[:100]}, {"parameters": schema})

    def begin_turn(self) -> None:
        self._of_earlier_turns = frozenset(self._prompted)
        self._said_before = {agent: text for (_, agent), text in self._last_said.items()}
        self._threads.clear()

    def _unrepeated(self, step: Step) -> list[Message]:
        """The step's prompt, without the history that an agent's first prompt in a turn repeats.

        What the user says after the last reply is new, even if it is another "yes".
        """
        prompt = step.prompt or []
        keys = [(message.role, message_text(message).strip()) for message in prompt]
        self._prompted.update(keys)
        if not prompt or step.thread in self._threads:
            return prompt
        self._threads.add(step.thread)
        replied = max(
            (n for n, message in enumerate(prompt) if message.role in ("assistant", "tool")), default=-1
        )
        return [
            message
            for place, (message, key) in enumerate(zip(prompt, keys, strict=True))
            if key not in self._of_earlier_turns or (place > replied and message.role == "user")
        ]

    def messages(self, step: Step) -> Iterator[Entry]:
        """What the step's prompt adds: users' turns, earlier turns, and results that have no span."""
        is_first = self._first_prompts.get(step.agent) is step
        said, is_echo = self._last_said.get(step.thread, self._said_before.get(step.agent)), False
        for message in self._unrepeated(step):
            # Frameworks append to a model's words before they show them to it again.
            is_own = message.role == "assistant" and not message.calls
            is_echo = is_own and (is_echo or bool(said and (message.text or "").strip().startswith(said)))
            if is_echo or (message.role == "system" and is_first) or self._is_shown(message, step):
                continue
            text = self._repeats.unseen(whole := message_text(message))
            self._messages.add((message.text or "").strip())
            if text or message.opaque:
                labels: dict[str, Any] = {"role": message.role[:20]}
                labels |= {"to": step.agent[:100]} if self._agent(step) else {}
                labels |= {"is_error": True} if message.is_error else {}
                labels |= {"partly_unrecorded": True} if message.opaque else {}
                yield Entry(labels, {"message": text}, repeated={} if text == whole else {"message": whole})

    def _is_shown(self, message: Message, reader: Step) -> bool:
        if message.calls:
            keys = (call.id or call_text(call.name, call.arguments) for call in message.calls)
            return self._call_keys.issuperset(keys)
        if message.call_id and message.call_id in self._answered:
            return True
        text = (message.text or "").strip()
        if message.role == "assistant":
            return text in self._shown_by or text in self._messages
        # Some frameworks hand on a result, or another agent's words, as the user's. A person may echo the
        # agent, though, and may say the same twice.
        source = self._steps[max(self._numbers[reader] - 2, 0)]
        is_handed_on = source.kind is Kind.TOOL or source.agent != reader.agent
        if is_handed_on and text == (source.output or "").strip():
            return True
        return message.role == "tool" and not message.call_id and text in self._shown_by

    def step(self, step: Step) -> Entry:
        entry = Entry({"step": self._numbers[step]} | self._agent(step), step=step)
        if step.kind is Kind.TOOL:
            self._add_tool(entry, step)
        else:
            self._add_output(entry, step)
        if step.error:
            is_shown = step.error.message and step.error.message in (step.output or "")
            said = (step.error.type, "" if is_shown else step.error.message)
            entry.texts["error"] = ": ".join(filter(None, said)) or "failed"
        if step.hints.reference:
            entry.texts["reference"] = step.hints.reference
        is_recorded = step.output is not None or step.empty_output or step.calls or step.error
        flags = {
            "partly_unrecorded": step.lossy or not is_recorded,
            "hit_token_limit": step.finish is Finish.LENGTH,
            "paused": step.interrupted,
        }
        entry.labels |= {name: True for name, is_set in flags.items() if is_set}
        return entry

    def _add_output(self, entry: Entry, step: Step) -> None:
        self._last_said[step.thread] = (step.output or "").strip()
        if step.output and not (step.replies and step.calls):
            self._add_text(entry, "says", step.output, without_arguments(step.output, step.calls))
        elif step.empty_output:
            entry.texts["says"] = ""
        calls = {
            _call_name(step, index): {call.name: "(unrecorded)" if call.arguments is None else call.arguments}
            for index, call in enumerate(step.calls)
        }
        texts = calls if len(calls) <= _MOST_SEPARATE_CALLS else {"calls": calls}
        entry.texts |= {name: as_text(value) or "" for name, value in texts.items()}
        self._call_keys.update(call.id or call_text(call.name, call.arguments) for call in step.calls)

    def _add_tool(self, entry: Entry, step: Step) -> None:
        entry.labels["tool"] = step.name[:100]
        call = next(iter(self._calls.get(step, ())), None)
        asked = self._request_for(call) if call else None
        if asked and (asked[0] != self._numbers[step] - 1 or asked[1] != "call"):
            entry.labels["answers"] = f"{asked[1]} of step {asked[0]}"
        if asked and asked[2] == step.arguments:
            entry.repeated["arguments"] = as_text(step.arguments) or ""
        elif step.arguments is not None:
            self._add_text(entry, "arguments", as_text(step.arguments) or "")
        if step.output is not None:
            self._add_text(entry, "result", step.output)
            self._answered.update((step.call_id, call.id if call else None))

    def _request_for(self, call: Call) -> tuple[int, str, Any] | None:
        """The number of the step that asked for a call, the call's name there, and its arguments."""
        if call.asker is None:
            return None
        named = [(index, asked) for index, asked in enumerate(call.asker.calls) if asked.name == call.name]
        same = ((i, asked) for i, asked in named if (asked.id, asked.arguments) == (call.id, call.arguments))
        by_id = ((i, asked) for i, asked in named if call.id and asked.id == call.id)
        if found := next(by_id, None) or next(same, named[0] if len(named) == 1 else None):
            return self._numbers[call.asker], _call_name(call.asker, found[0]), found[1].arguments
        return None

    def _add_text(self, entry: Entry, name: str, text: str, shown: str | None = None) -> None:
        text = text.strip()
        number = entry.labels["step"]
        first = self._shown_by.setdefault(text, number)
        if first != number and len(text) >= WORTH_A_REFERENCE:
            entry.labels[f"{name}_as_in_step"] = first
            entry.repeated[name] = text
        else:
            entry.texts[name] = shown or text
        self._repeats.note_output(text)


def _call_name(step: Step, index: int) -> str:
    return "call" if len(step.calls) == 1 else f"call_{index + 1}"
