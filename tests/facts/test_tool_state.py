import pytest

from otel_paef.common.hashing import keyed_hash
from otel_paef.facts.tool_contract import ToolContract
from otel_paef.model.results import ToolKey
from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY


def state_of(result, tool="get_room", **options):
    agent = Agent("Is room R-204 free?")
    _, span = agent.call(tool, {"room": "R-204"}, result)
    agent.say("Sorry, I cannot tell.")
    return agent.evaluate(**options)[span]["tool.state"]


@pytest.mark.parametrize(
    "result",
    [
        {"error": {"code": "locked"}},
        {"ok": False},
        {"status": "error", "message": "no"},
        {"status": 503, "title": "Down"},
        {"result": {"errorMessage": "locked"}},
        {"stdout": "", "exit_code": 2},
        {"content": [{"type": "text", "text": "no"}], "isError": True},
        '"{\\"error\\": \\"encoded twice\\"}"',
        "{'error': 'a Python repr', 'retry': None}",
        "Error: no such room",
        "ConnectionError: refused",
        "exit code 1\nmake: no rule",
        'Traceback (most recent call last):\n  File "a.py"\nKeyError: 1',
        "503 Service Unavailable",
        "<html><head><title>403 Forbidden</title></head>",
    ],
)
def test_an_error_body_fails_a_tool_whose_status_is_unset(result):
    assert state_of(result) == "failed"


@pytest.mark.parametrize(
    "result",
    [
        {"error": None, "seats": 4},
        {"ok": True, "errors": [], "rooms": []},
        {"note": "An error in the plan was corrected"},
        {"job": "J-1", "owner": "ana", "host": "h4", "status": "failed", "error": "out of memory"},
        {"room": "R-204", "status": "rejected"},
        {"service": "mail", "status": "degraded"},
        {"seats": 4, "floor": 2, "screen": None, "phone": None},
        {"seats": 4, "stale": False, "source": "cache"},
        [{"severity": "error", "text": "Pump failed"}],
        "Error rates fell by half this week",
        "Error handling in Go: a guide",
        "<html><head><title>Error 403 and how to fix it</title></head>",
        "ERROR: disk full\nINFO: cleaned up",
        "exit code 0\n0 errors",
        "",
    ],
)
def test_a_result_that_only_mentions_trouble_succeeds(result):
    assert state_of(result) == "success"


def test_a_refusal_fails_a_change_but_is_news_from_a_lookup():
    refusal = {"room": "R-204", "status": "rejected"}
    assert (state_of(refusal, "book_room"), state_of(refusal, "get_room")) == ("failed", "success")


@pytest.mark.parametrize(
    "result",
    [
        {"seats": 4, "stale": True},
        {"seats": 4, "meta": {"usedFallback": True}},
        {"seats": 4, "source": "fallback"},
        {"seats": 4, "warnings": ["may be out of date"]},
        {"room": "R-204", "seats": None, "floor": None},
        "Partial results: 1 of 4 sites answered",
    ],
)
def test_a_stale_or_hollow_result_is_partial(result):
    assert state_of(result) == "partial"


def test_a_declared_field_must_be_filled():
    tools = {"get_room": ToolContract(("seats",))}
    assert state_of({"floor": 2}, tools=tools) == "partial"
    assert state_of({"seats": 4}, tools=tools) == "success"


def test_a_field_that_the_tool_always_filled_must_be_filled_but_an_optional_one_need_not():
    profiles = {ToolKey("unknown_service", "desk", "get_room"): frozenset({keyed_hash(KEY, "seats")})}
    assert state_of({"seats": None, "floor": 2}, profiles=profiles) == "partial"
    assert state_of({"seats": 4, "floor": None}, profiles=profiles) == "success"


def test_a_hint_outranks_the_span_status():
    agent = Agent()
    _, tool = agent.call("get_room", {}, error="noisy client")
    tool.attributes["paef.hint.tool_state"] = "success"
    agent.say("It is free.")

    marks = agent.evaluate()
    assert (marks[tool]["tool.state"], marks[tool]["hint.tool_state"]) == ("success", "success")
    assert marks.verdict == "ok"
