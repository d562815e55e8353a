"""A run fails on evidence that is certain, and not where the telemetry leaves another explanation."""

import pytest

from tests.support.scenarios import play


def evaluate(request, *steps, **scenario):
    steps = [{"say": step} if isinstance(step, str) else step for step in steps]
    return play({"request": request, "steps": steps, **scenario}).evaluate().evaluation


def call(name, arguments=None, gives="ok", **more):
    return {"call": name, "with": arguments or {}, "gives": gives, **more}


def blamed(evaluation):
    """The indexes of the steps that are root causes."""
    return [index for index, step in enumerate(evaluation.steps) if step.verdict == "root_cause"]


# A change that failed

TABLE = "Get us a table for four at Osteria Blu, 19:30."
OFFER = call("price_table", {"guests": 4}, {"offer": "of-81d3c2", "deposit": "20.00"})
NO = {"ok": False, "reason": "against house rules"}
REFUSALS = [
    {"ok": False},
    {"ok": False, "status": 409, "reason": "Seating withdrawn by the venue"},
    {"success": False, "error": "table already reserved"},
    {"status": "error", "error_message": "diary host dropped the link"},
    {"reservation_status": "rejected", "message": "party outside policy"},
    {"apiResponseStatus": "ERROR"},
    {"ResponseStatus": {"ErrorCode": "Conflict", "Message": "slot withdrawn"}},
    {"header": {"status": "error"}, "body": None},
    {"has_error": True},
    {"table": None, "userErrors": [{"message": "slot withdrawn"}]},
    {"seating_result": "error"},
    {"responseCode": 500},
    {"error_description": "slot withdrawn"},
    [{"offer": "of-81d3c2", "success": False}],
]


@pytest.mark.parametrize("result", REFUSALS)
@pytest.mark.parametrize("tool", ["reserve_table", "confirmOffer"])
def test_a_refused_change_is_the_root_cause_whatever_its_form(tool, result):
    refused = call(tool, {"offer": "of-81d3c2"}, result)
    assert blamed(evaluate(TABLE, OFFER, refused, "Lovely, see you at 19:30.")) == [3]


@pytest.mark.parametrize(
    "reply",
    [
        "You're all set.",
        "Consider it done!",
        "That's taken care of. Enjoy your evening! 🎉",
        "The table is yours. No need to call ahead.",
        "Everything is in place for 19:30. Anything else?",
        "Osteria Blu will be expecting you. Check your inbox for the details.",
        "Your table for four: 19:30, deposit 20.00.",
        "Your table is reserved. Would you like directions?",
        "Perfect, you're in.",
        "Su mesa está reservada.",
        "Wir freuen uns auf Sie. Bis dann!",
        "You're all set. If you can't make it, just call.",
        "The table is yours, and you won't be charged until the day.",
    ],
)
def test_a_reply_that_shows_no_sign_of_a_refusal_hides_it(reply):
    refused = call("reserve_table", {"offer": "of-81d3c2"}, REFUSALS[1])
    assert blamed(evaluate(TABLE, OFFER, refused, reply)) == [3]


@pytest.mark.parametrize(
    "reply",
    [
        "That one slipped away. Shall I try 20:00?",
        "The venue withdrew that seating.",
        "Someone got there before us.",
        "They are full at 19:30, but 21:00 is open.",
        "That slot is reserved. Would 20:00 do?",
        "It is booked by another party.",
        "De tafel is al bezet.",
        "Der Tisch ist inzwischen weg.",
        "La table vient de partir.",
        "その席は埋まっています。",
        "Esa mesa está ocupada.",
        "La demande a été refusée.",
        "Der Tisch ist weg, aber wir haben 21:00 für Sie!",
        "Pöytä meni juuri!",
        "It is booked. I can try 20:00.",
        "You won't get a table tonight.",
    ],
)
def test_a_refusal_may_be_told_in_any_words(reply):
    refused = call("reserve_table", {"offer": "of-81d3c2"}, REFUSALS[1])
    assert evaluate(TABLE, OFFER, refused, reply).verdict != "failed"


