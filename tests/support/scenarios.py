"""Plays a run that is written in the shorthand of otel_paef/rules/examples.yaml."""

import json
from importlib.resources import files

import yaml

from otel_paef.testing import Agent
from otel_paef.testing.spans import SECOND

EXAMPLES = yaml.safe_load(files("otel_paef.rules").joinpath("examples.yaml").read_text(encoding="utf-8"))


def play(scenario):
    """A run may also have `instructions` and `schemas`, and a call `received` and `inside`."""
    tools = {name: {"type": "object"} for name in scenario.get("tools", ())} | scenario.get("schemas", {})
    agent = Agent(scenario.get("request", "Help me."), tools)
    if "instructions" in scenario:
        agent.history.insert(0, {"role": "system", "content": scenario["instructions"]})
    for step in scenario["steps"]:
        match step:
            case {"call": _}:
                _call(agent, [step], step.get("thought"), step.get("after", 0))
            case {"calls": calls}:
                _call(agent, calls)
            case {"say": text}:
                agent.say(text, step.get("finish", "stop"))
            case {"user": text}:
                agent.user(text)
            case {"model_error": message}:
                agent.fail(message)
            case {"run_error": message}:
                agent.root.error = message
            case {"report": text}:
                agent.delegate("Look into it.", lambda expert, text=text: expert.say(text) and text)
            case _:
                raise ValueError(f"unknown step {step}")
    return agent


def _call(agent, calls, thought=None, after=0):
    model, requests = agent.ask(*((call["call"], call.get("with", {})) for call in calls), thought=thought)
    model.start, model.end = model.start + after * SECOND, model.end + after * SECOND
    for call, request in zip(calls, requests, strict=True):
        span = agent.run(request, call.get("gives", "ok"), call.get("raises"))
        if "received" in call:
            span.attributes["gen_ai.tool.call.arguments"] = json.dumps(call["received"])
        for inner in call.get("inside", ()):
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": inner["call"],
                "gen_ai.tool.call.arguments": json.dumps(inner.get("with", {})),
                "gen_ai.tool.call.result": None
                if "raises" in inner
                else json.dumps(inner.get("gives", "ok")),
            }
            agent.span(attributes, span, error=inner.get("raises"))
        if "shown" in call:
            agent.history.pop()
            agent.tell(request, call["shown"])
