"""The run builder: writes an agent's run as GenAI spans, a line for each thing that it does."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from otel_paef.testing.marks import Marks, evaluate
from otel_paef.testing.spans import SECOND, ScriptedSpan

Request = dict[str, Any]
"""A model's request for a tool, as a `tool_call` part of its message."""


class Agent:
    """A scripted agent. A method that adds a span passes further keywords on to `ScriptedSpan`."""

    def __init__(
        self,
        request: str = "Help me.",
        tools: Mapping[str, Any] | None = None,
        content: bool = True,
        name: str = "desk",
        inside: ScriptedSpan | None = None,
        caller: "Agent | None" = None,
        service: str = "",
    ) -> None:
        """Starts a run with the user's request.

        `tools` maps each tool on offer to its JSON Schema. Without `content`, no text is recorded.
        A sub-agent runs `inside` a span of its `caller`, and shares its spans and clock.
        """
        self.spans: list[ScriptedSpan] = caller.spans if caller else []
        self.service: str = caller.service if caller else service
        self.tools, self.content = tools, content
        self.history = [_text("user", request)]
        self._earlier_turns: list[list[ScriptedSpan]] = []
        self.root = self._add({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, inside)

    def instruct(self, text: str) -> None:
        """The application adds a system message."""
        self.history.append(_text("system", text))

    def user(self, text: str) -> None:
        """The user speaks again."""
        self.history.append(_text("user", text))

    def next_trace(self, text: str, repeats_calls: bool = True) -> None:
        """The user speaks again, in a new trace of the same conversation. `evaluate` is about the last.

        Without `repeats_calls`, later prompts hold only what the user and the agent said.
        """
        self.root.attributes.setdefault("gen_ai.conversation.id", "conversation")
        self._earlier_turns.append(self.spans)
        start = self.root.end + SECOND
        self.spans = []
        self.root = self._add(dict(self.root.attributes), None, start=start, end=start + SECOND)
        if not repeats_calls:
            self.history = [m for m in self.history if all(part["type"] == "text" for part in m["parts"])]
        self.user(text)

    def say(self, text: str, finish: str | None = "stop", **fields: Any) -> ScriptedSpan:
        """The model replies."""
        return self._chat(_text("assistant", text), finish, **fields)

    def fail(self, error: str) -> ScriptedSpan:
        """The model call raises."""
        return self._chat(None, None, error=error)

    def call(
        self,
        name: str,
        arguments: Any,
        result: Any = None,
        error: str | None = None,
        thought: str | None = None,
        **fields: Any,
    ) -> tuple[ScriptedSpan, ScriptedSpan]:
        """The model asks for a tool, which gives `result` or raises `error`. Returns both spans."""
        model, (request,) = self.ask((name, arguments), thought=thought)
        return model, self.run(request, result, error, **fields)

    def ask(self, *calls: tuple[str, Any], thought: str | None = None) -> tuple[ScriptedSpan, list[Request]]:
        """The model asks for these (name, arguments) at once. Returns its span and the requests."""
        number = sum(map(len, (*self._earlier_turns, self.spans)))
        requests = [
            {"type": "tool_call", "id": f"call_{number}_{index}", "name": name, "arguments": given}
            for index, (name, given) in enumerate(calls)
        ]
        said = _text("assistant", thought)["parts"] if thought else []
        return self._chat({"role": "assistant", "parts": said + requests}, "tool_call"), requests

    def run(
        self, request: Request, result: Any = None, error: str | None = None, **fields: Any
    ) -> ScriptedSpan:
        """A tool that was asked for runs."""
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": request["name"],
            "gen_ai.tool.call.id": request["id"],
        }
        if self.content:
            attributes["gen_ai.tool.call.arguments"] = json.dumps(request["arguments"])
            attributes["gen_ai.tool.call.result"] = None if error else _as_text(result)
        self.tell(request, error or result)
        return self.span(attributes, error=error, **fields)

    def tell(self, request: Request, result: Any) -> None:
        """Puts a result in the next prompt, with no span for the tool."""
        part = {"type": "tool_call_response", "id": request["id"], "response": _as_text(result)}
        self.history.append({"role": "tool", "parts": [part]})

    def delegate(self, task: str, work: Callable[["Agent"], str]) -> tuple[ScriptedSpan, ScriptedSpan]:
        """Calls a sub-agent as a tool. `work` scripts it and returns its report."""
        model, (request,) = self.ask(("ask_expert", {"task": task}))
        tool = self.run(request, "")
        self.history.pop()
        report = work(Agent(task, content=self.content, name="expert", inside=tool, caller=self))
        tool.attributes["gen_ai.tool.call.result"] = report if self.content else None
        self.tell(request, report)
        return model, tool

    def span(
        self, attributes: dict[str, Any], parent: ScriptedSpan | None = None, **fields: Any
    ) -> ScriptedSpan:
        """Any other span, under the agent's unless `parent` is given."""
        return self._add(attributes, parent or self.root, **fields)

    def evaluate(self, config: Path | str | None = None, **options: Any) -> Marks:
        """Evaluates the run so far, under the settings file `config`. `marks.evaluate` lists the options."""
        return evaluate(self.spans, config, earlier_turns=self._earlier_turns, **options)

    def _add(self, attributes: dict[str, Any], parent: ScriptedSpan | None, **fields: Any) -> ScriptedSpan:
        start = max((span.end for span in self.spans), default=SECOND) + SECOND // 10
        defaults: dict[str, Any] = {"start": start, "end": start + SECOND, "service": self.service}
        span = ScriptedSpan(
            f"{len(self.spans) + 1:016x}", parent.id if parent else "", attributes, **defaults | fields
        )
        self.spans.append(span)
        while parent:
            parent.end = max(parent.end, span.end)
            parent = next((other for other in self.spans if other.id == parent.parent), None)
        return span

    def _chat(self, message: dict[str, Any] | None, finish: str | None, **fields: Any) -> ScriptedSpan:
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.response.finish_reasons": finish and [finish],
        }
        if self.content:
            attributes["gen_ai.input.messages"] = json.dumps(self.history)
            attributes["gen_ai.output.messages"] = message and json.dumps([message])
        if self.tools:
            offered = [{"name": name, "parameters": schema} for name, schema in self.tools.items()]
            attributes["gen_ai.tool.definitions"] = json.dumps(offered)
        self.history += [message] if message else []
        return self.span(attributes, **fields)


def _text(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
