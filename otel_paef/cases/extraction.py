"""Makes a case of one step of a run, if its prompt was recorded whole."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from otel_paef.assembly.calls import Call, match_calls
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.cases.case_file import Case, ToolResult
from otel_paef.cases.chat import ChatCall, ChatMessage, ChatTool
from otel_paef.common.lazy import lazy
from otel_paef.dialects.messages import to_messages
from otel_paef.model.results import Evaluation
from otel_paef.model.step import Finish, Kind, Message, Step

_HALF_A_CALL = "its prompt holds only a part of a tool's call"


class NoCase(Exception):
    """Raised for a step that cannot be asked again. The message says why, and holds no content."""


class CaseMaker:
    """Makes cases of one run's steps. `tools` stand in where a step's own were not recorded."""

    def __init__(self, graph: StepGraph, run: Evaluation, tools: Sequence[ChatTool] = ()) -> None:
        self._graph, self._run, self._tools = graph, run, list(tools)

    @lazy
    def _calls(self) -> list[Call]:
        return match_calls(self._graph.steps).all

    def case(self, step: Step, role: Literal["failure", "control"], reason: str | None = None) -> Case:
        """The step as a case. Raises NoCase."""
        prompt = self._whole_prompt(step)
        opening = list(takewhile(lambda message: message.role == "system", prompt))
        failed = {call.id for call in self._calls if call.id and _has_failed(call)}
        messages = _as_chat(prompt[len(opening) :], failed)
        request, *follow_ups = self._user_messages(messages)
        run = self._run
        return Case(
            id=f"{role}-{run.trace_id[-12:]}",
            role=role,
            trace_id=run.trace_id,
            span_id=step.span_id,
            service=run.service,
            agent=step.agent or run.agent,
            release=run.release,
            model=step.model,
            request=request,
            follow_ups=follow_ups,
            reason=reason,
            instructions="\n\n".join(message.text or "" for message in opening) or None,
            messages=messages,
            tools=self._offered(step, messages),
            step=_output(step),
            was_cut_off=step.finish is Finish.LENGTH,
            tool_results=list(self._results(step)),
        )

    def _whole_prompt(self, step: Step) -> list[Message]:
        """All that a step's model was shown.

        Where the provider held the history, the agent's earlier calls in this run supply it.
        """
        earlier = (
            s for s in reversed(self._graph.steps[: self._graph.position[step]]) if s.kind is Kind.MODEL
        )
        same_agent = (other for other in earlier if other.thread == step.thread and not other.error)
        prompt = _recorded_prompt(step)
        instructions = [message for message in prompt if message.role == "system"]
        while step.continues or next((m.role for m in prompt if m.role != "system"), "") == "tool":
            if (before := next(same_agent, None)) is None:
                raise NoCase("its provider held the earlier part of its prompt")
            answer, step = Message("assistant", before.output, tuple(before.calls)), before
            shown = _recorded_prompt(before)
            instructions = instructions or [message for message in shown if message.role == "system"]
            prompt = instructions + [m for m in (*shown, answer, *prompt) if m.role != "system"]
        return prompt

    def _user_messages(self, messages: list[ChatMessage]) -> list[str]:
        """The user's messages to the run's first agent. A sub-agent's "user" is its caller."""
        first = next(step for step in self._graph.steps if step.prompt)
        prompts = (step.prompt or () for step in self._graph.steps if step.thread == first.thread)
        said = [m.text for prompt in prompts for m in prompt if m.role == "user" and m.text]
        return said or [next((message.content for message in messages if message.role == "user"), None) or ""]

    def _offered(self, step: Step, messages: list[ChatMessage]) -> list[ChatTool]:
        if step.tools and any(definition.schema for definition in step.tools.values()):
            try:
                return [ChatTool.of(name, definition) for name, definition in step.tools.items()]
            except ValueError:
                raise NoCase("a tool's schema was not recorded whole") from None
        uses_tools = step.tools or any(message.calls for message in messages)
        if not self._tools and (
            uses_tools or any(other.calls for other in self._graph.steps if other.thread == step.thread)
        ):
            raise NoCase("the definitions of its tools were not recorded; give them with --tools")
        return self._tools

    def _results(self, step: Step) -> Iterator[ToolResult]:
        position = self._graph.position
        for call in self._calls:
            result = call.result
            if result is None and call.tool and call.tool.error:
                result = call.tool.error.message
            if result is not None and not call.cut:
                yield ToolResult(
                    tool=call.name,
                    arguments=call.arguments,
                    result=result,
                    is_error=_has_failed(call),
                    before_step=position[call.asker or call.step] < position[step],
                )


