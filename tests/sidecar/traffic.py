"""Small requests: plain spans, and one agent run in the GenAI conventions."""

import json
import sqlite3
from contextlib import closing

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.otlp import messages
from tests.support.sink import attributes_of

SECOND = 10**9
START = 1_750_000_000 * SECOND


def span(trace, number=1, parent=None, attributes=None, **fields):
    """Traces and spans are numbered. A span with no parent is a root."""
    defaults = {
        "trace_id": trace.to_bytes(16),
        "span_id": number.to_bytes(8),
        "parent_span_id": parent.to_bytes(8) if parent else b"",
        "name": f"span {number}",
        "start_time_unix_nano": START + number * SECOND,
        "end_time_unix_nano": START + number * SECOND + SECOND // 2,
        "attributes": [{"key": k, "value": {"string_value": v}} for k, v in (attributes or {}).items()],
    }
    return Span(**defaults | fields)


def request(*spans):
    return messages.request(*spans).SerializeToString()


def ids(spans):
    return sorted((int.from_bytes(span.trace_id), int.from_bytes(span.span_id)) for span in spans)


def stored_items(folder):
    with closing(sqlite3.connect(folder / "spool.db")) as db:
        return db.execute("SELECT count(*) FROM contents").fetchone()[0]


def logs(*texts):
    records = [{"body": {"string_value": text}} for text in texts]
    return ExportLogsServiceRequest(
        resource_logs=[{"scope_logs": [{"log_records": records}]}]
    ).SerializeToString()


def metrics(name="queue.depth"):
    metric = {"name": name, "gauge": {"data_points": [{"as_int": 3}]}}
    resource = {"scope_metrics": [{"metrics": [metric]}]}
    return ExportMetricsServiceRequest(resource_metrics=[resource]).SerializeToString()


def agent_run(trace, fails=False, order="A-1007"):
    """A model call (2) asks for a tool (3), a second call (4) answers, and the root (1) comes last."""
    question = {"role": "user", "parts": [{"type": "text", "content": f"Where is order {order}?"}]}
    arguments = {"order_id": order}
    call = {"type": "tool_call", "id": "call_1", "name": "get_order", "arguments": arguments}
    asks = {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}
    result = {"error": f"no database for {order}"} if fails else {"order_id": order, "status": "shipped"}
    outcome = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1", "response": result}]}
    text = {"type": "text", "content": f"Order {order} has shipped."}
    answer = {"role": "assistant", "parts": [text], "finish_reason": "stop"}

    def chat(number, prompt, reply):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "small",
            "gen_ai.input.messages": json.dumps(prompt),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        return span(trace, number, 1, attributes, name="chat small")

    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get_order",
        "gen_ai.tool.call.id": "call_1",
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": json.dumps(result),
    }
    status = {"code": 2, "message": result["error"]} if fails else None
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
    return [
        chat(2, [question], asks),
        span(trace, 3, 1, tool, name="execute_tool get_order", status=status),
        chat(4, [question, asks, outcome], answer),
        span(trace, 1, None, agent, name="invoke_agent support", end_time_unix_nano=START + 9 * SECOND),
    ]


def annotations(spans, trace):
    """Our attributes on the spans of one trace, by span number."""
    return {
        int.from_bytes(span.span_id): {k: v for k, v in attributes_of(span).items() if k.startswith("paef.")}
        for span in spans
        if int.from_bytes(span.trace_id) == trace
    }
