"""What the benchmarks send: captured requests under fresh trace ids, and one long made-up run."""

import json
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from otel_paef.otlp.files.reading import FileRequest, read_requests
from otel_paef.otlp.wire import Signal, join_spans, split_logs, split_spans
from otel_paef.sidecar.spool.chunks import by_trace
from tests.sidecar.traffic import request, span

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures" / "captures"
SPANS_PER_REQUEST = 64


class Message(NamedTuple):
    signal: Signal
    body: bytes
    spans: int
    trace_ids: frozenset[bytes]


def message_of(signal: Signal, body: bytes) -> Message:
    records = split_spans(body).spans if signal is Signal.TRACES else split_logs(body)
    spans = len(records) if signal is Signal.TRACES else 0
    return Message(signal, body, spans, frozenset(record.trace_id for record in records))


def load(folder: Path, spans_per_request: int = SPANS_PER_REQUEST) -> list[Message]:
    """The requests of every `*.otlp.*` file, joined until they hold about `spans_per_request` spans."""
    messages = []
    for path in sorted(folder.glob("*.otlp.*")) if folder.is_dir() else [folder]:
        with open(path, "rb") as file:
            captured = [
                message_of(r.signal or Signal.TRACES, r.data)
                for r in read_requests(file)
                if isinstance(r, FileRequest)
            ]
        start = spans = 0
        for end, message in enumerate(captured, start=1):
            spans += message.spans
            if spans >= spans_per_request or end == len(captured):
                for signal in (Signal.LOGS, Signal.TRACES):
                    if body := b"".join(m.body for m in captured[start:end] if m.signal is signal):
                        messages.append(message_of(signal, body))
                start, spans = end, 0
    if not messages:
        raise SystemExit(f"no *.otlp.* file in {folder}")
    return messages


def one_run_each(messages: list[Message]) -> list[Message]:
    """The messages' spans, in a request for each trace."""
    spans = [span for message in messages if message.spans for span in split_spans(message.body).spans]
    return [message_of(Signal.TRACES, join_spans(its)) for its in by_trace(spans).values()]


def replay(messages: list[Message], seed: int = 0) -> Iterator[Message]:
    """Round after round, without end."""
    for number in count(seed << 32):
        for message in messages:
            fresh = {old: random.Random(old + number.to_bytes(8)).randbytes(16) for old in message.trace_ids}
            body = message.body
            for old, new in fresh.items():
                body = body.replace(old, new)
            yield message._replace(body=body, trace_ids=frozenset(fresh.values()))


def take(stream: Iterator[Message], spans: int) -> Iterator[Message]:
    while spans > 0 and (message := next(stream, None)):
        spans -= message.spans
        yield message


def long_run(trace: int, steps: int) -> list[Message]:
    """An agent that calls one tool after another. Its prompts keep the last four messages."""
    draw = random.Random(trace)
    words = [draw.randbytes(3).hex() for _ in range(500)]
    question = {"role": "user", "parts": [{"type": "text", "content": "Follow the chain from item-000000."}]}
    history, spans = [], []
    for turn in range(steps // 2):
        arguments = {"item": f"item-{turn:06}"}
        result = {"next": f"item-{turn + 1:06}", "text": " ".join(draw.choices(words, k=80))}
        call = {"type": "tool_call", "id": f"call_{turn}", "name": "read", "arguments": arguments}
        reply = {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}
        chat = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps([question, *history[-4:]]),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "read",
            "gen_ai.tool.call.id": call["id"],
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": json.dumps(result),
        }
        spans += [span(trace, 2 * turn + 2, 1, chat), span(trace, 2 * turn + 3, 1, tool)]
        response = {"type": "tool_call_response", "id": call["id"], "response": result}
        history += [reply, {"role": "tool", "parts": [response]}]
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "reader"}
    spans.append(span(trace, 1, None, agent, end_time_unix_nano=spans[-1].end_time_unix_nano))
    starts = range(0, len(spans), SPANS_PER_REQUEST)
    return [message_of(Signal.TRACES, request(*spans[i : i + SPANS_PER_REQUEST])) for i in starts]
