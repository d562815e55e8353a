"""A trace that leaves in several parts, joined by the carry."""

from pathlib import Path

import orjson
import pytest

from otel_paef.assembly import carry
from otel_paef.model.results import ToolKey
from otel_paef.otlp.records import PARENT_IS_REMOTE, PARENT_REMOTENESS_KNOWN
from otel_paef.testing import Agent
from otel_paef.testing.marks import evaluate
from tests.support.spans import ids


@pytest.fixture
def interrupted():
    """An agent whose booking has just failed, and the part that left at that moment."""
    agent = Agent("Book the secret room R-204.")
    _, failed = agent.call("book_room", {"room": "R-204"}, error="503")
    return agent, failed, evaluate(agent.spans[1:], more_expected=True)


def test_a_failure_that_a_retry_might_mend_is_unknown(interrupted):
    _, failed, first = interrupted
    assert first.verdicts(failed) == ["unknown"]
    assert (first.evaluation.complete, first.verdict) == (False, "unknown")


def test_a_retry_in_a_later_part_mends_it(interrupted):
    agent, failed, first = interrupted
    retry, tool = agent.call("book_room", {"room": "R-204"}, {"ok": True})
    answer = agent.say("It is booked.")

    second = evaluate([agent.root, retry, tool, answer], carry=first.carry)
    assert (second.verdict, second.evaluation.complete) == ("recovered", True)
    assert second.sources(retry) == ids(failed)
    assert second[retry]["step.iteration"] == 1


def test_a_later_part_and_then_the_late_root_name_the_earlier_root_cause(interrupted):
    agent, failed, first = interrupted
    answer = agent.say("It is booked.")

    second = evaluate([answer], carry=first.carry, more_expected=True)
    assert second[answer]["propagation.root"] == failed.id

    agent.root.attributes["gen_ai.output.messages"] = answer.attributes["gen_ai.output.messages"]
    top = evaluate([agent.root], carry=second.carry)[agent.root]
    assert (top["span.role"], top["trace.verdict"], top["trace.root_cause"]) == (
        "container",
        "failed",
        failed.id,
    )


def test_a_finished_turn_is_judged_while_the_conversation_goes_on(interrupted):
    agent, failed, _ = interrupted
    agent.say("It is booked.")

    marks = evaluate(agent.spans[1:], more_expected=True)
    assert (marks.verdicts(failed), marks.evaluation.complete) == (["root_cause"], False)


def test_a_tool_span_that_comes_after_the_root_finds_its_request():
    agent = Agent()
    model, tool = agent.call("get_room", {}, {"seats": 8})
    answer = agent.say("It seats 8.")

    first = evaluate([agent.root, model, answer])
    assert evaluate([tool], carry=first.carry).sources(tool) == ids(model)


def test_a_gateways_late_span_gets_a_role_and_no_second_verdict():
    agent = Agent()
    agent.say("Hello.")
    gateway = agent.span({"http.route": "/chat"})
    agent.root.parent, gateway.parent = gateway.id, ""
    agent.root.flags = PARENT_REMOTENESS_KNOWN | PARENT_IS_REMOTE

    late = evaluate([gateway], carry=evaluate(agent.spans[:2]).carry)
    assert (late[gateway], late.evaluation) == ({"span.role": "container"}, None)


def test_a_new_root_starts_a_new_run(interrupted):
    agent, _, _ = interrupted
    first = agent.evaluate()
    again = Agent(caller=agent)
    answer = again.say("Hello.")

    second = evaluate([again.root, answer], carry=first.carry)
    assert (first.verdict, second.verdict, second.evaluation.complete) == ("failed", "ok", True)


def test_the_carry_is_versioned_bounded_and_free_of_content(interrupted):
    agent, failed, _ = interrupted
    for page in range(carry.MAX_STEPS):
        agent.span({"paef.hint.step_type": "PLAN", "page": page})

    data = evaluate(agent.spans[1:], more_expected=True).carry
    stored = orjson.loads(data)
    assert [step["id"] for step in stored["steps"]][: -carry.MAX_STEPS] == [failed.id]
    assert not any(word in data for word in (b"secret", b"R-204", b"call_1"))
    with pytest.raises(ValueError, match="version 3"):
        carry.load_carry(orjson.dumps(stored | {"version": 3}))


def test_a_carry_of_version_1_still_names_the_earlier_root_cause(interrupted):
    """Release 0.1.0 wrote the fixture, for the same interrupted run."""
    agent, failed, _ = interrupted
    answer = agent.say("It is booked.")
    old = Path(__file__).parents[1].joinpath("fixtures/carry-1.json").read_bytes()

    marks = evaluate([agent.root, answer], carry=old)
    assert (marks.evaluation.root_cause, marks[answer]["propagation.root"]) == (failed.id, failed.id)


def test_a_refusal_stays_a_refusal_in_later_parts():
    agent = Agent()
    agent.call("book_room", {}, error="already taken")
    agent.say("Sorry, I cannot book it.")

    first = evaluate(agent.spans[1:3], more_expected=True)
    assert evaluate([agent.root, *agent.spans[3:]], carry=first.carry).verdict == "recovered"


@pytest.mark.parametrize(("error", "verdict"), [("KeyError: 'sources'", "failed"), (None, "unknown")])
def test_a_root_that_comes_after_the_answer_has_left_can_fail_the_run_and_cannot_clear_it(error, verdict):
    agent = Agent()
    answer = agent.say("Hello.")
    agent.root.error = error
    assert evaluate([agent.root], carry=evaluate([answer], more_expected=True).carry).verdict == verdict


def test_a_fragment_that_lacks_the_failing_tools_span_blames_no_model_call(interrupted):
    agent, failed, _ = interrupted
    agent.history[-1]["parts"][0]["response"] = '{"error": "503"}'
    agent.call("get_room", {}, {"seats": 8})
    agent.say("It is booked.")
    rest = [span for span in agent.spans if span is not failed]

    for marks in evaluate(rest), evaluate(rest[1:], more_expected=True):
        assert (marks.verdict, marks.evaluation.complete) == ("unknown", False)


def test_the_model_call_stands_in_for_a_failing_tool_that_has_never_had_a_span(interrupted):
    agent, failed, _ = interrupted
    agent.history[-1]["parts"][0]["response"] = '{"error": "503"}'
    agent.say("It is booked.")
    rest = [span for span in agent.spans if span is not failed]
    assert (
        evaluate(rest, profiles={ToolKey("unknown_service", "desk", "get_room"): frozenset("a")}).verdict
        == "failed"
    )
    assert (
        evaluate(rest, profiles={ToolKey("unknown_service", "desk", "book_room"): frozenset("a")}).verdict
        == "unknown"
    )


def test_a_value_is_not_invented_when_its_source_left_and_prompts_hold_only_what_is_new(interrupted):
    agent, _, first = interrupted
    del agent.history[:-1]
    retry, tool = agent.call("book_room", {"room_id": "R-204"}, {"ok": True})
    assert "invented_argument" not in evaluate([retry, tool], carry=first.carry).checks(retry)
