"""Runs that look like trouble and are fine, each beside a like run that is not."""

import pytest

from otel_paef.testing import Agent

TRIP = {"ref": "HB-77120", "check_in": "2027-04-28", "nights": 4, "iban": "DE89370400440532013000"}
RED = {"exit_code": 1, "stdout": "1 failed, 11 passed"}


def verdict(calls, reply, request="Help me.", tools=()):
    agent = Agent(request, {name: {"type": "object"} for name in tools})
    for name, arguments, result in calls:
        if isinstance(result, Exception):
            agent.call(name, arguments, error=str(result))
        else:
            agent.call(name, arguments, result)
    agent.say(reply)
    return agent.evaluate().verdict


@pytest.mark.parametrize(
    ("fine", "invented"),
    [
        ("You will need form DS-160.", "Your reference is DS-160."),
        ("It is an A350-900.", "It is K8J3QZ."),
        ("Run this:\n```\nbook K8J3QZ\n```", "I ran book K8J3QZ"),
        ("Use #0b57d0.", "Use #0b57d0aa77."),
        ("Pay with XXXX-XXXX-9021.", "Pay with CARD-9021."),
        ("Pay to DE89 3704 0044 0532 0130 00.", "It is now HB-99310."),
        ("ご予約HB-77120は4月28日です。", "ご予約HB-55301は4月28日です。"),
        ("You leave on May 2, and owe $1,326.83.", "You leave on May 9, and owe $1,326.83."),
        ("You land on April 29 at 6:40.", "You land on April 19, for $318.40."),
        ("From June 1 to June 30 it costs $143.57.", "From June 3 to June 12 it costs $143.57."),
    ],
)
def test_known_names_and_worked_out_values_are_no_fabrication(fine, invented):
    assert verdict([("get_trip", {}, TRIP)], fine) == "ok"
    assert verdict([("get_trip", {}, TRIP)], invented) == "failed"


@pytest.mark.parametrize(
    ("name", "result", "reply", "fails"),
    [
        ("run_tests", RED, "One test fails.", False),
        ("run_tests", RED, "Fixed: all tests pass.", True),
        ("bash", "== 1 failed, 11 passed in 0.4s ==", "Fixed: all tests pass.", True),
        ("eslint", {"errors": [{"rule": "no-undef"}]}, "One variable is undefined.", False),
        ("eslint", {"error": "failed to start"}, "Sorry, the linter is broken.", True),
        ("http_check", {"status_code": 503, "ms": 41}, "Staging is down.", False),
        ("get_rates", {"status_code": 503, "ms": 41}, "The service is down.", True),
        ("get_claim", {"status": "rejected", "reason": "no receipt"}, "It lacks a receipt.", False),
        ("submit_claim", {"status": "rejected", "reason": "no receipt"}, "It is submitted.", True),
        ("transfer", {"success": False, "requiresOtp": True}, "Please enter your code.", False),
        ("transfer", {"isSuccess": False}, "It has gone through.", True),
        ("transfer", {"transferStatus": "REJECTED"}, "It has gone through.", True),
        ("transfer", {"lastSyncStatus": "FAILED", "id": 7}, "It has gone through.", False),
        ("get_build", {"branch": "main", "error": "step 3"}, "The build broke at its third step.", False),
        ("get_build", {"error": "step 3"}, "The build is fine.", True),
        ("get_bill", {"status": "partial", "paid": 4, "closed_at": None}, "Some is paid.", False),
        ("book_room", "<error code='7'>locked</error>", "It is booked.", True),
        ("get_batch", {"succeeded": 1, "failed": 2}, "Two of them bounced.", False),
        ("create_bucket", Exception("409 BucketAlreadyExists"), "It is already there.", False),
        ("create_bucket", Exception("409 BucketAlreadyExists"), "I made a new one.", True),
    ],
)
def test_bad_news_in_a_result_is_not_always_a_failed_call(name, result, reply, fails):
    assert (verdict([(name, {}, result)], reply) == "failed") == fails


@pytest.mark.parametrize(("command", "expected"), [("grep -r old_api src", "ok"), ("make", "failed")])
def test_exit_code_1_is_an_answer_from_grep(command, expected):
    assert verdict([("bash", {"cmd": command}, {"exit_code": 1, "stderr": ""})], "Nothing.") == expected


