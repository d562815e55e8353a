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


def test_the_model_call_stands_in_for_a_failing_tool_that_has_never_had_a_span(interrupted):
    agent, failed = interrupted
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
