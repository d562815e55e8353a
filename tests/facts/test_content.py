"""A name or a title that holds a value from the run is content."""

import pytest

from otel_paef.facts.content import RunValues
from otel_paef.model.step import Kind, Message, Step
from otel_paef.testing import Agent

REQUEST = "Hi, this is Jane Okafor from Graz. Refund the 1,249.50 for my order, please. 我是张伟"
RECORD = '{"order_id": "AB-7712345", "user_id": "user_7", "ref": "Q7XK2P", "name": "张伟", "login": "jdoe"}'
CONTENT = RunValues(
    [
        Step(Kind.MODEL, prompt=[Message("system", "Refund within 30 days."), Message("user", REQUEST)]),
        Step(Kind.TOOL, arguments={"email": "mira.voss@example.com", "seat": 412}, output=RECORD),
    ]
)


@pytest.mark.parametrize(
    "text",
    [
        'get_order(email="jane@example.com")',
        "lookup_AB-7712345",
        "lookupAB7712345",
        "track_99887766",
        "checkinQ7XK2P",
        "checkin_q7xk2p",
        "refundJane",
        "refund_okafor",
        "notifyokafor",
        "weather.graz",
        "mail_mira_voss",
        "reset_jdoe",
        "seat412",
        "refund_1249.5",
        "查询张伟",
        "Refunds $1,249.50 without asking",
        "Calls Jane by the wrong name",
    ],
)
def test_holds_a_value(text):
    assert CONTENT.holds_value(text)


@pytest.mark.parametrize(
    "text",
    [
        "get_order",
        "refundOrder",
        "get_user_details",
        "s3_upload_v2",
        "sha256",
        "查询订单",
        "Refunds orders that are older than 30 days",
    ],
)
def test_holds_none(text):
    assert not CONTENT.holds_value(text)


@pytest.mark.parametrize("name", ['get_order(email="jane@example.com")', "lookup_AB-7712345", "lookup_jane"])
@pytest.mark.parametrize("error", [None, "timed out"])
def test_such_a_tools_name_is_not_kept(name, error):
    agent = Agent("I am Jane, jane@example.com. Where is AB-7712345?")
    agent.call(name, {}, "shipped", error)
    agent.say("It is on its way.")

    kept = repr(agent.evaluate().evaluation).lower()

    assert "jane" not in kept
    assert "7712345" not in kept


def test_nor_is_such_an_arguments_name():
    agent = Agent("I am Jane Okafor. Cancel OR-1182.")
    agent.call("cancel_order", {"jane_okafor": "OR-9051"}, error="not found")

    kept = repr(agent.evaluate().evaluation)

    assert "invents an argument for `cancel_order`" in kept
    assert "okafor" not in kept


def test_an_offered_name_is_the_applications_whatever_it_holds():
    agent = Agent("Ask Wikipedia.", {"search_wikipedia": {"type": "object"}})
    agent.call("search_wikipedia", {}, "nothing")
    assert agent.evaluate().evaluation.steps[1].name == "search_wikipedia"
