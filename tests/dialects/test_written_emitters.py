"""Emitters that have no recording. Their spans are written after their source code."""

import json

import pytest

from otel_paef.testing import Agent

QUESTION = "Where is order A-1042?"
ARGUMENTS = {"order_id": "A-1042"}
ANSWER = "Order A-1042 has shipped."
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}


def spring_ai(agent, result):
    agent.root.attributes = {"gen_ai.operation.name": "framework", "spring.ai.kind": "chat_client"}
    agent.span(CHAT | {"gen_ai.response.finish_reasons": '["TOOL_CALLS"]'})
    agent.span(
        {
            "gen_ai.operation.name": "framework",
            "spring.ai.kind": "tool_call",
            "spring.ai.tool.definition.name": "get_order",
            "spring.ai.tool.call.arguments": json.dumps(ARGUMENTS),
            "spring.ai.tool.call.result": json.dumps(result),
        }
    )
    agent.span(CHAT | {"gen_ai.response.finish_reasons": '["STOP"]'})


def any_agent(agent, result):
    call = CHAT | {"gen_ai.operation.name": "call_llm"}
    prompt = json.dumps([{"role": "user", "content": QUESTION}])
    request = json.dumps([{"tool.name": "get_order", "tool.args": ARGUMENTS}])
    agent.span(call | {"gen_ai.input.messages": prompt, "gen_ai.output": request})
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_order"}
    agent.span(tool | {"gen_ai.tool.args": json.dumps(ARGUMENTS), "gen_ai.output": json.dumps(result)})
    agent.span(call | {"gen_ai.output": ANSWER})


def genkit(agent, result):
    def action(subtype, name, given, returned):
        content = {"genkit:input": json.dumps(given), "genkit:output": json.dumps(returned)}
        agent.span({"genkit:metadata:subtype": subtype, "genkit:name": name} | content)

    def message(role, **part):
        return {"role": role, "content": [part]}

    request = message("model", toolRequest={"name": "get_order", "ref": "0", "input": ARGUMENTS})
    response = message("tool", toolResponse={"name": "get_order", "ref": "0", "output": result})
    history = [message("user", text=QUESTION), request, response]
    action("model", "m", {"messages": history[:1]}, {"message": request, "finishReason": "stop"})
    action("tool", "get_order", ARGUMENTS, result)
    action("model", "m", {"messages": history}, {"message": message("model", text=ANSWER)})


def pipecat(agent, result):
    call = {"id": "c1", "function": {"name": "get_order", "arguments": json.dumps(ARGUMENTS)}}
    history = [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": json.dumps(result)},
    ]
    agent.span(CHAT | {"input": json.dumps(history[:1]), "output": "One moment."}, scope="pipecat")
    agent.span(CHAT | {"input": json.dumps(history), "output": ANSWER}, scope="pipecat")


@pytest.mark.parametrize("emitter", [spring_ai, any_agent, genkit, pipecat])
@pytest.mark.parametrize(
    ("result", "verdict"), [({"status": "shipped"}, "ok"), ({"error": "503 Service Unavailable"}, "failed")]
)
def test_a_tools_result_decides_the_run(emitter, result, verdict):
    agent = Agent()
    emitter(agent, result)
    evaluation = agent.evaluate().evaluation
    assert evaluation.verdict == verdict
    assert [evaluation.steps[0].type, evaluation.steps[-1].type] == ["TOOLSEL", "SYNTH"]


def test_semantic_kernels_one_finish_reason():
    agent = Agent()
    call = {
        "gen_ai.operation.name": "text_completions",
        "gen_ai.response.finish_reason": "FinishReason.LENGTH",
    }
    agent.span(call)
    assert agent.evaluate().verdict == "failed"


@pytest.mark.parametrize(("error", "failed"), [(None, False), ("APIStatusError", True)])
def test_a_reply_that_livekit_cancels_has_not_failed(error, failed):
    agent = Agent()
    agent.say("Your order", finish="error", scope="livekit-agents", error=error)
    assert (agent.evaluate().verdict == "failed") is failed


