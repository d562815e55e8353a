"""A server on loopback that plays a scenario, through the Chat Completions API or the Messages API.

It also takes OTLP, from a tracer that keeps its spans from the global tracer provider.
"""

from __future__ import annotations

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.frameworks import messages_api
from benchmarks.frameworks.scenarios import Call, Turn


def _message(turn: Turn, speech: str) -> dict[str, Any]:
    calls, text = turn.calls, turn.text
    if speech == "code":
        lines = [
            f"print({call.tool}({', '.join(f'{k}={v!r}' for k, v in call.arguments.items())}))"
            for call in calls
        ] or [f"final_answer({text!r})"]
        thought = text if calls and text else "On to the next step."
        code = "\n".join(lines)
        return {"role": "assistant", "content": f"Thought: {thought}\n<code>\n{code}\n</code>"}
    if speech == "final_answer" and not calls:
        calls, text = (Call("final_answer", {"answer": text}),), ""
    message: dict[str, Any] = {"role": "assistant", "content": text or None}
    if calls:
        message["tool_calls"] = [
            {
                "id": f"call_{secrets.token_hex(8)}",
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for call in calls
        ]
    return message


def _deltas(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def pieces(text: str) -> list[str]:
        return [text[start : start + 24] for start in range(0, len(text), 24)]

    yield {"role": "assistant"}
    yield from ({"content": piece} for piece in pieces(message["content"] or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        opening = {"name": call["function"]["name"], "arguments": ""}
        yield {"tool_calls": [{**call, "index": index, "function": opening}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/traces":
            self.server.on_spans(body)
            self._send(200, "application/x-protobuf", "")
        elif self.path.startswith(("/v1/chat/completions", "/v1/messages")):
            self._play(json.loads(body))
        else:
            self._send(404, "application/json", "{}")

    def _play(self, request: dict[str, Any]) -> None:
        turn = self.server.next_turn()
        if turn.http_status != 200:
            error = {"message": "The server had an error.", "type": "server_error"}
            self._send(turn.http_status, "application/json", json.dumps({"error": error}))
            return
        message = _message(turn, self.server.speech)
        finish = "length" if turn.cut_off else "tool_calls" if "tool_calls" in message else "stop"
        read, written = len(json.dumps(request["messages"])) // 4, len(json.dumps(message)) // 4
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        head = {"id": f"chatcmpl-{secrets.token_hex(8)}", "created": 1, "model": request["model"]}
        if self.path.startswith("/v1/messages"):
            whole = messages_api.reply(message, finish, head, usage)
            if request.get("stream"):
                self._send(200, "text/event-stream", messages_api.as_stream(whole))
            else:
                self._send(200, "application/json", json.dumps(whole))
            return
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            reply = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            self._send(200, "application/json", json.dumps(reply))
            return
        chunks = [
            *({"choices": [{"index": 0, "delta": delta}]} for delta in _deltas(message)),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": usage},
        ]
        events = [json.dumps({**head, "object": "chat.completion.chunk", **c}) for c in chunks]
        self._send(200, "text/event-stream", "".join(f"data: {e}\n\n" for e in [*events, "[DONE]"]))

    def _send(self, status: int, content_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self, speech: str, on_spans: Callable[[bytes], None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.speech, self.on_spans = speech, on_spans
        self.turns: tuple[Turn, ...] = ()
        self.request_times: list[int] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def load(self, turns: tuple[Turn, ...]) -> None:
        self.turns, self.request_times = turns, []

    def next_turn(self) -> Turn:
        """A framework that asks again after the script's end hears the last turn again."""
        self.request_times.append(time.time_ns())
        time.sleep(0.01)
        return self.turns[min(len(self.request_times), len(self.turns)) - 1]
