"""What the conventions say of a model call: how it ended, what the provider ran, and what it continues."""

import json

import pytest

from otel_paef.testing import Agent

ORDER = {"order_id": "A-1042", "status": "shipped"}
TRACKED = "It has shipped. Its tracking number is JD884412907."
SEARCH = {
    "type": "server_tool_call",
    "id": "s1",
    "name": "web_search",
    "server_tool_call": {"query": "A-1042"},
}


def after_a_lookup():
    agent = Agent("Where is order A-1042?")
    agent.call("get_order", {"order_id": "A-1042"}, ORDER)
    return agent


def reply_with(agent, *parts, text=TRACKED):
    span = agent.say(text)
    message = {"role": "assistant", "parts": [*parts, {"type": "text", "content": text}]}
    span.attributes["gen_ai.output.messages"] = json.dumps([message])
    return span


def searched(response, call_id="s1"):
    return SEARCH | {"id": call_id}, {
        "type": "server_tool_call_response",
        "id": call_id,
        "server_tool_call_response": response,
    }


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [
        ("error", "failed"),
        ("refusal", "failed"),
        ("model_context_window_exceeded", "failed"),
        ("MALFORMED_FUNCTION_CALL", "failed"),
        ("UNEXPECTED_TOOL_CALL", "failed"),
        ("PROHIBITED_CONTENT", "failed"),
        ("guardrail_intervened", "ok"),
        ("FinishReason.LENGTH", "failed"),
        ("FinishReason.STOP", "ok"),
        ("something_new", "ok"),
    ],
)
def test_finish_reasons(reason, verdict):
    agent = Agent()
    agent.say("Hello.", finish=reason)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(
    ("attributes", "role"),
    [
        ({"gen_ai.operation.name": "ask_model", "gen_ai.usage.output_tokens": 9}, "step"),
        ({"gen_ai.operation.name": "use_tool", "gen_ai.tool.name": "get_order"}, "step"),
        ({"gen_ai.operation.name": "configure"}, "detail"),
        ({"gen_ai.operation.name": "count_tokens", "gen_ai.usage.output_tokens": 0}, "detail"),
        ({"gen_ai.operation.name": "tts", "gen_ai.usage.output_tokens": 9}, "detail"),
        ({"gen_ai.operation.name": "embeddings"}, "detail"),
    ],
)
def test_an_unknown_operation_goes_by_its_attributes(attributes, role):
    agent = Agent()
    span = agent.span(attributes | {"gen_ai.request.model": "m"})
    agent.say("Hello.")
    assert agent.evaluate()[span]["span.role"] == role


@pytest.mark.parametrize(("found", "verdict"), [("JD884412907", "ok"), ("ZZ991273645", "failed")])
def test_what_a_providers_tool_found_is_a_source_for_the_reply_beside_it(found, verdict):
    agent = after_a_lookup()
    reply = reply_with(agent, *searched({"results": [{"text": f"Tracking number {found}"}]}))
    marks = agent.evaluate()
    assert (marks.verdict, marks[reply]["step.type"]) == (verdict, "SYNTH")


def test_a_providers_tool_whose_result_is_not_recorded_may_have_found_anything():
    agent = after_a_lookup()
    reply_with(agent, {"type": "file_search_call", "id": "fs_1", "status": "completed"})
    assert agent.evaluate().verdict == "ok"


@pytest.mark.parametrize(
    ("also", "verdict"), [((), "failed"), (searched({"results": ["Shipped."]}, "s2"), "ok")]
)
def test_a_providers_tool_that_never_worked_fails_the_run(also, verdict):
    agent = Agent("Has it shipped?")
    reply_with(agent, *searched({"error_code": "unavailable"}), *also, text="It has shipped.")
    assert agent.evaluate().verdict == verdict


def test_a_providers_tool_in_the_history_is_no_missing_step():
    agent = Agent("Has it shipped?")
    agent.history.append({"role": "assistant", "parts": [*searched({"results": ["JD884412907"]})]})
    agent.call("track", {"tracking_number": "JD884412907"}, {"status": "shipped"})
    agent.say("It has shipped.")
    assert agent.evaluate().verdict == "ok"


@pytest.mark.parametrize(("continuing", "verdict"), [(0, "ok"), (1, "failed")])
def test_only_a_history_that_began_before_the_run_hides_sources(continuing, verdict):
    agent = after_a_lookup()
    agent.say(TRACKED)
    models = [span for span in agent.spans if span.attributes["gen_ai.operation.name"] == "chat"]
    models[continuing].attributes["gen_ai.request.previous_response.id"] = "resp_1"
    assert agent.evaluate().verdict == verdict


def test_only_the_first_of_several_choices_is_the_reply():
    agent = after_a_lookup()
    reply = agent.say("It has shipped.")
    choices = [{"role": "assistant", "content": text} for text in ("It has shipped.", TRACKED)]
    reply.attributes["gen_ai.output.messages"] = json.dumps(choices)
    assert agent.evaluate().verdict == "failed"  # two messages of one choice

    reply.attributes["gen_ai.response.finish_reasons"] = ["stop", "stop"]
    assert agent.evaluate().verdict == "ok"


def test_a_request_that_is_repeated_under_its_items_id_is_no_missing_step():
    agent = after_a_lookup()
    agent.history[1]["parts"][0]["id"] = "fc_1"
    agent.say("It has shipped.")
    assert agent.evaluate().verdict == "ok"
