"""Runs whose fault shows only in steps that looked sound when they ended, cut at every place."""

import pytest

from benchmarks.long_runs import as_they_ended, marks_of, when_cut
from otel_paef.core.run_state import Silence
from otel_paef.otlp.trace_store import StoredTrace
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID

MAIL = {"to": "ann@example.com", "body": "Your parcel leaves our depot on Monday."}


def claims_that_tests_pass(is_good):
    agent = Agent("Fix the bug in cart.py.")
    agent.call("bash", {"command": "cat cart.py"}, "def total(): pass")
    agent.call("edit_file", {"path": "cart.py"}, "edited")
    if is_good:
        agent.call("bash", {"command": "pytest"}, "3 passed in 0.1s")
    agent.call("read_file", {"path": "cart.py"}, "def total(): return 0")
    agent.say("I fixed it, and all tests pass.")
    return agent


def claims_a_change(is_good):
    agent = Agent("Cancel my order.", tools={"get_order": {}, "get_policy": {}, "cancel_order": {}})
    agent.call("get_order", {}, {"status": "open"})
    if is_good:
        agent.call("cancel_order", {}, {"ok": True})
    agent.call("get_policy", {}, {"fee": 0})
    agent.say("I have cancelled your order.")
    return agent


def cites(is_good):
    agent = Agent("How long is the warranty?")
    agent.call("search_docs", {"query": "warranty"}, [{"id": "KB-101", "text": "Two years."}])
    agent.call("search_docs", {"query": "returns"}, [{"id": "KB-102", "text": "Ten days."}])
    agent.say(f"It is two years [{'KB-101' if is_good else 'KB-204'}].")
    return agent


def hands_off(is_good):
    agent = Agent()
    for target in ("billing", "support") * (1 if is_good else 3):
        agent.call(f"transfer_to_{target}", {}, {"assistant": target})
    if is_good:
        agent.say("How can I help?")
    return agent


def sends_after_compaction(is_good):
    agent = Agent(f"Tell {MAIL['to']} about her parcel.")
    agent.call("send_email", MAIL, {"message_id": "msg-48151"})
    agent.call("get_parcel", {}, {"status": "packed"})
    del agent.history[1:]
    agent.call("get_depot", {}, {"open": True})
    if not is_good:
        agent.call("send_email", MAIL, {"message_id": "msg-62342"})
    agent.say("She has been told.")
    return agent


def fails_inside_a_tool(is_good):
    agent = Agent()
    agent.call("get_room", {}, {"seats": 8})
    _, tool = agent.call("book_room", {}, "")
    agent.span({"db.system.name": "postgresql"}, tool, error=None if is_good else "connection refused")
    agent.say("It is booked.")
    return agent


def is_excused_by_a_later_turn(is_good):
    agent = Agent()
    agent.call("book_room", {}, error="503")
    agent.say("It is booked.")
    if is_good:
        agent.user("I see no booking. Try again.")
        agent.call("book_room", {}, {"ok": True})
        agent.say("Now it is booked.")
    return agent


RUNS = [claims_that_tests_pass, claims_a_change, cites, hands_off, sends_after_compaction]
RUNS += [fails_inside_a_tool, is_excused_by_a_later_turn]


def cut_every_way(agent, silence, holds=True):
    """The marks of the whole run, and those for each way of cutting it."""
    trace = as_they_ended(StoredTrace(TRACE_ID, [span.record() for span in agent.spans], [], []))
    places = range(1, len(trace.spans))
    ways = [(), places, *([place] for place in places)]
    whole, *cut = (marks_of(when_cut(trace, cuts, silence, holds)) for cuts in ways)
    return whole, set(cut)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("silence", [Silence.NONE, Silence.QUIET])
def test_a_cut_changes_no_mark(run, silence):
    for is_good in (False, True):
        whole, cut = cut_every_way(run(is_good), silence)
        assert (whole.verdict == "failed", cut) == (not is_good, {whole})


@pytest.mark.parametrize("run", RUNS)
def test_a_run_that_cannot_be_kept_is_unknown_and_blames_nothing(run):
    for is_good in (False, True):
        assert cut_every_way(run(is_good), Silence.NONE, holds=False)[1] == {("unknown", frozenset())}
