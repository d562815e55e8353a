"""A trace of which some spans are not at hand."""

import pytest

from otel_paef.model.results import ToolKey
from otel_paef.testing import Agent
from otel_paef.testing.marks import evaluate


@pytest.fixture
def interrupted():
    """An agent whose booking has just failed, and that call's span."""
    agent = Agent("Book the secret room R-204.")
    return agent, agent.call("book_room", {"room": "R-204"}, error="503")[1]


def test_a_run_without_its_root_is_unfinished_and_a_retry_might_still_mend_it(interrupted):
    agent, failed = interrupted
    marks = evaluate(agent.spans[1:])
    assert (marks.verdicts(failed), marks.verdict) == (["unknown"], "unknown")
    assert (marks.evaluation.complete, marks.evaluation.unfinished) == (False, True)
    assert not agent.evaluate().evaluation.unfinished


def test_a_fragment_that_lacks_the_failing_tools_span_blames_no_model_call(interrupted):
    agent, failed = interrupted
    agent.history[-1]["parts"][0]["response"] = '{"error": "503"}'
    agent.call("get_room", {}, {"seats": 8})
    agent.say("It is booked.")
    rest = [span for span in agent.spans if span is not failed]

    for marks in evaluate(rest), evaluate(rest[1:]):
        assert (marks.verdict, marks.evaluation.complete) == ("unknown", False)


@pytest.mark.parametrize(
    ("has_agent_span", "seen", "verdict"),
    [(True, "get_room", "unknown"), (False, "book_room", "unknown"), (False, "get_room", "failed")],
)
def test_a_model_call_stands_in_for_a_failing_tool_only_where_no_tool_is_recorded(
    interrupted, has_agent_span, seen, verdict
):
    agent, failed = interrupted
    agent.history[-1]["parts"][0]["response"] = '{"error": "HTTP 500"}'
    agent.say("It is booked.")
    if not has_agent_span:
        agent.root.attributes.clear()
    rest = [span for span in agent.spans if span is not failed]
    profiles = {ToolKey("unknown_service", "", seen): frozenset("a")}
    assert evaluate(rest, profiles=profiles).verdict == verdict
