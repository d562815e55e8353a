"""Each check, with a run in which it fires and a near miss in which it does not."""

import pytest

from otel_paef.testing import Agent

ROOM = {"room_id": "R-204", "seats": 8, "rate": 42.5, "free_on": "2027-05-03"}
BOOK_SCHEMA = {
    "type": "object",
    "properties": {
        "room_id": {"type": "string"},
        "hours": {"type": "integer"},
        "layout": {"enum": ["u-12x"]},
    },
    "required": ["room_id", "hours"],
}
TOOLS = {"find_room": {"type": "object"}, "book_room": BOOK_SCHEMA}
BOOKING = {"room_id": "R-204", "hours": 2}


@pytest.fixture
def agent():
    agent = Agent("Book a room for 2 hours.", TOOLS)
    agent.call("find_room", {}, ROOM)
    return agent


def failure(marks, span):
    return marks[span]["step.verdict"], marks[span]["failure.category"]


def test_an_unknown_tool_is_the_models_fault_and_its_name_is_not_repeated(agent):
    model, (request,) = agent.ask(("grab_room", BOOKING))
    agent.tell(request, "Error: no can do")
    answer = agent.say("It is booked.")

    marks = agent.evaluate()
    assert failure(marks, model) == ("root_cause", "category_error")
    assert marks[answer]["propagation.root"] == model.id
    assert "grab_room" not in repr(marks.evaluation)


def test_an_unlisted_tool_that_works_is_not_unknown(agent):
    agent.call("grab_room", BOOKING, {"booked": True})
    agent.say("It is booked.")
    assert agent.evaluate().verdict == "ok"


@pytest.mark.parametrize(
    ("arguments", "category"),
    [({"room_id": "R-204"}, "missing_required"), (BOOKING | {"hours": "two"}, "type_mismatch")],
)
def test_arguments_against_the_schema_are_the_root_of_the_tools_failure(agent, arguments, category):
    model, tool = agent.call("book_room", arguments, error="redacted")

    marks = agent.evaluate()
    assert failure(marks, model) == ("root_cause", category)
    assert marks[model]["step.type"] == "PARAMGEN"
    assert "`hours`" in marks[model]["failure.evidence"]
    assert marks[tool]["propagation.source"] == model.id


def test_arguments_that_the_tool_accepts_only_lower_confidence(agent):
    model, _ = agent.call("book_room", BOOKING | {"hours": "2"}, {"booked": True})
    answer = agent.say("It is booked.")

    marks = agent.evaluate()
    assert marks.verdict == "ok"
    assert 0.5 < marks[model]["step.confidence"] < marks[answer]["step.confidence"]


def test_a_schema_cannot_make_us_read_a_file(tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"required": ["never_given"]}')
    agent = Agent(tools={"book_room": {"$ref": schema.as_uri()}})
    model, tool = agent.call("book_room", {}, error="down")
    assert agent.evaluate().verdicts(model, tool) == ["ok", "root_cause"]


@pytest.mark.parametrize("room_id", ["R-999", "71.3305.9", "QXLOBBY", "unknown"])
def test_an_invented_id_that_the_tool_refuses_is_the_root_cause(agent, room_id):
    model, tool = agent.call("book_room", BOOKING | {"room_id": room_id}, error="not found")
    answer = agent.say("Sorry, I could not find that room.")
    assert agent.evaluate().verdicts(model, tool, answer) == ["root_cause", "propagated", "propagated"]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (BOOKING | {"room_id": "ROOM-204"}, "not found"),
        (BOOKING | {"layout": "u-12x"}, "not found"),
        (BOOKING | {"room_id": "R-999"}, "503 from the gateway"),
    ],
    ids=["respelt", "from the schema", "outage"],
)
def test_the_tool_is_to_blame_when_the_id_is_not(agent, arguments, error):
    model, tool = agent.call("book_room", arguments, error=error)
    assert agent.evaluate().verdicts(model, tool) == ["ok", "root_cause"]


@pytest.mark.parametrize(
    ("answer", "verdict"), [("It is booked.", "propagated"), ("Sorry, I could not book it.", "ok")]
)
def test_a_reply_inherits_a_failure_only_if_it_hides_it(agent, answer, verdict):
    _, tool = agent.call("book_room", BOOKING, error="timed out")
    reply = agent.say(answer)

    marks = agent.evaluate()
    assert failure(marks, tool) == ("root_cause", "timeout")
    assert marks.verdicts(reply) == [verdict]


@pytest.mark.parametrize(
    ("answer", "verdict"), [("It is free.", "failed"), ("It looks free, but this may be stale.", "recovered")]
)
def test_a_stale_result_fails_a_run_only_if_it_is_trusted(answer, verdict):
    agent = Agent()
    agent.call("find_room", {}, ROOM | {"stale": True})
    agent.say(answer)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("answer", "state"), [("It costs $61.20.", "partial"), ("It seats 8.", "success")])
def test_empty_fields_matter_when_the_reply_has_to_guess(answer, state):
    agent = Agent()
    _, tool = agent.call("find_room", {}, ROOM | {"rate": None, "free_on": None})
    agent.say(answer)

    marks = agent.evaluate()
    assert marks[tool]["tool.state"] == state
    assert marks.evaluation.root_cause == (tool.id if state == "partial" else None)


def test_saying_that_what_the_user_named_does_not_exist_is_no_failure():
    agent = Agent("Is R-999 free?")
    agent.call("find_room", {"room_id": "R-999"}, error="room not found")
    agent.say("I could not find that room.")
    assert agent.evaluate().verdict == "recovered"


