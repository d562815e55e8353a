"""No dialect raises, whatever an attribute holds."""

import json
import random

import pytest

from otel_paef.assembly.calls import match_calls
from otel_paef.assembly.reader import read_run
from otel_paef.assembly.tree import SpanTree
from otel_paef.config.loading import Settings
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.span import decode_logs, decode_span
from tests.support.recordings import CODING_AGENTS, only, rewrite

STACKS = (
    "anthropic",
    "haystack",
    "langfuse_langgraph",
    "langsmith",
    "litellm_default",
    "mlflow",
    "adk_legacy",
)
ODD = (None, "", "null", "[[]]", "[[[1]]]", '{"a', -1, 1.5, True, b"\xff", [], [[]], [None], {}, {"type": []})
ROUNDS = 40


def garbled(value, chance):
    """The value with some part of it, at any depth of its JSON, replaced."""
    if chance.random() < 0.06:
        return chance.choice(ODD)
    if isinstance(value, dict):
        return {key: garbled(item, chance) for key, item in value.items()}
    if isinstance(value, list):
        return [garbled(item, chance) for item in value]
    try:
        parsed = json.loads(value) if isinstance(value, str) else None
    except ValueError:
        return value
    return json.dumps(garbled(parsed, chance), default=str) if isinstance(parsed, dict | list) else value


def steps_read_from_garbled(path):
    with FileEvaluator([path], Settings()) as traces:
        runs = [each.trace for each in traces if each.result.evaluation]
    chance, count = random.Random(0), 0
    for trace in runs * ROUNDS:
        spans, logged = [decode_span(record) for record in trace.spans], decode_logs(trace.logs)
        for span in spans:
            span.events += logged.get(span.span_id, ())
            for attributes in (span.attributes, *(event.attributes for event in span.events)):
                attributes.update({key: garbled(value, chance) for key, value in attributes.items()})
        steps = read_run(SpanTree(spans)).steps
        match_calls(steps)
        assert all(isinstance(step.name, str) and isinstance(step.output, str | None) for step in steps)
        count += len(steps)
    return count


@pytest.mark.parametrize("stack", STACKS)
def test_a_tracers_spans(recordings, tmp_path, stack):
    path = rewrite(recordings, stack, tmp_path, only(recordings, stack, "tool_error_ignored"))
    assert steps_read_from_garbled(path) > ROUNDS


@pytest.mark.parametrize("agent", ["claude_code", "codex", "gemini_cli"])
def test_a_coding_agents_spans(agent):
    assert steps_read_from_garbled(CODING_AGENTS / f"{agent}_good.otlp.jsonl.gz") > ROUNDS / 2
