"""Telemetry that is damaged, doubled or missing. None of it may look like the agent's failure."""

import json
from dataclasses import replace

import pytest

from otel_paef.otlp.records import PARENT_IS_REMOTE, PARENT_REMOTENESS_KNOWN
from otel_paef.testing import Agent
from otel_paef.testing.marks import evaluate
from otel_paef.testing.spans import SECOND
from tests.support.spans import ids

ROOM = {"room_id": "R-204", "wing": "Aspen"}


@pytest.fixture
def run():
    agent = Agent()
    model, tool = agent.call("get_room", {"floor": 2}, ROOM)
    return agent, model, tool, agent.say("R-204 is in Aspen.")


def test_orphans_of_a_filtered_span_are_linked_at_lower_confidence(run):
    agent, model, tool, answer = run
    tool.parent = "e" * 16

    marks = agent.evaluate()
    assert (marks.sources(tool), marks.sources(answer)) == (ids(model), ids(tool))
    assert 0.5 <= marks[tool]["step.confidence"] < marks[model]["step.confidence"]
    assert marks.spans[2].parent_span_id.hex() == "e" * 16
    assert marks.verdict == "ok"


def test_copies_of_a_span_are_one_step_and_no_loop(run):
    agent, model, tool, _ = run
    copies = [replace(span, end=span.end + late) for span in (model, tool) for late in (1, 2)]

    marks = evaluate([*agent.spans, *copies])
    assert len(marks.evaluation.steps) == 3
    assert sum(b"paef.step.type" in record.data for record in marks.result.spans) == 3
    assert (len(marks.spans), marks.verdict) == (8, "ok")


def test_each_half_of_a_split_trace_is_incomplete_and_blames_nothing():
    agent = Agent()
    agent.call("get_room", {}, ROOM)
    agent.call("book_room", {"room_id": "R-204"}, error="503")
    agent.say("It is booked.")
    root, *steps = agent.spans

    for half in (steps[:4], [root, *steps[2:]], [root, steps[1], steps[3], steps[4]], steps[::2]):
        evaluation = evaluate(half).evaluation
        assert (evaluation.complete, evaluation.verdict, evaluation.root_cause) == (False, "unknown", None)


@pytest.mark.parametrize(
    ("raised", "settings", "verdict"),
    [
        ("langgraph.errors.GraphInterrupt", {}, "ok"),
        ("shop.NeedsApproval", {"control_flow_errors": ("NeedsApproval",)}, "ok"),
        ("shop.NeedsApproval", {}, "failed"),
    ],
)
def test_a_pause_for_approval_is_no_failure(raised, settings, verdict):
    agent = Agent()
    _, tool = agent.call("book_room", {}, error="paused", events=[("exception", {"exception.type": raised})])
    agent.root.error, agent.root.events = tool.error, tool.events

    marks = agent.evaluate(**settings)
    assert marks.verdict == verdict
    assert ("tool.state" in marks[tool]) == (verdict == "failed")
    assert marks.spans[2].status.message == "paused"


@pytest.mark.parametrize("nested", [True, False], ids=["nested", "side by side"])
def test_two_spans_of_one_model_call_are_one_step(run, nested):
    agent, model, tool, _ = run
    inner = replace(model, id="d" * 16, parent=model.id if nested else model.parent, start=model.start + 1)

    marks = evaluate([*agent.spans, inner])
    assert marks[inner] == {"span.role": "duplicate"}
    assert (marks.sources(tool), marks[tool]["step.iteration"], marks.verdict) == (ids(model), 0, "ok")


def test_client_and_server_spans_of_an_mcp_call_are_one_step(run):
    agent, _, tool, _ = run
    mcp = {"mcp.method.name": "tools/call", "gen_ai.tool.name": "get_room"}
    client = agent.span(mcp, parent=tool)
    server = agent.span(mcp | {"error.type": "tool_error"}, parent=client)

    marks = agent.evaluate()
    assert marks[client] == marks[server] == {"span.role": "duplicate"}
    assert marks[tool]["tool.state"] == "failed"