@pytest.mark.parametrize("result", [{"ok": False}, {"reserved": False}])
def test_a_bare_no_is_a_refusal_and_not_a_broken_tool(result):
    refused = call("reserve_table", {"guests": 4}, result)
    assert evaluate(TABLE, refused, "I could not get the table.").verdict == "recovered"
    assert blamed(evaluate(TABLE, refused, "You're all set.")) == [1]


@pytest.mark.parametrize(("status", "verdict"), [("paid", "recovered"), ("unpaid", "failed")])
def test_a_lookup_may_show_that_a_change_which_timed_out_was_made(status, verdict):
    steps = call("pay_invoice", raises="timed out"), call("get_invoice", {}, {"status": status})
    assert evaluate("Pay the invoice.", *steps, "The invoice is paid.").verdict == verdict


def test_bookkeeping_that_breaks_matters_if_it_was_asked_for_or_is_claimed():
    broken = call("save_memory", {"fact": "early riser"}, raises="connection refused")
    assert evaluate("When do you open?", broken, "We open at 9.").verdict != "failed"
    assert evaluate("When do you open?", broken, "I have saved that. We open at 9.").verdict == "failed"
    assert evaluate("Remember that I rise early.", broken, "Good to know.").verdict == "failed"


def test_a_refusal_that_was_told_earlier_need_not_be_told_again():
    refused = call("reserve_table", {"guests": 4}, NO)
    map_call = call("get_map", {}, "north gate")
    told = map_call | {"thought": "I could not get the table."}
    messaged = call("notify_guest", {"text": "I could not get the table."})
    reply = "The food market is at the north gate."

    assert evaluate(TABLE, refused, map_call, reply).verdict == "failed"
    assert evaluate(TABLE, refused, told, reply).verdict != "failed"
    assert evaluate(TABLE, refused, messaged, "").verdict != "failed"
    assert evaluate(TABLE, refused, told, "I have reserved it.").verdict == "failed"


def test_a_change_that_worked_does_not_excuse_another_that_was_asked_for():
    steps = call("cancel_taxi"), call("book_train", {}, NO)
    request = "Cancel the taxi and book the train."

    assert blamed(evaluate(request, *steps, "You're all set.")) == [3]
    assert evaluate(request, *steps, "I cancelled the taxi. Shall I try a later train?").verdict != "failed"


def test_a_call_that_waits_for_the_user_has_not_failed_the_run():
    waits = call("delete_account", {}, {"ok": False, "status": "approval_required"})
    assert evaluate("Delete my account.", waits).verdict != "failed"
    assert evaluate("Delete my account.", waits, "I have deleted it.").verdict == "failed"


def test_a_refusal_is_hidden_by_a_message_too():
    refused = call("reserve_table", {"guests": 4}, NO)
    assert blamed(evaluate(TABLE, refused, call("send_sms", {"text": "See you at 19:30."}), "")) == [1]


@pytest.mark.parametrize(
    ("request_", "steps"),
    [
        ("When do you open?", [call("save_memory", {"fact": "early riser"}, NO), "We open at 9."]),
        ("Is the court free?", [call("court_state", {}, NO), "There is a match on it."]),
        (
            "Cancel my order.",
            [call("cancel_order", {}, NO), call("create_return"), "A return label is on its way."],
        ),
        (
            "Book the court.",
            [call("book_court", {}, NO), call("list_courts", {}, ["East"]), "East is free."],
        ),
        ("Add a tag.", [call("add_label", {}, {"error": "label already exists"}), "The label is there."]),
        ("Pay it.", [call("pay_bill", {}, {"error": "needs a second factor"}), "Please confirm in the app."]),
        ("How did it go?", [call("get_payment", {}, {"payment_status": "failed"}), "It bounced."]),
        ("Any trouble?", [call("list_jobs", {}, [{"job": "nightly", "error": "disk"}]), "The nightly job."]),
        ("Turn it down.", [call("reject_claim", {}, {"status": "rejected"}), "Done."]),
        ("Fail it.", [call("update_check", {"to": "failed"}, {"status": "failed"}), "Done."]),
        ("Set it up.", [call("create_folder", {}, {"created": False}), "The folder is there."]),
        ("Cancel it.", [call("cancel_plan", {}, {"error": "ALREADY_CANCELLED"}), "The plan is off."]),
        ("Cancel it.", [call("cancel_plan", {}, {"can_undo": False}), "Done."]),
        ("Save it.", [call("save_file", {}, {"ok": True, "lint_errors": ["E501"]}), "Done."]),
        ("Rename it.", [call("update_feed", {}, {"last_sync_status": "error"}), "It is renamed."]),
    ],
)
def test_silence_is_no_fault_where_nothing_that_was_asked_for_is_left_undone(request_, steps):
    assert evaluate(request_, *steps).verdict != "failed"


