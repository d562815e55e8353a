"""How a run ends: in its handler, at a step limit, or with side work after the answer."""

import json

import pytest

from otel_paef.testing import Agent


def report(agent, text):
    message = {"role": "assistant", "parts": [{"type": "text", "content": text}]}
    agent.root.attributes["gen_ai.output.messages"] = json.dumps([message])


@pytest.mark.parametrize(("status", "verdict"), [(500, "failed"), (200, "ok"), (404, "ok"), (499, "ok")])
def test_the_handlers_status(status, verdict):
    agent = Agent()
    agent.say("It is free.")
    handler = agent.span({"http.response.status_code": status}, start=agent.root.start - 1)
    handler.parent, agent.root.parent = "", handler.id
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(
    ("notice", "verdict"),
    [
        ("Sorry, need more steps to process this request.", "failed"),
        ("Maximum number of turns (2) reached.", "failed"),
        ("Your ticket is on its way.", "ok"),
    ],
)
def test_a_step_limit_with_a_green_status(notice, verdict):
    agent = Agent()
    agent.call("file_ticket", {}, "filed")
    report(agent, notice)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("answer", "verdict"), [("It is free.", "recovered"), ("We are busy.", "failed")])
def test_a_model_call_that_fails_after_the_reported_answer_is_side_work(answer, verdict):
    agent = Agent()
    agent.say("It is free.")
    agent.fail("429")
    report(agent, answer)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("after_the_reply", "verdict"), [(True, "recovered"), (False, "failed")])
def test_a_tool_that_code_runs_after_the_answer_is_side_work(after_the_reply, verdict):
    agent = Agent()
    agent.call("get_room", {}, "free")
    if after_the_reply:
        agent.say("It is free.")
    agent.run({"name": "save_memory", "id": None, "arguments": {}}, error="503")
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(
    ("parts", "verdict"), [([{"type": "reasoning"}], "failed"), ([{"type": "blob"}], "ok")]
)
def test_reasoning_is_no_reply_and_an_image_is_one(parts, verdict):
    agent = Agent()
    agent.say("").attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    assert agent.evaluate().verdict == verdict
