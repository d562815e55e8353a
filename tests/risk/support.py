"""Labelled examples, and the runs of an agent that goes wrong when it refunds without looking first."""

import json
import random

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.model.results import Features
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.wire import join_spans
from otel_paef.risk.examples import Example
from otel_paef.risk.model import AgentKey
from otel_paef.testing import Agent

DESK = AgentKey("shop", "desk")


def features(**values):
    return Features(tuple(f"tool:{name}" for name in values), tuple(map(float, values.values())))


def examples(count, agent=DESK, agreement=0.9, seed=0, **fields):
    """`refund` is called in failed runs, and not in good ones, that often. The other tools are noise."""
    draws = random.Random(seed)
    found = []
    for number in range(count):
        failed = number % 3 == 0
        tools = {f"noise{n}": 1 for n in range(6) if draws.random() < 0.5}
        tools |= {"refund": 1} if failed == (draws.random() < agreement) else {}
        found.append(Example(agent, f"{agent}{seed} {number}", features(**tools), failed)._replace(**fields))
    return found


def is_careless(number):
    return number % 3 == 0


def trace_id(number):
    return f"{number + 1:032x}"


def traces(numbers):
    """An OTLP request. No rule finds fault with any of its runs."""
    records = []
    for number in numbers:
        agent = Agent(f"Order A-{1000 + number} came broken.")
        order = {"order": f"A-{1000 + number}"}
        agent.call("guess_price" if is_careless(number) else "get_order", order, {"total": 20})
        agent.call("refund", order, {"refunded": 20})
        agent.say("I have refunded 20.")
        for record in (span.record() for span in agent.spans):
            span = trace_pb2.Span.FromString(record.data)
            span.trace_id = bytes.fromhex(trace_id(number))
            place = record.span_id, record.parent_id, record.flags, record.origin
            records.append(SpanRecord(span.trace_id, *place, span.SerializeToString()))
    return join_spans(records)


def write_labelled(folder, numbers):
    """Returns the arguments for `learn`, but for --output."""
    (folder / "taught.pb").write_bytes(traces(numbers))
    labels = ({"trace_id": trace_id(number), "failed": is_careless(number)} for number in numbers)
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    return [folder / "taught.pb", "--labels", folder / "labels.jsonl"]