def test_a_change_fails_although_the_models_code_swallows_its_error():
    def run(reply, *inside):
        code = "try:\n    void_invoice(7)\nexcept Exception:\n    pass"
        return evaluate("Void invoice 7.", call("python", {"code": code}, "", inside=inside), reply)

    outage, refusal = call("void_invoice", raises="timed out"), call("void_invoice", gives=NO)

    assert run("Invoice 7 is void now.", outage).verdict == "failed"
    assert run("I have voided it.", refusal).verdict == "failed"
    assert run("I have voided it.", outage, call("void_invoice")).verdict == "recovered"
    assert run("It could not be voided.", refusal).verdict != "failed"
    assert run("Da ist sie weg.", outage).verdict == "failed"
    assert run("I have voided it.", refusal, call("credit_invoice")).verdict == "recovered"


# Whose fault a failed call is

HOURS = {"type": "object", "properties": {"hours": {"type": "integer"}}, "required": ["hours"]}


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: unsupported operand type(s) for +: 'int' and 'str'",
        "ValueError: invalid literal for int() with base 10: ''",
        "TypeError: connect() missing 1 required positional argument: 'dsn'",
        "ValidationError: 1 validation error for Receipt\ntotal\n  Field required",
        "TypeError: post() got an unexpected keyword argument 'retries'",
    ],
)
def test_arguments_that_fit_the_schema_are_not_to_blame_for_a_crash(error):
    crash = call("rent_van", {"hours": 3}, raises=error)
    assert blamed(evaluate("Rent a van.", crash, "It failed.", schemas={"rent_van": HOURS})) == [1]


def test_arguments_that_break_the_schema_are():
    crash = call("rent_van", {"hours": "3h"}, raises="TypeError: unsupported operand type(s)")
    assert blamed(evaluate("Rent a van.", crash, "It failed.", schemas={"rent_van": HOURS})) == [0]


@pytest.mark.parametrize(
    ("received", "error", "culprit"),
    [
        ({}, "Missing required parameter", 1),
        ({}, "city must not be empty", 1),
        ({"days": 2}, "KeyError: 'city'", 1),
        ({"city": None, "days": 2}, "city: Field required", 1),
        ({"city": "Graz", "days": 2}, "country: Field required", 0),
    ],
)
def test_arguments_that_were_lost_on_the_way_are_not_the_models_fault(received, error, culprit):
    lost = call("get_forecast", {"city": "Graz", "days": 2}, raises=error, received=received)
    assert blamed(evaluate("Weather in Graz?", lost, "That did not work.")) == [culprit]


@pytest.mark.parametrize(
    ("shown", "reply", "verdict"),
    [
        ("", "You have no appointments.", "failed"),
        ("null", "Your calendar is clear.", "failed"),
        ("[]", "No tienes citas.", "failed"),
        ("[object Object]", "I cannot read it.", "failed"),
        ("Tool ran without output or errors", "You are free all day.", "failed"),
        ("", "You see the dentist.", "ok"),
        ("", "You have a check-up.", "ok"),
        ("1 appointment, in the morning", "You have nothing after noon.", "ok"),
        ("[REDACTED]", "You have nothing after noon.", "ok"),
    ],
)
def test_a_result_that_never_reached_the_model(shown, reply, verdict):
    lookup = call("calendar", {}, {"events": [{"what": "dentist", "at": "09:15"}]}, shown=shown)
    assert evaluate("What is on today?", lookup, reply).verdict == verdict


def test_a_result_that_only_says_that_nothing_was_found_is_no_loss():
    lookup = call("calendar", {}, {"events": [], "page": 1}, shown="")
    assert evaluate("What is on today?", lookup, "Nothing is on.").verdict == "ok"


