"""A marker in every text that a user, a model or a tool wrote reaches nothing that `serve` adds or keeps."""

import json
import sqlite3
from contextlib import closing

from otel_paef.common.compression import zstd
from otel_paef.otlp.wire import join_spans
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID
from tests.sidecar.recipients import Recipient
from tests.support.judge import opinion, scripted_judge
from tests.support.sidecar import Serve
from tests.support.sink import attributes_of, eventually

MARKER = "zelda"
TOOLS = {"get_order": {"properties": {"order_id": {"type": "string"}}}}
CALLS = [
    ("get_order", {"order_id": "zelda-4471902"}, None, "zelda's order was not found"),
    ("get_order", {"order_id": "A-7731"}, {"zelda": "zelda", "zelda_too": None}),
    ("get_order", {"zelda_id": "AB-4471902"}, None, "unexpected keyword argument 'zelda_id'"),
    ("find_zelda", {}, None, "Unknown tool: find_zelda"),
    ("transfer_to_zelda", {}, None, "no such agent"),
]


def runs():
    for tools in TOOLS, None:
        for call in CALLS:
            agent = Agent("I am zelda. Where is A-7731?", tools=tools)
            agent.root.attributes |= {"user.id": "zelda", "gen_ai.conversation.id": "zelda's chat"}
            agent.call(*call)
            agent.say("It has shipped, zelda.")
            yield agent


def records(agent, number):
    trace_id = number.to_bytes(16)
    for record in (span.record() for span in agent.spans):
        yield record._replace(trace_id=trace_id, data=record.data.replace(TRACE_ID, trace_id))


def test_no_content_is_in_annotations_metrics_logs_scores_answers_or_the_history(tmp_path, sink):
    traces = [list(records(agent, number)) for number, agent in enumerate(runs(), 1)]
    spans = [span for trace in traces for span in trace]
    reply = opinion(0.9, 1, category=MARKER, reasoning=MARKER)
    with scripted_judge(lambda _: reply) as judge, Recipient() as phoenix:
        backends = json.dumps({"phoenix": {"url": phoenix.url, "kind": "phoenix"}})
        flags = "--export", sink.http_url, "--settle", 0, *judge.flags
        with Serve(tmp_path, *flags, env={"PAEF_SERVE_BACKENDS": backends}) as serve:
            serve.send(join_spans(spans))
            exported = sink.wait_for_spans(len(spans))
            eventually(lambda: sum(len(message["data"]) for message in phoenix.messages) == len(traces))
            paths = "report", "runs", *(f"traces/{trace[0].trace_id.hex()}" for trace in traces)
            written = {path: serve.request("GET", f"/api/v1/{path}").data for path in paths}
            eventually(lambda: "get_order" in serve.metrics().text)
            written["metrics"] = serve.metrics().text
            assert serve.stop() == 0
    written["log"], written["scores"] = serve.output, phoenix.messages
    written["annotations"] = [
        value for span in exported for key, value in attributes_of(span).items() if key.startswith("paef.")
    ]
    written["history"] = (tmp_path / "history.sqlite").read_bytes()
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as history:
        written["records"] = [
            zstd.decompress(row) for (row,) in history.execute("SELECT record FROM records")
        ]

    assert all(
        "get_order" in str(written[place]) for place in (paths[2], "metrics", "annotations", "records")
    )
    assert [place for place, text in written.items() if MARKER in str(text)] == []