@pytest.mark.parametrize("limit", [20, 45, 70, 100, 130])
def test_attributes_cut_by_a_length_limit_are_not_malformed_output(limit):
    agent = Agent(tools={"get_room": {"type": "object", "required": ["floor", "wing"]}})
    agent.call("get_room", {"floor": 2, "wing": "Aspen"}, ROOM | {"notes": "x" * 200, "code": "BK-55120"})
    answer = agent.say(
        "The code of the room that you asked about is BK-55120 and it is on the second floor.", None
    )
    for span in agent.spans:
        span.attributes = {k: v[:limit] if isinstance(v, str) else v for k, v in span.attributes.items()}

    marks = agent.evaluate()
    assert marks.verdict == "ok"
    assert not any(step.checks for step in marks.evaluation.steps)
    assert marks[answer].get("step.confidence", 0) < 0.95


def test_a_span_past_the_attribute_limit_is_read_from_what_is_left(run):
    agent, _, tool, answer = run
    answer.dropped = 40
    answer.attributes = {
        "llm.input_messages.17.message.content": json.dumps(ROOM),
        "llm.input_messages.17.message.tool_call_id": tool.attributes["gen_ai.tool.call.id"],
        "llm.input_messages.19.message.role": "user",
        "llm.token_count.completion": 12,
    }

    marks = agent.evaluate()
    assert (marks[answer]["step.type"], marks.sources(answer), marks.verdict) == ("SYNTH", ids(tool), "ok")
    assert 0.5 <= marks[answer]["step.confidence"] < 0.95


def test_an_abandoned_stream_is_unknown_not_empty(run):
    agent, _, _, answer = run
    del answer.attributes["gen_ai.output.messages"], answer.attributes["gen_ai.response.finish_reasons"]

    marks = agent.evaluate()
    assert marks.verdicts(answer) == ["unknown"]
    assert "step.score" not in marks[answer]
    assert marks.verdict != "failed"


def test_steps_that_lost_their_context_are_typed_and_get_no_edges(run):
    _, *steps = run
    for step, step_type in zip(steps, ("TOOLSEL", "EXEC", "SYNTH"), strict=True):
        marks = evaluate([replace(step, parent="")])
        assert (marks[step]["step.type"], marks.sources(step)) == (step_type, set())
        assert marks.evaluation.broken_context


def test_a_plain_model_call_is_a_whole_run():
    evaluation = evaluate([replace(Agent().say("Hello."), parent="")]).evaluation
    assert (evaluation.broken_context, evaluation.complete, evaluation.verdict) == (False, True, "ok")


@pytest.mark.parametrize("skew", [600_000, -3 * SECOND // 2, 5 * SECOND])
def test_ids_outrank_clocks(run, skew):
    agent, model, tool, answer = run
    tool.start, tool.end = tool.start + skew, tool.end + skew

    for spans in (agent.spans, agent.spans[::-1]):
        marks = evaluate(spans)
        assert [marks.sources(step) for step in (model, tool, answer)] == [set(), ids(model), ids(tool)]
    assert marks.spans[1].start_time_unix_nano == tool.start


def test_error_type_alone_fails_a_tool_and_is_named_as_the_evidence(run):
    agent, _, tool, _ = run
    tool.attributes["error.type"] = "QuotaError"

    marks = agent.evaluate()
    assert marks[tool]["tool.state"] == "failed"
    assert "`error.type`" in marks[tool]["failure.evidence"]


def test_an_agent_under_a_remote_parent_is_a_whole_run(run):
    agent = run[0]
    agent.root.parent = "a" * 16
    assert agent.evaluate()[agent.root]["trace.complete"] is False

    agent.root.flags = PARENT_REMOTENESS_KNOWN | PARENT_IS_REMOTE
    assert agent.evaluate()[agent.root]["trace.complete"] is True
