"""An agent written by hand around a Chat Completions client, for tracers that are no framework."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, validate_call

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS

Function = Callable[..., Any]
Tracer = Callable[[Function, str], Function]
"""Wraps a function in a span of the given name."""


def run_agent(scenario: Scenario, complete: Function, as_agent: Tracer, as_tool: Tracer) -> None:
    def work(role: str, request: str, functions: list[Function]) -> str:
        tools = {
            function.__name__: as_tool(validate_call(function), function.__name__) for function in functions
        }
        offered = [{"type": "function", "function": _definition(function)} for function in functions]
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": role},
            {"role": "user", "content": request},
        ]
        while True:
            reply = complete(model=MODEL, messages=list(messages), tools=offered, stream=scenario.stream)
            message = (
                _joined(reply) if scenario.stream else reply.choices[0].message.model_dump(exclude_none=True)
            )
            if not message.get("tool_calls"):
                return str(message["content"])
            messages.append({key: message.get(key) for key in ("role", "content", "tool_calls")})
            for call in message["tool_calls"]:
                result = _call(tools, call["function"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def ask_crew_planner(request: str) -> str:
        """Ask the crew planner."""
        return str(as_agent(lambda request: work(PLANNER_ROLE, request, TOOLS), PLANNER)(request))

    functions = TOOLS + ([ask_crew_planner] if delegates(scenario) else [])
    as_agent(lambda request: work(ROLE, request, functions), "desk")(scenario.question)


def _definition(function: Function) -> dict[str, Any]:
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return {
        "name": function.__name__,
        "description": summary,
        "parameters": TypeAdapter(function).json_schema(),
    }


def _call(tools: dict[str, Function], request: dict[str, str]) -> str:
    if request["name"] not in tools:
        return f"Error: unknown tool {request['name']}"
    try:
        result = tools[request["name"]](**json.loads(request["arguments"]))
    except Exception as error:
        return f"Error: {error}"
    return result if isinstance(result, str) else json.dumps(result)


def _joined(chunks: Any) -> dict[str, Any]:
    text, calls = "", {}
    for delta in [choice.delta for chunk in chunks for choice in chunk.choices]:
        text += delta.content or ""
        for piece in delta.tool_calls or ():
            if piece.index not in calls:
                function = {"name": piece.function.name, "arguments": ""}
                calls[piece.index] = {"id": piece.id, "type": "function", "function": function}
            calls[piece.index]["function"]["arguments"] += piece.function.arguments or ""
    return {"role": "assistant", "content": text or None, "tool_calls": list(calls.values())}