@pytest.mark.parametrize(("delta", "invented"), [(True, False), (None, True)])
def test_livekits_delta_hides_what_was_said_before(delta, invented):
    agent = Agent("Has it shipped?")
    model, _ = agent.call("get_order", ARGUMENTS, {"error": "order not found"})
    model.scope, model.attributes["lk.input.delta"] = "livekit-agents", delta
    agent.say("I could not find that order.")
    assert ("invented_argument" in agent.evaluate().checks(model)) is invented


@pytest.mark.parametrize("kind", ["prompt", "parser"])
def test_langsmiths_kind_outranks_its_operation(kind):
    agent = Agent()
    template = agent.span(CHAT | {"langsmith.span.kind": kind}, scope="langsmith")
    agent.say("Hello.")
    assert agent.evaluate()[template]["span.role"] == "detail"


@pytest.mark.parametrize(("raised", "state"), [("GraphInterrupt(())", None), ("OSError('down')", "failed")])
def test_langsmith_may_show_an_error_only_in_the_message_of_an_event(raised, state):
    agent = Agent()
    fields = {
        "exception.type": "Exception",
        "exception.message": f"{raised}\n\nTraceback (most recent call last):",
    }
    tool = agent.span({"langsmith.span.kind": "tool"}, scope="langsmith", events=[("exception", fields)])
    assert agent.evaluate()[tool].get("tool.state") == state


def test_a_count_of_tokens_is_no_model_call():
    agent = Agent()
    agent.say("Hello.")
    count = agent.span({"gen_ai.request.model": "claude"}, name="anthropic.messages.count_tokens")
    assert agent.evaluate()[count]["span.role"] == "detail"


@pytest.mark.parametrize(("raised", "failed"), [("ToolInterruptError", False), ("TypeError", True)])
def test_genkits_interrupt_is_a_pause(raised, failed):
    agent = Agent()
    tool = {"genkit:metadata:subtype": "tool", "genkit:name": "ask", "genkit:state": "error"}
    agent.ask(("ask", {}))
    agent.span(tool, error="", events=[("exception", {"exception.type": raised})])
    assert (agent.evaluate().verdict == "failed") is failed


@pytest.mark.parametrize(
    ("key", "value", "verdict"),
    [
        ("gen_ai.request.previous_response_id", "resp_1", "ok"),
        ("gen_ai.conversation.id", "conv_" + "0a" * 24, "ok"),
        ("gen_ai.request.previous_response_id", "", "failed"),
    ],
)
def test_the_provider_may_hold_an_ids_source(key, value, verdict):
    agent = Agent("Cancel that one.")
    model, _ = agent.call("cancel_order", ARGUMENTS, {"cancelled": True})
    model.attributes[key] = value
    agent.say("I have cancelled it.")
    assert ("invented_argument" in agent.evaluate().checks(model)) is (verdict == "failed")


@pytest.mark.parametrize("key", ["llm.prompts", "llm.prompts.0.prompt.text"])
@pytest.mark.parametrize(("order", "verdict"), [("A-1042", "ok"), ("A-7731", "failed")])
def test_openinferences_completions_and_function_calls(key, order, verdict):
    agent = Agent()
    model = {"openinference.span.kind": "LLM", key: [QUESTION] if key == "llm.prompts" else QUESTION}
    request = {
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.function_call_name": "cancel_order",
        "llm.output_messages.0.message.function_call_arguments_json": json.dumps({"id": order}),
    }
    agent.span(model | request)
    agent.span({"openinference.span.kind": "TOOL", "tool.name": "cancel_order", "output.value": "cancelled"})
    agent.span(model | {"llm.choices.0.completion.text": "I have cancelled it."})
    assert agent.evaluate().verdict == verdict


def test_koogs_requests_are_json_in_a_messages_content():
    agent = Agent()
    flat = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": QUESTION}
    for index in range(2):
        call = {"function": {"name": "get_order", "arguments": json.dumps(ARGUMENTS)}, "id": f"c{index}"}
        reply = {"role": "assistant", "finish_reason": "tool_calls", "content": json.dumps([call])}
        flat |= {f"gen_ai.completion.{index}.{key}": value for key, value in reply.items()}
    model = agent.span(CHAT | flat)
    tool = agent.span(
        {"gen_ai.tool.name": "get_order", "gen_ai.tool.call.id": "c1", "output.value": "Error: 503"}
    )
    marks = agent.evaluate()
    assert (marks.sources(tool), marks[tool]["tool.state"]) == ({model.id}, "failed")