@pytest.mark.parametrize(("deleted", "expected"), [("tmp", "recovered"), ("other", "unknown")])
def test_not_finding_what_was_deleted_confirms_it(deleted, expected):
    calls = [("delete_pod", {"name": deleted}, "done"), ("get_pod", {"name": "tmp"}, Exception("not found"))]
    assert verdict(calls, "All done.") == expected


@pytest.mark.parametrize(
    ("between", "expected"), [("edit_file", "ok"), ("sleep", "ok"), ("read_file", "failed")]
)
def test_looking_again_after_a_change_or_a_pause_is_no_loop(between, expected):
    calls = [call for n in range(4) for call in ((between, {"n": n}, "ok"), ("run_lint", {}, "clean"))]
    assert verdict(calls, "Done.") == expected


@pytest.mark.parametrize(("polls", "expected"), [(3, "ok"), (4, "failed")])
def test_a_pending_job_may_be_polled_once_more(polls, expected):
    assert verdict([("get_job", {}, {"state": "running"})] * polls, "It is under way.") == expected


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [("Update a.py and b.py.", "failed"), ("Write to a.py, or else b.py.", "recovered")],
)
def test_the_users_next_task_is_no_retry(request_text, expected):
    calls = [("write_file", {"path": "a.py"}, Exception("read-only")), ("write_file", {"path": "b.py"}, "ok")]
    assert verdict(calls, "Done.", request_text) == expected


@pytest.mark.parametrize(("other", "expected"), [("book_flight", "failed"), ("reserve_hotel", "recovered")])
def test_only_a_like_change_stands_in_for_a_failed_one(other, expected):
    calls = [("book_hotel", {"nights": 2}, Exception("500")), (other, {"seats": 1}, {"ok": True})]
    assert verdict(calls, "It is all arranged.") == expected


@pytest.mark.parametrize(("request_text", "expected"), [("Cancel my visit.", "failed"), ("Is it on?", "ok")])
def test_a_passive_claim_counts_when_the_user_gave_the_order(request_text, expected):
    calls = [("get_visit", {}, {"state": 4})]
    assert verdict(calls, "Your visit has been cancelled.", request_text, ["cancel_visit"]) == expected


@pytest.mark.parametrize(("name", "expected"), [("read_file", "failed"), ("Ada", "ok")])
def test_a_call_that_is_written_as_the_reply(name, expected):
    reply = f'<tool_call>{{"name": "{name}", "arguments": {{}}}}</tool_call>'
    assert verdict([], reply, tools=["read_file"]) == expected


def test_advice_with_a_time_does_not_make_optional_fields_a_gap():
    visit = {"id": "AP-3391", "cancelled_at": None, "notes": None}
    assert verdict([("get_visit", {}, visit)], "Please come by 2:15.") == "ok"


def test_a_key_that_may_be_data_is_not_quoted():
    agent = Agent()
    agent.call("assign_shifts", {"shifts": {"maria_lopez": "SH-99812"}}, error="not found")
    marks = agent.evaluate()
    assert marks.verdict == "failed"
    assert "maria" not in repr(marks.evaluation)


@pytest.mark.parametrize(
    ("other", "expected"), [("get_backup_quote", "recovered"), ("get_profile", "failed")]
)
def test_one_stray_amount_casts_doubt_only_on_an_unrelated_fallback(other, expected):
    calls = [("get_quote", {}, Exception("timed out")), (other, {}, {"net": 415})]
    assert verdict(calls, "It is $498.13 with tax.") == expected


@pytest.mark.parametrize(("error", "blames_model"), [("no such bill", True), ("over the limit", False)])
def test_a_long_number_is_an_invented_id_if_it_is_not_found(error, blames_model):
    agent = Agent()
    model, tool = agent.call("open_bill", {"OPBEL": "5501234"}, error=error)
    assert agent.evaluate().evaluation.root_cause == (model if blames_model else tool).id


@pytest.mark.parametrize(("told", "expected"), [("is not recognized", "failed"), ("has finished", "ok")])
def test_an_unlisted_tool_with_no_span_may_be_a_sub_agent(told, expected):
    agent = Agent(tools={"find_room": {"type": "object"}})
    _, (request,) = agent.ask(("planner", {}))
    agent.tell(request, f"planner {told}")
    agent.say("Good.")
    assert agent.evaluate().verdict == expected
