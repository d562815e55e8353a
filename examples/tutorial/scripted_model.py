"""Stands in for the agent's language model, so that the tutorial needs no key.

The agent calls it directly. `python scripted_model.py PORT` serves it as an OpenAI-compatible API.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

DONE = "I have refunded your kettle."


def next_call(model: str, instructions: str, request: str, called: list[str]) -> tuple[str, dict] | None:
    """The tool to call and its arguments, or None to reply.

    The model `careless` makes the mistake that the customer's number picks, unless it is told not to.
    """
    email, number = re.search(r"(customer(\d+)@example\.com)", request).groups()
    mistake = ("invents", "skips", "confuses")[int(number) % 3] if model == "careless" else None
    if not called and (mistake != "skips" or "verify_identity" in instructions):
        return "verify_identity", {"email": email, "zip_code": "94110"}
    if "list_orders" not in called:
        return "list_orders", {"email": email}
    if "issue_refund" in called:
        return None
    if mistake == "invents" and "list_orders" not in instructions:
        return "issue_refund", {"order_id": "A-7734"}
    return "issue_refund", {"order_id": "A-1001" if mistake == "confuses" else "A-1002"}


def scripted_model(name: str) -> FunctionModel:
    async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        parts = [part for message in messages for part in message.parts]
        called = [part.tool_name for part in parts if isinstance(part, ToolCallPart)]
        call = next_call(name, info.instructions, parts[0].content, called)
        return ModelResponse([ToolCallPart(*call) if call else TextPart(DONE)], finish_reason="stop")

    return FunctionModel(reply, model_name=name)


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        system, user, *later = body["messages"]
        called = [call["function"]["name"] for message in later for call in message.get("tool_calls", ())]
        message = {"content": DONE}
        if call := next_call(body["model"], system["content"], user["content"], called):
            message = {"tool_calls": [{"function": {"name": call[0], "arguments": json.dumps(call[1])}}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


if __name__ == "__main__":
    HTTPServer.request_queue_size = 64
    with HTTPServer(("127.0.0.1", int(sys.argv[1])), ChatCompletions) as server:
        print("The scripted model is ready.", flush=True)
        server.serve_forever()