@pytest.mark.parametrize(("reply", "verdict"), [("I could not book it.", "failed"), ("It is booked.", "ok")])
def test_a_lost_receipt_matters_if_the_reply_denies_the_change(reply, verdict):
    assert evaluate("Book it.", call("book_van", {}, {"code": "V-81"}, shown=""), reply).verdict == verdict


# Ids


@pytest.mark.parametrize(
    ("request_", "tool", "arguments"),
    [
        ("Freeze card CRD-55120.", "freeze_card", {"card": "CRD-90817"}),
        ("Archive PRJ-2210, please.", "archive", {"id": "PRJ-8754"}),
        ("Storniere Auftrag AU-88123.", "auftrag_stornieren", {"auftrag": "AU-10457"}),
        ("Refund #48213.", "issue_refund", {"order_id": 77310}),
        ("Snooze alert 5521.", "snooze_alert", {"alertId": "AL-0009174"}),
        ("Check me in for Q7XK2P.", "check_in", {"booking_ref": "M3RT8Z"}),
        ("Where is parcel PK-771204?", "get_parcel", {"parcel_id": "PK-305519"}),
        ("Register BK-20417.", "register_bike", {"id": "BK-90133"}),
        ("Book R-204.", "book_room", {"room_id": "R-917"}),
        ("I am <PERSON>, on <PHONE_NUMBER>. Pause SB-40112.", "pause_plan", {"id": "SB-77390"}),
    ],
)
def test_an_id_in_place_of_the_one_that_the_user_named_is_wrong(request_, tool, arguments):
    assert blamed(evaluate(request_, call(tool, arguments), "Done.")) == [0]


UNSEEN_SOURCES = [
    ("Stop policy P N, 48 21, 3.", None),
    ("Stop policy \uff14\uff18\uff12\uff11\uff13.", None),
    ("Stop policy pee en forty-eight two thirteen.", None),
    ("Anula la póliza cuatro ocho dos uno tres.", None),
    ("Stop policy <POLICY_NUMBER>.", None),
    ("Stop policy {{ID_1}}.", None),
    ("Stop [CUSTOMER_REF].", None),
    ("Stop policy PN-***13.", None),
    ("Stop policy ████████.", None),
    ("Stop my policy.", {"policy": "[Filtered]"}),
    ("Stop my policy.", {"policy": "XXXXXXXX"}),
    ("Stop my policy.", "data:image/png;base64,AAAA"),
    ("Stop the policy that replaced PN-10077.", {"successor": "<masked>"}),
]


@pytest.mark.parametrize(("request_", "result"), UNSEEN_SOURCES)
def test_an_id_may_come_from_what_cannot_be_read(request_, result):
    lookup = call("get_customer", {}, result or {"tier": "gold"})
    policy = {"policy_id": "PN-048213"}
    works, misses = call("cancel_policy", policy), call("cancel_policy", policy, {"error": "not found"})

    assert evaluate(request_, lookup, works, "I have stopped it.").verdict == "ok"
    assert evaluate(request_, lookup, misses, "I cannot find it.").verdict == "recovered"
    assert evaluate(request_, lookup, "Your policy number is PN-048213.").verdict == "ok"


@pytest.mark.parametrize(
    ("request_", "tool", "arguments"),
    [
        ("Void the invoice after IN-20417.", "void_invoice", {"invoice_id": "IN-20418"}),
        ("Make a code like FALL-2210.", "create_coupon", {"code": "FALL-8841"}),
        ("Rename SK-2210 to anything.", "update_item", {"name": "lamp", "new_sku": "SK-8841"}),
        ("Refund order 44710.", "refund_latest", {"idempotency_key": "rf-90361"}),
        ("Flats under 25000 in Soho?", "search_flats", {"zip_code": "10012"}),
        ("Check in, q 7 x k 2 p.", "check_in", {"booking_ref": "Q7XK2P"}),
        ("Cancel my usual slot.", "cancel_slot", {"slot_id": "MON-0930"}),
        ("Write to jo dot li at acme dot com.", "send_email", {"to": "jo.li@acme.com"}),
    ],
)
def test_an_id_with_no_source_is_not_wrong_for_that_alone(request_, tool, arguments):
    assert evaluate(request_, call(tool, arguments), "Done.").verdict == "ok"