def _has_failed(call: Call) -> bool:
    return call.flagged or bool(call.tool and call.tool.error)


def _recorded_prompt(step: Step) -> list[Message]:
    if step.kind is Kind.TOOL:
        raise NoCase("its root cause is a tool, which no prompt can mend")
    if step.kind is not Kind.MODEL or step.recounts:
        raise NoCase("its model calls were not recorded one by one")
    if step.error:
        raise NoCase("the model call itself failed")
    if not step.recorded_prompt:
        raise NoCase("its prompt was not recorded")
    prompt = [message for item in step.recorded_prompt for message in to_messages(item)]
    if step.hosted or any(message.hosted for message in prompt):
        raise NoCase("it used a tool that its provider runs")
    if step.lossy or any(message.opaque for message in prompt):
        raise NoCase("its prompt or output was cut short, or is not all text")
    return prompt


def _output(step: Step) -> ChatMessage:
    if step.output is None and not (step.calls or step.empty_output):
        raise NoCase("its output was not recorded")
    if any(call.arguments is None for call in step.calls):
        raise NoCase("the arguments of its calls were not recorded")
    text = None if step.replies and step.calls else step.output
    return ChatMessage(role="assistant", content=text, tool_calls=list(map(ChatCall.of, step.calls)) or None)


def _as_chat(prompt: list[Message], failed: set[str]) -> list[ChatMessage]:
    """Gives each call an id and its result, as the format demands."""
    messages: list[ChatMessage] = []
    waiting: list[ChatCall] = []
    for message in prompt:
        # An agent that writes its calls as text is shown their results as a user's words.
        if message.role == "tool" and (waiting or message.call_id):
            call = next((c for c in waiting if c.id == message.call_id), waiting[0] if waiting else None)
            if call is None or message.text is None:
                raise NoCase(_HALF_A_CALL)
            waiting.remove(call)
            is_error = message.is_error or call.id in failed or None
            messages.append(
                ChatMessage(role="tool", content=message.text, tool_call_id=call.id, is_error=is_error)
            )
        elif message.role == "assistant":
            if not (messages and messages[-1].role == "assistant" and message.calls):
                messages.append(ChatMessage(role="assistant"))  # else one answer, recorded item by item
            _add_to(messages[-1], message, len(messages))
            waiting += messages[-1].calls[len(messages[-1].calls) - len(message.calls) :]
        elif message.text is None:
            raise NoCase("its prompt was not recorded")
        else:
            role: Literal["system", "user"] = "system" if message.role == "system" else "user"
            messages.append(ChatMessage(role=role, content=message.text))
    if waiting:
        raise NoCase(_HALF_A_CALL)
    return [message for message in messages if message.content is not None or message.calls]


def _add_to(answer: ChatMessage, message: Message, number: int) -> None:
    answer.content = "\n".join(filter(None, (answer.content, message.text))) or None
    for call in message.calls:
        if call.arguments is None:
            raise NoCase(_HALF_A_CALL)
        named = call._replace(id=call.id or f"call_{number}_{len(answer.calls)}")
        answer.tool_calls = [*answer.calls, ChatCall.of(named)]
