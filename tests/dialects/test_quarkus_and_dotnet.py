"""Quarkus LangChain4j and Microsoft.Extensions.AI. Their spans are written after their source code."""

import json

import pytest

from otel_paef.testing import Agent

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
QUESTION = "Please cancel order A-1042."
DONE = '{"cancelled": true, "receipt": "RN-88213"}'
REPLY = "I have cancelled it. Your receipt is RN-88213."
TIMEOUT = [("exception", {"exception.type": "TimeoutException", "exception.message": "timed out"})]


def tool_call(order="A-1042", result=DONE, call_id="c1"):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "cancel_order",
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps({"id": order}),
        "gen_ai.tool.call.result": result,
    }


class Quarkus:
    def __init__(self):
        self.agent = Agent()
        self.agent.root.attributes, self.agent.root.name = {}, "langchain4j.aiservices.Shop.chat"

    def span(self, attributes, **fields):
        return self.agent.span(attributes, scope="io.quarkus.opentelemetry", **fields)

    def chat(self, *history, finish="STOP", reply=None, **fields):
        content = {"gen_ai.prompt": "\n".join(("You help.", QUESTION, *history)), "gen_ai.completion": reply}
        return self.span(CHAT | content | {"gen_ai.response.finish_reasons": finish}, **fields)


@pytest.mark.parametrize(("order", "verdict"), [("A-1042", "ok"), ("A-7731", "failed")])
def test_quarkus_has_a_requests_arguments_only_on_the_tools_span(order, verdict):
    run = Quarkus()
    model = run.chat(finish="TOOL_EXECUTION")
    run.span(tool_call(order))
    run.chat("null", DONE, reply=REPLY)
    evaluation = run.agent.evaluate().evaluation
    assert (evaluation.verdict, evaluation.root_cause == model.id) == (verdict, verdict == "failed")


@pytest.mark.parametrize(("second", "state"), [(DONE, "success"), ("Error: order is locked", "failed")])
def test_quarkus_has_results_in_its_prompts_lines(second, state):
    run = Quarkus()
    run.chat(finish="TOOL_EXECUTION")
    tools = [run.span(tool_call(result=None, call_id=call_id)) for call_id in ("c1", "c2")]
    run.chat("null", DONE, second, reply=REPLY)
    marks = run.agent.evaluate()
    assert [marks[tool]["tool.state"] for tool in tools] == ["success", state]


@pytest.mark.parametrize(("finish", "verdict"), [(None, "failed"), ("STOP", "ok")])
def test_an_exception_fails_a_quarkus_call_that_gave_no_response(finish, verdict):
    run = Quarkus()
    run.chat(finish=finish, reply=finish and "Which order?", events=TIMEOUT)
    assert run.agent.evaluate().verdict == verdict


def test_a_quarkus_tools_exception_ends_the_run():
    run = Quarkus()
    run.chat(finish="TOOL_EXECUTION")
    tool = run.span(tool_call(result=None), events=TIMEOUT)
    run.agent.root.events = TIMEOUT
    assert run.agent.evaluate().evaluation.root_cause == tool.id


def dotnet_loop(agent, result, reply, order="A-1042"):
    def message(role, **part):
        return {"role": role, "parts": [part]}

    output = [
        message("assistant", type="tool_call", id="c1", name="cancel_order", arguments={"id": order}),
        message("tool", type="tool_call_response", id="c1", response=result),
        message("assistant", type="text", content=reply),
    ]
    content = {
        "gen_ai.input.messages": json.dumps([message("user", type="text", content=QUESTION)]),
        "gen_ai.output.messages": json.dumps(output),
        "gen_ai.response.finish_reasons": '["stop"]',
    }
    return agent.span(CHAT | content, scope="Experimental.Microsoft.Extensions.AI")


@pytest.mark.parametrize(
    ("result", "reply", "failed"),
    [
        (DONE, REPLY, False),
        (DONE, "I have cancelled it. Your receipt is RN-10957.", True),
        ("Error: Function failed.", "I have cancelled it.", True),
        ('Error: Requested function "cancel_order" not found.', "I have cancelled it.", True),
        ("Tool call invocation rejected.", "You declined, so I did not cancel it.", False),
        ("Tool call invocation rejected.", "I have cancelled it.", True),
    ],
)
def test_a_whole_tool_loop_in_one_chat_span(result, reply, failed):
    agent = Agent()
    dotnet_loop(agent, result, reply)
    assert (agent.evaluate().verdict == "failed") is failed


@pytest.mark.parametrize(("order", "verdict"), [("A-1042", "ok"), ("A-7731", "failed")])
def test_a_result_in_the_loop_is_no_source_for_its_own_call(order, verdict):
    agent = Agent()
    dotnet_loop(agent, json.dumps({"id": order, "cancelled": True}), "I have cancelled it.", order)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("result", "verdict"), [(DONE, "ok"), ("Error: Function failed.", "failed")])
def test_the_loop_may_be_on_the_agents_span_alone(result, verdict):
    agent = Agent()
    span = dotnet_loop(agent, result, "I have cancelled it.")
    span.attributes["gen_ai.operation.name"] = "invoke_agent"
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(
    ("result", "error"), [(DONE, None), ("Error: Function failed.", "connection refused")]
)
def test_a_tools_span_inside_the_loop_answers_for_its_call(result, error):
    agent = Agent()
    chat = dotnet_loop(agent, result, "I have cancelled it.")
    tool = agent.span(tool_call(result=None), parent=chat, error=error)
    chat.end = tool.end + 10**9
    agent.root.end = chat.end
    evaluation = agent.evaluate().evaluation
    assert [step.span_id for step in evaluation.steps] == [tool.id, chat.id]
    assert (evaluation.verdict, evaluation.root_cause or None) == (
        ("failed", tool.id) if error else ("ok", None)
    )