@pytest.mark.parametrize("answer", ["It costs $99.10 and is free on June 9.", "Your code is BK-55120."])
def test_facts_from_nowhere_are_a_fabrication(agent, answer):
    reply = agent.say(answer)
    assert failure(agent.evaluate(), reply) == ("root_cause", "fabrication")


@pytest.mark.parametrize(
    "answer",
    [
        "Two hours cost $85.00, on 3 May 2027.",
        "Room 204 is free on 5/3/2027 at $42.50.",
        "With tax it is $51.13.",
    ],
)
def test_derived_respelt_or_single_stray_values_fail_nothing(agent, answer):
    agent.say(answer)
    assert agent.evaluate().verdict == "ok"


@pytest.mark.parametrize(("last", "verdict"), [("queued", "failed"), ("done", "ok")])
def test_the_same_call_and_result_is_a_loop_unless_news_comes(last, verdict):
    agent = Agent()
    for status in ("queued", "queued", "queued", last):
        agent.call("get_job", {}, {"status": status})
    agent.say("That is all I have.")
    assert agent.evaluate().verdict == verdict


def test_the_same_lookup_in_each_turn_is_no_loop():
    agent = Agent()
    for _ in range(3):
        agent.call("get_job", {}, {"status": "queued"})
        agent.say("Still queued.")
        agent.user("And now?")
    assert agent.evaluate().verdict == "ok"


@pytest.mark.parametrize(
    ("text", "finish", "verdict"),
    [
        ("It is free.", "length", "root_cause"),
        ("The room that you asked for is free on", None, "root_cause"),
        ("The room that you asked for is free on", "stop", "ok"),
        ("The room that you asked for is free", None, "ok"),
    ],
)
def test_a_cut_off_answer(agent, text, finish, verdict):
    reply = agent.say(text, finish)
    assert agent.evaluate().verdicts(reply) == [verdict]


def test_a_failed_model_call_is_the_root_cause_unless_a_retry_answers(agent):
    failed = agent.fail("429")
    assert failure(agent.evaluate(), failed) == ("root_cause", "error_response")
    agent.say("It is free.")
    assert agent.evaluate().verdicts(failed) == ["recovered"]


def test_an_error_on_the_agents_span_falls_on_its_last_step_and_so_does_the_handlers(agent):
    last, _ = agent.ask(("find_room", {}))
    agent.root.error = "MaxTurnsExceeded: max turns (2) exceeded"
    assert failure(agent.evaluate(), last) == ("root_cause", "loop_exit")

    agent.root.attributes = {"http.route": "/chat"}
    assert agent.evaluate().verdicts(last) == ["root_cause"]


@pytest.mark.parametrize(
    ("plan", "answer", "verdict", "fires"),
    [
        ("1. Call find_room.", "I asked find_room: it is the blue one.", "failed", True),
        ("1. Llamar a find_room.", "Según find_room, es la azul.", "failed", True),
        ("1. Call find_room.", "It is the blue one.", "ok", True),
        ("1. Search the register.", "It is the blue one.", "ok", False),
        ("1. Explain get_color.", "get_color returns blue.", "ok", False),
    ],
)
def test_a_skipped_lookup_fails_only_if_the_work_names_its_tool(plan, answer, verdict, fires):
    agent = Agent(tools=TOOLS)
    agent.say(plan)
    reply = agent.say(answer)
    marks = agent.evaluate()
    assert (marks.verdict, "skipped_plan" in marks.checks(reply)) == (verdict, fires)


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [("Your booking is BK-00417.", "failed"), ("What is your booking's id? It looks like BK-00417.", "ok")],
)
def test_an_id_that_is_given_as_an_example_is_not_a_claim(agent, answer, verdict):
    agent.say(answer)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("booked", "verdict"), [(False, "failed"), (True, "ok")])
def test_a_claimed_change_needs_a_call(agent, booked, verdict):
    if booked:
        agent.call("book_room", BOOKING, {"ok": True})
    agent.say("I have booked it for you.")
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(
    ("report", "answer", "verdict"),
    [
        ("I was unable to open the archive.", "It was founded by monks.", "failed"),
        ("I was unable to open the archive.", "Sorry, I have no answer yet.", "recovered"),
        ("I could not open the archive. A guide gives 1132.", "It was founded in 1132.", "recovered"),
        ("I could not find any complaints.", "It has a clean record.", "ok"),
    ],
)
def test_a_sub_agents_failure_must_not_be_papered_over(report, answer, verdict):
    def work(expert):
        expert.say(report)
        return report

    agent = Agent()
    agent.delegate("Look into the abbey.", work)
    agent.say(answer)
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("last_tool", "verdict"), [("search", "failed"), ("hand_to_person", "ok")])
def test_a_long_run_must_not_just_stop(last_tool, verdict):
    agent = Agent()
    for page in range(16):
        agent.call("search", {"page": page}, f"page {page}")
    agent.call(last_tool, {"page": 99}, "done")
    assert agent.evaluate().verdict == verdict


def test_a_check_can_be_disabled(agent):
    agent.say("It is free.", "length")
    assert agent.evaluate(disabled_checks=("cut_off",)).verdict == "ok"
    with pytest.raises(ValueError, match="no check 'gaveup'"):
        agent.evaluate(disabled_checks=("gaveup",))