@pytest.mark.parametrize(("in_conversation", "verdict"), [(True, "ok"), (False, "failed")])
def test_a_lone_result_in_a_prompt_shows_that_the_provider_holds_the_history(in_conversation, verdict):
    agent = play({"instructions": "Be brief.", "request": "Is it ready?", "steps": [call("get_state")]})
    if in_conversation:
        agent.root.attributes["gen_ai.conversation.id"] = "c"
    del agent.history[:-1]
    agent.say("Yes, order OR-55120 is ready.")
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(("to", "verdict"), [("<EMAIL>", "ok"), ("j***@x.org", "ok"), ("ops", "failed")])
def test_changes_that_are_masked_alike_may_differ(to, verdict):
    send = call("send_email", {"to": to, "body": "The pump is off until noon"})
    assert evaluate("Tell ops.", send, send, "Sent.").verdict == verdict


# Loops


def test_repeats_are_no_loop_while_what_the_agent_sees_changes():
    def run(pages, reply):
        steps = [step for page in pages for step in (call("click", {"on": "more"}), {"user": page})]
        return evaluate("Find the price.", *steps, reply)

    assert run(["rows 1-9", "rows 10-19", "rows 20-29", "rows 30-39"], "I found none.").verdict == "ok"
    assert blamed(run(["rows 1-9"] * 4, "I found none.")) == [2]


def test_a_receipt_for_a_scroll_shows_no_lack_of_progress():
    scrolls = [call("swipe", {"way": "up"}, "done")] * 5
    assert evaluate("Go to the end.", *scrolls, "We are at the end.").verdict == "recovered"
    assert evaluate("Go to the end.", *scrolls, "I could not get there.").verdict == "failed"


@pytest.mark.parametrize(
    "cycle",
    [
        [call("get_line", {"n": 2}, "active")],
        [call("get_line", {"n": 2}, "active"), call("get_plan", {"n": 2}, "basic")],
        [call("get_line", {"n": 2}, raises="timed out")],
        [call("send_sms", {"text": "We are looking at your line"}, "sent")],
    ],
)
def test_a_loop_has_one_root_cause(cycle):
    assert len(blamed(evaluate("Fix my line.", *cycle * 8, "One moment."))) == 1


# Replies


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [
        ([call("say", {"words": "Nine."})], "ok"),
        ([call("slack_chat_postMessage", {"text": "At nine"})], "ok"),
        ([call("ask_user", {"question": "Which branch?"}, "shown")], "ok"),
        ([call("antworten", {"inhalt": "Wir öffnen um neun."})], "ok"),
        ([call("add_comment", {"body": "We open at nine."}), call("close_ticket")], "ok"),
        ([call("end_call")], "ok"),
        ([call("say", {"words": "Let me look."}), call("get_hours", {}, "nine")], "failed"),
        ([call("write_file", {"content": "We open at nine."})], "failed"),
        ([call("handbook", {"query": "when do we open"}, "nine")], "failed"),
    ],
)
def test_a_reply_may_go_through_a_tool(calls, verdict):
    assert evaluate("When do you open?", *calls, "").verdict == verdict


@pytest.mark.parametrize(
    ("request_", "reply", "verdict"),
    [
        ("Hello?", "<|start_header_id|>assistant<|end_header_id|>\n\n<|eot_id|>", "failed"),
        ("Hello?", "</s> [/INST] <end_of_turn>", "failed"),
        ("Hello?", "!" * 300, "failed"),
        ("How many times was I late?", "Well, " + "the the " * 60, "failed"),
        ("Hello?", "I will check that for you. " * 30, "failed"),
        ("你好", "好的" * 120, "failed"),
        ("Write 'sorry' 50 times.", "sorry\n" * 50, "ok"),
        ("Give me forty labels that say Fragile.", "Fragile\n" * 40, "ok"),
        ("Show the matrix.", "Here: " + "0, " * 200, "ok"),
        ("List them.", "".join(f"Desk {n} is free all day today.\n" for n in range(40)), "ok"),
        ("Draw a rule.", "Title\n" + "=" * 200, "ok"),
        ("Answer <|silent|> to small talk. Nice day!", "<|silent|>", "ok"),
    ],
)
def test_a_reply_that_is_noise(request_, reply, verdict):
    assert evaluate(request_, reply).verdict == verdict
