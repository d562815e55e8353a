"""A stand-in for your agent. Its model is a script, and its spans follow the GenAI conventions.

Set PROMPT=terse to play a change of prompt after which the model leaves out an argument.
"""

import json
import os

from opentelemetry import trace

tracer = trace.get_tracer("support-agent")
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = json.dumps([{"type": "function", "name": "get_order", "parameters": SCHEMA}])


def answer(question: str) -> str:
    with _span("invoke_agent", "support", {"gen_ai.agent.name": "support"}):
        order_id = question.split()[-1].rstrip("?")
        forgets = os.environ.get("PROMPT") == "terse" and int(order_id[-1]) % 3 == 0
        arguments = {} if forgets else {"order_id": order_id}
        messages = [_message("user", type="text", content=question)]
        _chat(messages, type="tool_call", id="call_1", name="get_order", arguments=arguments)
        try:
            result = _get_order(arguments)
            reply = f"Order {order_id} has {result['status']}."
        except KeyError:
            result, reply = {"error": "order_id is required"}, "Sorry, I could not look up your order."
        messages.append(_message("tool", type="tool_call_response", id="call_1", response=result))
        _chat(messages, type="text", content=reply)
        return reply


def _get_order(arguments):
    call = {"gen_ai.tool.call.id": "call_1", "gen_ai.tool.call.arguments": json.dumps(arguments)}
    with _span("execute_tool", "get_order", {"gen_ai.tool.name": "get_order", **call}) as span:
        result = {"order_id": arguments["order_id"], "status": "shipped"}
        span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
        return result


def _chat(messages, **part):
    with _span("chat", "scripted", {"gen_ai.request.model": "scripted"}) as span:
        span.set_attribute("gen_ai.tool.definitions", TOOLS)
        span.set_attribute("gen_ai.input.messages", json.dumps(messages))
        messages.append(_message("assistant", **part))
        span.set_attribute("gen_ai.output.messages", json.dumps(messages[-1:]))


def _message(role, **part):
    return {"role": role, "parts": [part]}


def _span(operation, name, attributes):
    attributes = {"gen_ai.operation.name": operation, **attributes}
    return tracer.start_as_current_span(f"{operation} {name}", attributes=attributes)
